"""The twin of `Coverage`."""

from typing import Any

import numpy as np

from vecmarl.core.kernels.kernel import Row, Shared
from vecmarl.core.kernels.lanes import WIDTH, broadcast, minimum, total_of, where
from vecmarl.envs.urban.kernels.senses import FEATURE, sight_of, watchers_of
from vecmarl.envs.urban.kernels.vectors import distance

f32 = np.float32


def _coverage(row: Row) -> Any:
    n_users, tally = len(row.users), broadcast(0)
    for first in range(0, n_users, WIDTH):
        tally = tally + minimum(watchers_of(row, first, min(WIDTH, n_users - first)), 1)
    return total_of(tally) / f32(n_users)


def _crowding(config: Shared, row: Row, uav: int) -> Any:
    count, least = 0, f32(config.min_distance_threshold)
    for other in range(len(row.position)):
        count += other != uav and distance(row.position[uav], row.position[other]) < least
    return f32(count)


def reset(config: Shared, row: Row) -> None:
    row.task_coverage = 0


def step(config: Shared, row: Row) -> None:
    row.task_coverage = _coverage(row)
    for uav in range(len(row.position)):
        penalty = f32(config.w_separation) * _crowding(config, row, uav) + f32(row.collided[uav])
        row.reward[uav] = row.task_coverage - penalty


def features(config: Shared, row: Row) -> None:
    (n_uavs, n_users), own, coverage = row.los.shape, row.own, _coverage(row)
    own[:, FEATURE + 1] = 0
    for first in range(0, n_users, WIDTH):
        count = min(WIDTH, n_users - first)
        is_alone = watchers_of(row, first, count) < 2
        for uav in range(n_uavs):
            own[uav, FEATURE + 1] += total_of(where(is_alone, sight_of(row, uav, first, count), 0))
    for uav in range(n_uavs):
        own[uav, FEATURE] = coverage
        own[uav, FEATURE + 1] /= f32(n_users)
        own[uav, FEATURE + 2] = _crowding(config, row, uav) / f32(max(1, n_uavs - 1))
