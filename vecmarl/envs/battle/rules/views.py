"""Observations, legal actions and the state, as SMAC lays them out."""

import math
from typing import Any

import numpy as np
from numpy import uint32

from vecmarl.envs.battle import units
from vecmarl.envs.battle.rules.roster import Side, everyone, muster, side_of, squared_distance
from vecmarl.envs.battle.units import ALLIES, ENEMIES, FIRST_MOVE, FIRST_TARGET, MEDIVAC, NOBODY
from vecmarl.toolkit import Config, Random, Row


def observe(config: Config, row: Row, random: Random) -> None:
    muster(config, row)
    row.dead_allies = config.n_allies - row.n_ours
    row.dead_enemies = config.n_enemies - (row.n_living - row.n_ours)
    for unit in everyone(row):
        kind = row.kind[unit]
        row.shares[unit, 0] = row.health[unit] / units.HEALTH[kind]
        row.shares[unit, 1] = row.shield[unit] / max(units.SHIELD[kind], 1.0)
    side = side_of(config, row, ALLIES)
    _note_traits(config, row, side)
    _show_agents(config, row, side, row.view, row.legal)
    _show_state(config, row, side, row.whole)
    if config.plays_both:
        side = side_of(config, row, ENEMIES)
        _note_traits(config, row, side)
        _show_agents(config, row, side, row.enemy_view, row.enemy_legal)
        _show_state(config, row, side, row.enemy_state)


def _show_agents(config: Config, row: Row, side: Side, views: Any, legal: np.ndarray) -> None:
    for place, agent in enumerate(range(side.first, side.first + side.size)):
        row.agent_mask[agent] = is_alive = row.health[agent] > 0
        if is_alive or not legal[place, units.NOOP]:  # else it was blanked before
            views[place] = 0
            legal[place] = 0
            legal[place, units.STOP if is_alive else units.NOOP] = True
    for agent in side.team:
        view, own = views[agent - side.first], legal[agent - side.first]
        _allow_moves(config, row, side, agent, own)
        _allow_targets(row, side, agent, own, config.order_range[row.kind[agent]])
        _look(config, row, side, agent, view, own)
        if not config.action_mask:  # which leaves the observation's flags as they are
            _allow_targets(row, side, agent, own, math.inf)


def _place(config: Config, row: Row, side: Side, unit: int) -> tuple[float, float]:
    x, y, (width, height) = row.x[unit], row.y[unit], config.walkable.shape
    return (x, y) if side.number == ALLIES else (width - x, height - y)


def _allow_moves(config: Config, row: Row, side: Side, agent: int, legal: np.ndarray) -> None:
    (x, y), (width, height) = _place(config, row, side, agent), config.walkable.shape
    for way, (east, north) in enumerate(units.COMPASS):
        # As in SMAC, a point just past the west or south border falls in cell 0.
        i, j = int(x + east), int(y + north)
        if side.number == ENEMIES:
            i, j = width - 1 - i, height - 1 - j
        is_inside = 0 <= i < width and 0 <= j < height
        legal[FIRST_MOVE + way] = is_inside and config.walkable[uint32(i), uint32(j)]


def _allow_targets(row: Row, side: Side, agent: int, legal: np.ndarray, within: float) -> None:
    heals = row.kind[agent] == MEDIVAC
    offset = FIRST_TARGET - (side.first if heals else side.first_foe)
    for other in side.team if heals else side.foes:
        is_near = squared_distance(row, agent, other) <= within * within
        legal[uint32(offset + other)] = is_near & ((not heals) | (row.kind[other] != MEDIVAC))


def _note_traits(config: Config, row: Row, side: Side) -> None:
    """Where this side finds each unit's type, counted from the shield's place."""
    for unit in everyone(row):
        team = int(unit >= config.n_allies)
        place = config.type_places[team ^ side.number, row.kind[unit]]
        row.has_shield[unit] = config.has_shields[team]
        row.type_place[unit] = place + config.has_shields[team] if place >= 0 else place


def _show_traits(row: Row, unit: int, shown: np.ndarray, first: Any, gap: int) -> None:
    """The shield at `first`, and then after `gap` places the type."""
    if row.has_shield[unit]:
        shown[uint32(first)] = row.shares[unit, 1]
    if row.type_place[unit] >= 0:
        shown[uint32(first + gap + row.type_place[unit])] = 1


def _show_other(
    row: Row, agent: int, other: int, sign: int, sight: float, view: np.ndarray, at: Any
) -> bool:
    """All but the flag, if it is in sight."""
    east, north = sign * (row.x[other] - row.x[agent]), sign * (row.y[other] - row.y[agent])
    squared, scale = east * east + north * north, 1 / sight
    if squared >= sight * sight:
        return False
    view[at + 1], view[at + 2] = math.sqrt(squared) * scale, east * scale
    view[at + 3], view[at + 4] = north * scale, row.shares[other, 0]
    _show_traits(row, other, view, at + 5, 0)
    return True


def _look(
    config: Config, row: Row, side: Side, agent: int, view: np.ndarray, legal: np.ndarray
) -> None:
    for way in range(4):
        view[way] = legal[FIRST_MOVE + way]
    mate_size, foe_size = 5 + config.n_traits[side.number], 5 + config.n_traits[1 - side.number]
    first_mate, sight = 4 + side.n_foes * foe_size, config.sight[row.kind[agent]]
    for foe in side.foes:
        at = uint32(4 + (foe - side.first_foe) * foe_size)
        is_hidden = config.has_fog and not row.may_see[agent, foe]
        if not is_hidden and _show_other(row, agent, foe, side.sign, sight, view, at):
            view[at] = legal[uint32(FIRST_TARGET + foe - side.first_foe)]
    for mate in side.team:
        at = uint32(first_mate + (mate - side.first - (mate > agent)) * mate_size)
        if mate != agent and _show_other(row, agent, mate, side.sign, sight, view, at):
            view[at] = 1
    own = first_mate + (side.size - 1) * mate_size
    view[own] = row.shares[agent, 0]
    _show_traits(row, agent, view, own + 1, 2 * config.is_drawn)
    if config.is_drawn:
        (x, y), (width, height) = _place(config, row, side, agent), config.walkable.shape
        own += 1 + config.has_shields[side.number]
        view[own], view[own + 1] = x / width, y / height


def _show_state(config: Config, row: Row, side: Side, state: np.ndarray) -> None:
    mate_size, foe_size = 4 + config.n_traits[side.number], 3 + config.n_traits[1 - side.number]
    width, height = config.walkable.shape
    state[:] = 0
    for unit in everyone(row):
        kind, is_mate = row.kind[unit], (unit >= config.n_allies) == side.number
        at = side.size * mate_size + (unit - side.first_foe) * foe_size
        at = (unit - side.first) * mate_size if is_mate else at
        state[at] = row.shares[unit, 0]
        if is_mate:
            at += 1
            if kind == MEDIVAC:
                state[at] = row.energy[unit] / units.MOST_ENERGY
            else:
                state[at] = min(row.cooldown[unit] / units.PERIOD[kind], 1.0)
        x, y = _place(config, row, side, unit)
        state[at + 1], state[at + 2] = x / width - 0.5, y / height - 0.5
        _show_traits(row, unit, state, at + 3, 0)
    first_action = side.size * mate_size + side.n_foes * foe_size
    for place, action in enumerate(row.last_action[side.first : side.first + side.size]):
        if action != NOBODY:
            state[first_action + place * config.n_actions[side.number] + action] = 1
