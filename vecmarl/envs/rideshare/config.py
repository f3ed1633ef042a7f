"""Rideshare's options, checked."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from vecmarl.core.errors import check_integer
from vecmarl.core.masks import as_tensor
from vecmarl.core.settings import setting

MAX_SIDE = 10_000
MAX_DRIVERS = 4_096
MAX_TASKS, DEFAULT_TASKS_CAP = 65_536, 256
_MOST = 2**31 - 1


def _cost(default: float) -> Any:
    return setting(default, -1e30, 1e30)


@dataclass
class Config:
    """The defaults are the standard workload. Costs are rounded to float32."""

    rules: Literal["standard", "free_range_zoo"] = "standard"
    action_format: Literal["index", "pair"] = "index"
    grid_height: int = setting(10, 1, MAX_SIDE)
    grid_width: int = setting(10, 1, MAX_SIDE)
    max_steps: int = setting(100, 1, 1_000_000_000)
    n_drivers: int | None = setting(None, 1, MAX_DRIVERS)
    start_positions: Any = None
    n_passengers: int | None = setting(None, 0, 1_000_000)
    schedule: Any = None
    schedules: Any = None
    max_tasks: int | None = setting(None, 1, MAX_TASKS)
    pool_limit: int = setting(4, 1, MAX_TASKS)
    use_diagonal_travel: bool = False
    use_fast_travel: bool = False
    use_pooling_rewards: bool = False
    use_variable_move_cost: bool = True
    use_waiting_costs: bool = True
    pick_cost: float = _cost(-0.1)
    move_cost: float = _cost(-0.8)
    drop_cost: float = _cost(0.0)
    noop_cost: float = _cost(-1.0)
    accept_cost: float = _cost(0.0)
    pool_limit_cost: float = _cost(-2.0)
    general_wait_cost: float = _cost(-0.1)
    long_wait_cost: float = _cost(-0.2)
    wait_limit: Any = (5, 10, 15)
    long_wait_time: int = setting(20, 1, _MOST)
    frame_size: int = setting(512, 128, 4096, cosmetic=True)

    def __post_init__(self) -> None:
        vars(self).update({name: float(cost) + 0.0 for name, cost in self.costs.items()})
        if self.standard and self.use_pooling_rewards:
            raise ValueError(
                "use_pooling_rewards has no meaning under rules='standard': "
                "use_variable_move_cost is the incentive to pool"
            )
        limits = as_tensor("wait_limit", self.wait_limit)
        if limits.shape != (3,):
            raise ValueError(f"wait_limit must be three integers, got {self.wait_limit!r}")
        self.wait_limit = [check_integer("wait_limit", v, 1, _MOST) for v in limits.tolist()]
        self.starts = self._fixed_starts()
        self.drivers = self.n_drivers = self.n_drivers or len(self.starts)

    @property
    def costs(self) -> dict[str, np.float32]:
        named = (name for name in vars(self) if name.endswith("_cost") and name[:4] != "use_")
        return {name: np.float32(getattr(self, name)) for name in named}

    @property
    def standard(self) -> bool:
        return self.rules == "standard"

    @property
    def pairs(self) -> bool:
        return self.action_format == "pair"

    def _fixed_starts(self) -> list[list[int]]:
        """Drivers beyond these draw a cell."""
        bottom, right = self.grid_height - 1, self.grid_width - 1
        if self.start_positions is None:
            return [[0, 0], [bottom, right], [0, right], [bottom, 0]][: self.n_drivers]
        cells = as_tensor("start_positions", self.start_positions)
        if cells.ndim != 2 or cells.shape[1] != 2 or not 1 <= len(cells) <= MAX_DRIVERS:
            raise ValueError(
                f"start_positions must be one [y, x] for each of 1 to {MAX_DRIVERS} drivers, "
                f"got shape {tuple(cells.shape)}"
            )
        if self.n_drivers not in (None, len(cells)):
            raise ValueError(f"n_drivers is {self.n_drivers}, but start_positions has {len(cells)}")
        for driver, (y, x) in enumerate(cells.tolist()):
            check_integer(f"start_positions[{driver}]'s y, a row of the grid,", y, 0, bottom)
            check_integer(f"start_positions[{driver}]'s x, a column of the grid,", x, 0, right)
        return cells.tolist()
