"""One step of one environment: the twin of `rules.py` and `rewards.py`."""

from typing import Any

import numpy as np

from vecmarl.core.kernels import inline
from vecmarl.envs.rideshare.columns import (
    ACCEPTED,
    ACCEPTED_BY,
    DEST_Y,
    FARE,
    NOOP,
    PAD,
    RIDING,
    RIDING_BY,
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
    PAID,
    REFUSED,
    SLOT,
    STALE,
    VERB,
    Settings,
    World,
    copy_task,
    pad_task,
    sees,
    status_of,
)


@inline
def decode_and_move(s: Settings, w: World, env: int, work: np.ndarray, action: np.ndarray) -> Any:
    """Needs each driver's HOLDS. Returns how many drivers accept."""
    passengers, count = w.passengers[env], w.count[env]
    accepts = 0
    for driver in range(len(action)):
        mine = work[driver]
        acts = action[driver, 1] != NOOP if s.pairs else action[driver, 0] != 0
        row = action[driver, 0] if s.pairs else max(action[driver, 0], -1) - 1
        slot = 0
        verb = NOOP
        refused = False
        if acts and row >= 0:
            while slot < count:
                row -= sees(driver, passengers[slot])
                if row < 0:
                    break
                slot += 1
            if slot < count:
                status = status_of(passengers[slot])
                if not s.pairs or action[driver, 1] == status:
                    refused = s.standard & (status == WAITING) & (mine[HOLDS] >= s.pool_limit)
                    verb = NOOP if refused else status
        w.invalid_action[env, driver] = acts & (verb == NOOP)
        dy = dx = 0
        if verb != NOOP:
            goal = DEST_Y * (verb == RIDING)
            dy = passengers[slot, goal + Y] - w.drivers[env, driver, Y]
            dx = passengers[slot, goal + X] - w.drivers[env, driver, X]
        mine[VERB], mine[SLOT], mine[REFUSED] = verb, slot, refused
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
def carry_riders(w: World, env: int, work: np.ndarray) -> None:
    for driver in range(w.drivers.shape[1]):
        mine = work[driver]
        left = mine[CARRIES] * ((mine[MOVE_Y] | mine[MOVE_X]) != 0)
        slot = 0
        while left and slot < w.count[env]:
            if w.passengers[env, slot, RIDING_BY] == driver:
                w.passengers[env, slot, Y] = w.drivers[env, driver, Y]
                w.passengers[env, slot, X] = w.drivers[env, driver, X]
                mine[STALE] = min(mine[STALE], slot)
                left -= 1
            slot += 1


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
def serve(w: World, env: int, work: np.ndarray, now: int) -> None:
    """Carries out the accepts, picks and drops that succeeded."""
    passengers, since, count = w.passengers[env], w.since[env], w.count[env]
    n_drivers = w.drivers.shape[1]
    shifted = first_gap = count
    for driver in range(n_drivers):
        mine = work[driver]
        if not mine[DONE]:
            continue
        slot = mine[SLOT]
        row = passengers[slot]
        since[slot] = now
        if mine[VERB] == ACCEPTED:
            row[ACCEPTED_BY], row[RIDING_BY] = PAD, driver
            mine[CARRIES] += 1
            mine[STALE] = min(mine[STALE], slot)
            continue
        if mine[VERB] == WAITING:
            row[ACCEPTED_BY] = driver
            mine[HOLDS] += 1
            shifted = min(shifted, slot)
        else:
            mine[PAID], row[Y] = row[FARE], PAD
            mine[HOLDS] -= 1
            mine[CARRIES] -= 1
            w.delivered[env] += 1
            first_gap = min(first_gap, slot)
        mine[STALE] = 0  # a seat more or less may change the legality of every row
    kept = first_gap
    for slot in range(first_gap, count):
        copy_task(passengers[kept], passengers[slot])
        since[kept] = since[slot]
        kept += passengers[kept, Y] != PAD
    for slot in range(kept, count):
        pad_task(passengers[slot])
        since[slot] = 0
    w.count[env] = kept
    for driver in range(n_drivers):
        work[driver, STALE] = min(work[driver, STALE], shifted, first_gap)


@inline
def shared_reward(s: Settings, w: World, env: int, now: int) -> Any:
    passengers, since, count = w.passengers[env], w.since[env], w.count[env]
    if s.standard:
        overdue = stranded = 0
        for slot in range(count):
            status, wait = status_of(passengers[slot]), now - since[slot]
            overdue += wait >= _wait_limit(s, status)
            stranded += (status == WAITING) & (wait >= s.long_wait_time)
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
def _wait_limit(s: Settings, status: int) -> Any:
    return s.waiting_limit + (
        (status >= ACCEPTED) * (s.accepted_limit - s.waiting_limit)
        + (status >= RIDING) * (s.riding_limit - s.accepted_limit)
    )


@inline
def _charge(total: np.float32, applies: bool, amount: np.float32) -> Any:
    return total + np.float32(applies) * amount  # no branch, and exact: the product is 0 or amount


@inline
def own_reward(s: Settings, mine: np.ndarray) -> Any:
    verb, done, fare = mine[VERB], mine[DONE] != 0, np.float32(mine[PAID])
    crowded = mine[REFUSED] != 0 if s.standard else mine[HOLDS] > s.pool_limit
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
        travel /= np.float32((mine[CARRIES] if s.standard else mine[HOLDS]) + 1)
    return reward + travel
