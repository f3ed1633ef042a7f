"""The rules of `HotspotOffloading`: queues and links on top of `hotspots.py`."""

import math
from typing import Any

import numpy as np

from vecmarl.core.fields import Field, Metric
from vecmarl.core.kernels.kernel import Row, Shared
from vecmarl.envs.urban import computing
from vecmarl.envs.urban.config import Config
from vecmarl.envs.urban.fields import FINITE
from vecmarl.envs.urban.kernels import hotspots, models
from vecmarl.envs.urban.kernels.senses import FEATURE
from vecmarl.envs.urban.scenarios.hotspots import HotspotOffloading

f32 = np.float32
reset, move_users = hotspots.reset, hotspots.move_users
OFFERED = FEATURE + HotspotOffloading.n_features - 3  # in `self`, as a share of `MOST_OFFERED`
MOST_OFFERED = 4  # times what the cores can do


def derived(task: HotspotOffloading) -> dict[str, Any]:
    return {
        **hotspots.derived(task),
        "cores": task.uav_num_cores,
        "service_rate": task.uav_cpu_freq / (task.task_data_size * task.cpu_cycles_per_bit),
        "busy_power": models.busy_power(task.uav_cpu_freq, task.uav_num_cores),
    }


def spare(task: HotspotOffloading, config: Config) -> dict[str, Field]:
    share, amount = (Metric(config.n_uavs, f32, 0, high, per_agent=True) for high in (1, FINITE[2]))
    return {
        **hotspots.spare(task, config),
        **dict.fromkeys(("admitted_share", "utilization"), share),
        **dict.fromkeys(("system_time", "completed_tasks"), amount),
        "dropped_tasks": Metric((), *FINITE),
    }


def _offered(config: Shared, row: Row, uav: int) -> float:
    """As a share of what its cores can do."""
    arrivals = row.served_share[uav] * (len(row.users) * config.task_arrival_rate)
    return arrivals / (config.service_rate * config.cores)


def _serve(config: Shared, row: Row, uav: int) -> float:
    """Writes a UAV's queue, and returns how many users' worth of tasks meet the deadline."""
    row.admitted_share[uav] = admitted = row.action[uav, 3]
    demand = admitted * _offered(config, row, uav)
    row.utilization[uav], on_time = min(demand, 1.0), 0.0
    row.system_time[uav] = system_time = models.time_in_queue(config, demand)
    band = config.g2a_bandwidth / max(
        np.float64(admitted * row.served_share[uav]) * len(row.users), 1.0
    )
    for user in range(len(row.users)):
        if row.server[user] == uav and demand < computing.SATURATION:
            rate = band * math.log1p(np.float64(row.sinr[user])) / math.log(2)
            left = config.task_deadline - config.task_data_size / max(rate, 1e-6)
            on_time += 1 - math.exp(-max(left, 0.0) / system_time)
    return admitted * on_time


def step(config: Shared, row: Row) -> None:
    hotspots.listen(config, row)
    tasks_per_user, total = config.task_arrival_rate * config.dt, 0.0
    for uav in range(len(row.position)):
        on_time = _serve(config, row, uav)
        row.completed_tasks[uav], total = on_time * tasks_per_user, total + on_time
        models.drain(config, row, uav, f32(row.utilization[uav] * config.busy_power))
    row.dropped_tasks = (len(row.users) - total) * tasks_per_user
    hotspots.pay(config, row, total / len(row.users))


def features(config: Shared, row: Row) -> None:
    hotspots.features(config, row)
    for uav in range(len(row.position)):
        shown = row.own[uav, OFFERED:]
        shown[0] = min(_offered(config, row, uav) / MOST_OFFERED, 1.0)
        shown[1], shown[2] = row.admitted_share[uav], row.utilization[uav]
