"""`Offloading.step` in one pass over a row, in place of a hundred small tensor operations."""

import dataclasses
import math
from typing import Any

import numpy as np
import torch

from vecmarl.core.kernels import lanes
from vecmarl.core.kernels.kernel import Row, Shared
from vecmarl.core.kernels.lanes import WIDTH, broadcast, minimum, total_of, where
from vecmarl.core.kernels.random import derive, to_uniform
from vecmarl.envs.urban import computing, energy, radio
from vecmarl.envs.urban.kernels.flight import clamp
from vecmarl.envs.urban.kernels.rays import load_points
from vecmarl.envs.urban.kernels.senses import sight_of
from vecmarl.envs.urban.scenarios.offloading import ENERGY_UNIT, Offloading

f32 = np.float32


def service_of(task: Offloading) -> dict[str, Any]:
    """What `offload` reads of `config`. `clear_snr` is at 1 m on the whole band."""
    one, cores = torch.ones((), dtype=torch.float64, device="cpu"), task.uav_num_cores
    loss = float(radio.path_loss(one, one.bool(), task.frequency_ghz))
    snr = task.ue_tx_power / loss / radio.noise_power(task.g2a_bandwidth, task.noise_figure_db)
    busy_power = float(energy.computing_power(one, task.uav_cpu_freq / cores, cores))
    derived = {"service_rate": task.service_rate, "clear_snr": snr, "busy_power": busy_power}
    options = {field.name: getattr(task, field.name) for field in dataclasses.fields(Offloading)}
    return {**options, **derived, "cores": cores}


def _expect_load(config: Shared, row: Row, expected: np.ndarray) -> None:
    n_uavs, n_users = row.los.shape
    for uav in range(n_uavs):
        expected[uav] = 0
    for first in range(0, n_users, WIDTH):
        count, choices = min(WIDTH, n_users - first), broadcast(0)
        for uav in range(n_uavs):
            choices = choices + sight_of(row, uav, first, count)
        part = minimum(1 / choices, 1)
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


def _system_time(config: Shared, demand: Any) -> float:
    load, blocking = min(demand, computing.SATURATION), 1.0
    for core in range(1, config.cores + 1):
        lost = load * config.cores * blocking
        blocking = lost / (core + lost)
    waits = blocking / (1 - load + load * blocking)
    return (waits / ((1 - load) * config.cores) + 1) / config.service_rate


def _use_link(config: Shared, uav: np.ndarray, user: np.ndarray, sharers: int, bits: Any) -> Any:
    """The rate of a clear link, and the seconds that `bits` take on it."""
    squared = (uav[0] - user[0]) ** 2 + (uav[1] - user[1]) ** 2 + (uav[2] - user[2]) ** 2
    snr = config.clear_snr * sharers / max(squared, 1.0)
    rate = math.log1p(snr) * (config.g2a_bandwidth / (sharers * math.log(2)))
    return rate, bits / max(rate, 1e-6)


def _serve(config: Shared, row: Row, uav: int, key: int) -> Any:
    """Writes a UAV's queue and links. Returns how many users are on time, and their lateness."""
    server, n_users, count = row.task_server, len(row.users), 0
    for user in range(n_users):
        count += server[user] == uav
    arrivals = f32(count) * f32(config.task_arrival_rate)
    demand = arrivals / f32(config.service_rate * config.cores)
    system_time, on_time, lateness, total_rate = _system_time(config, demand), 0, 0.0, 0.0
    here, least, most = row.position[uav], config.task_data_size_min, config.task_data_size_max
    for first in range(0, n_users, 32):
        clients = 0  # as bits, since a branch for each user would be mispredicted
        for user in range(first, min(first + 32, n_users)):
            clients |= (server[user] == uav) << (user - first)
        while clients:
            user, clients = first + lanes.trailing_zeros(clients), clients & (clients - 1)
            bits = to_uniform(derive(key, user), least, most)
            rate, seconds = _use_link(config, here, row.users[user], count, bits)
            on_time += seconds + system_time <= config.max_latency_deadline
            lateness += min((seconds + system_time) / config.max_latency_deadline, 2.0)
            total_rate += rate
    row.task_utilization[uav], row.task_system_time[uav] = min(demand, 1), system_time
    row.task_link_rate[uav] = total_rate / max(count, 1)
    row.task_served_share[uav] = count / n_users
    return on_time if demand < f32(computing.SATURATION) else 0, lateness


def _count_sojourn(row: Row, uav: int) -> float:
    n_users, tally = len(row.users), broadcast(0)
    for first in range(0, n_users, WIDTH):
        count = min(WIDTH, n_users - first)
        seen = sight_of(row, uav, first, count)
        steps = (lanes.load(row.task_sojourn[uav], first, 1, count) + 1) * seen
        lanes.store(row.task_sojourn[uav], first, count, (steps,))
        tally = tally + steps
    row.task_sojourn_time[uav] = mean = total_of(tally) / n_users
    return mean


def offload(config: Shared, row: Row) -> None:
    n_uavs, n_users = row.los.shape
    tasks_per_user = config.task_arrival_rate * config.dt
    _assign(config, row)
    key, dropped = derive(row.key, config.draw), n_users
    for uav in range(n_uavs):
        on_time, lateness = _serve(config, row, uav, key)
        row.task_completed_tasks[uav] = on_time * tasks_per_user
        dropped -= on_time
        watts = f32(row.task_utilization[uav] * config.busy_power)
        battery = row.battery[uav] - watts * f32(config.dt)
        row.battery[uav] = clamp(battery, f32(0), f32(config.battery_capacity))
        row.power[uav] += watts
        row.reward[uav] = (
            (config.w_tasks * on_time - config.w_latency * lateness) / n_users
            + config.w_sojourn * math.tanh(0.1 * _count_sojourn(row, uav))
            - config.w_energy / ENERGY_UNIT * row.power[uav]
            - config.w_collision * row.collided[uav]
        )
    row.task_dropped_tasks = dropped * tasks_per_user
