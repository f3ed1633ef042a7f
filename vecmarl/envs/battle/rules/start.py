"""Teams and where they start."""

import math

import numpy as np

from vecmarl.envs.battle import units
from vecmarl.envs.battle.rules import spotting
from vecmarl.envs.battle.rules.roster import muster
from vecmarl.envs.battle.units import MEDIVAC, RADIUS
from vecmarl.toolkit import Config, Random, Row

_GAP = 0.05
_CHANCES = (0.45, 0.9)  # summed, of the first two types
_RING = 2  # from the centre along each axis, where the line from a corner ends


def reset(config: Config, row: Row, random: Random) -> None:
    if config.is_drawn:
        _draw_teams(config, row, random)
        if random.uniform() < 0.5:
            _reflect(config, row, random)
        else:
            _surround(config, row, random)
        _number(row, 0, config.n_allies, 1)
        _number(row, config.n_allies, config.n_agents, -1)
    else:
        form_up(config, row)
        for unit in range(len(row.kind) if config.start_noise else 0):
            _nudge(config, row, unit, random)
    for unit in range(len(row.kind)):
        kind = row.kind[unit]
        row.health[unit], row.shield[unit] = units.HEALTH[kind], units.SHIELD[kind]
        row.energy[unit] = units.FIRST_ENERGY if kind == MEDIVAC else 0
    if config.has_fog:
        muster(config, row)
        spotting.spot(config, row, random)


def form_up(config: Config, row: Row) -> None:
    for unit in range(len(row.kind)):
        row.kind[unit], row.group[unit] = config.kinds[unit], config.groups[unit]
    for group in range(len(config.points)):
        facing = 1 if group < config.n_ally_groups else -1
        _form(config, row, group, (config.points[group, 0], config.points[group, 1]), facing)


def _nudge(config: Config, row: Row, unit: int, random: Random) -> None:
    """Along each axis, unless that ends in a wall."""
    for places in (row.x, row.y):
        before = places[unit]
        places[unit] += random.uniform(-config.start_noise, config.start_noise)
        keep_inside(config, row, unit)
        if row.kind[unit] != MEDIVAC and not config.walkable[int(row.x[unit]), int(row.y[unit])]:
            places[unit] = before


def _draw_kinds(config: Config, kinds: np.ndarray, n_copied: int, random: Random) -> None:
    """Until some of the first `n_copied` are neither medivacs nor banelings."""
    can_win = len(kinds) == 0
    while not can_win:
        for unit in range(len(kinds)):
            draw = random.uniform()
            kinds[unit] = kind = config.choices[(draw >= _CHANCES[0]) + (draw >= _CHANCES[1])]
            can_win |= unit < n_copied and kind != MEDIVAC and kind != units.BANELING


def _draw_teams(config: Config, row: Row, random: Random) -> None:
    team, n_copied = config.n_allies, min(config.n_allies, config.n_enemies)
    _draw_kinds(config, row.kind[:team], n_copied, random)
    for unit in range(n_copied):
        row.kind[team + unit] = row.kind[unit]
    _draw_kinds(config, row.kind[team + n_copied :], config.n_enemies, random)


def _reflect(config: Config, row: Row, random: Random) -> None:
    team, (width, height) = config.n_allies, config.walkable.shape
    for unit in range(len(row.kind)):
        if team <= unit < 2 * team:
            row.x[unit], row.y[unit] = width - row.x[unit - team], row.y[unit - team]
            continue
        x = random.uniform(0, width / 2 - 1) if unit < team else random.uniform(width / 2, width)
        row.x[unit], row.y[unit] = x, random.uniform(0, height)
        keep_inside(config, row, unit)


def _surround(config: Config, row: Row, random: Random) -> None:
    width, height = config.walkable.shape
    n_corners, taken = random.integers(1, 5), 0
    holds_centre = not config.plays_both or random.uniform() < 0.5  # of the allies
    for unit in range(len(row.kind)):
        is_central = (unit < config.n_allies) == holds_centre
        row.group[unit] = 0 if is_central else 1 + random.integers(n_corners)
    for group in range(1 + n_corners):
        x, y = width / 2, height / 2
        if group:
            corner, share = random.integers(4), random.uniform()
            while taken >> corner & 1:
                corner = random.integers(4)
            taken |= 1 << corner
            x += (_RING + share * (x - _RING)) * (1 if corner & 1 else -1)
            y += (_RING + share * (y - _RING)) * (1 if corner & 2 else -1)
        _form(config, row, group, (x, y), 1 if (group == 0) == holds_centre else -1)


def _form(config: Config, row: Row, group: int, point: tuple[float, float], facing: int) -> None:
    """Stands a group in rows about a point, and shifts it into the field."""
    members, count = row.living, 0
    for unit in range(len(row.kind)):
        members[count] = unit
        count += row.group[unit] == group
    per_line, width, south = max(1, math.ceil(math.sqrt(count))), 0.0, 0.0
    for number, first in enumerate(range(0, count, per_line)):
        line, west, tallest = members[first : min(first + per_line, count)], 0.0, 0.0
        for unit in line:
            tallest = max(tallest, 2 * RADIUS[row.kind[unit]])
        for place, unit in enumerate(line):
            radius = RADIUS[row.kind[unit]]
            row.x[unit] = west + place * _GAP + radius
            row.y[unit] = south + number * _GAP + tallest / 2
            west += 2 * radius
        width, south = max(width, west), south + tallest
    extent = width, south + _GAP * (per_line - 1)
    for axis, places in enumerate((row.x, row.y)):
        under = over = 0.0
        for unit in members[:count]:
            places[unit] = point[axis] + facing * (places[unit] - extent[axis] / 2)
            radius = RADIUS[row.kind[unit]]
            under = max(under, radius - places[unit])
            over = max(over, places[unit] + radius - config.walkable.shape[axis])
        for unit in members[:count]:
            places[unit] += under - over
    for unit in members[:count]:  # a user's group may be larger than the field
        keep_inside(config, row, unit)


def keep_inside(config: Config, row: Row, unit: int) -> None:
    radius, (width, height) = RADIUS[row.kind[unit]], config.walkable.shape
    row.x[unit] = min(max(row.x[unit], radius), width - radius)
    row.y[unit] = min(max(row.y[unit], radius), height - radius)


def _number(row: Row, first: int, stop: int, sign: int) -> None:
    """Sorts a team of agents by type, and then by place as it sees the field."""
    kind, x, y = row.kind, row.x, row.y
    for last in range(first + 1, stop):
        for unit in range(last, first, -1):
            one, other = (kind[unit], x[unit], y[unit]), (kind[unit - 1], x[unit - 1], y[unit - 1])
            rank = one[0], sign * one[1], sign * one[2]
            if rank >= (other[0], sign * other[1], sign * other[2]):
                break
            kind[unit], x[unit], y[unit] = other
            kind[unit - 1], x[unit - 1], y[unit - 1] = one
