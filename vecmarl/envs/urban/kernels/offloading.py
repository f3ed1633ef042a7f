"""The twin of `Offloading` and of `AdvancedPhysics`."""

import math
from typing import Any

import numpy as np

from vecmarl.core.kernels import lanes
from vecmarl.core.kernels.kernel import Row, Shared
from vecmarl.core.kernels.lanes import WIDTH, broadcast, minimum, total_of, where
from vecmarl.core.kernels.random import derive, to_uniform
from vecmarl.envs.urban import computing
from vecmarl.envs.urban.kernels import senses
from vecmarl.envs.urban.kernels.draws import drawn
from vecmarl.envs.urban.kernels.models import (
    antenna,
    busy_power,
    drain,
    snr_per_watt,
    time_in_queue,
)
from vecmarl.envs.urban.kernels.rays import load_points
from vecmarl.envs.urban.kernels.senses import sight_of
from vecmarl.envs.urban.kernels.vectors import clamp
from vecmarl.envs.urban.scenarios.offloading import ENERGY_UNIT, Offloading

f32 = np.float32


def derived(task: Any) -> dict[str, Any]:
    terms = task.common_terms
    is_uplink, cores = isinstance(task, Offloading), task.uav_num_cores
    return {
        **terms._asdict(),
        "service_rate": task.service_rate,
        "snr_per_watt": snr_per_watt(task),
        "busy_power": busy_power(terms.core_frequency, cores),
        "cores": cores,
        "is_uplink": is_uplink,
        "user_power": task.ue_tx_power if is_uplink else 0.0,
        "fades": not is_uplink and bool(task.fading),
        "has_features": not is_uplink or bool(task.extended_mec_obs),
    }


def reset(config: Shared, row: Row) -> None:
    senses.start_sojourn(row)
    row.task_utilization[:], row.task_system_time[:], row.task_completed_tasks[:] = 0, 0, 0
    row.task_link_rate[:], row.task_served_share[:], row.task_dropped_tasks = 0, 0, 0
    row.task_server[:] = -1


def _expect_load(config: Shared, row: Row, expected: np.ndarray) -> None:
    n_uavs, n_users = row.los.shape
    for uav in range(n_uavs):
        expected[uav] = 0
    for first in range(0, n_users, WIDTH):
        count = min(WIDTH, n_users - first)
        part = minimum(1 / senses.watchers_of(row, first, count), 1)
        for uav in range(n_uavs):
            expected[uav] += total_of(part * sight_of(row, uav, first, count))
    per_user = f32(config.task_arrival_rate / (config.service_rate * config.cores))
    for uav in range(n_uavs):
        expected[uav] = min(expected[uav] * per_user, f32(1))


def _assign(config: Shared, row: Row) -> None:
    n_uavs, n_users = row.los.shape
    expected = row.task_utilization  # free until the queues are known
    _expect_load(config, row, expected)
    for first in range(0, n_users, WIDTH):
        count, best, best_score = min(WIDTH, n_users - first), broadcast(-1), broadcast(0)
        x, y, _ = load_points(row.users, first, count)
        for uav in range(n_uavs):
            east, north = x - row.position[uav, 0], y - row.position[uav, 1]
            distance = minimum(lanes.square_root(east * east + north * north), 1000)
            score = 2 * sight_of(row, uav, first, count)
            score = score - distance * (config.distance_weight / 1000) - f32(0.1) * expected[uav]
            better = score > best_score  # only a UAV in sight scores above 0
            best, best_score = where(better, uav, best), where(better, score, best_score)
        for lane in range(count):
            row.task_server[first + lane] = lanes.lane_of(best, lane)


def _gain(config: Shared, row: Row, uav: np.ndarray, user: int) -> Any:
    """`radio.downlink_rate`'s, for a link in sight."""
    angle, gain = antenna(uav, row.users[user])
    if not config.fades:
        return gain
    k_factor = f32(1) + f32(15) * max(f32(1) - angle / f32(math.pi / 2), f32(0))
    scattered = -np.log(f32(1) - to_uniform(drawn(row, config.draw, user), 0, 1))
    phase = to_uniform(drawn(row, config.draw + 1, user), 0, 2 * math.pi)
    total = k_factor + scattered + f32(2) * np.sqrt(k_factor * scattered) * np.cos(phase)
    return gain * (max(total, f32(0)) / (k_factor + f32(1)))


def _link_rate(config: Shared, row: Row, uav: np.ndarray, user: int, sharers: int) -> Any:
    """Each user's share of the band has that share of the noise, and of a UAV's power."""
    point, watts = row.users[user], config.user_power * sharers
    squared = (uav[0] - point[0]) ** 2 + (uav[1] - point[1]) ** 2 + (uav[2] - point[2]) ** 2
    if not config.is_uplink:
        watts = config.max_transmit_power * _gain(config, row, uav, user)
    snr = config.snr_per_watt * watts / max(squared, 1.0)
    return math.log1p(snr) * (config.g2a_bandwidth / (sharers * math.log(2)))


def _serve(config: Shared, row: Row, uav: int, key: int) -> Any:
    """Writes a UAV's queue and links. Returns how many users are on time, and their lateness."""
    server, n_users, count = row.task_server, len(row.users), 0
    for user in range(n_users):
        count += server[user] == uav
    arrivals = f32(count) * f32(config.task_arrival_rate)
    demand = arrivals / f32(config.service_rate * config.cores)
    system_time, on_time, lateness, total_rate = time_in_queue(config, demand), 0, 0.0, 0.0
    here, least, most = row.position[uav], config.task_bits[0], config.task_bits[1]
    for first in range(0, n_users, 32):
        clients = 0  # as bits, since a branch for each user would be mispredicted
        for user in range(first, min(first + 32, n_users)):
            clients |= (server[user] == uav) << (user - first)
        while clients:
            user, clients = first + lanes.trailing_zeros(clients), clients & (clients - 1)
            bits = to_uniform(derive(key, user), least, most)
            rate = _link_rate(config, row, here, user, count)
            seconds = bits / max(rate, 1e-6)
            on_time += seconds + system_time <= config.deadline
            lateness += min((seconds + system_time) / config.deadline, 2.0)
            total_rate += rate
    row.task_utilization[uav], row.task_system_time[uav] = min(demand, 1), system_time
    row.task_link_rate[uav] = total_rate / max(count, 1)
    row.task_served_share[uav] = count / n_users
    return on_time if demand < f32(computing.SATURATION) else 0, lateness


def step(config: Shared, row: Row) -> None:
    n_uavs, n_users = row.los.shape
    tasks_per_user = config.task_arrival_rate * config.dt
    _assign(config, row)
    key, dropped = derive(row.key, config.draw + 2 * config.fades), n_users
    for uav in range(n_uavs):
        on_time, lateness = _serve(config, row, uav, key)
        row.task_completed_tasks[uav] = on_time * tasks_per_user
        dropped -= on_time
        watts = f32(row.task_utilization[uav] * config.busy_power)
        if not config.is_uplink and row.task_served_share[uav] > 0:
            watts += f32(config.max_transmit_power)
        senses.count_sojourn(row, uav)
        drain(config, row, uav, watts)
        row.reward[uav] = (
            (config.w_tasks * on_time - config.w_latency * lateness) / n_users
            + config.w_sojourn * senses.steadiness(row, uav)
            - config.w_energy / ENERGY_UNIT * row.power[uav]
            - config.w_collision * row.collided[uav]
        )
    row.task_dropped_tasks = dropped * tasks_per_user


def features(config: Shared, row: Row) -> None:
    for uav in range(len(row.position) * config.has_features):
        shown = row.own[uav, senses.FEATURE :]
        shown[0], shown[2] = row.task_utilization[uav], row.task_served_share[uav]
        shown[1] = clamp(row.task_system_time[uav] / f32(2 * config.deadline), -1, 1)
        shown[3] = senses.steadiness(row, uav)
