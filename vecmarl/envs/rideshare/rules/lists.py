"""What follows from the list of passengers, and is kept up to date as that changes."""

from typing import Any

import numpy as np

from vecmarl.envs.rideshare import columns as c
from vecmarl.toolkit import Config, Row


def driver_of(task: np.ndarray) -> int:
    return max(task[c.ACCEPTED_BY], task[c.RIDING_BY])


def status_of(task: np.ndarray) -> Any:
    return np.int64(driver_of(task) != c.PAD) + np.int64(task[c.RIDING_BY] != c.PAD)


def note_due(config: Config, row: Row, slot: int) -> None:
    status, since = status_of(row.passengers[slot]), row.since[slot]
    row.due[c.OVERDUE, slot] = min(since + config.wait_limit[status], c.NEVER)
    stranded = min(since + config.long_wait_time, c.NEVER)
    row.due[c.STRANDED, slot] = stranded if status == c.WAITING else c.NEVER


def offer(config: Config, row: Row, driver: int, place: int, slot: int) -> None:
    """At a place in one driver's `tasks`."""
    task = row.passengers[slot]
    has_room = (not config.standard) | (row.loads[driver, c.HOLDS] < config.pool_limit)
    row.slots[driver, place] = slot
    row.action_mask[driver, place + 1] = has_room | (driver_of(task) != c.PAD)
    if config.pairs:
        row.action_verb[driver, place + 1] = status_of(task)


def append_from(config: Config, row: Row, first: int) -> None:
    """Offers the list, from position `first` on, to the drivers who see it."""
    for slot in range(first, row.count):
        note_due(config, row, slot)
        holder = driver_of(row.passengers[slot])
        viewers = (0, len(row.drivers)) if holder == c.PAD else (np.int64(holder), holder + 1)
        for driver in range(viewers[0], viewers[1]):
            offer(config, row, driver, row.loads[driver, c.SHOWN], slot)
            row.loads[driver, c.SHOWN] += 1


def withdraw_all(config: Config, row: Row) -> None:
    """Also counts the drivers' loads again."""
    for driver in range(len(row.drivers)):
        held = row.loads[driver]
        for place in range(held[c.SHOWN]):
            row.action_mask[driver, place + 1] = False
            if config.pairs:
                row.action_verb[driver, place + 1] = c.NOOP
        held[c.HOLDS] = held[c.CARRIES] = held[c.SHOWN] = 0
        row.action_mask[driver, 0] = True
    for slot in range(row.count, row.n_written):
        row.due[c.OVERDUE, slot] = row.due[c.STRANDED, slot] = c.NEVER
    for slot in range(row.count):
        task = row.passengers[slot]
        if driver_of(task) != c.PAD:
            row.loads[driver_of(task), c.HOLDS] += 1
            row.loads[driver_of(task), c.CARRIES] += task[c.RIDING_BY] != c.PAD
