"""`hotspot_offloading`: queues and links on top of `hotspot_coverage`."""

import math
from dataclasses import dataclass

import numpy as np
from numpy import float32 as f32

from vecmarl import Metric, Scratch, setting
from vecmarl.envs.urban.computing import MAX_CORES, SATURATION
from vecmarl.envs.urban.energy import computing_power
from vecmarl.envs.urban.rules import computing, flight
from vecmarl.envs.urban.task import FINITE
from vecmarl.envs.urban.tasks.hotspot_coverage import HotspotCoverage, listen, pay
from vecmarl.toolkit import Config, Field, Random, Row

KEEPS_FLOAT32 = True
MOST_OFFERED = 4  # times what the cores can do
OFFERED = 10  # where `obs["self"]` has the work offered, as a share of that


@dataclass(frozen=True)
class HotspotOffloading(HotspotCoverage):
    """The users so covered offer more tasks than a UAV can do in time, and it admits a share."""

    task_arrival_rate: float = setting(1.0, 1e-6, 1e6)
    task_data_size: float = setting(5e7, 1, 1e12)
    task_deadline: float = setting(1.0, 1e-6, 1e6)
    cpu_cycles_per_bit: float = setting(20.0, 1e-6, 1e6)
    uav_cpu_freq: float = setting(4e9, 1, 1e12)
    uav_num_cores: int = setting(3, 1, MAX_CORES)

    checks_bounds = False
    n_shares = 1

    @property
    def service_rate(self) -> float:
        return self.uav_cpu_freq / (self.task_data_size * self.cpu_cycles_per_bit)

    @property
    def busy_power(self) -> float:
        return computing_power(1.0, self.uav_cpu_freq, self.uav_num_cores)

    def fields(self, config: Config) -> dict[str, Field]:
        share = Metric(config.n_uavs, f32, 0, 1, per_agent=True)
        amount = Metric(config.n_uavs, f32, 0, FINITE[2], per_agent=True)
        return {
            **super().fields(config),
            **dict.fromkeys(("admitted_share", "utilization"), share),
            **dict.fromkeys(("system_time", "completed_tasks"), amount),
            "dropped_tasks": Metric((), *FINITE),
            "features": Scratch((config.n_uavs, 5)),
        }

    @staticmethod
    def step(config: Config, row: Row, random: Random) -> None:
        listen(config, row)
        tasks_per_user, total = config.task_arrival_rate * config.dt, 0.0
        for uav in range(len(row.position)):
            on_time = _serve(config, row, uav)
            row.completed_tasks[uav], total = on_time * tasks_per_user, total + on_time
            flight.drain(config, row, uav, f32(row.utilization[uav] * config.busy_power))
        row.dropped_tasks = (len(row.users) - total) * tasks_per_user
        pay(config, row, total / len(row.users))

    @staticmethod
    def observe(config: Config, row: Row, random: Random) -> None:
        HotspotCoverage.observe(config, row, random)
        for uav in range(config.n_uavs):
            shown = row.features[uav]
            shown[2] = _offered(config, row, uav) / MOST_OFFERED
            shown[3], shown[4] = row.admitted_share[uav], row.utilization[uav]


def _offered(config: Config, row: Row, uav: int) -> float:
    """As a share of what its cores can do."""
    arrivals = row.served_share[uav] * (len(row.users) * config.task_arrival_rate)
    return arrivals / (config.service_rate * config.uav_num_cores)


def _serve(config: Config, row: Row, uav: int) -> float:
    """Writes a UAV's queue, and returns how many users' worth of tasks meet the deadline."""
    row.admitted_share[uav] = admitted = row.action[uav, 3]
    demand = admitted * _offered(config, row, uav)
    row.utilization[uav], on_time = min(demand, 1.0), 0.0
    system_time = computing.time_in_queue(demand, config.uav_num_cores, config.service_rate)
    row.system_time[uav] = system_time
    senders = np.float64(admitted * row.served_share[uav]) * len(row.users)
    band = config.g2a_bandwidth / max(senders, 1.0)
    for user in range(len(row.users)):
        if row.server[user] == uav and demand < SATURATION:
            rate = band * math.log1p(np.float64(row.sinr[user])) / math.log(2)
            left = config.task_deadline - config.task_data_size / max(rate, 1e-6)
            on_time += 1 - math.exp(-max(left, 0.0) / system_time)
    return admitted * on_time
