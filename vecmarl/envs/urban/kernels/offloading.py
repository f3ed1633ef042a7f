"""`Offloading.step` in one pass over a row, in place of a hundred small tensor operations."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros

from vecmarl.core.episodes import Rows
from vecmarl.core.kernels.compiler import inline, kernel
from vecmarl.core.kernels.streams import derive, step_key
from vecmarl.envs.urban import computing, energy, radio
from vecmarl.envs.urban.kernels.draws import uniform
from vecmarl.envs.urban.kernels.flight import Fleet, Setup, clamp
from vecmarl.envs.urban.kernels.lanes import (
    WIDTH,
    broadcast,
    lane_of,
    minimum,
    square_root,
    store,
    total_of,
    where,
)
from vecmarl.envs.urban.kernels.rays import load, load_points
from vecmarl.envs.urban.kernels.senses import sight_of
from vecmarl.envs.urban.scenarios.offloading import ENERGY_UNIT, Offloading

f32 = np.float32


class Service(NamedTuple):
    """The scenario's options. `clear_snr` is at 1 m on the whole band."""

    cores: int
    service_rate: float
    clear_snr: float
    busy_power: float
    task_arrival_rate: float
    task_data_size_min: float
    task_data_size_max: float
    max_latency_deadline: float
    g2a_bandwidth: float
    distance_weight: float
    w_tasks: float
    w_latency: float
    w_sojourn: float
    w_energy: float
    w_collision: float


def service_of(task: Offloading) -> Service:
    one, cores = torch.ones((), dtype=torch.float64, device="cpu"), task.uav_num_cores
    loss = float(radio.path_loss(one, one.bool(), task.frequency_ghz))
    snr = task.ue_tx_power / loss / radio.noise_power(task.g2a_bandwidth, task.noise_figure_db)
    busy_power = float(energy.computing_power(one, task._terms().core_frequency, cores))
    options = [getattr(task, name) for name in Service._fields[4:]]
    return Service(cores, task.service_rate, snr, busy_power, *options)


class Servers(NamedTuple):
    """The entries of the state with these names."""

    server: np.ndarray
    sojourn: np.ndarray
    sojourn_time: np.ndarray
    utilization: np.ndarray
    system_time: np.ndarray
    completed_tasks: np.ndarray
    dropped_tasks: np.ndarray
    link_rate: np.ndarray
    served_share: np.ndarray


@inline
def _expect_load(service: Service, fleet: Fleet, env: int, expected: np.ndarray) -> None:
    _, n_uavs, n_users = fleet.los.shape
    for uav in range(n_uavs):
        expected[uav] = 0
    for first in range(0, n_users, WIDTH):
        count, choices = min(WIDTH, n_users - first), broadcast(0)
        for uav in range(n_uavs):
            choices = choices + sight_of(fleet, env, uav, first, count)
        part = minimum(1 / choices, 1)
        for uav in range(n_uavs):
            expected[uav] += total_of(part * sight_of(fleet, env, uav, first, count))
    per_user = f32(service.task_arrival_rate / (service.service_rate * service.cores))
    for uav in range(n_uavs):
        expected[uav] = min(expected[uav] * per_user, f32(1))


@inline
def _assign(service: Service, fleet: Fleet, servers: Servers, env: int) -> None:
    _, n_uavs, n_users = fleet.los.shape
    expected = servers.utilization[env]  # free until the queues are known
    _expect_load(service, fleet, env, expected)
    for first in range(0, n_users, WIDTH):
        count, best, best_score = min(WIDTH, n_users - first), broadcast(-1), broadcast(0)
        x, y, _ = load_points(fleet.users, env, first, count)
        for uav in range(n_uavs):
            east, north = x - fleet.position[env, uav, 0], y - fleet.position[env, uav, 1]
            distance = minimum(square_root(east * east + north * north), 1000)
            score = 2 * sight_of(fleet, env, uav, first, count)
            score = score - distance * (service.distance_weight / 1000) - f32(0.1) * expected[uav]
            better = score > best_score  # only a UAV in sight scores above 0
            best, best_score = where(better, uav, best), where(better, score, best_score)
        for lane in range(count):
            servers.server[env, first + lane] = lane_of(best, lane)


@inline
def _system_time(service: Service, demand: float) -> float:
    load, blocking = min(demand, computing._SATURATION), 1.0
    for core in range(1, service.cores + 1):
        lost = load * service.cores * blocking
        blocking = lost / (core + lost)
    waits = blocking / (1 - load + load * blocking)
    return (waits / ((1 - load) * service.cores) + 1) / service.service_rate


@inline
def _use_link(
    service: Service, uav: np.ndarray, user: np.ndarray, sharers: int, bits: np.float32
) -> tuple[float, Any]:
    """The rate of a clear link, and the seconds that `bits` take on it."""
    squared = (uav[0] - user[0]) ** 2 + (uav[1] - user[1]) ** 2 + (uav[2] - user[2]) ** 2
    snr = service.clear_snr * sharers / max(squared, 1.0)
    rate = math.log1p(snr) * (service.g2a_bandwidth / (sharers * math.log(2)))
    return rate, bits / max(rate, 1e-6)


@inline
def _serve(service: Service, fleet: Fleet, servers: Servers, env: int, uav: int, key: int) -> Any:
    """Writes a UAV's queue and links. Returns how many users are on time, and their lateness."""
    server, n_users, count = servers.server[env], fleet.los.shape[2], 0
    for user in range(n_users):
        count += server[user] == uav
    arrivals = f32(count) * f32(service.task_arrival_rate)
    demand = arrivals / f32(service.service_rate * service.cores)
    system_time, on_time, lateness, total_rate = _system_time(service, demand), 0, 0.0, 0.0
    here = fleet.position[env, uav]
    for first in range(0, n_users, 32):
        clients = 0  # as bits, since a branch for each user would be mispredicted
        for user in range(first, min(first + 32, n_users)):
            clients |= (server[user] == uav) << (user - first)
        while clients:
            user, clients = first + trailing_zeros(clients), clients & (clients - 1)
            bits = uniform(key, user, service.task_data_size_min, service.task_data_size_max)
            rate, seconds = _use_link(service, here, fleet.users[env, user], count, bits)
            on_time += seconds + system_time <= service.max_latency_deadline
            lateness += min((seconds + system_time) / service.max_latency_deadline, 2.0)
            total_rate += rate
    servers.utilization[env, uav], servers.system_time[env, uav] = min(demand, 1), system_time
    servers.link_rate[env, uav] = total_rate / max(count, 1)
    servers.served_share[env, uav] = count / n_users
    return on_time if demand < f32(computing._SATURATION) else 0, lateness


@inline
def _count_sojourn(fleet: Fleet, servers: Servers, env: int, uav: int) -> float:
    (_, n_uavs, n_users), tally = fleet.los.shape, broadcast(0)
    for first in range(0, n_users, WIDTH):
        count, pair = min(WIDTH, n_users - first), (env * n_uavs + uav) * n_users + first
        seen = sight_of(fleet, env, uav, first, count)
        steps = (load(servers.sojourn, pair, 1, count) + 1) * seen
        store(servers.sojourn, pair, count, (steps,))
        tally = tally + steps
    servers.sojourn_time[env, uav] = mean = total_of(tally) / n_users
    return mean


@kernel
def offload(
    rows: np.ndarray,
    ledger: Rows,
    setup: Setup,
    fleet: Fleet,
    service: Service,
    servers: Servers,
    reward: np.ndarray,
) -> None:
    _, n_uavs, n_users = fleet.los.shape
    tasks_per_user = service.task_arrival_rate * setup.dt
    for env in rows:
        _assign(service, fleet, servers, env)
        key, dropped = derive(step_key(ledger, env), 0), n_users
        for uav in range(n_uavs):
            on_time, lateness = _serve(service, fleet, servers, env, uav, key)
            servers.completed_tasks[env, uav] = on_time * tasks_per_user
            dropped -= on_time
            watts = f32(servers.utilization[env, uav] * service.busy_power)
            battery = fleet.battery[env, uav] - watts * f32(setup.dt)
            fleet.battery[env, uav] = clamp(battery, f32(0), f32(setup.battery_capacity))
            fleet.power[env, uav] += watts
            reward[env, uav] = (
                (service.w_tasks * on_time - service.w_latency * lateness) / n_users
                + service.w_sojourn * math.tanh(0.1 * _count_sojourn(fleet, servers, env, uav))
                - service.w_energy / ENERGY_UNIT * fleet.power[env, uav]
                - service.w_collision * fleet.collided[env, uav]
            )
        servers.dropped_tasks[env] = dropped * tasks_per_user
