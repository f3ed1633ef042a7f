"""A step: orders, eight ticks, and the verdict."""

import numpy as np

from vecmarl.envs.battle import units
from vecmarl.envs.battle.rules import combat, motion, script
from vecmarl.envs.battle.rules.roster import allies, enemies, muster
from vecmarl.envs.battle.units import FIRST_MOVE, FIRST_TARGET, MEDIVAC, NOBODY
from vecmarl.toolkit import Config, Random, Row

_MOVE_LENGTH = 2
_KILL, _WIN, _BEST_RETURN = 10, 200, 20


def step(config: Config, row: Row, random: Random) -> None:
    muster(config, row)
    before, coins = _worth(row), random.integers(2**units.TICKS_A_STEP)
    _give_orders(config, row)
    motion.prepare(config, row)
    combat.prepare(row)
    for tick in range(units.TICKS_A_STEP):
        row.tick = tick
        script.choose(config, row)
        shooters = row.shooters[: motion.intend(row)]
        motion.move(config, row)
        combat.recover(config, row)
        for turn in range(2 if len(shooters) else 0):
            combat.fire(config, row, shooters, (coins >> tick & 1) == turn)
        if row.has_deaths:
            muster(config, row)
    combat.finish(row)
    _judge(config, row, before - _worth(row))


def _give_orders(config: Config, row: Row) -> None:
    for unit in range(len(row.shot)):
        row.shot[unit], row.is_named[unit] = NOBODY, False
    for unit in range(config.n_allies):
        row.last_action[unit] = action = row.action[unit]
        row.target[unit], row.goal_x[unit], row.goal_y[unit] = NOBODY, row.x[unit], row.y[unit]
        if action >= FIRST_TARGET:
            first = 0 if row.kind[unit] == MEDIVAC else config.n_allies
            row.target[unit] = first + action - FIRST_TARGET
            row.is_named[row.target[unit]] = True
        elif action >= FIRST_MOVE:
            east, north = units.COMPASS[action - FIRST_MOVE]
            row.goal_x[unit] += _MOVE_LENGTH * east
            row.goal_y[unit] += _MOVE_LENGTH * north
    for unit in enemies(row):
        row.goal_x[unit], row.goal_y[unit] = config.march[0], config.march[1]
        row.wakes[unit] = 0


def _worth(row: Row) -> float:
    """What there is still to earn from the enemies."""
    total = 0.0
    for unit in enemies(row):
        total += row.health[unit] + row.shield[unit] + _KILL
    return total


def _is_beaten(row: Row, team: np.ndarray) -> bool:
    for unit in team:  # noqa: SIM110
        if row.kind[unit] != MEDIVAC:
            return False
    return True


def _judge(config: Config, row: Row, fall: float) -> None:
    has_lost, has_won = _is_beaten(row, allies(row)), _is_beaten(row, enemies(row))
    row.battle_won = has_won and not has_lost
    is_late = row.clock + 1 >= config.limit and not config.continuing_episode
    row.absorbing = has_lost or has_won or is_late
    most = _WIN + 0.0
    for kind in row.kind[config.n_allies :]:
        most += units.HEALTH[kind] + units.SHIELD[kind] + _KILL
    earned = (max(fall, 0.0) if config.is_clipped else abs(fall)) + _WIN * row.battle_won
    row.reward[:] = (
        int(has_won) - int(has_lost) if config.is_sparse else earned * _BEST_RETURN / most
    )
