"""Rideshare's options, checked."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from vecmarl.core.errors import check_choice, check_flag, check_integer, check_number
from vecmarl.core.masks import as_tensor

MAX_SIDE = 10_000
MAX_STEPS = 1_000_000_000
MAX_DRIVERS = 4_096
MAX_PASSENGERS = 1_000_000
MAX_TASKS = 65_536
DEFAULT_TASKS_CAP = 256

_INTEGER_RANGES = {
    "grid_height": (1, MAX_SIDE),
    "grid_width": (1, MAX_SIDE),
    "max_steps": (1, MAX_STEPS),
    "pool_limit": (1, MAX_TASKS),
    "long_wait_time": (1, 2**31 - 1),
}


@dataclass
class Config:
    """The defaults are the standard workload. Costs are rounded to float32."""

    rules: str = "standard"
    action_format: str = "index"
    grid_height: int = 10
    grid_width: int = 10
    max_steps: int = 100
    n_drivers: Any = None
    start_positions: Any = None
    pool_limit: int = 4
    use_diagonal_travel: bool = False
    use_fast_travel: bool = False
    use_pooling_rewards: bool = False
    use_variable_move_cost: bool = True
    use_waiting_costs: bool = True
    pick_cost: float = -0.1
    move_cost: float = -0.8
    drop_cost: float = 0.0
    noop_cost: float = -1.0
    accept_cost: float = 0.0
    pool_limit_cost: float = -2.0
    general_wait_cost: float = -0.1
    long_wait_cost: float = -0.2
    wait_limit: Any = (5, 10, 15)
    long_wait_time: int = 20

    def __post_init__(self) -> None:
        check_choice("rules", self.rules, ("standard", "free_range_zoo"))
        check_choice("action_format", self.action_format, ("index", "pair"))
        for name in (field.name for field in fields(self)):
            value = getattr(self, name)
            if name in _INTEGER_RANGES:
                setattr(self, name, check_integer(name, value, *_INTEGER_RANGES[name]))
            elif name.startswith("use_"):
                setattr(self, name, check_flag(name, value))
            elif name.endswith("_cost"):
                setattr(self, name, float(np.float32(check_number(name, value, -1e30, 1e30))) + 0.0)
        if self.standard and self.use_pooling_rewards:
            raise ValueError(
                "use_pooling_rewards has no meaning under rules='standard': "
                "use_variable_move_cost is the incentive to pool"
            )
        limits = as_tensor("wait_limit", self.wait_limit)
        if limits.shape != (3,):
            raise ValueError(f"wait_limit must be three integers, got {self.wait_limit!r}")
        self.wait_limit = [check_integer("wait_limit", v, 1, 2**31 - 1) for v in limits.tolist()]
        self._place_drivers()

    @property
    def standard(self) -> bool:
        return self.rules == "standard"

    @property
    def pairs(self) -> bool:
        return self.action_format == "pair"

    def _place_drivers(self) -> None:
        """Leaves `start_positions` with the fixed starts: drivers beyond them draw a cell."""
        bottom, right = self.grid_height - 1, self.grid_width - 1
        if self.n_drivers is not None:
            self.n_drivers = check_integer("n_drivers", self.n_drivers, 1, MAX_DRIVERS)
        if self.start_positions is None:
            self.n_drivers = self.n_drivers or 4
            corners = [[0, 0], [bottom, right], [0, right], [bottom, 0]]
            self.start_positions = corners[: self.n_drivers]
            return
        cells = as_tensor("start_positions", self.start_positions)
        if cells.ndim != 2 or cells.shape[1] != 2 or not 1 <= len(cells) <= MAX_DRIVERS:
            raise ValueError(
                f"start_positions must be one [y, x] for each of 1 to {MAX_DRIVERS} drivers, "
                f"got shape {tuple(cells.shape)}"
            )
        if self.n_drivers not in (None, len(cells)):
            raise ValueError(f"n_drivers is {self.n_drivers}, but start_positions has {len(cells)}")
        self.n_drivers, self.start_positions = len(cells), cells.tolist()
        for driver, (y, x) in enumerate(self.start_positions):
            check_integer(f"start_positions[{driver}]'s y, a row of the grid,", y, 0, bottom)
            check_integer(f"start_positions[{driver}]'s x, a column of the grid,", x, 0, right)
