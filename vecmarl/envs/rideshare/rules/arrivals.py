"""Drawing trips and letting them in."""

import numpy as np

from vecmarl.envs.rideshare import columns as c
from vecmarl.toolkit import Config, Random, Row, count_up_to, derive, to_integer


def trips_of(config: Config, row: Row) -> np.ndarray:
    return config.trips if config.n_schedules else row.trips


def begin(config: Config, row: Row, random: Random) -> None:
    key = random.bits()
    if config.n_schedules == 0:
        row.end[0] = row.choice
        row.trips[:] = 0
        row.trips[row.choice :, c.TRIP_TIME] = c.NEVER
        redraw(config, row, -1, key, random.bits())
        return
    schedule = row.choice if row.choice >= 0 else to_integer(derive(key, 0), config.n_schedules)
    for own in range(2):
        name = schedule * c.LISTS + own * (min(row.index, c.LISTS - 2) + 1)
        row.cursor[own] = count_up_to(config.lists, 0, len(config.lists), name - 1)
        row.end[own] = count_up_to(config.lists, 0, len(config.lists), name)


def redraw(config: Config, row: Row, now: int, route_key: int, time_key: int) -> None:
    trips, first, end = row.trips, row.cursor[0], row.end[0]
    cheapest, dearest = config.fares[0], config.fares[1]
    for slot in range(first, end):
        for column in range(c.TRIP_FARE):
            side = config.grid_width if column & 1 else config.grid_height
            trips[slot, column] = to_integer(derive(route_key, slot * c.TRIP_TIME + column), side)
        bits = derive(route_key, slot * c.TRIP_TIME + c.TRIP_FARE)
        trips[slot, c.TRIP_FARE] = cheapest + to_integer(bits, dearest - cheapest + 1)
        if trips[slot, c.TRIP_TIME] > now:
            delay = to_integer(derive(time_key, slot), max(config.window - now - 1, 1))
            trips[slot, c.TRIP_TIME] = now + 1 + delay
    trips[first:end, c.TRIP_TIME].sort()


def _is_due(config: Config, row: Row, own: int, time: int) -> bool:
    cursor = row.cursor[own]
    return cursor < row.end[own] and trips_of(config, row)[cursor, c.TRIP_TIME] <= time


def admit(config: Config, row: Row, time: int) -> None:
    while row.count < len(row.passengers):
        shared_due, own_due = _is_due(config, row, 0, time), _is_due(config, row, 1, time)
        if not (shared_due or own_due):
            return
        own = int(own_due)
        if shared_due and own_due:
            own = int(config.ranks[row.cursor[1]] < config.ranks[row.cursor[0]])
        trip = trips_of(config, row)[row.cursor[own]]
        task = row.passengers[row.count]
        for column in range(c.TRIP_FARE):
            task[column] = trip[column]
        task[c.ACCEPTED_BY] = task[c.RIDING_BY] = c.PAD
        task[c.FARE] = trip[c.TRIP_FARE]
        task[c.ENTERED] = row.since[row.count] = trip[c.TRIP_TIME]
        row.cursor[own] += 1
        row.count += 1


def queued(config: Config, row: Row, time: int) -> int:
    total = 0
    if row.count == len(row.passengers):
        times = trips_of(config, row)[:, c.TRIP_TIME]
        for own in range(2):
            cursor = row.cursor[own]
            total += count_up_to(times, cursor, row.end[own] - cursor, time)
    return total
