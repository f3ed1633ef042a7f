"""Observations, legal actions and the state, as SMAC lays them out."""

import math
from typing import Any

import numpy as np
from numpy import uint32

from vecmarl.envs.battle import units
from vecmarl.envs.battle.rules.roster import allies, everyone, muster, squared_distance
from vecmarl.envs.battle.units import FIRST_MOVE, FIRST_TARGET, MEDIVAC, NOBODY, NOOP, STOP
from vecmarl.toolkit import Config, Random, Row


def observe(config: Config, row: Row, random: Random) -> None:
    muster(config, row)
    row.dead_allies = config.n_allies - row.n_ours
    row.dead_enemies = config.n_enemies - (row.n_living - row.n_ours)
    for unit in everyone(row):
        kind = row.kind[unit]
        row.shares[unit, 0] = row.health[unit] / units.HEALTH[kind]
        row.shares[unit, 1] = row.shield[unit] / max(units.SHIELD[kind], 1.0)
    for agent in range(config.n_allies):
        row.agent_mask[agent] = is_alive = row.health[agent] > 0
        if is_alive or not row.legal[agent, NOOP]:  # else it was blanked before
            row.view[agent] = 0
            row.legal[agent] = 0
            row.legal[agent, STOP if is_alive else NOOP] = True
    for agent in allies(row):
        _allow(config, row, agent)
        _look(config, row, agent)
    _show_state(config, row)


def _allow(config: Config, row: Row, agent: int) -> None:
    legal, kind, (width, height) = row.legal[agent], row.kind[agent], config.walkable.shape
    for way, (east, north) in enumerate(units.COMPASS):
        # As in SMAC, a point just past the west or south border falls in cell 0.
        i, j = int(row.x[agent] + east), int(row.y[agent] + north)
        is_open = 0 <= i < width and 0 <= j < height and config.walkable[uint32(i), uint32(j)]
        legal[FIRST_MOVE + way] = row.view[agent, way] = is_open
    first, stop = (0, row.n_ours) if kind == MEDIVAC else (row.n_ours, row.n_living)
    offset = FIRST_TARGET - (0 if kind == MEDIVAC else config.n_allies)
    for other in row.living[first:stop]:
        is_near = squared_distance(row, agent, other) <= config.order_range[kind] ** 2
        legal[offset + other] = is_near & ((kind != MEDIVAC) | (row.kind[other] != MEDIVAC))


def _show_traits(
    config: Config, row: Row, unit: int, shown: np.ndarray, first: Any, gap: int
) -> None:
    """The shield at `first`, and then after `gap` places the type."""
    team = int(unit >= config.n_allies)
    if config.has_shields[team]:
        shown[first] = row.shares[unit, 1]
    place = config.type_places[team, row.kind[unit]]
    if place >= 0:
        shown[uint32(first + config.has_shields[team] + gap + place)] = 1


def _look(config: Config, row: Row, agent: int) -> None:
    view, team, sight = row.view[agent], config.n_allies, config.sight[row.kind[agent]]
    ally_size, enemy_size, scale = 5 + config.n_traits[0], 5 + config.n_traits[1], 1 / sight
    first_ally, x, y = 4 + config.n_enemies * enemy_size, row.x[agent], row.y[agent]
    for other in everyone(row):
        east, north = row.x[other] - x, row.y[other] - y
        squared = east * east + north * north
        if other == agent or squared >= sight * sight:
            continue
        if other < team:
            at, flag = uint32(first_ally + (other - (other > agent)) * ally_size), True
        else:
            at = uint32(4 + (other - team) * enemy_size)
            flag = row.legal[agent, FIRST_TARGET + other - team]
        view[at], view[at + 1] = flag, math.sqrt(squared) * scale
        view[at + 2], view[at + 3], view[at + 4] = east * scale, north * scale, row.shares[other, 0]
        _show_traits(config, row, other, view, at + 5, 0)
    own, (width, height) = first_ally + (team - 1) * ally_size, config.walkable.shape
    view[own] = row.shares[agent, 0]
    _show_traits(config, row, agent, view, own + 1, 2 * config.is_drawn)
    if config.is_drawn:
        own += 1 + config.has_shields[0]
        view[own], view[own + 1] = x / width, y / height


def _show_state(config: Config, row: Row) -> None:
    state, team, (width, height) = row.whole, config.n_allies, config.walkable.shape
    ally_size, enemy_size = 4 + config.n_traits[0], 3 + config.n_traits[1]
    state[:] = 0
    for unit in everyone(row):
        kind = row.kind[unit]
        at = min(unit, team) * ally_size + max(unit - team, 0) * enemy_size
        state[at] = row.shares[unit, 0]
        if unit < team:
            at += 1
            if kind == MEDIVAC:
                state[at] = row.energy[unit] / units.MOST_ENERGY
            else:
                state[at] = min(row.cooldown[unit] / units.PERIOD[kind], 1.0)
        state[at + 1], state[at + 2] = row.x[unit] / width - 0.5, row.y[unit] / height - 0.5
        _show_traits(config, row, unit, state, at + 3, 0)
    first_action = team * ally_size + config.n_enemies * enemy_size
    for agent in range(team):
        if row.last_action[agent] != NOBODY:
            state[first_action + agent * config.n_actions + row.last_action[agent]] = 1
