"""Observations, rewritten only where they changed: the twin of `observations.py`."""

from typing import Any

import numpy as np

from vecmarl.core.kernels.kernel import Random, Row, Shared
from vecmarl.core.kernels.lanes import WIDTH, copy_values, load, store, where
from vecmarl.envs.rideshare import columns as c
from vecmarl.envs.rideshare.kernels.demand import queued


def driver_of(task: np.ndarray) -> Any:
    return max(task[c.ACCEPTED_BY], task[c.RIDING_BY])


def status_of(task: np.ndarray) -> Any:
    return np.int64(driver_of(task) != c.PAD) + np.int64(task[c.RIDING_BY] != c.PAD)


def _scale(target: np.ndarray, values: np.ndarray, scales: np.ndarray, size: int) -> None:
    for first in range(0, size, WIDTH):
        count = min(WIDTH, size - first)
        scaled = load(values, first, 1, count) * load(scales, first, 1, count)
        store(target, first, count, (where(scaled > -1, scaled, -1),))


def show_drivers(config: Shared, row: Row, random: Random) -> None:
    """All that changes at every step."""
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
        _scale(state[1 + driver * c.DRIVER_SIZE :], own[driver], config.scales[1:], c.DRIVER_SIZE)
        for place in range(n_drivers - 1):
            copy_values(row.others[driver, place], own[place + (place >= driver)], c.DRIVER_SIZE)


def show_passenger(config: Shared, row: Row, slot: int) -> None:
    """In `global_state` and `due`."""
    task, since = row.passengers[slot], row.since[slot]
    target = row.whole[1 + len(row.drivers) * c.DRIVER_SIZE + slot * c.TASK_SIZE :]
    scales = config.scales[1 + c.DRIVER_SIZE :]
    _scale(target, task, scales, c.TASK_SIZE)
    target[c.ENTERED] = np.float32(since) * scales[c.ENTERED]
    status = status_of(task)
    row.due[c.OVERDUE, slot] = min(since + config.wait_limit[status], c.NEVER)
    stranded = min(since + config.long_wait_time, c.NEVER)
    row.due[c.STRANDED, slot] = stranded if status == c.WAITING else c.NEVER


def show_task(config: Shared, row: Row, driver: int, place: int, slot: int) -> None:
    """At a place in one driver's `tasks`."""
    task = row.passengers[slot]
    has_room = (not config.standard) | (row.loads[driver, c.HOLDS] < config.pool_limit)
    copy_values(row.tasks[driver, place], task, c.TASK_SIZE)
    row.slots[driver, place] = slot
    row.action_mask[driver, place + 1] = has_room | (driver_of(task) != c.PAD)
    if config.pairs:
        row.action_verb[driver, place + 1] = status_of(task)


def show_from(config: Shared, row: Row, first: int) -> None:
    """Appends the list, from position `first` on, to every view of it."""
    for slot in range(first, row.count):
        show_passenger(config, row, slot)
        holder = driver_of(row.passengers[slot])
        viewers = (0, len(row.drivers)) if holder == c.PAD else (np.int64(holder), holder + 1)
        for driver in range(viewers[0], viewers[1]):
            show_task(config, row, driver, row.loads[driver, c.SHOWN], slot)
            row.loads[driver, c.SHOWN] += 1
    row.listed = row.count


def clear_views(config: Shared, row: Row) -> None:
    """Empties every view of the list, and counts the drivers' loads again."""
    n_drivers = len(row.drivers)
    for driver in range(n_drivers):
        held = row.loads[driver]
        for place in range(held[c.SHOWN]):
            for column in range(c.TASK_SIZE):
                row.tasks[driver, place, column] = c.PAD
            row.action_mask[driver, place + 1] = False
            if config.pairs:
                row.action_verb[driver, place + 1] = c.NOOP
        held[c.HOLDS] = held[c.CARRIES] = held[c.SHOWN] = 0
        row.action_mask[driver, 0] = True
    rows = row.whole[1 + n_drivers * c.DRIVER_SIZE :]
    for slot in range(row.count, row.listed):
        row.due[c.OVERDUE, slot] = row.due[c.STRANDED, slot] = c.NEVER
        for column in range(c.TASK_SIZE):
            rows[slot * c.TASK_SIZE + column] = -1.0
    for slot in range(row.count):
        task = row.passengers[slot]
        if driver_of(task) != c.PAD:
            row.loads[driver_of(task), c.HOLDS] += 1
            row.loads[driver_of(task), c.CARRIES] += task[c.RIDING_BY] != c.PAD
