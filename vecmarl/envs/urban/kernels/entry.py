"""The rules of one environment. `config.stages` lets a scenario's tensor hooks come between."""

from vecmarl.core.driver import Rules
from vecmarl.core.kernels.kernel import Random, Row, Shared
from vecmarl.envs.urban.kernels import flight, offloading, senses
from vecmarl.envs.urban.scenarios import Navigation, Offloading

FLY, SENSE, PAY, GROUND = 1, 2, 4, 8


def _navigate(config: Shared, row: Row, random: Random) -> None:
    _move(config, row, random)
    if config.stages & PAY:
        senses.pay_for_sight(row)
    _judge(row)


def _offload(config: Shared, row: Row, random: Random) -> None:
    _move(config, row, random)
    if config.stages & PAY:
        offloading.offload(config, row)
    _judge(row)


def _move(config: Shared, row: Row, random: Random) -> None:
    if config.stages & FLY:
        flight.fly(config, row)
        row.key = random.key()
    _sense(config, row, random)


def _sense(config: Shared, row: Row, random: Random) -> None:
    if config.stages & SENSE:
        senses.sense(config, row)


def _judge(row: Row) -> None:
    row.absorbing = False
    for uav in range(len(row.position)):
        row.absorbing |= row.collided[uav] | (row.battery[uav] <= 0)


def _observe(config: Shared, row: Row, random: Random) -> None:
    senses.observe_fleet(config, row)
    if config.stages & GROUND:
        senses.observe_ground(config, row)


# For the scenarios whose `step` has a twin. Others use the first, and leave out `PAY`.
RULES = {
    Navigation: Rules(flight.start, _navigate, _observe, _sense),
    Offloading: Rules(flight.start, _offload, _observe, _sense),
}
