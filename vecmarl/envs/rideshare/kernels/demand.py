"""Drawing trips and letting them in: the twin of `rideshare/demand.py`."""

from typing import Any

import numpy as np

from vecmarl.core.kernels.compiler import inline
from vecmarl.core.kernels.search import count_up_to
from vecmarl.core.kernels.streams import derive, to_integer
from vecmarl.envs.rideshare.columns import (
    ACCEPTED_BY,
    ENTERED,
    FARE,
    NEVER,
    PAD,
    RIDING_BY,
    TRIP_FARE,
    TRIP_TIME,
)
from vecmarl.envs.rideshare.kernels.arrays import Settings, World


@inline
def begin(s: Settings, w: World, env: int, index: int, key: int) -> None:
    """Draw 0 of `key` went to the drivers' cells."""
    if s.n_schedules == 0:
        trips = w.trips[env * s.stride : (env + 1) * s.stride]
        w.cursor[env, 0] = w.cursor[env, 1] = w.end[env, 1] = 0
        w.end[env, 0] = w.option[env]
        for slot in range(s.stride):
            for column in range(TRIP_TIME):
                trips[slot, column] = 0
            trips[slot, TRIP_TIME] = 0 if slot < w.option[env] else NEVER
        redraw(s, w, env, -1, derive(key, 1), derive(key, 2))
        return
    schedule = w.option[env]
    if schedule < 0:
        schedule = to_integer(derive(derive(key, 1), 0), s.n_schedules)
    for own in range(2):
        name = schedule * s.lists_per_schedule + own * (min(index, s.lists_per_schedule - 2) + 1)
        w.cursor[env, own] = count_up_to(w.lists, 0, len(w.lists), name - 1)
        w.end[env, own] = count_up_to(w.lists, 0, len(w.lists), name)


@inline
def redraw(s: Settings, w: World, env: int, now: int, route_key: int, time_key: int) -> None:
    trips = w.trips[env * s.stride : (env + 1) * s.stride]
    first, end = w.cursor[env, 0], w.end[env, 0]
    for slot in range(first, end):
        for column in range(TRIP_FARE):
            side = s.grid_width if column & 1 else s.grid_height
            trips[slot, column] = to_integer(derive(route_key, slot * TRIP_TIME + column), side)
        bits = derive(route_key, slot * TRIP_TIME + TRIP_FARE)
        trips[slot, TRIP_FARE] = s.lowest_fare + to_integer(
            bits, s.highest_fare - s.lowest_fare + 1
        )
        if trips[slot, TRIP_TIME] > now:
            delay = to_integer(derive(time_key, slot), max(s.window - now - 1, 1))
            trips[slot, TRIP_TIME] = now + 1 + delay
    _sort(trips[first:end, TRIP_TIME])


@inline
def _sort(values: np.ndarray) -> None:
    """Shell's sort, because numba's own allocates."""
    gap = 1
    while gap * 9 < len(values):
        gap = gap * 3 + 1
    while gap:
        for i in range(gap, len(values)):
            value, place = values[i], i
            while place >= gap and values[place - gap] > value:
                values[place] = values[place - gap]
                place -= gap
            values[place] = value
        gap //= 3


@inline
def _is_due(s: Settings, w: World, env: int, own: int, time: int) -> Any:
    cursor = w.cursor[env, own]
    return cursor < w.end[env, own] and w.trips[env * s.stride + cursor, TRIP_TIME] <= time


@inline
def admit(s: Settings, w: World, env: int, time: int) -> None:
    while w.count[env] < w.passengers.shape[1]:
        shared_due, own_due = _is_due(s, w, env, 0, time), _is_due(s, w, env, 1, time)
        if not (shared_due or own_due):
            return
        own = int(own_due)
        if shared_due and own_due:
            own = int(w.ranks[w.cursor[env, 1]] < w.ranks[w.cursor[env, 0]])
        trip = w.trips[env * s.stride + w.cursor[env, own]]
        row = w.passengers[env, w.count[env]]
        for column in range(TRIP_FARE):
            row[column] = trip[column]
        row[ACCEPTED_BY] = row[RIDING_BY] = PAD
        row[FARE] = trip[TRIP_FARE]
        row[ENTERED] = w.since[env, w.count[env]] = trip[TRIP_TIME]
        w.cursor[env, own] += 1
        w.count[env] += 1


@inline
def queued(s: Settings, w: World, env: int, time: int) -> Any:
    total = 0
    if w.count[env] == w.passengers.shape[1]:
        times = w.trips[env * s.stride :, TRIP_TIME]
        for own in range(2):
            cursor = w.cursor[env, own]
            total += count_up_to(times, cursor, w.end[env, own] - cursor, time)
    return total
