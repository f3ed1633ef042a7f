"""The models of `urban.computing`, for one environment."""

import numpy as np
from numpy import float32 as f32

from vecmarl import lanes
from vecmarl.envs.urban.computing import SATURATION
from vecmarl.envs.urban.rules.rays import load_points
from vecmarl.envs.urban.rules.sight import sight_of, watchers_of
from vecmarl.envs.urban.rules.vectors import Real
from vecmarl.toolkit import Row

KEEPS_FLOAT32 = True


def time_in_queue(demand: Real, cores: int, service_rate: float) -> float:
    """The system time of an M/M/c queue, where `demand` is a share of what all cores can do."""
    load, blocking = min(demand, SATURATION), 1.0
    for core in range(1, cores + 1):
        lost = load * cores * blocking
        blocking = lost / (core + lost)
    waits = blocking / (1 - load + load * blocking)
    return (waits / ((1 - load) * cores) + 1) / service_rate


def expect_load(row: Row, load_of_user: float, load: np.ndarray) -> None:
    """Writes what each UAV would bear, up to 1, if users split evenly among those in sight."""
    n_uavs, n_users = row.los.shape
    load[:] = 0
    for first in range(0, n_users, lanes.WIDTH):
        count = min(lanes.WIDTH, n_users - first)
        part = lanes.minimum(1 / watchers_of(row, first, count), 1)
        for uav in range(n_uavs):
            load[uav] += lanes.total_of(part * sight_of(row, uav, first, count))
    for uav in range(n_uavs):
        load[uav] = min(load[uav] * f32(load_of_user), f32(1))


def assign_users(row: Row, load: np.ndarray, distance_weight: float, server: np.ndarray) -> None:
    """Writes each user's UAV, or -1 if it sees none."""
    n_uavs, n_users = row.los.shape
    for first in range(0, n_users, lanes.WIDTH):
        count = min(lanes.WIDTH, n_users - first)
        best, best_score = lanes.broadcast(-1), lanes.broadcast(0)
        x, y, _ = load_points(row.users, first, count)
        for uav in range(n_uavs):
            east, north = x - row.position[uav, 0], y - row.position[uav, 1]
            distance = lanes.minimum(lanes.square_root(east * east + north * north), 1000)
            score = 2 * sight_of(row, uav, first, count)
            score = score - distance * (distance_weight / 1000) - f32(0.1) * load[uav]
            better = score > best_score  # only a UAV in sight scores above 0
            best = lanes.where(better, uav, best)
            best_score = lanes.where(better, score, best_score)
        for lane in range(count):
            server[first + lane] = lanes.lane_of(best, lane)
