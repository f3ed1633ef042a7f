"""Recovery, shots and healing."""

import math

import numpy as np

from vecmarl.envs.battle import units
from vecmarl.envs.battle.rules.roster import everyone, foes_of, squared_distance
from vecmarl.envs.battle.units import BANELING, HAS_BURST, MEDIVAC, NOBODY, RADIUS
from vecmarl.toolkit import Config, Row


def prepare(row: Row) -> None:
    """Lists the shields that can recharge. Within a step, delays count from its start."""
    count = 0
    for unit in everyone(row):
        row.charging[count] = unit
        is_due = row.shield_delay[unit] <= units.TICKS_A_STEP
        count += is_due & (row.shield[unit] < units.SHIELD[row.kind[unit]])
    row.n_charging = count


def finish(row: Row) -> None:
    for unit in range(len(row.shield_delay)):
        row.shield_delay[unit] = max(row.shield_delay[unit] - units.TICKS_A_STEP, 0)


def recover(config: Config, row: Row) -> None:
    for unit in row.charging[: row.n_charging]:
        if row.shield_delay[unit] <= row.tick + 1:
            row.shield[unit] = min(row.shield[unit] + units.RECHARGE, units.SHIELD[row.kind[unit]])
    for unit in everyone(row) if config.some_regrow else row.living[:0]:
        kind = row.kind[unit]
        row.health[unit] = min(row.health[unit] + units.REGROWTH[kind], units.HEALTH[kind])
        if kind == MEDIVAC:
            row.energy[unit] = min(row.energy[unit] + units.ENERGY_GAIN, units.MOST_ENERGY)
            row.was_healing[unit], row.healed[unit] = row.healed[unit], NOBODY


def fire(config: Config, row: Row, shooters: np.ndarray, are_ours: bool) -> None:
    """One team's turn."""
    for unit in shooters:
        if (unit < config.n_allies) != are_ours or row.health[unit] <= 0:
            continue
        if row.kind[unit] == MEDIVAC:
            _heal(row, unit, lets_go=unit >= config.n_agents)
        elif row.kind[unit] != BANELING or row.health[row.target[unit]] > 0:
            _shoot(config, row, unit)


def burst_the_fallen(config: Config, row: Row) -> None:
    """Banelings that were shot dead in this tick, and those that they set off."""
    may_be_more = config.may_burst
    while may_be_more:
        may_be_more = False
        for unit in everyone(row):
            is_due = row.health[unit] <= 0 and row.intent[unit] != HAS_BURST
            if is_due and row.kind[unit] == BANELING:
                _burst(config, row, unit)
                may_be_more = True


def _shoot(config: Config, row: Row, unit: int) -> None:
    kind, target = row.kind[unit], row.target[unit]
    row.cooldown[unit], row.shot[unit] = units.PERIOD[kind], target
    if kind == BANELING:
        _burst(config, row, unit)
    elif kind != units.COLOSSUS:
        _hit(row, kind, target)
    else:
        for foe in foes_of(config, row, unit):
            if row.kind[foe] != MEDIVAC and _is_in_beam(row, unit, target, foe):
                _hit(row, kind, foe)


def _burst(config: Config, row: Row, unit: int) -> None:
    for foe in foes_of(config, row, unit):
        is_near = squared_distance(row, unit, foe) <= (units.BURST + RADIUS[row.kind[foe]]) ** 2
        if is_near and row.kind[foe] != MEDIVAC:
            _hit(row, BANELING, foe)
    row.health[unit], row.intent[unit], row.has_deaths = 0, HAS_BURST, True


def _is_in_beam(row: Row, unit: int, target: int, foe: int) -> bool:
    if squared_distance(row, target, foe) > units.BEAM_REACH**2:
        return False
    east, north = row.x[target] - row.x[unit], row.y[target] - row.y[unit]
    length = math.sqrt(east * east + north * north)
    east, north = (east / length, north / length) if length else (1.0, 0.0)
    x, y = row.x[foe] - row.x[target], row.y[foe] - row.y[target]
    along = max(abs(x * east + y * north) - units.BEAM_DEPTH / 2, 0.0)
    across = max(abs(y * east - x * north) - units.BEAM_WIDTH / 2, 0.0)
    return along * along + across * across <= RADIUS[row.kind[foe]] ** 2


def _hit(row: Row, kind: int, victim: int) -> None:
    damage = units.DAMAGE[kind] + units.BONUS[kind, row.kind[victim]]
    for _ in range(units.HITS[kind]):
        absorbed = min(row.shield[victim], damage)
        wound = max(damage - absorbed - units.ARMOUR[row.kind[victim]], 0.0)
        row.shield[victim] -= absorbed
        row.health[victim] = max(row.health[victim] - wound, 0.0)
    row.shield_delay[victim] = units.SHIELD_DELAY + row.tick + 1
    row.has_deaths |= row.health[victim] <= 0


def _heal(row: Row, unit: int, lets_go: bool) -> None:
    patient, energy, before = row.target[unit], row.energy[unit], row.was_healing[unit]
    full, health = units.HEALTH[row.kind[patient]], row.health[patient]
    amount = min(units.HEALING, full - health, units.HEALTH_PER_ENERGY * energy)
    if amount > 0 and health > 0 and (energy >= units.LEAST_ENERGY or before == patient):
        row.health[patient] = min(health + amount, full)
        row.energy[unit] = max(energy - amount / units.HEALTH_PER_ENERGY, 0.0)
        row.healed[unit] = row.shot[unit] = patient
    elif lets_go:
        row.target[unit] = NOBODY
