"""What the drivers do in a step."""

from typing import Any

import numpy as np

from vecmarl.envs.rideshare import columns as c
from vecmarl.envs.rideshare.rules.lists import note_due, offer, status_of
from vecmarl.toolkit import Config, Row, copy_values


def decode_and_move(config: Config, row: Row) -> int:
    """Returns how many drivers accept."""
    passengers, work, accepts = row.passengers, row.work, 0
    for driver in range(len(row.drivers)):
        mine, load = work[driver], row.loads[driver]
        acts = row.pair[driver, 1] != c.NOOP if config.pairs else row.action[driver] != 0
        place = row.pair[driver, 0] if config.pairs else max(row.action[driver], -1) - 1
        # Random actions make branches here costly, so a driver with no task reads row 0 in vain.
        fits = acts & (place >= 0) & (place < load[c.SHOWN])
        slot = row.slots[driver, np.uint64(place * fits)] & 0xFFFF
        status = status_of(passengers[slot])
        if config.pairs:
            fits &= row.pair[driver, 1] == status
        refused = (
            fits & config.standard & (status == c.WAITING) & (load[c.HOLDS] >= config.pool_limit)
        )
        legal = fits & (not refused)
        verb = (status + 1) * legal - 1
        row.invalid_action[driver] = acts & (verb == c.NOOP)
        goal = c.DEST_Y * (status == c.RIDING)
        dy = (passengers[slot, goal + c.Y] - row.drivers[driver, c.Y]) * legal
        dx = (passengers[slot, goal + c.X] - row.drivers[driver, c.X]) * legal
        mine[c.VERB], mine[c.SLOT], mine[c.PLACE], mine[c.REFUSED] = verb, slot, place, refused
        mine[c.GAP] = dy * dy + dx * dx
        mine[c.DONE] = (verb > c.WAITING) & (dy == 0) & (dx == 0)
        mine[c.MOVE_Y], mine[c.MOVE_X] = _move(config, dy, dx)
        row.drivers[driver, c.Y] += mine[c.MOVE_Y]
        row.drivers[driver, c.X] += mine[c.MOVE_X]
        accepts += verb == c.WAITING
    return accepts


def _move(config: Config, dy: int, dx: int) -> tuple[Any, Any]:
    if config.use_fast_travel:
        return dy, dx
    step_y, step_x = min(max(dy, -1), 1), min(max(dx, -1), 1)
    if config.use_diagonal_travel:
        return step_y, step_x
    vertical = np.int64(abs(dy) + np.int64((dy < 0) | (dx < 0)) > abs(dx))
    return step_y * vertical, step_x * (1 - vertical)


def carry_riders(row: Row) -> None:
    work = row.work
    for driver in range(len(row.drivers)):
        load = row.loads[driver]
        left = load[c.CARRIES] * ((work[driver, c.MOVE_Y] | work[driver, c.MOVE_X]) != 0)
        place = 0
        while left and place < load[c.SHOWN]:
            task = row.passengers[row.slots[driver, place]]
            if task[c.RIDING_BY] != c.PAD:
                task[c.Y], task[c.X] = row.drivers[driver, c.Y], row.drivers[driver, c.X]
                left -= 1
            place += 1


def settle_accepts(config: Config, work: np.ndarray, n_drivers: int) -> None:
    for driver in range(n_drivers):
        if work[driver, c.VERB] != c.WAITING:
            continue
        work[driver, c.DONE] = True
        pooled = not config.standard and _is_contested(work, n_drivers, driver)
        for other in range(n_drivers):
            nearer = work[other, c.GAP] - (other < driver) < work[driver, c.GAP]
            if work[other, c.VERB] == c.WAITING and nearer:
                same = work[other, c.SLOT] == work[driver, c.SLOT]
                if same or (pooled and _is_contested(work, n_drivers, other)):
                    work[driver, c.DONE] = False
                    break


def _is_contested(work: np.ndarray, n_drivers: int, driver: int) -> bool:
    claims = 0
    for other in range(n_drivers):
        claims += (work[other, c.VERB] == c.WAITING) & (work[other, c.SLOT] == work[driver, c.SLOT])
    return claims > 1


def serve(config: Config, row: Row, now: int) -> bool:
    """Carries out what succeeded. Returns whether rows of the drivers' views have shifted."""
    passengers, since, count = row.passengers, row.since, row.count
    shifted, first_gap = False, count
    for driver in range(len(row.drivers)):
        mine = row.work[driver]
        if not mine[c.DONE]:
            continue
        slot = mine[c.SLOT]
        task = passengers[slot]
        since[slot] = now
        if mine[c.VERB] == c.ACCEPTED:
            task[c.ACCEPTED_BY], task[c.RIDING_BY] = c.PAD, driver
            row.loads[driver, c.CARRIES] += 1
            note_due(config, row, slot)
            offer(config, row, driver, mine[c.PLACE], slot)
        elif mine[c.VERB] == c.WAITING:
            task[c.ACCEPTED_BY], shifted = driver, True
        else:
            mine[c.PAID], task[c.Y], shifted = task[c.FARE], c.PAD, True
            row.delivered += 1
            first_gap = min(first_gap, slot)
    kept = first_gap
    for slot in range(first_gap, count):
        copy_values(passengers[kept], passengers[slot], c.TASK_SIZE)
        since[kept] = since[slot]
        kept += passengers[kept, c.Y] != c.PAD
    for slot in range(kept, count):
        passengers[slot] = c.PAD
        since[slot] = 0
    row.count = kept
    return shifted
