"""Reading a user's teams, points and field."""

import operator
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from vecmarl.envs.battle.maps import MAX_TEAM, Group, Point
from vecmarl.envs.battle.rules.start import form_up
from vecmarl.envs.battle.terrain import FIELDS
from vecmarl.envs.battle.units import MEDIVAC, NAMES

MAX_SIDE = 256
_TEAM_FORMS = "a dict such as {'marine': 3}, or a list of (dict, (x, y)) groups"


def read_field(field: Any) -> np.ndarray:
    """`[x, y]` flags. The user's rows run from north to south, as they are drawn."""
    if isinstance(field, str) and field in FIELDS:
        return FIELDS[field]
    rows = field.split() if isinstance(field, str) else field
    rows = rows.tolist() if isinstance(rows, np.ndarray) and rows.dtype.kind == "U" else rows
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
        if isinstance(point, (str, bytes, Mapping, set)):
            raise TypeError
        x, y = map(float, point)
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"{name} must be (x, y), got {point!r:.80}") from None
    width, height = walkable.shape
    if not (0 <= x < width and 0 <= y < height):
        raise ValueError(f"{name} is {x, y}, outside the field of {width} by {height}")
    if not walkable[int(x), int(y)]:
        raise ValueError(f"{name} is {x, y}, which is in a wall of the field")
    return x, y


def read_team(name: str, team: Any, usual: list[Group], walkable: np.ndarray) -> list[Group]:
    """`None` is the `usual` team, and a team without a point stands where that does."""
    groups = usual if team is None else [(team, usual[0][1])] if isinstance(team, Mapping) else team
    if not isinstance(groups, (list, tuple)) or not all(map(_is_group, groups)):
        raise TypeError(f"{name} must be {_TEAM_FORMS}: got {team!r:.80}")
    counted = [{kind: _read_count(name, kind, n) for kind, n in g.items()} for g, _ in groups]
    if (total := sum(sum(units.values()) for units in counted)) > MAX_TEAM:
        raise ValueError(f"{name} has {total:,} units, and the limit is {MAX_TEAM}")
    if total == sum(units.get("medivac", 0) for units in counted):
        raise ValueError(f"{name} needs a unit that is no medivac, or it has lost at the start")
    start = f"the start of {name}"
    if groups is not team:
        start += f" (the map's, unless {name}=[({{'marine': 3}}, (x, y))] gives another)"
    return [(units, read_point(start, g[1], walkable)) for units, g in zip(counted, groups)]


def check_starts(config: Any) -> None:
    """Stands the teams up, as a reset does. A unit in a wall could never leave it."""
    count = len(config.kinds)
    numbers = {name: np.zeros(count, int) for name in ("kind", "group", "living")}
    form_up(config, row := SimpleNamespace(x=np.zeros(count), y=np.zeros(count), **numbers))
    stuck = ~config.walkable[row.x.astype(int), row.y.astype(int)] & (row.kind != MEDIVAC)
    if stuck.any():
        group = row.group[stuck][0]
        raise ValueError(
            f"{np.sum(row.group[stuck] == group)} of the "
            f"{'allies' if group < config.n_ally_groups else 'enemies'} around "
            f"{tuple(config.points[group].tolist())} would start in a wall: move or split the group"
        )


def _read_count(name: str, kind: Any, count: Any) -> int:
    if kind not in NAMES:
        raise ValueError(f"{name} has an unknown unit {kind!r:.40}: choose from {list(NAMES)}")
    try:
        if not isinstance(count, bool) and operator.index(count) >= 0:
            return operator.index(count)
    except TypeError:
        pass
    raise ValueError(f"{name} needs a whole number of {kind}, 0 or more: got {count!r:.40}")


def _is_group(group: Any) -> bool:
    return isinstance(group, (list, tuple)) and len(group) == 2 and isinstance(group[0], Mapping)
