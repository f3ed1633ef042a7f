"""Standing, striding, and sliding round each other."""

import math

import numpy as np
from numpy import uint32  # an index that cannot be negative saves compiled code a test

from vecmarl.envs.battle import units
from vecmarl.envs.battle.rules.roster import everyone
from vecmarl.envs.battle.rules.start import keep_inside
from vecmarl.envs.battle.units import MEDIVAC, MOVES, RADIUS, STRIDE, TICKS_A_STEP
from vecmarl.toolkit import Config, Row

_TOUCH = 0.001  # an overlap that does not count
_NARROW = 0.99 - STRIDE.max()  # a radius with which the edge always meets a wall first
_SQUEEZED = 0.5  # the radius with which a unit that finds its own way fits through a single cell


def prepare(config: Config, row: Row) -> None:
    """Notes what holds for a whole step: paces, who is far from walls, and who could meet."""
    living, count = everyone(row), 0
    for unit in living:
        kind = row.kind[unit]
        is_slowed = kind == MEDIVAC and unit >= config.n_agents
        row.pace[unit] = pace = units.ENEMY_MEDIVAC_STRIDE if is_slowed else STRIDE[kind]
        row.radius[unit] = RADIUS[kind]
        pace *= unit >= config.n_agents or row.last_action[unit] != units.STOP
        row.roam[unit] = roam = RADIUS[kind] + (TICKS_A_STEP - 1) * pace  # before the last move
        row.is_free[unit] = roam + pace < config.clearance[uint32(row.x[unit]), uint32(row.y[unit])]
    for place, one in enumerate(living):
        x, y, roam, flies = row.x[one], row.y[one], row.roam[one], row.kind[one] == MEDIVAC
        for other in living[place + 1 :]:  # with no branch, which would be mispredicted
            east, north, both = row.x[other] - x, row.y[other] - y, row.roam[other] + roam
            row.near[uint32(count)] = one << 8 | other
            is_level = flies == (row.kind[other] == MEDIVAC)
            count += is_level & (east * east + north * north < both * both)
    row.n_near = count
    if config.plays_both:
        _put_mates_first(config, row)


def _put_mates_first(config: Config, row: Row) -> None:
    """The last push counts most. By number it would be a foe's for allies, but not for enemies."""
    n_mates = n_foes = 0
    for pair in row.near[: row.n_near]:
        if pair >> 8 < config.n_allies <= pair & 255:
            row.touching[n_foes], n_foes = pair, n_foes + 1
        else:
            row.near[n_mates], n_mates = pair, n_mates + 1
    row.near[n_mates : row.n_near] = row.touching[:n_foes]


def intend(row: Row) -> int:
    """Also runs the cooldowns. Lists those who can fire or heal in this tick, and counts them."""
    count = 0
    for unit in everyone(row):
        x, y, kind, target = row.x[unit], row.y[unit], row.kind[unit], row.target[unit]
        if target < 0:
            east, north, reach = row.goal_x[unit] - x, row.goal_y[unit] - y, -1.0
        else:
            east, north = row.x[target] - x, row.y[target] - y
            reach = units.REACH_SQUARED[kind, row.kind[target]]
        squared, pace, share = east * east + north * north, row.pace[unit], 0.0
        row.cooldown[unit] = cooldown = max(row.cooldown[unit] - 1, 0)
        row.shooters[uint32(count)] = unit
        if squared <= reach:
            row.intent[unit] = units.READY
            count += cooldown == 0
        elif squared * pace > 0:
            row.intent[unit], share = MOVES, pace / math.sqrt(squared)
        else:
            row.intent[unit] = units.STANDS
        row.move_x[unit] = row.stride_x[unit] = east * share
        row.move_y[unit] = row.stride_y[unit] = north * share
    return count


def _slide(row: Row) -> None:
    """Pairs come in number order, and so do the others for each unit."""
    count = 0
    for pair in row.near[: row.n_near]:
        one, other = pair >> 8 & 255, pair & 255
        east, north = row.x[one] - row.x[other], row.y[one] - row.y[other]
        both = row.radius[one] + row.radius[other] - _TOUCH
        row.touching[uint32(count)] = pair
        count += east * east + north * north < both * both
    for pair in row.touching[:count]:
        one, other = pair >> 8 & 255, pair & 255
        one_moves, other_moves = row.intent[one] == MOVES, row.intent[other] == MOVES
        if not ((one_moves | other_moves) & (row.health[one] > 0) & (row.health[other] > 0)):
            continue
        east = row.x[one] - row.x[other] + row.stride_x[one] - row.stride_x[other]
        north = row.y[one] - row.y[other] + row.stride_y[one] - row.stride_y[other]
        gap = math.sqrt(east * east + north * north)
        overlap = row.radius[one] + row.radius[other] - gap
        if overlap > 0:
            east, north = (east / gap, north / gap) if gap else (-1.0, 0.0)
            overlap *= 0.5 if one_moves & other_moves else 1.0
            if one_moves:
                _give_way(row, one, (east, north), overlap)
            if other_moves:
                _give_way(row, other, (-east, -north), overlap)


def _give_way(row: Row, unit: int, way: tuple[float, float], overlap: float) -> None:
    (east, north), most, x, y = way, row.pace[unit], row.move_x[unit], row.move_y[unit]
    away = min(row.stride_x[unit] * east + row.stride_y[unit] * north + overlap, most)
    if x * east + y * north < away:
        room = math.sqrt(max(most * most - away * away, 0.0))
        across = min(max(y * east - x * north, -room), room)
        row.move_x[unit] = away * east - across * north
        row.move_y[unit] = away * north + across * east


def _can_step(lane: np.ndarray, start: float, end: float, radius: float) -> bool:
    """Along one line of cells. A wide unit's edge may reach over a wall that its centre meets."""
    edge = end + math.copysign(radius, end - start)
    if not (0 <= edge < len(lane) and lane[uint32(edge)]):
        return False
    return radius <= _NARROW or uint32(end) == uint32(start) or lane[uint32(end)]


def move(config: Config, row: Row) -> None:
    _slide(row)
    for unit in everyone(row):
        x, y = row.x[unit] + row.move_x[unit], row.y[unit] + row.move_y[unit]
        if row.is_free[unit] | (row.intent[unit] != MOVES):
            row.x[unit], row.y[unit] = x, y
        elif row.kind[unit] == MEDIVAC:
            row.x[unit], row.y[unit] = x, y
            keep_inside(config, row, unit)
        else:
            is_squeezed = config.has_walls and row.finds_its_way[unit]
            radius = min(row.radius[unit], _SQUEEZED) if is_squeezed else row.radius[unit]
            if _can_step(config.walkable[:, uint32(row.y[unit])], row.x[unit], x, radius):
                row.x[unit] = x
            if _can_step(config.walkable[uint32(row.x[unit])], row.y[unit], y, radius):
                row.y[unit] = y
