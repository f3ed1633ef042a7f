"""What a step pays. The order of the float32 operations is part of the rules."""

import numpy as np
from numpy import float32 as f32

from vecmarl.envs.rideshare import columns as c
from vecmarl.envs.rideshare.rules.lists import status_of
from vecmarl.toolkit import Config, Row

KEEPS_FLOAT32 = True


def shared_reward(config: Config, row: Row, now: int) -> f32:
    passengers, since, count = row.passengers, row.since, row.count
    if config.standard:
        overdue = stranded = 0
        # `due` is padded to whole vectors, which spares the loop a remainder.
        for slot in range((count + 7) & -8):
            overdue += row.due[c.OVERDUE, slot] <= np.int32(now)
            stranded += row.due[c.STRANDED, slot] <= np.int32(now)
        general = f32(overdue) * f32(config.general_wait_cost)
        return general + f32(stranded) * f32(config.long_wait_cost)
    # The wait of the last passenger of each status. No limit is below 1.
    unclaimed = accepted = riding = waiting = 0
    for slot in range(count):
        status, wait = status_of(passengers[slot]), now - since[slot]
        unclaimed = wait if status == c.WAITING else unclaimed
        accepted = wait if status == c.ACCEPTED else accepted
        riding = wait if status == c.RIDING else riding
        waiting += status == c.WAITING
    shared = _charge(f32(0), unclaimed >= config.wait_limit[c.WAITING], config.general_wait_cost)
    shared = _charge(shared, accepted >= config.wait_limit[c.ACCEPTED], config.general_wait_cost)
    shared = _charge(shared, riding >= config.wait_limit[c.RIDING], config.general_wait_cost)
    shared = _charge(shared, unclaimed >= config.long_wait_time, config.long_wait_cost)
    free = len(row.drivers) * config.pool_limit - count
    return _charge(shared, waiting >= free, f32(free) * f32(-0.5))


def _charge(total: f32, applies: bool, amount: float | f32) -> f32:
    return total + f32(applies) * f32(amount)  # no branch, and exact: the product is 0 or amount


def own_reward(config: Config, mine: np.ndarray, load: np.ndarray) -> f32:
    verb, done, fare = mine[c.VERB], mine[c.DONE] != 0, f32(mine[c.PAID])
    crowded = mine[c.REFUSED] != 0 if config.standard else load[c.HOLDS] > config.pool_limit
    reward = _charge(f32(0), crowded, config.pool_limit_cost)
    reward = _charge(reward, verb == c.NOOP, config.noop_cost)
    reward = _charge(reward, verb == c.WAITING, config.accept_cost)
    if config.standard:
        reward = _charge(reward, done & (verb == c.ACCEPTED), config.pick_cost)
        reward = _charge(reward, done & (verb == c.RIDING), fare + f32(config.drop_cost))
    else:
        pays = done & (verb == c.RIDING) & (fare > 0)
        reward = _charge(reward, pays, fare - f32(config.drop_cost))
    dy, dx = mine[c.MOVE_Y], mine[c.MOVE_X]
    if config.use_diagonal_travel:
        travel = np.sqrt(f32(dy * dy + dx * dx)) * f32(config.move_cost)
    else:
        travel = f32(abs(dy) + abs(dx)) * f32(config.move_cost)
    if config.use_variable_move_cost:
        travel /= f32((load[c.CARRIES] if config.standard else load[c.HOLDS]) + 1)
    return reward + travel
