"""Ways round walls, for units that have a target and for enemies on their march.

A unit with a wall in its way heads for a waypoint: the farthest cell that it can see among the next
few on a shortest way. That way is read from a flood, which counts the cells from its destination.
The flood's cells are numbered as in `terrain.dry`.
"""

import math

from numpy import uint32

from vecmarl.envs.battle.rules.roster import everyone
from vecmarl.envs.battle.terrain import DRY
from vecmarl.envs.battle.units import MEDIVAC, MOVES, NOBODY
from vecmarl.toolkit import Config, Row

_UNPLANNED, _NOWHERE = NOBODY - 1, -1
_AHEAD = 4  # cells, which is more than anyone walks in a step


def prepare(row: Row) -> None:
    """Ways are planned anew in each step, so that none is part of the state."""
    row.planned_for[:], row.source = _UNPLANNED, _NOWHERE


def steer(config: Config, row: Row) -> None:
    """Turns the strides of those who have a wall in their way."""
    living = everyone(row)
    for unit in living:
        row.finds_its_way[unit] = _finds_its_way(config, row, unit)
    for place, unit in enumerate(living):
        if not row.finds_its_way[unit]:
            continue
        for other in living[place:] if _needs_a_plan(config, row, unit) else living[:0]:
            shares_the_flood = row.finds_its_way[other] and row.target[other] == row.target[unit]
            if shares_the_flood and _needs_a_plan(config, row, other):
                _plan(config, row, other)
        if row.waypoint[unit] != _NOWHERE:
            x, y = _centre(config, row.waypoint[unit])
            east, north = x - row.x[unit], y - row.y[unit]
            share = row.pace[unit] / math.sqrt(east * east + north * north)
            row.move_x[unit] = row.stride_x[unit] = east * share
            row.move_y[unit] = row.stride_y[unit] = north * share


def _finds_its_way(config: Config, row: Row, unit: int) -> bool:
    """An agent that is told to walk goes straight."""
    is_led = row.target[unit] != NOBODY or unit >= config.n_agents
    return is_led and row.intent[unit] == MOVES and row.kind[unit] != MEDIVAC


def _needs_a_plan(config: Config, row: Row, unit: int) -> bool:
    if row.planned_for[unit] != row.target[unit]:
        return True
    return row.waypoint[unit] == _cell(config, row.x[unit], row.y[unit])


def _plan(config: Config, row: Row, unit: int) -> None:
    target, here = row.target[unit], (row.x[unit], row.y[unit])
    there = (row.goal_x[unit], row.goal_y[unit]) if target < 0 else (row.x[target], row.y[target])
    row.planned_for[unit], row.waypoint[unit] = target, _NOWHERE
    if _is_clear(config, here, there):
        return
    cell = _cell(config, here[0], here[1])
    _flood(config, row, _cell(config, there[0], there[1]), cell)
    for _ in range(min(_AHEAD, row.depth[cell]) if row.depth[cell] < DRY else 0):
        cell = _onward(config, row, cell)
        if row.waypoint[unit] == _NOWHERE or _is_clear(config, here, _centre(config, cell)):
            row.waypoint[unit] = cell


def _flood(config: Config, row: Row, source: int, until: int) -> None:
    """Breadth first, and only as far as is needed. It goes on from there for the next unit."""
    if row.source != source:
        row.depth[:] = config.dry
        row.source, row.depth[source], row.front[0] = source, 0, source
        row.n_spread, row.n_wet = 0, 1
    spread, wet, column = row.n_spread, row.n_wet, _column(config)
    while spread < wet and row.depth[uint32(until)] == DRY:
        cell, spread = row.front[uint32(spread)], spread + 1
        for beside in (cell + 1, cell - 1, cell + column, cell - column):
            if row.depth[uint32(beside)] == DRY:
                row.depth[uint32(beside)] = row.depth[uint32(cell)] + 1
                row.front[uint32(wet)], wet = beside, wet + 1
    row.n_spread, row.n_wet = spread, wet


def _onward(config: Config, row: Row, cell: int) -> int:
    """The next cell toward the flood's source, on a diagonal where that cuts no corner."""
    across, along = _downhill(row, cell, _column(config)), _downhill(row, cell, 1)
    if across == 0 or row.depth[cell + across + along] < row.depth[cell]:
        return cell + across + along
    return cell + across


def _downhill(row: Row, cell: int, way: int) -> int:
    if row.depth[cell + way] < row.depth[cell]:
        return way
    return -way if row.depth[cell - way] < row.depth[cell] else 0


def _is_clear(config: Config, start: tuple[float, float], end: tuple[float, float]) -> bool:
    """Whether the line meets only ground after its first cell."""
    i, j, last_i, last_j = int(start[0]), int(start[1]), int(end[0]), int(end[1])
    east, north = end[0] - start[0], end[1] - start[1]
    while i != last_i or j != last_j:
        to_column, to_row = i + (east > 0) - start[0], j + (north > 0) - start[1]
        if j == last_j or (i != last_i and abs(to_column * north) < abs(to_row * east)):
            i += 1 if east > 0 else -1
        else:
            j += 1 if north > 0 else -1
        if not config.walkable[uint32(i), uint32(j)]:
            return False
    return True


def _column(config: Config) -> int:
    return config.walkable.shape[1] + 2


def _cell(config: Config, x: float, y: float) -> int:
    return (int(x) + 1) * _column(config) + int(y) + 1


def _centre(config: Config, cell: int) -> tuple[float, float]:
    return cell // _column(config) - 0.5, cell % _column(config) - 0.5
