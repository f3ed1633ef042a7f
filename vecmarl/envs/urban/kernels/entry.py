"""The rules of one environment. `config.stages` lets a scenario's tensor hooks come between."""

import functools

from vecmarl.core.driver import Rules
from vecmarl.core.kernels.kernel import Random, Row, Rule, Shared
from vecmarl.envs.urban.kernels import flight, senses

FLY, SENSE, PAY, GROUND = 1, 2, 4, 8


@functools.cache
def rules_with(pay: Rule) -> Rules:
    """`pay` is the twin of a scenario's `step`."""

    def step(config: Shared, row: Row, random: Random) -> None:
        if config.stages & FLY:
            flight.fly(config, row)
            row.key = random.key()
        if config.stages & SENSE:
            senses.sense(config, row)
        if config.stages & PAY:
            pay(config, row, random)
        row.absorbing = False
        for uav in range(len(row.position)):
            row.absorbing |= row.collided[uav] | (row.battery[uav] <= 0)

    return Rules(flight.start, step, _observe, _settle)


def _settle(config: Shared, row: Row, random: Random) -> None:
    if config.stages & SENSE:
        senses.sense(config, row)


def _observe(config: Shared, row: Row, random: Random) -> None:
    senses.observe_fleet(config, row)
    if config.stages & GROUND:
        senses.observe_ground(config, row)
