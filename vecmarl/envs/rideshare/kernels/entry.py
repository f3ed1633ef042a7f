"""The rules of one environment. They keep the views of the list up to date as they go."""

import numpy as np

from vecmarl.core.driver import Rules
from vecmarl.core.kernels.kernel import Random, Row, Shared
from vecmarl.core.kernels.lanes import prefetch, prefetch_range, upcoming
from vecmarl.core.kernels.random import derive, to_integer
from vecmarl.envs.rideshare import columns as c
from vecmarl.envs.rideshare.kernels import demand, dynamics, views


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
    views.clear_views(config, row)
    views.show_from(config, row, 0)


def redraw(config: Shared, row: Row, random: Random) -> None:
    if config.n_schedules == 0:
        fork = random.bits()
        demand.redraw(config, row, row.clock, derive(fork, 0), derive(fork, 1))


def step(config: Shared, row: Row, random: Random) -> None:
    _look_far(config, upcoming(row, 4))
    _look_near(config, upcoming(row, 2))
    accepts = dynamics.decode_and_move(config, row)
    dynamics.carry_riders(config, row)
    if accepts:
        dynamics.settle_accepts(config, row.work, len(row.drivers))
    shifted = dynamics.serve(config, row, row.clock)
    if shifted:
        views.clear_views(config, row)
    up_to_date = 0 if shifted else row.count
    demand.admit(config, row, row.clock + 1)
    views.show_from(config, row, up_to_date)
    shared = np.float32(0)
    if config.use_waiting_costs:
        shared = dynamics.shared_reward(config, row, row.clock)
    for driver in range(len(row.drivers)):
        own = dynamics.own_reward(config, row.work[driver], row.loads[driver])
        row.reward[driver] = own + shared


def _look_far(config: Shared, row: Row) -> None:
    """Prefetches what `_look_near` must read. Rows lie too far apart for the processor to guess."""
    for driver in range(len(row.drivers)):
        prefetch(row.slots[driver], 0)
    prefetch(demand.trips_of(config, row), row.cursor[0] * c.TRIP_SIZE + c.TRIP_TIME)
    for cost in (c.OVERDUE, c.STRANDED):
        prefetch_range(row.due[cost], row.count)
    prefetch_range(row.whole, 1 + len(row.drivers) * c.DRIVER_SIZE)


def _look_near(config: Shared, row: Row) -> None:
    n_drivers, count, cursor = len(row.drivers), row.count, row.cursor[0]
    for driver in range(n_drivers):
        place = min(max(dynamics.place_of(config, row, driver), 0), row.slots.shape[1] - 1)
        prefetch(row.passengers, row.slots[driver, place] * c.TASK_SIZE)
    if cursor < row.end[0] and demand.trips_of(config, row)[cursor, c.TRIP_TIME] <= row.clock + 1:
        prefetch(row.passengers, count * c.TASK_SIZE)
        prefetch(row.since, count)
        prefetch(row.whole, 1 + n_drivers * c.DRIVER_SIZE + count * c.TASK_SIZE)
        for driver in range(n_drivers):
            shown = row.loads[driver, c.SHOWN]
            prefetch(row.tasks[driver], shown * c.TASK_SIZE)
            prefetch(row.action_mask[driver], shown)


RULES = Rules(reset, step, views.show_drivers, restore, redraw)
