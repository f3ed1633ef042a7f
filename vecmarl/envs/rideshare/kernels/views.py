"""Observations, rewritten only where they changed: the twin of `observations.py`."""

import numpy as np

from vecmarl.core.fused import EVERY_ROW
from vecmarl.core.kernels.compiler import inline
from vecmarl.envs.rideshare.columns import (
    ACCEPTED,
    DRIVER_SIZE,
    ENTERED,
    N_ACCEPTED,
    N_RIDING,
    NEVER,
    NOOP,
    PAD,
    RIDING_BY,
    TASK_SIZE,
    WAITING,
    X,
    Y,
)
from vecmarl.envs.rideshare.kernels.arrays import (
    CARRIES,
    HOLDS,
    OVERDUE,
    SHOWN,
    STRANDED,
    Outputs,
    Settings,
    World,
    copy_driver,
    copy_task,
    driver_of,
    mark_changed,
    pad_task,
    scale_driver,
    scale_task,
    status_of,
)
from vecmarl.envs.rideshare.kernels.demand import queued


@inline
def show_drivers(s: Settings, w: World, out: Outputs, env: int, time: int) -> None:
    """All that changes at every step."""
    n_drivers, own, state = w.drivers.shape[1], out.own[env], out.global_state[env]
    waiting = w.count[env]
    for driver in range(n_drivers):
        load = w.loads[env, driver]
        waiting -= load[HOLDS]
        own[driver, Y], own[driver, X] = w.drivers[env, driver, Y], w.drivers[env, driver, X]
        own[driver, N_ACCEPTED], own[driver, N_RIDING] = load[HOLDS] - load[CARRIES], load[CARRIES]
        out.time[env, driver, 0] = time
    out.waiting[env], out.queued[env] = waiting, queued(s, w, env, time)
    state[0] = np.float32(time) * out.scales[0]
    for driver in range(n_drivers):
        scale_driver(0, state[1 + driver * DRIVER_SIZE :], own[driver], out.scales[1:])
        for place in range(n_drivers - 1):
            copy_driver(0, out.others[env, driver, place], own[place + (place >= driver)])


@inline
def show_passenger(s: Settings, w: World, out: Outputs, env: int, slot: int) -> None:
    """In `global_state` and `due`."""
    row, since = w.passengers[env, slot], w.since[env, slot]
    target = out.global_state[env, 1 + w.drivers.shape[1] * DRIVER_SIZE + slot * TASK_SIZE :]
    scales = out.scales[1 + DRIVER_SIZE :]
    scale_task(0, target, row, scales)
    target[ENTERED] = np.float32(since) * scales[ENTERED]
    status = status_of(row)
    limit = s.accepted_limit if status == ACCEPTED else s.riding_limit
    w.due[env, OVERDUE, slot] = min(
        since + (s.waiting_limit if status == WAITING else limit), NEVER
    )
    w.due[env, STRANDED, slot] = (
        min(since + s.long_wait_time, NEVER) if status == WAITING else NEVER
    )


@inline
def show_task(
    s: Settings, w: World, out: Outputs, env: int, driver: int, place: int, slot: int
) -> None:
    """At a place in one driver's `tasks`."""
    row = w.passengers[env, slot]
    has_room = (not s.standard) | (w.loads[env, driver, HOLDS] < s.pool_limit)
    copy_task(0, out.tasks[env, driver, place], row)
    mark_changed(out, env, driver, place)
    w.slots[env, driver, place] = slot
    out.action_mask[env, driver, place + 1] = has_room | (driver_of(row) != PAD)
    if s.pairs:
        out.action_verb[env, driver, place + 1] = status_of(row)


@inline
def show_from(s: Settings, w: World, out: Outputs, env: int, first: int) -> None:
    """Appends the list, from position `first` on, to every view of it."""
    for slot in range(first, w.count[env]):
        show_passenger(s, w, out, env, slot)
        holder = driver_of(w.passengers[env, slot])
        viewers = (0, w.drivers.shape[1]) if holder == PAD else (np.int64(holder), holder + 1)
        for driver in range(viewers[0], viewers[1]):
            show_task(s, w, out, env, driver, w.loads[env, driver, SHOWN], slot)
            w.loads[env, driver, SHOWN] += 1
    out.listed[env] = w.count[env]


@inline
def clear_views(s: Settings, w: World, out: Outputs, env: int) -> None:
    """Empties every view of the list, and counts the drivers' loads again."""
    n_drivers = w.drivers.shape[1]
    for driver in range(n_drivers):
        load = w.loads[env, driver]
        for place in range(load[SHOWN]):
            pad_task(out.tasks[env, driver, place])
            out.action_mask[env, driver, place + 1] = False
            if s.pairs:
                out.action_verb[env, driver, place + 1] = NOOP
        load[HOLDS] = load[CARRIES] = load[SHOWN] = 0
        out.changed[env, driver] = EVERY_ROW
    rows = out.global_state[env, 1 + n_drivers * DRIVER_SIZE :]
    for slot in range(w.count[env], out.listed[env]):
        w.due[env, OVERDUE, slot] = w.due[env, STRANDED, slot] = NEVER
        for column in range(TASK_SIZE):
            rows[slot * TASK_SIZE + column] = -1.0
    for slot in range(w.count[env]):
        row = w.passengers[env, slot]
        if driver_of(row) != PAD:
            w.loads[env, driver_of(row), HOLDS] += 1
            w.loads[env, driver_of(row), CARRIES] += row[RIDING_BY] != PAD
