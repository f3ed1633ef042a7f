"""A step: orders, eight ticks, and the verdict."""

import numpy as np

from vecmarl.envs.battle import units
from vecmarl.envs.battle.rules import combat, detours, motion, script, spotting
from vecmarl.envs.battle.rules.roster import Side, allies, enemies, muster, side_of
from vecmarl.envs.battle.units import ALLIES, ENEMIES, FIRST_MOVE, FIRST_TARGET, MEDIVAC, NOBODY
from vecmarl.toolkit import Config, Random, Row


def step(config: Config, row: Row, random: Random) -> None:
    muster(config, row)
    before = _worth(row, allies(row)) if config.plays_both else 0.0, _worth(row, enemies(row))
    coins = random.integers(2**units.TICKS_A_STEP)
    row.shot[:] = NOBODY
    _give_orders(row, side_of(config, row, ALLIES), row.action)
    if config.plays_both:
        row.is_pressed = False
        _give_orders(row, side_of(config, row, ENEMIES), row.enemy_action)
    else:
        script.prepare(config, row)
    motion.prepare(config, row)
    combat.prepare(row)
    if config.has_walls:
        detours.prepare(row)
    for tick in range(units.TICKS_A_STEP):
        row.tick = tick
        _tick(config, row, coins >> tick & 1)
    combat.finish(row)
    if config.has_fog:
        spotting.spot(config, row, random)
    _judge(config, row, before)


def _tick(config: Config, row: Row, coin: int) -> None:
    if not config.plays_both:
        script.choose(config, row)
    shooters = row.shooters[: motion.intend(row)]
    if config.has_walls:
        detours.steer(config, row)
    if row.is_pressed:
        script.sidle(row)
    motion.move(config, row)
    if row.is_pressed:
        script.note_holdups(row)
    combat.recover(config, row)
    for turn in range(2 if len(shooters) else 0):
        combat.fire(config, row, shooters, coin == turn)
    if row.has_deaths:
        combat.burst_the_fallen(config, row)
        muster(config, row)


def _give_orders(row: Row, side: Side, actions: np.ndarray) -> None:
    for unit, action in enumerate(actions, side.first):
        row.last_action[unit] = action
        row.target[unit], row.goal_x[unit], row.goal_y[unit] = NOBODY, row.x[unit], row.y[unit]
        if action >= FIRST_TARGET:
            first = side.first if row.kind[unit] == MEDIVAC else side.first_foe
            row.target[unit] = first + action - FIRST_TARGET
        elif action >= FIRST_MOVE:
            east, north = units.COMPASS[action - FIRST_MOVE]
            row.goal_x[unit] += units.MOVE_LENGTH * side.sign * east
            row.goal_y[unit] += units.MOVE_LENGTH * side.sign * north


def _worth(row: Row, team: np.ndarray) -> float:
    """What there is still to earn from it."""
    total = 0.0
    for unit in team:
        total += row.health[unit] + row.shield[unit] + units.KILL
    return total


def _is_beaten(row: Row, team: np.ndarray) -> bool:
    return all(row.kind[unit] == MEDIVAC for unit in team)


def _judge(config: Config, row: Row, before: tuple[float, float]) -> None:
    has_lost, has_won = _is_beaten(row, allies(row)), _is_beaten(row, enemies(row))
    if config.may_heal and not config.plays_both:  # SMAC has no draw on maps with medivacs
        has_won = has_won and not has_lost
    verdict = int(has_won) - int(has_lost)
    row.battle_won, row.battle_lost = verdict > 0, verdict < 0
    is_late = row.clock + 1 >= config.limit and not config.continuing_episode
    row.absorbing = has_lost or has_won or is_late
    _pay(config, row, side_of(config, row, ALLIES), before[ENEMIES], verdict)
    if config.plays_both:
        _pay(config, row, side_of(config, row, ENEMIES), before[ALLIES], -verdict)


def _pay(config: Config, row: Row, side: Side, before: float, verdict: int) -> None:
    fall = before - _worth(row, side.foes)
    earned = (max(fall, 0.0) if config.is_clipped else abs(fall)) + units.WIN * (verdict > 0)
    most = most_to_earn(row.kind[side.first_foe : side.first_foe + side.n_foes])
    paid = verdict if config.is_sparse else earned * units.BEST_RETURN / most
    row.reward[side.first : side.first + side.size] = paid


def most_to_earn(kinds: np.ndarray) -> float:
    most = units.WIN + 0.0
    for kind in kinds:
        most += units.HEALTH[kind] + units.SHIELD[kind] + units.KILL
    return most
