"""Standing, striding, and sliding round each other."""

import math
from typing import Any

import numpy as np

from vecmarl.envs.battle.rules.roster import clear, everyone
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
# Who may touch whom is found by strips along each axis, with a bit for each unit that is in one.
N_STRIPS, WORD_BITS = 32, 62
_BIT_PLACES = np.argsort([0, *(2**bit % 67 for bit in range(66))]) - 1  # 2's powers differ mod 67


def _stride(config: Any, row: Any, unit: int) -> float:
    kind = row.kind[unit]
    return ENEMY_MEDIVAC_STRIDE if kind == MEDIVAC and unit >= config.n_allies else STRIDE[kind]


def _strips(config: Any, place: float, radius: float) -> tuple[int, int]:
    """A strip is as wide as the largest unit, and distant ones share a number."""
    first, last = (place - radius) * config.strips_a_cell, (place + radius) * config.strips_a_cell
    return int(first) & N_STRIPS - 1, int(last) & N_STRIPS - 1


def intend(config: Any, row: Any) -> bool:
    """Also runs the cooldowns, and returns whether anyone may fire or heal in this tick."""
    for word in range(len(row.strips)):
        clear(row.strips[word])
    may_fire = False
    for unit in everyone(row):
        x, y, kind, target = row.x[unit], row.y[unit], row.kind[unit], row.target[unit]
        row.was_x[unit], row.was_y[unit] = x, y
        strips, bit = row.strips[unit // WORD_BITS], 1 << unit % WORD_BITS
        for strip in _strips(config, x, RADIUS[kind]):
            strips[strip] |= bit
        for strip in _strips(config, y, RADIUS[kind]):
            strips[N_STRIPS + strip] |= bit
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
        row.cooldown[unit] = cooldown = max(row.cooldown[unit] - 1, 0)
        may_fire |= (squared <= reach) & (cooldown == 0) | (kind == MEDIVAC)
    return may_fire


def _slide(config: Any, row: Any, unit: int) -> tuple[float, float]:
    move, radius = (row.stride_x[unit], row.stride_y[unit]), RADIUS[row.kind[unit]]
    west, east = _strips(config, row.x[unit], radius)
    south, north = _strips(config, row.y[unit], radius)
    for word in range(len(row.strips)):
        strips = row.strips[word]
        near = (strips[west] | strips[east]) & (strips[N_STRIPS + south] | strips[N_STRIPS + north])
        near &= ~(int(word == unit // WORD_BITS) << unit % WORD_BITS)
        while near:
            other = word * WORD_BITS + _BIT_PLACES[(near & -near) % 67]
            move, near = _give_way(config, row, unit, other, move), near & (near - 1)
    return move


def _give_way(config: Any, row: Any, unit: int, other: int, move: Any) -> tuple[float, float]:
    east, north = row.x[unit] - row.was_x[other], row.y[unit] - row.was_y[other]
    kind, other_kind = row.kind[unit], row.kind[other]
    both = RADIUS[kind] + RADIUS[other_kind]
    is_apart = east * east + north * north >= (both - _TOUCH) * (both - _TOUCH)
    if is_apart or (kind == MEDIVAC) != (other_kind == MEDIVAC):
        return move
    stride_x, stride_y, most = row.stride_x[unit], row.stride_y[unit], _stride(config, row, unit)
    east, north = east + stride_x - row.stride_x[other], north + stride_y - row.stride_y[other]
    gap = math.sqrt(east * east + north * north)
    if gap >= both:
        return move
    east, north = (east / gap, north / gap) if gap else (1.0 if unit > other else -1.0, 0.0)
    overlap = (both - gap) * (0.5 if row.intent[other] == MOVES else 1.0)
    away = min(stride_x * east + stride_y * north + overlap, most)
    if move[0] * east + move[1] * north >= away:
        return move
    room = math.sqrt(max(most * most - away * away, 0.0))
    across = min(max(move[1] * east - move[0] * north, -room), room)
    return away * east - across * north, away * north + across * east


def _can_walk(walkable: Any, x: float, y: float) -> bool:
    width, height = walkable.shape
    return 0 <= x < width and 0 <= y < height and walkable[int(x), int(y)]


def move(config: Any, row: Any) -> None:
    for unit in everyone(row):
        if row.intent[unit] != MOVES:
            continue
        (east, north), radius = _slide(config, row, unit), RADIUS[row.kind[unit]]
        x, y, flies = row.x[unit] + east, row.y[unit] + north, row.kind[unit] == MEDIVAC
        if flies or _can_walk(config.walkable, x + math.copysign(radius, east), row.y[unit]):
            row.x[unit] = x
        if flies or _can_walk(config.walkable, row.x[unit], y + math.copysign(radius, north)):
            row.y[unit] = y
        if flies:
            keep_inside(config, row, unit)
