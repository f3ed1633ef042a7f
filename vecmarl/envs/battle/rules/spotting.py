"""SMACv2's extended partial observability: who may see a foe, once somebody has seen it."""

from vecmarl.envs.battle.rules.roster import enemies, everyone, foes_of, squared_distance
from vecmarl.envs.battle.units import NOBODY
from vecmarl.toolkit import Config, Random, Row


def spot(config: Config, row: Row, random: Random) -> None:
    for unit in everyone(row) if config.plays_both else enemies(row):
        if row.spotter[unit] != NOBODY and row.health[row.spotter[unit]] > 0:
            continue
        row.spotter[unit], watchers = NOBODY, foes_of(config, row, unit)
        for watcher in watchers:
            if squared_distance(row, watcher, unit) < config.sight[row.kind[watcher]] ** 2:
                row.spotter[unit] = watcher
                for other in watchers:
                    is_lucky = random.uniform() < config.prob_obs_enemy
                    row.may_see[other, unit] = is_lucky or other == watcher
                break
