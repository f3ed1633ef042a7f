"""Reading a user's teams, points and field."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from vecmarl.envs.battle.maps import Group, Point
from vecmarl.envs.battle.terrain import FIELDS
from vecmarl.envs.battle.units import NAMES

MAX_TEAM, MAX_SIDE = 128, 256  # a unit's number fits a byte
_TEAM_FORMS = "a dict such as {'marine': 3}, or a list of (dict, (x, y)) groups"


def read_field(field: Any) -> np.ndarray:
    """`[x, y]` flags. The user's rows run from north to south, as they are drawn."""
    if isinstance(field, str) and field in FIELDS:
        return FIELDS[field]
    rows = field.split() if isinstance(field, str) else field
    if isinstance(rows, (list, tuple)) and all(isinstance(line, str) for line in rows):
        if set("".join(rows)) - set(".#"):
            raise ValueError(
                f"field must be one of {list(FIELDS)}, or rows of '.' for ground and '#' for "
                f"walls: got {field!r:.80}"
            )
        rows = [[cell == "." for cell in line] for line in rows]
    try:
        cells = np.asarray(rows)
    except ValueError:
        raise ValueError("the rows of field must all be as long") from None
    if cells.ndim != 2 or not 4 <= min(cells.shape) <= max(cells.shape) <= MAX_SIDE:
        raise ValueError(f"field must have 4 to {MAX_SIDE} cells a side, got shape {cells.shape}")
    if not np.isin(cells, (0, 1)).all():
        raise ValueError("the cells of field must be true for ground and false for walls")
    return np.ascontiguousarray(cells[::-1].T, bool)


def read_point(name: str, point: Any, walkable: np.ndarray) -> Point:
    try:
        x, y = map(float, point)
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"{name} must be (x, y), got {point!r:.80}") from None
    width, height = walkable.shape
    if not (0 <= x < width and 0 <= y < height):
        raise ValueError(f"{name} is {x, y}, outside the field of {width} by {height}")
    if not walkable[int(x), int(y)]:
        raise ValueError(f"{name} is {x, y}, which is in a wall of the field")
    return x, y


def read_team(name: str, team: Any, usual: Point, walkable: np.ndarray) -> list[Group]:
    """A team without a point stands at `usual`."""
    groups = [(team, usual)] if isinstance(team, Mapping) else team
    if not isinstance(groups, (list, tuple)) or not all(map(_is_group, groups)):
        raise TypeError(f"{name} must be {_TEAM_FORMS}: got {team!r:.80}")
    counts = [pair for units, _ in groups for pair in units.items()]
    for kind, count in counts:
        if kind not in NAMES:
            raise ValueError(f"{name} has an unknown unit {kind!r:.40}: choose from {list(NAMES)}")
        if isinstance(count, bool) or not isinstance(count, numbers.Integral) or int(count) < 0:
            raise ValueError(f"{name} needs a whole number of {kind}, 0 or more: got {count!r:.40}")
    if (total := sum(int(count) for _, count in counts)) > MAX_TEAM:
        raise ValueError(f"{name} has {total:,} units, and the limit is {MAX_TEAM}")
    if not any(count for kind, count in counts if kind != "medivac"):
        raise ValueError(f"{name} needs a unit that is no medivac, or it has lost at the start")
    return [
        (dict(units), read_point(f"the start of {name}", point, walkable))
        for units, point in groups
    ]


def _is_group(group: Any) -> bool:
    return isinstance(group, (list, tuple)) and len(group) == 2 and isinstance(group[0], Mapping)
