"""Observations. The tables hold their padding already, but for the rows that were last in use."""

import numpy as np

from vecmarl import lanes
from vecmarl.envs.rideshare import columns as c
from vecmarl.envs.rideshare.rules.arrivals import queued
from vecmarl.toolkit import Config, Random, Row, copy_values

KEEPS_FLOAT32 = True


def _scale(target: np.ndarray, at: int, values: np.ndarray, scales: np.ndarray, size: int) -> None:
    for first in range(0, size, lanes.WIDTH):
        count = min(lanes.WIDTH, size - first)
        scaled = lanes.load(values, first, 1, count) * lanes.load(scales, first, 1, count)
        lanes.store(target, at + first, count, (lanes.where(scaled > -1, scaled, -1),))


def observe(config: Config, row: Row, random: Random) -> None:
    _show_drivers(config, row)
    _show_tasks(row)
    _show_passengers(config, row)


def _show_drivers(config: Config, row: Row) -> None:
    n_drivers, own, state = len(row.drivers), row.own, row.whole
    waiting, time = row.count, row.clock
    for driver in range(n_drivers):
        held = row.loads[driver]
        waiting -= held[c.HOLDS]
        own[driver, c.Y], own[driver, c.X] = row.drivers[driver, c.Y], row.drivers[driver, c.X]
        own[driver, c.N_ACCEPTED] = held[c.HOLDS] - held[c.CARRIES]
        own[driver, c.N_RIDING] = held[c.CARRIES]
        row.time[driver, 0] = time
    row.waiting, row.queued = waiting, queued(config, row, time)
    state[0] = np.float32(time) * config.scales[0]
    for driver in range(n_drivers):
        _scale(state, 1 + driver * c.DRIVER_SIZE, own[driver], config.scales[1:], c.DRIVER_SIZE)
        for place in range(n_drivers - 1):
            copy_values(row.others[driver, place], own[place + (place >= driver)], c.DRIVER_SIZE)


def _show_tasks(row: Row) -> None:
    for driver in range(len(row.drivers)):
        tasks, slots, load = row.tasks[driver], row.slots[driver], row.loads[driver]
        shown = load[c.SHOWN]
        for place in range(shown):
            task = row.passengers[np.uint32(slots[place])]
            copy_values(tasks[np.uint32(place)], task, c.TASK_SIZE)
        for place in range(shown, load[c.WRITTEN]):
            tasks[place] = c.PAD
        load[c.WRITTEN] = shown


def _show_passengers(config: Config, row: Row) -> None:
    scales = config.scales[1 + c.DRIVER_SIZE :]
    for slot in range(row.count):
        at, since = _place_in_state(row, slot), np.float32(row.since[np.uint32(slot)])
        _scale(row.whole, at, row.passengers[np.uint32(slot)], scales, c.TASK_SIZE)
        row.whole[np.uint32(at + c.ENTERED)] = since * scales[c.ENTERED]
    for place in range(_place_in_state(row, row.count), _place_in_state(row, row.n_written)):
        row.whole[place] = -1
    row.n_written = row.count


def _place_in_state(row: Row, slot: int) -> int:
    return 1 + len(row.drivers) * c.DRIVER_SIZE + slot * c.TASK_SIZE
