"""Observations, rewritten only from the first row that changed: the twin of `observations.py`."""

import numpy as np

from vecmarl.core.kernels import inline
from vecmarl.envs.rideshare.columns import (
    DRIVER_SIZE,
    ENTERED,
    N_ACCEPTED,
    N_RIDING,
    NOOP,
    PAD,
    RIDING_BY,
    TASK_SIZE,
    X,
    Y,
)
from vecmarl.envs.rideshare.kernels.arrays import (
    CARRIES,
    HOLDS,
    STALE,
    Outputs,
    Settings,
    World,
    copy_driver,
    copy_task,
    driver_of,
    pad_task,
    scale_task,
    sees,
    status_of,
)
from vecmarl.envs.rideshare.kernels.demand import queued


@inline
def count_loads(w: World, env: int, work: np.ndarray) -> None:
    n_drivers = w.drivers.shape[1]
    for driver in range(n_drivers + 1):
        work[driver, HOLDS] = work[driver, CARRIES] = 0
    for slot in range(w.count[env]):
        row = w.passengers[env, slot]
        holder = min(np.uint32(driver_of(row)), np.uint32(n_drivers))  # PAD goes to the spare row
        work[holder, HOLDS] += 1
        work[holder, CARRIES] += row[RIDING_BY] != PAD


@inline
def observe(s: Settings, w: World, out: Outputs, env: int, work: np.ndarray, time: int) -> None:
    """Needs each driver's HOLDS, CARRIES and STALE."""
    n_drivers, count = w.drivers.shape[1], w.count[env]
    own, state = out.own[env], out.global_state[env]
    waiting = stale = count
    for driver in range(n_drivers):
        waiting -= work[driver, HOLDS]
        stale = min(stale, work[driver, STALE])
        own[driver, Y], own[driver, X] = w.drivers[env, driver, Y], w.drivers[env, driver, X]
        own[driver, N_ACCEPTED] = work[driver, HOLDS] - work[driver, CARRIES]
        own[driver, N_RIDING] = work[driver, CARRIES]
        out.time[env, driver, 0] = time
    out.waiting[env] = waiting
    out.queued[env] = queued(s, w, env, time)

    state[0] = np.float32(time) * out.scales[0]
    for driver in range(n_drivers):
        for column in range(DRIVER_SIZE):
            scaled = np.float32(own[driver, column]) * out.scales[1 + column]
            state[1 + driver * DRIVER_SIZE + column] = scaled
        for place in range(n_drivers - 1):
            copy_driver(out.others[env, driver, place], own[place + (place >= driver)])
        _show_tasks(s, w, out, env, driver, work[driver], waiting + work[driver, HOLDS])
    _show_list(w, out, env, stale)


@inline
def _show_tasks(
    s: Settings, w: World, out: Outputs, env: int, driver: int, mine: np.ndarray, visible: int
) -> None:
    """Fills from the back, where the number of visible rows says where to begin."""
    tasks, legal = out.tasks[env, driver], out.action_mask[env, driver]
    has_room = not s.standard or mine[HOLDS] < s.pool_limit
    place = visible
    for slot in range(w.count[env] - 1, mine[STALE] - 1, -1):
        row = w.passengers[env, slot]
        if sees(driver, row):
            legal[place] = has_room | (driver_of(row) != PAD)
            if s.pairs:
                out.action_verb[env, driver, place] = status_of(row)
            place -= 1
            copy_task(tasks[place], row)
    for place in range(visible, out.shown[env, driver]):
        pad_task(tasks[place])
        legal[place + 1] = False
        if s.pairs:
            out.action_verb[env, driver, place + 1] = NOOP
    out.shown[env, driver] = visible


@inline
def _show_list(w: World, out: Outputs, env: int, stale: int) -> None:
    n_drivers, count = w.drivers.shape[1], w.count[env]
    rows, scales = (
        out.global_state[env, 1 + n_drivers * DRIVER_SIZE :],
        out.scales[1 + DRIVER_SIZE :],
    )
    for slot in range(stale, count):
        scale_task(rows[slot * TASK_SIZE :], w.passengers[env, slot], scales)
        rows[slot * TASK_SIZE + ENTERED] = np.float32(w.since[env, slot]) * scales[ENTERED]
    for i in range(count * TASK_SIZE, out.shown[env, n_drivers] * TASK_SIZE):
        rows[i] = -1.0
    out.shown[env, n_drivers] = count
