"""Standing, striding, and sliding round each other."""

import math
from typing import Any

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
_SKY = 1024  # sets flyers apart in `crowd`


def _stride(config: Any, row: Any, unit: int) -> float:
    kind = row.kind[unit]
    return ENEMY_MEDIVAC_STRIDE if kind == MEDIVAC and unit >= config.n_allies else STRIDE[kind]


def intend(config: Any, row: Any) -> bool:
    """Also runs the cooldowns, and returns whether anyone may fire or heal in this tick."""
    may_fire = False
    for place, unit in enumerate(everyone(row)):
        x, y, kind, target = row.x[unit], row.y[unit], row.kind[unit], row.target[unit]
        row.crowd[place] = x + _SKY * (kind == MEDIVAC), y, RADIUS[kind] - _TOUCH / 2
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
        row.move_x[unit], row.move_y[unit] = row.stride_x[unit], row.stride_y[unit]
        row.cooldown[unit] = cooldown = max(row.cooldown[unit] - 1, 0)
        may_fire |= (squared <= reach) & (cooldown == 0) | (kind == MEDIVAC)
    return may_fire


def _slide(config: Any, row: Any) -> None:
    """Pairs come in number order, and so do the others for each unit."""
    crowd, living, pairs, count = row.crowd, everyone(row), row.pairs, 0
    for one in range(len(living)):
        x, y, radius = crowd[one, 0], crowd[one, 1], crowd[one, 2]
        for other in range(one + 1, len(living)):  # with no branch, which would be mispredicted
            east, north, both = crowd[other, 0] - x, crowd[other, 1] - y, crowd[other, 2] + radius
            pairs[count] = one << 8 | other
            count += east * east + north * north < both * both
    for pair in pairs[:count]:
        one, other = living[pair >> 8 & 255], living[pair & 255]
        one_moves, other_moves = row.intent[one] == MOVES, row.intent[other] == MOVES
        east = row.x[one] - row.x[other] + row.stride_x[one] - row.stride_x[other]
        north = row.y[one] - row.y[other] + row.stride_y[one] - row.stride_y[other]
        gap = math.sqrt(east * east + north * north)
        overlap = RADIUS[row.kind[one]] + RADIUS[row.kind[other]] - gap
        if overlap > 0:
            east, north = (east / gap, north / gap) if gap else (-1.0, 0.0)
            overlap *= 0.5 if one_moves & other_moves else 1.0
            if one_moves:
                _give_way(config, row, one, (east, north), overlap)
            if other_moves:
                _give_way(config, row, other, (-east, -north), overlap)


def _give_way(config: Any, row: Any, unit: int, way: tuple[float, float], overlap: float) -> None:
    (east, north), most, x, y = way, _stride(config, row, unit), row.move_x[unit], row.move_y[unit]
    away = min(row.stride_x[unit] * east + row.stride_y[unit] * north + overlap, most)
    if x * east + y * north < away:
        room = math.sqrt(max(most * most - away * away, 0.0))
        across = min(max(y * east - x * north, -room), room)
        row.move_x[unit] = away * east - across * north
        row.move_y[unit] = away * north + across * east


def _can_walk(walkable: Any, x: float, y: float) -> bool:
    width, height = walkable.shape
    return 0 <= x < width and 0 <= y < height and walkable[int(x), int(y)]


def move(config: Any, row: Any) -> None:
    _slide(config, row)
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
