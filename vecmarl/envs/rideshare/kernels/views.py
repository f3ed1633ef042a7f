"""Observations: the twin of `observations.py`. Padding that is there already is left alone."""

import numpy as np

from vecmarl.core.kernels.kernel import Random, Row, Shared
from vecmarl.core.kernels.lanes import WIDTH, copy_values, load, store, where
from vecmarl.envs.rideshare import columns as c
from vecmarl.envs.rideshare.kernels.demand import queued


def _scale(target: np.ndarray, at: int, values: np.ndarray, scales: np.ndarray, size: int) -> None:
    for first in range(0, size, WIDTH):
        count = min(WIDTH, size - first)
        scaled = load(values, first, 1, count) * load(scales, first, 1, count)
        store(target, at + first, count, (where(scaled > -1, scaled, -1),))


def observe(config: Shared, row: Row, random: Random) -> None:
    _show_drivers(config, row)
    _show_tasks(row)
    _show_passengers(config, row)


def _show_drivers(config: Shared, row: Row) -> None:
    n_drivers, own, state = len(row.drivers), row.own, row.whole
    waiting, time = row.count, row.clock
    for driver in range(n_drivers):
        held = row.loads[driver]
        waiting -= held[c.HOLDS]
        own[driver, c.Y], own[driver, c.X] = row.drivers[driver, c.Y], row.drivers[driver, c.X]
        own[driver, c.N_ACCEPTED], own[driver, c.N_RIDING] = (
            held[c.HOLDS] - held[c.CARRIES],
            held[c.CARRIES],
        )
        row.time[driver, 0] = time
    row.waiting, row.queued = waiting, queued(config, row, time)
    state[0] = np.float32(time) * config.scales[0]
    for driver in range(n_drivers):
        _scale(state, 1 + driver * c.DRIVER_SIZE, own[driver], config.scales[1:], c.DRIVER_SIZE)
        for place in range(n_drivers - 1):
            copy_values(row.others[driver, place], own[place + (place >= driver)], c.DRIVER_SIZE)


def _show_tasks(row: Row) -> None:
    for driver in range(len(row.drivers)):
        tasks, slots, shown = row.tasks[driver], row.slots[driver], row.loads[driver, c.SHOWN]
        for place in range(shown):
            copy_values(tasks[place], row.passengers[np.uint32(slots[place])], c.TASK_SIZE)
        while shown < len(tasks) and tasks[shown, c.Y] != c.PAD:
            for column in range(c.TASK_SIZE):
                tasks[shown, column] = c.PAD
            shown += 1


def _show_passengers(config: Shared, row: Row) -> None:
    """In `global_state`."""
    state, scales = row.whole, config.scales[1 + c.DRIVER_SIZE :]
    at = 1 + len(row.drivers) * c.DRIVER_SIZE
    for slot in range(row.count):
        _scale(state, at, row.passengers[slot], scales, c.TASK_SIZE)
        state[np.uint32(at + c.ENTERED)] = np.float32(row.since[slot]) * scales[c.ENTERED]
        at += c.TASK_SIZE
    while at < len(state) and state[at + c.Y] != -1:
        for column in range(c.TASK_SIZE):
            state[at + column] = -1
        at += c.TASK_SIZE
