"""One step of one environment: the twin of `rules.py` and `rewards.py`."""

from typing import Any

import numpy as np

from vecmarl.core.kernels.compiler import inline
from vecmarl.envs.rideshare.columns import (
    ACCEPTED,
    ACCEPTED_BY,
    DEST_Y,
    DRIVER_SIZE,
    FARE,
    NOOP,
    PAD,
    RIDING,
    RIDING_BY,
    TASK_SIZE,
    WAITING,
    X,
    Y,
)
from vecmarl.envs.rideshare.kernels.arrays import (
    CARRIES,
    DONE,
    GAP,
    HOLDS,
    MOVE_X,
    MOVE_Y,
    OVERDUE,
    PAID,
    PLACE,
    REFUSED,
    SHOWN,
    SLOT,
    STRANDED,
    VERB,
    Outputs,
    Settings,
    World,
    copy_task,
    mark_changed,
    pad_task,
    status_of,
)
from vecmarl.envs.rideshare.kernels.views import show_passenger, show_task


@inline
def decode_and_move(s: Settings, w: World, env: int, work: np.ndarray, action: np.ndarray) -> Any:
    """Returns how many drivers accept."""
    passengers = w.passengers[env]
    accepts = 0
    for driver in range(len(action)):
        mine, load = work[driver], w.loads[env, driver]
        acts = action[driver, 1] != NOOP if s.pairs else action[driver, 0] != 0
        place = action[driver, 0] if s.pairs else max(action[driver, 0], -1) - 1
        # Random actions make branches here costly, so a driver with no task reads row 0 in vain.
        fits = acts & (place >= 0) & (place < load[SHOWN])
        slot = w.slots[env, driver, np.uint64(place * fits)]
        status = status_of(passengers[slot])
        if s.pairs:
            fits &= action[driver, 1] == status
        refused = fits & s.standard & (status == WAITING) & (load[HOLDS] >= s.pool_limit)
        legal = fits & (not refused)
        verb = (status + 1) * legal - 1
        w.invalid_action[env, driver] = acts & (verb == NOOP)
        goal = DEST_Y * (status == RIDING)
        dy = (passengers[slot, goal + Y] - w.drivers[env, driver, Y]) * legal
        dx = (passengers[slot, goal + X] - w.drivers[env, driver, X]) * legal
        mine[VERB], mine[SLOT], mine[PLACE], mine[REFUSED] = verb, slot, place, refused
        mine[GAP] = dy * dy + dx * dx
        mine[DONE] = (verb > WAITING) & (dy == 0) & (dx == 0)
        mine[MOVE_Y], mine[MOVE_X] = _move(s, dy, dx)
        w.drivers[env, driver, Y] += mine[MOVE_Y]
        w.drivers[env, driver, X] += mine[MOVE_X]
        accepts += verb == WAITING
    return accepts


@inline
def _move(s: Settings, dy: int, dx: int) -> Any:
    if s.use_fast_travel:
        return dy, dx
    step_y, step_x = min(max(dy, -1), 1), min(max(dx, -1), 1)
    if s.use_diagonal_travel:
        return step_y, step_x
    vertical = np.int64(abs(dy) + np.int64((dy < 0) | (dx < 0)) > abs(dx))
    return step_y * vertical, step_x * (1 - vertical)


@inline
def carry_riders(w: World, out: Outputs, env: int, work: np.ndarray) -> None:
    for driver in range(w.drivers.shape[1]):
        load = w.loads[env, driver]
        left = load[CARRIES] * ((work[driver, MOVE_Y] | work[driver, MOVE_X]) != 0)
        place = 0
        while left and place < load[SHOWN]:
            slot = w.slots[env, driver, place]
            row = w.passengers[env, slot]
            if row[RIDING_BY] != PAD:
                for axis in (Y, X):
                    row[axis] = out.tasks[env, driver, place, axis] = w.drivers[env, driver, axis]
                    cell = 1 + w.drivers.shape[1] * DRIVER_SIZE + slot * TASK_SIZE + axis
                    out.global_state[env, cell] = np.float32(row[axis]) * out.scales[1 + axis]
                mark_changed(out, env, driver, place)
                left -= 1
            place += 1


@inline
def settle_accepts(s: Settings, work: np.ndarray, n_drivers: int) -> None:
    for driver in range(n_drivers):
        if work[driver, VERB] != WAITING:
            continue
        work[driver, DONE] = True
        pooled = not s.standard and _is_contested(work, n_drivers, driver)
        for other in range(n_drivers):
            nearer = work[other, GAP] - (other < driver) < work[driver, GAP]
            if work[other, VERB] == WAITING and nearer:
                same = work[other, SLOT] == work[driver, SLOT]
                if same or (pooled and _is_contested(work, n_drivers, other)):
                    work[driver, DONE] = False
                    break


@inline
def _is_contested(work: np.ndarray, n_drivers: int, driver: int) -> Any:
    claims = 0
    for other in range(n_drivers):
        claims += (work[other, VERB] == WAITING) & (work[other, SLOT] == work[driver, SLOT])
    return claims > 1


@inline
def serve(s: Settings, w: World, out: Outputs, env: int, work: np.ndarray, now: int) -> Any:
    """Carries out what succeeded. Returns whether rows of the drivers' views have shifted."""
    passengers, since, count = w.passengers[env], w.since[env], w.count[env]
    shifted, first_gap = False, count
    for driver in range(w.drivers.shape[1]):
        mine = work[driver]
        if not mine[DONE]:
            continue
        slot = mine[SLOT]
        row = passengers[slot]
        since[slot] = now
        if mine[VERB] == ACCEPTED:
            row[ACCEPTED_BY], row[RIDING_BY] = PAD, driver
            w.loads[env, driver, CARRIES] += 1
            show_passenger(s, w, out, env, slot)
            show_task(s, w, out, env, driver, mine[PLACE], slot)
        elif mine[VERB] == WAITING:
            row[ACCEPTED_BY], shifted = driver, True
        else:
            mine[PAID], row[Y], shifted = row[FARE], PAD, True
            w.delivered[env] += 1
            first_gap = min(first_gap, slot)
    kept = first_gap
    for slot in range(first_gap, count):
        copy_task(0, passengers[kept], passengers[slot])
        since[kept] = since[slot]
        kept += passengers[kept, Y] != PAD
    for slot in range(kept, count):
        pad_task(passengers[slot])
        since[slot] = 0
    w.count[env] = kept
    return shifted


@inline
def shared_reward(s: Settings, w: World, env: int, now: int) -> Any:
    passengers, since, count = w.passengers[env], w.since[env], w.count[env]
    if s.standard:
        overdue = stranded = 0
        # `due` is padded to whole vectors, which spares the loop a remainder.
        for slot in range((count + 7) & -8):
            overdue += w.due[env, OVERDUE, slot] <= np.int32(now)
            stranded += w.due[env, STRANDED, slot] <= np.int32(now)
        return np.float32(overdue) * s.general_wait_cost + np.float32(stranded) * s.long_wait_cost
    # The wait of the last passenger of each status. No limit is below 1.
    unclaimed = accepted = riding = waiting = 0
    for slot in range(count):
        status, wait = status_of(passengers[slot]), now - since[slot]
        unclaimed = wait if status == WAITING else unclaimed
        accepted = wait if status == ACCEPTED else accepted
        riding = wait if status == RIDING else riding
        waiting += status == WAITING
    shared = _charge(np.float32(0), unclaimed >= s.waiting_limit, s.general_wait_cost)
    shared = _charge(shared, accepted >= s.accepted_limit, s.general_wait_cost)
    shared = _charge(shared, riding >= s.riding_limit, s.general_wait_cost)
    shared = _charge(shared, unclaimed >= s.long_wait_time, s.long_wait_cost)
    free = w.drivers.shape[1] * s.pool_limit - count
    return _charge(shared, waiting >= free, np.float32(free) * np.float32(-0.5))


@inline
def _charge(total: np.float32, applies: bool, amount: np.float32) -> Any:
    return total + np.float32(applies) * amount  # no branch, and exact: the product is 0 or amount


@inline
def own_reward(s: Settings, mine: np.ndarray, load: np.ndarray) -> Any:
    verb, done, fare = mine[VERB], mine[DONE] != 0, np.float32(mine[PAID])
    crowded = mine[REFUSED] != 0 if s.standard else load[HOLDS] > s.pool_limit
    reward = _charge(np.float32(0), crowded, s.pool_limit_cost)
    reward = _charge(reward, verb == NOOP, s.noop_cost)
    reward = _charge(reward, verb == WAITING, s.accept_cost)
    if s.standard:
        reward = _charge(reward, done & (verb == ACCEPTED), s.pick_cost)
        reward = _charge(reward, done & (verb == RIDING), fare + s.drop_cost)
    else:
        reward = _charge(reward, done & (verb == RIDING) & (fare > 0), fare - s.drop_cost)
    dy, dx = mine[MOVE_Y], mine[MOVE_X]
    if s.use_diagonal_travel:
        travel = np.sqrt(np.float32(dy * dy + dx * dx)) * s.move_cost
    else:
        travel = np.float32(abs(dy) + abs(dx)) * s.move_cost
    if s.use_variable_move_cost:
        travel /= np.float32((load[CARRIES] if s.standard else load[HOLDS]) + 1)
    return reward + travel
