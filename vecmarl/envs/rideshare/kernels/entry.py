"""The rules of one environment."""

import numpy as np

from vecmarl.core.driver import Rules
from vecmarl.core.kernels.kernel import Random, Row, Shared
from vecmarl.core.kernels.lanes import prefetch, prefetch_range, upcoming
from vecmarl.core.kernels.random import derive, to_integer
from vecmarl.core.sampler import any_legal, next_key
from vecmarl.envs.rideshare import columns as c
from vecmarl.envs.rideshare.kernels import demand, dynamics, lists, views


def reset(config: Shared, row: Row, random: Random) -> None:
    key, fixed = random.bits(), len(config.starts)
    for driver in range(len(row.drivers)):
        for axis, side in enumerate((config.grid_height, config.grid_width)):
            drawn = to_integer(derive(key, (driver - fixed) * 2 + axis), side)
            row.drivers[driver, axis] = config.starts[driver, axis] if driver < fixed else drawn
    demand.begin(config, row, random)
    demand.admit(config, row, 0)
    restore(config, row, random)


def restore(config: Shared, row: Row, random: Random) -> None:
    lists.withdraw_all(config, row)
    lists.append_from(config, row, 0)


def redraw(config: Shared, row: Row, random: Random) -> None:
    if config.n_schedules == 0:
        fork = random.bits()
        demand.redraw(config, row, row.clock, derive(fork, 0), derive(fork, 1))


def step(config: Shared, row: Row, random: Random) -> None:
    _look_ahead(config, row)
    accepts = dynamics.decode_and_move(config, row)
    dynamics.carry_riders(row)
    if accepts:
        dynamics.settle_accepts(config, row.work, len(row.drivers))
    shifted = dynamics.serve(config, row, row.clock)
    if shifted:
        lists.withdraw_all(config, row)
    up_to_date = 0 if shifted else row.count
    demand.admit(config, row, row.clock + 1)
    lists.append_from(config, row, up_to_date)
    shared = np.float32(0)
    if config.use_waiting_costs:
        shared = dynamics.shared_reward(config, row, row.clock)
    for driver in range(len(row.drivers)):
        own = dynamics.own_reward(config, row.work[driver], row.loads[driver])
        row.reward[driver] = own + shared


def _look_ahead(config: Shared, row: Row) -> None:
    """Rows lie too far apart for the processor to guess. The next is likely to be like this one."""
    later = upcoming(row, 2)
    prefetch_range(later.passengers, row.count * c.TASK_SIZE + 1)
    prefetch(later.since, row.count)
    prefetch(later.moved, 0)
    for cost in (c.OVERDUE, c.STRANDED):
        prefetch_range(later.due[cost], row.count)
    for driver in range(len(row.drivers)):
        prefetch_range(later.slots[driver], row.loads[driver, c.SHOWN])
    prefetch(demand.trips_of(config, row), row.cursor[0] * c.TRIP_SIZE + c.TRIP_TIME)


def sample_pairs(config: Shared, row: Row, random: Random) -> None:
    """`tasks.as_pairs` of what the other format would draw."""
    key = derive(next_key(row), 0)
    for driver in range(len(row.drivers)):
        index = any_legal(derive(key, driver), row.action_mask[driver])
        place = index - 1 if index else row.loads[driver, c.SHOWN]
        row.sample_pair[driver, 0] = place
        row.sample_pair[driver, 1] = row.action_verb[driver, index]


RULES = Rules(reset, step, views.observe, restore, redraw)
