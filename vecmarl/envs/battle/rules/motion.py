"""Standing, striding, and sliding round each other."""

import math
from typing import Any

import numpy as np

from vecmarl.envs.battle.rules.roster import everyone
from vecmarl.envs.battle.rules.start import keep_inside
from vecmarl.envs.battle.units import (
    ENEMY_MEDIVAC_STRIDE,
    MEDIVAC,
    RADIUS,
    REACH_SQUARED,
    STRIDE,
)

STANDS, READY, MOVES = range(3)
_TOUCH = 0.001  # an overlap that does not count
_SKY = 512  # sets flyers apart in `crowd`


def _stride(config: Any, row: Any, unit: int) -> float:
    kind = row.kind[unit]
    return ENEMY_MEDIVAC_STRIDE if kind == MEDIVAC and unit >= config.n_allies else STRIDE[kind]


def intend(config: Any, row: Any) -> None:
    for place, unit in enumerate(everyone(row)):
        x, y, kind, target = row.x[unit], row.y[unit], row.kind[unit], row.target[unit]
        row.crowd[0, place], row.crowd[1, place] = x + _SKY * (kind == MEDIVAC), y
        row.crowd[2, place] = RADIUS[kind]
        if target < 0:
            east, north, reach = row.goal_x[unit] - x, row.goal_y[unit] - y, -1.0
        else:
            east, north = row.x[target] - x, row.y[target] - y
            reach = REACH_SQUARED[kind, row.kind[target]]
        squared, stride = east * east + north * north, _stride(config, row, unit)
        if squared > max(reach, 0.0) and stride > 0:
            share = stride / math.sqrt(squared)
            row.intent[unit], row.stride_x[unit], row.stride_y[unit] = (
                MOVES,
                east * share,
                north * share,
            )
        else:
            row.intent[unit] = READY if squared <= reach else STANDS
            row.stride_x[unit] = row.stride_y[unit] = 0


def _overlaps(crowd: Any, place: int, other: int) -> bool:
    """In float32, which a processor tests many of at once. The margin is `_TOUCH`."""
    east, north = crowd[0, other] - crowd[0, place], crowd[1, other] - crowd[1, place]
    both = crowd[2, other] + crowd[2, place] - np.float32(_TOUCH / 2)
    return east * east + north * north < both * both


def _slide(config: Any, row: Any, place: int) -> tuple[float, float]:
    unit, crowd, n_touched = row.living[place], row.crowd, 0
    move_x, move_y = stride_x, stride_y = row.stride_x[unit], row.stride_y[unit]
    for near in range(row.n_living):
        n_touched += _overlaps(crowd, place, near)
    for near in range(row.n_living if n_touched > 1 else 0):
        if near == place or not _overlaps(crowd, place, near):
            continue
        other = row.living[near]
        east, north = row.x[unit] - row.x[other], row.y[unit] - row.y[other]
        both = RADIUS[row.kind[unit]] + RADIUS[row.kind[other]]
        if east * east + north * north >= (both - _TOUCH) ** 2:
            continue
        east, north = east + stride_x - row.stride_x[other], north + stride_y - row.stride_y[other]
        gap, most = math.sqrt(east * east + north * north), _stride(config, row, unit)
        if gap >= both:
            continue
        east, north = (east / gap, north / gap) if gap else (1.0 if unit > other else -1.0, 0.0)
        overlap = (both - gap) * (0.5 if row.intent[other] == MOVES else 1.0)
        away = min(stride_x * east + stride_y * north + overlap, most)
        if move_x * east + move_y * north < away:
            room = math.sqrt(max(most * most - away * away, 0.0))
            across = min(max(move_y * east - move_x * north, -room), room)
            move_x, move_y = away * east - across * north, away * north + across * east
    return move_x, move_y


def _can_walk(walkable: Any, x: float, y: float) -> bool:
    width, height = walkable.shape
    return 0 <= x < width and 0 <= y < height and walkable[int(x), int(y)]


def move(config: Any, row: Any) -> None:
    for place, unit in enumerate(everyone(row)):
        if row.intent[unit] == MOVES:
            row.move_x[unit], row.move_y[unit] = _slide(config, row, place)
    for unit in everyone(row):
        if row.intent[unit] != MOVES:
            continue
        east, north, radius = row.move_x[unit], row.move_y[unit], RADIUS[row.kind[unit]]
        x, y, flies = row.x[unit] + east, row.y[unit] + north, row.kind[unit] == MEDIVAC
        if flies or _can_walk(config.walkable, x + math.copysign(radius, east), row.y[unit]):
            row.x[unit] = x
        if flies or _can_walk(config.walkable, row.x[unit], y + math.copysign(radius, north)):
            row.y[unit] = y
        if flies:
            keep_inside(config, row, unit)
