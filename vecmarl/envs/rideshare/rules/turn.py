"""A reset and a step, in their order."""

import numpy as np

from vecmarl import lanes
from vecmarl.envs.rideshare import columns as c
from vecmarl.envs.rideshare.rules import arrivals, dynamics, lists, rewards
from vecmarl.toolkit import Config, Random, Row, any_legal, derive, to_integer


def reset(config: Config, row: Row, random: Random) -> None:
    key, fixed = random.bits(), len(config.starts)
    for driver in range(len(row.drivers)):
        for axis, side in enumerate((config.grid_height, config.grid_width)):
            drawn = to_integer(derive(key, (driver - fixed) * 2 + axis), side)
            row.drivers[driver, axis] = config.starts[driver, axis] if driver < fixed else drawn
    arrivals.begin(config, row, random)
    arrivals.admit(config, row, 0)
    restore(config, row, random)


def restore(config: Config, row: Row, random: Random) -> None:
    lists.withdraw_all(config, row)
    lists.append_from(config, row, 0)


def redraw(config: Config, row: Row, random: Random) -> None:
    if config.n_schedules == 0:
        random.fork()  # or the seed that began the episode would give back its true future
        arrivals.redraw(config, row, row.clock, random.bits(), random.bits())


def step(config: Config, row: Row, random: Random) -> None:
    _look_ahead(config, row)
    accepts = dynamics.decode_and_move(config, row)
    dynamics.carry_riders(row)
    if accepts:
        dynamics.settle_accepts(config, row.work, len(row.drivers))
    shifted = dynamics.serve(config, row, row.clock)
    if shifted:
        lists.withdraw_all(config, row)
    up_to_date = 0 if shifted else row.count
    arrivals.admit(config, row, row.clock + 1)
    lists.append_from(config, row, up_to_date)
    shared = np.float32(0)
    if config.use_waiting_costs:
        shared = rewards.shared_reward(config, row, row.clock)
    for driver in range(len(row.drivers)):
        own = rewards.own_reward(config, row.work[driver], row.loads[driver])
        row.reward[driver] = own + shared


def _look_ahead(config: Config, row: Row) -> None:
    """Rows lie too far apart for the processor to guess. The next is likely to be like this one."""
    later = lanes.upcoming(row, 2)
    lanes.prefetch_range(later.passengers, row.count * c.TASK_SIZE + 1)
    lanes.prefetch(later.since, row.count)
    for cost in (c.OVERDUE, c.STRANDED):
        lanes.prefetch_range(later.due[cost], row.count)
    for driver in range(len(row.drivers)):
        lanes.prefetch_range(later.slots[driver], row.loads[driver, c.SHOWN])
    lanes.prefetch(arrivals.trips_of(config, row), row.cursor[0] * c.TRIP_SIZE + c.TRIP_TIME)


def sample(config: Config, row: Row, random: Random) -> None:
    """A legal task for each driver, in either format."""
    key = random.bits()
    for driver in range(len(row.drivers)):
        index = any_legal(derive(key, driver), row.action_mask[driver])
        if config.pairs:
            place = index - 1 if index else row.loads[driver, c.SHOWN]
            row.pair[driver, 0], row.pair[driver, 1] = place, row.action_verb[driver, index]
        else:
            row.action[driver] = index
