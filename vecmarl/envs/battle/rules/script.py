"""Whom the enemies choose, and how they get through a crowd.

While they have lost more units than the allies they are *pressed*, and nobody waits behind the
front. At other times some do, as in SMAClite, whose scores we could not otherwise match.
"""

import math

from vecmarl.envs.battle.rules.roster import allies, enemies, squared_distance
from vecmarl.envs.battle.units import (
    CAN_HIT,
    HEALTH,
    MEDIVAC,
    MOVES,
    NOBODY,
    REACH_SQUARED,
    SCAN_SQUARED,
    STRIDE,
)
from vecmarl.toolkit import Config, Row

_FARTHER = 1e6  # than any squared distance, which puts a medivac before all others
_HELD_UP, _SIDLING = 0.25, 4  # the share of its stride that it made, and then the ticks sideways
_ARRIVED = 5  # from the goal, round which a crowd stands
_WIDEST_SCAN = SCAN_SQUARED.max(1).clip(0) ** 0.5
_TICKS_TO_CLOSE = 1 / (2 * STRIDE.max())  # a gap of 1, at the least


def prepare(config: Config, row: Row) -> None:
    for unit in enemies(row):
        row.goal_x[unit], row.goal_y[unit] = config.march[0], config.march[1]
        row.wakes[unit], row.is_named[unit], row.sidles_until[unit] = 0, False, 0
    row.n_attackers = 0
    row.is_pressed = config.n_enemies - len(enemies(row)) > config.n_allies - row.n_ours
    for ally in allies(row):
        if row.target[ally] >= config.n_allies:
            row.is_named[row.target[ally]], row.attackers[row.n_attackers] = True, ally
            row.n_attackers += 1


def choose(config: Config, row: Row) -> None:
    has_medivac = False
    for ally in allies(row) if config.may_heal else row.living[:0]:
        has_medivac |= row.kind[ally] == MEDIVAC
    has_healer = False
    for unit in enemies(row):
        if row.kind[unit] == MEDIVAC:
            has_healer = True
        elif not config.is_drawn:
            if row.tick >= row.wakes[unit] or row.n_attackers or row.target[unit] >= 0:
                _guard(row, unit, has_medivac)
        else:
            row.goal_x[unit], row.goal_y[unit] = row.x[unit], row.y[unit]  # if it has no target
            if row.target[unit] != NOBODY and row.health[row.target[unit]] <= 0:
                row.target[unit] = NOBODY
            if row.target[unit] == NOBODY and row.tick == 0:
                row.target[unit] = _nearest(row, unit, must_hit=True)
    for unit in enemies(row) if has_healer else row.living[:0]:
        if row.kind[unit] == MEDIVAC:
            _tend(config, row, unit)


def sidle(row: Row) -> None:
    """Those who were held up walk sideways, each always to its own side, to get round the crowd."""
    for unit in enemies(row):
        if row.tick < row.sidles_until[unit]:
            side = 1 if unit & 1 else -1
            east, north = -side * row.stride_y[unit], side * row.stride_x[unit]
            row.move_x[unit] = row.stride_x[unit] = east
            row.move_y[unit] = row.stride_y[unit] = north


def note_holdups(row: Row) -> None:
    for unit in enemies(row):
        way = row.move_x[unit] * row.stride_x[unit] + row.move_y[unit] * row.stride_y[unit]
        is_held_up = (row.intent[unit] == MOVES) & (way < _HELD_UP * row.pace[unit] ** 2)
        if is_held_up and row.target[unit] != NOBODY and row.tick >= row.sidles_until[unit]:
            row.sidles_until[unit] = row.tick + 1 + _SIDLING


def _kept_target(row: Row, unit: int) -> int:
    target = row.target[unit]
    if target < 0 or row.health[target] <= 0:
        return NOBODY
    is_far = squared_distance(row, unit, target) > REACH_SQUARED[row.kind[unit], row.kind[target]]
    return NOBODY if is_far & (row.target[target] != unit) else target


def _guard(row: Row, unit: int, has_medivac: bool) -> None:
    target, kind = _kept_target(row, unit), row.kind[unit]
    is_looking = target < 0 or (has_medivac and row.kind[target] != MEDIVAC)
    if is_looking and row.tick >= row.wakes[unit]:
        least = nearest = math.inf
        for ally in allies(row):
            gap, other = squared_distance(row, unit, ally), row.kind[ally]
            nearest = min(nearest, gap)
            if gap < SCAN_SQUARED[kind, other]:
                rank = gap if other == MEDIVAC or not has_medivac else gap + _FARTHER
                target, least = (ally, rank) if rank < least else (target, least)
        row.wakes[unit] = row.tick + (math.sqrt(nearest) - _WIDEST_SCAN[kind]) * _TICKS_TO_CLOSE
    if target < 0 and row.is_named[unit]:
        for ally in row.attackers[: row.n_attackers]:
            if row.target[ally] == unit and row.health[ally] > 0 and CAN_HIT[kind, row.kind[ally]]:
                target = ally
                break
    row.target[unit] = _quarry(row, unit) if target < 0 else target


def _quarry(row: Row, unit: int) -> int:
    """With nobody near, it chases on, or else turns on those who attack its team."""
    found, least = row.target[unit], math.inf
    if found >= 0 and row.health[found] > 0:
        return found
    found = NOBODY
    for ally in row.attackers[: row.n_attackers]:
        gap = squared_distance(row, unit, ally)
        if gap < least and row.health[ally] > 0:
            found, least = ally, gap
    if found == NOBODY or row.is_pressed:
        return found
    return NOBODY if _marches_toward(row, unit, found) else found


def _marches_toward(row: Row, unit: int, ally: int) -> bool:
    x, y = row.x[unit], row.y[unit]
    east, north = row.goal_x[unit] - x, row.goal_y[unit] - y
    is_ahead = east * (row.x[ally] - x) + north * (row.y[ally] - y) > 0
    return is_ahead and east * east + north * north > _ARRIVED**2


def _nearest(row: Row, unit: int, must_hit: bool) -> int:
    found, least = NOBODY, math.inf
    for ally in allies(row):
        gap = squared_distance(row, unit, ally)
        if gap < least and (CAN_HIT[row.kind[unit], row.kind[ally]] or not must_hit):
            found, least = ally, gap
    return found


def _tend(config: Config, row: Row, unit: int) -> None:
    patient, least = _kept_target(row, unit), math.inf
    for other in enemies(row) if patient == NOBODY else row.living[:0]:
        kind, health = row.kind[other], row.health[other]
        is_needy = health < HEALTH[kind] or row.target[other] != NOBODY
        is_near = squared_distance(row, unit, other) < SCAN_SQUARED[MEDIVAC, kind]
        if is_needy and is_near and health < least:
            patient, least = other, health
    row.target[unit] = patient
    if config.is_drawn and patient == NOBODY:
        ally = _nearest(row, unit, must_hit=False)
        lead = unit if ally == NOBODY else ally
        row.goal_x[unit], row.goal_y[unit] = row.x[lead], row.y[lead]
