"""Prefetching what a later environment's step will touch. It changes no result."""

import numpy as np

from vecmarl.core.kernels.cache_lines import prefetch, prefetch_range
from vecmarl.core.kernels.compiler import inline
from vecmarl.envs.rideshare.columns import DRIVER_SIZE, TASK_SIZE, TRIP_SIZE, TRIP_TIME
from vecmarl.envs.rideshare.kernels.arrays import OVERDUE, SHOWN, STRANDED, Outputs, Settings, World

# How many environments ahead. The far look fetches what the near one must read.
FAR, NEAR = 4, 2


@inline
def look_far(s: Settings, w: World, out: Outputs, env: int) -> None:
    for driver in range(w.drivers.shape[1]):
        prefetch(w.slots[env, driver], 0)
    prefetch(w.trips, (env * s.stride + w.cursor[env, 0]) * TRIP_SIZE + TRIP_TIME)
    for cost in (OVERDUE, STRANDED):
        prefetch_range(w.due[env, cost], 0, w.count[env])
    prefetch_range(out.global_state[env], 0, 1 + w.drivers.shape[1] * DRIVER_SIZE)


@inline
def look_near(s: Settings, w: World, out: Outputs, env: int, action: np.ndarray, now: int) -> None:
    n_drivers, count = w.drivers.shape[1], w.count[env]
    listed = out.global_state[env, 1 + n_drivers * DRIVER_SIZE :]
    for driver in range(n_drivers):
        place = min(max(action[driver, 0] - (not s.pairs), 0), w.slots.shape[2] - 1)
        prefetch(w.passengers[env], w.slots[env, driver, place] * TASK_SIZE)
    cursor = w.cursor[env, 0]
    if cursor < w.end[env, 0] and w.trips[env * s.stride + cursor, TRIP_TIME] <= now + 1:
        prefetch(w.passengers[env], count * TASK_SIZE)
        prefetch(w.since[env], count)
        prefetch(listed, count * TASK_SIZE)
        for driver in range(n_drivers):
            shown = w.loads[env, driver, SHOWN]
            prefetch(out.tasks[env, driver], shown * TASK_SIZE)
            prefetch(out.action_mask[env, driver], shown)
