"""The options, as an id sets them and as keywords replace them, and the floor that they make."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from vecmarl import setting
from vecmarl.envs.grids import LONGEST_SIDE, read_grid
from vecmarl.envs.rware.rules import MOVES
from vecmarl.toolkit import check_choice, check_integer, fill_unset

_SIZES = {"tiny": (1, 3), "small": (2, 3), "medium": (2, 5), "large": (3, 5)}
_REQUESTS_PER_AGENT = {"-easy": 2, None: 1, "-hard": 0.5}
_REWARDS = {"indiv": "individual", "global": "global", "twostage": "two_stage"}
_OBSERVATIONS = {None: "flattened", "-img": "image", "-imgdict": "image_dict"}
_ID = re.compile(
    r"(rware:)?rware(?P<view>-img|-imgdict)?(?P<fixed>-Nd)?(-(?P<range>\d+)s)?"
    rf"-((?P<size>{'|'.join(_SIZES)})|(?P<rows>\d+)x(?P<columns>\d+))(-(?P<height>\d+)h)?"
    rf"-(?P<agents>\d+)ag((?P<ease>-easy|-hard)|-(?P<queue>\d+)req-(?P<pay>{'|'.join(_REWARDS)}))?"
    r"-v(?P<version>[12])"
)


@dataclass
class WarehouseConfig:
    """`None` is what `task` sets. For the two limits on steps, it means none, as 0 does."""

    task: str = "rware-tiny-4ag-v2"
    n_agents: Any = None
    shelf_rows: int | None = None
    shelf_columns: int | None = None
    column_height: int | None = None
    sensor_range: int | None = None
    request_queue_size: int | None = None
    reward_type: Any = None
    observation_type: Any = None
    image_observation_directional: bool | None = None
    msg_bits: int = setting(0, 0, 64)
    max_steps: int | None = setting(500, 0, 2**31)
    max_inactivity_steps: int | None = setting(None, 0, 2**31)
    normalised_coordinates: bool = False
    layout: str | None = None
    frame_size: int = setting(512, 128, 4096, cosmetic=True)

    def __post_init__(self) -> None:
        fill_unset(self, _options_in(self.task))
        for name, known in (("reward_type", _REWARDS), ("observation_type", _OBSERVATIONS)):
            given = getattr(self, name)  # text, or a member of one of rware's enums
            text = str(getattr(given, "name", given)).lower()
            setattr(self, name, check_choice(name, text, known.values()))
        self.pays_all, self.pays_twice = (self.reward_type == r for r in ("global", "two_stage"))
        self.last_step, self.patience = self.max_steps or 2**62, self.max_inactivity_steps or 2**62
        floor = self._blocks() if self.layout is None else _read_layout(self.layout)
        self.is_slot, self.is_goal = floor == "X", floor == "G"
        self.goals = np.argwhere(self.is_goal)
        if not len(self.goals) or not self.is_slot.any() or min(floor.shape) < 2:
            raise ValueError("the floor needs a goal (g), a shelf (x), and two rows and columns")
        self.n_agents = check_integer("n_agents", self.n_agents, 1, min(1000, floor.size))
        self.side = 2 * check_integer("sensor_range", self.sensor_range, 0, LONGEST_SIDE) + 1
        if check_integer("request_queue_size", self.request_queue_size, 0) >= self.is_slot.sum():
            raise ValueError(
                f"request_queue_size is {self.request_queue_size}, and the floor has "
                f"{self.is_slot.sum()} shelves: one must be left, to be requested after a delivery"
            )

    def _blocks(self) -> np.ndarray:
        """Blocks two shelves wide. The one before the goals is left out, for robots to queue."""
        rows = check_integer("shelf_rows", self.shelf_rows, 1, 10)
        columns = check_integer("shelf_columns", self.shelf_columns, 1, 85)
        height = check_integer("column_height", self.column_height, 1, 24) + 1
        if columns % 2 == 0:
            raise ValueError(f"shelf_columns must be odd, got {columns}")
        floor = np.full((height * rows + 2, 3 * columns + 1), "X")
        middle = slice(3 * columns // 2, 3 * columns // 2 + 2)
        floor[::height] = floor[-1] = floor[:, ::3] = floor[-1 - height :, middle] = "."
        floor[-1, middle] = "G"
        return floor

    @functools.cached_property
    def way_to_goal(self) -> np.ndarray:
        """For the script: the steps from each cell to a goal, past no other shelf."""
        steps = np.where(self.is_goal, 0, self.is_goal.size)
        frontier = [tuple(goal) for goal in self.goals]
        for cell in frontier:
            for y, x in np.clip(cell + MOVES, 0, np.subtract(steps.shape, 1)):
                if steps[y, x] > steps[cell] + 1:
                    steps[y, x] = steps[cell] + 1
                    frontier += [] if self.is_slot[y, x] else [(y, x)]
        return steps


def _read_layout(layout: Any) -> np.ndarray:
    return read_grid(
        "layout", layout.replace(" ", "") if isinstance(layout, str) else layout, "XG."
    )


def _options_in(task: str) -> dict[str, Any]:
    if not (isinstance(task, str) and (found := _ID.fullmatch(task))):
        raise ValueError(f"task must be an id such as 'rware-tiny-4ag-hard-v2', got {task!r:.80}")
    if found["version"] != "2":
        raise ValueError(f"{task} is an id of rware 1: use {task[:-1]}2, which has the same rules")
    rows, columns = _SIZES.get(found["size"]) or (int(found["rows"]), int(found["columns"]))
    n_agents = int(found["agents"])
    return {
        "n_agents": n_agents,
        "shelf_rows": rows,
        "shelf_columns": columns,
        "column_height": int(found["height"] or 8),
        "sensor_range": int(found["range"] or 1),
        "request_queue_size": int(found["queue"] or n_agents * _REQUESTS_PER_AGENT[found["ease"]]),
        "reward_type": _REWARDS[found["pay"] or "indiv"],
        "observation_type": _OBSERVATIONS[found["view"]],
        "image_observation_directional": not found["fixed"],
    }
