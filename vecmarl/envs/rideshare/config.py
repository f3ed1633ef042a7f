"""The options, and the numbers and arrays that the rules read of them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from vecmarl import setting
from vecmarl.envs.rideshare.demand.schedules import Schedules
from vecmarl.toolkit import as_tensor, check_integer

MAX_SIDE = 10_000
MAX_DRIVERS = 4_096
MAX_TASKS, DEFAULT_TASKS_CAP = 65_536, 256
_MOST = 2**31 - 1
_PASSENGERS, _DRAWN_FARES = 40, (5, 20)


def _cost(default: float) -> Any:
    return setting(default, -1e30, 1e30)


@dataclass
class RideshareConfig:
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
        for name in vars(self):
            if name.endswith("_cost") and not name.startswith("use_"):
                setattr(self, name, float(np.float32(getattr(self, name))) + 0.0)
        self.standard, self.pairs = self.rules == "standard", self.action_format == "pair"
        limits = as_tensor("wait_limit", self.wait_limit)
        if limits.shape != (3,):
            raise ValueError(f"wait_limit must be three integers, got {self.wait_limit!r}")
        self.wait_limit = [check_integer("wait_limit", v, 1, _MOST) for v in limits.tolist()]
        self.starts = self._fixed_starts()
        self.drivers = self.n_drivers = self.n_drivers or len(self.starts)
        self._read_demand()
        self.max_tasks = self.n_tasks = self.max_tasks or min(max(self.most, 1), DEFAULT_TASKS_CAP)
        self._find_ranges()

    def _read_demand(self) -> None:
        """Without schedules, each episode draws `most` trips over the first `window` steps."""
        if sum(each is not None for each in (self.n_passengers, self.schedule, self.schedules)) > 1:
            raise ValueError("give only one of n_passengers, schedule and schedules")
        sources = {} if self.schedule is None else {"schedule": self.schedule}
        if (given := self.schedules) is not None:
            if (
                isinstance(given, (str, dict))
                or getattr(given, "ndim", 1) == 0
                or not hasattr(given, "__iter__")
            ):
                raise TypeError(f"schedules must be a list of schedules, got {given!r:.80}")
            sources = {f"schedules[{number}]": source for number, source in enumerate(given)}
            check_integer("the number of schedules", len(sources), 1)
        self.table = table = Schedules(sources, (self.grid_height, self.grid_width), self.max_steps)
        self.trips, self.lists, self.ranks = table.trips, table.lists, table.ranks
        self.n_schedules, self.window = table.count, max(1, self.max_steps * 4 // 5)
        if sources:
            self.most, self.n_trips, self.fares = table.most, table.n_trips, table.fares
        else:
            self.most = _PASSENGERS if self.n_passengers is None else self.n_passengers
            self.n_trips, self.fares = max(self.most, 1), _DRAWN_FARES

    def _find_ranges(self) -> None:
        """Of a driver's row and a passenger's. `scales` has those for the global state."""
        # Gymnasium warns of a box whose bounds meet, as they would on a grid of one row.
        cell = [max(self.grid_height - 1, 1), max(self.grid_width - 1, 1)]
        seats = min(self.pool_limit, self.n_tasks) if self.standard else self.n_tasks
        last, (cheapest, dearest) = max(self.drivers - 1, 1), self.fares
        self.driver_high = np.array([*cell, seats, seats])
        self.task_low = np.array([0, 0, 0, 0, 0, 0, min(cheapest, 0), 0])
        self.task_high = np.array([*cell, *cell, last, last, dearest, self.max_steps])
        spans = [self.max_steps, *self.driver_high, *np.maximum(self.task_high, -self.task_low)]
        self.scales = 1 / np.array(spans, np.float32)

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
