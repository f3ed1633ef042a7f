"""`uavmec_offloading` and `uavmec_advanced_physics`: UAVs as edge servers for users' computing."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import float32 as f32

from vecmarl import Metric, Scratch, setting
from vecmarl.envs.urban.checks import check_order
from vecmarl.envs.urban.computing import MAX_CORES, SATURATION
from vecmarl.envs.urban.energy import KILOWATT, computing_power
from vecmarl.envs.urban.rules import computing, flight, radio, sight
from vecmarl.envs.urban.task import FINITE, Task, weight
from vecmarl.toolkit import Config, Field, Random, Row, derive, to_uniform

KEEPS_FLOAT32 = True
BY_UAV = ("utilization", "system_time", "completed_tasks", "link_rate", "served_share")


@dataclass(frozen=True)
class _EdgeComputing(Task):
    """A user who sees a UAV sends it `task_arrival_rate` tasks a second, on a share of its band.

    The two subclasses name some options differently, as UrbanMARL does. Each gives the rules
    `task_bits`, `deadline`, `core_frequency`, `w_lateness`, `user_power` and `fades`.
    """

    frequency_ghz: float = setting(29.0, 1e-3, 1e4)
    g2a_bandwidth: float = setting(1e7, 1, 1e12)
    noise_figure_db: float = setting(7.0, 0, 100)
    task_arrival_rate: float = setting(0.5, 1e-6, 1e6)
    cpu_cycles_per_bit: float = setting(1000.0, 1e-6, 1e6)
    uav_cpu_freq: float = setting(2e10, 1, 1e12)
    uav_num_cores: int = setting(4, 1, MAX_CORES)
    distance_weight: float = setting(0.7, 0, 1)
    w_tasks: float = weight(1.0)
    w_energy: float = weight(0.1)
    w_collision: float = weight(2.0)
    w_sojourn: float = weight(0.3)

    @property
    def service_rate(self: Any) -> float:
        """The tasks a second that one core completes."""
        return self.core_frequency / (sum(self.task_bits) / 2 * self.cpu_cycles_per_bit)

    @property
    def busy_power(self: Any) -> float:
        return computing_power(1.0, self.core_frequency, self.uav_num_cores)

    @property
    def snr_per_watt(self) -> float:
        return radio.snr_per_watt(self.frequency_ghz, self.g2a_bandwidth, self.noise_figure_db)

    def fields(self, config: Config) -> dict[str, Field]:
        return {
            **sight.sojourn_fields(config),
            **dict.fromkeys(BY_UAV, Metric(config.n_uavs, *FINITE, per_agent=True)),
            "dropped_tasks": Metric((), *FINITE),
            "server": Metric(config.n_users, np.int64, fill=-1),
            "load": Scratch(config.n_uavs),
            "features": Scratch((config.n_uavs, 4 * getattr(self, "extended_mec_obs", True))),
        }

    @staticmethod
    def step(config: Config, row: Row, random: Random) -> None:
        n_users, tasks_per_user = config.n_users, config.task_arrival_rate * config.dt
        # Last step's load would send the crowd back and forth, so users avoid the expected one.
        capacity = config.service_rate * config.uav_num_cores
        computing.expect_load(row, config.task_arrival_rate / capacity, row.load)
        computing.assign_users(row, row.load, config.distance_weight, row.server)
        fades = (random.bits(), random.bits()) if config.fades else (0, 0)
        sizes, dropped = random.bits(), n_users
        for uav in range(config.n_uavs):
            on_time, lateness = _serve(config, row, uav, sizes, fades)
            row.completed_tasks[uav], dropped = on_time * tasks_per_user, dropped - on_time
            watts = f32(row.utilization[uav] * config.busy_power)
            if not config.is_uplink and row.served_share[uav] > 0:
                watts += f32(config.max_transmit_power)
            flight.drain(config, row, uav, watts)
            sight.count_sojourn(row, uav)
            row.reward[uav] = (
                (config.w_tasks * on_time - config.w_lateness * lateness) / n_users
                + config.w_sojourn * sight.steadiness(row, uav)
                - config.w_energy / KILOWATT * row.power[uav]
                - config.w_collision * row.collided[uav]
            )
        row.dropped_tasks = dropped * tasks_per_user

    @staticmethod
    def observe(config: Config, row: Row, random: Random) -> None:
        for uav in range(config.n_uavs if row.features.size else 0):
            shown, delay = row.features[uav], row.system_time[uav] / f32(2 * config.deadline)
            shown[0], shown[1], shown[2] = row.utilization[uav], delay, row.served_share[uav]
            shown[3] = sight.steadiness(row, uav)


@dataclass(frozen=True)
class Offloading(_EdgeComputing):
    """Users send with `ue_tx_power`. `uav_cpu_freq` is that of all cores together."""

    ue_tx_power: float = setting(0.5, 0, 1e6)
    task_data_size_min: float = setting(5e5, 1, 1e12)
    task_data_size_max: float = setting(2e6, 1, 1e12)
    max_latency_deadline: float = setting(1.0, 1e-6, 1e6)
    w_latency: float = weight(0.5)
    extended_mec_obs: bool = True

    checks_bounds = False
    is_uplink, fades = True, False
    task_bits = property(lambda self: (self.task_data_size_min, self.task_data_size_max))
    deadline = property(lambda self: self.max_latency_deadline)
    core_frequency = property(lambda self: self.uav_cpu_freq / self.uav_num_cores)
    w_lateness = property(lambda self: self.w_latency)
    user_power = property(lambda self: self.ue_tx_power)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_order(self, "task_data_size_min", "task_data_size_max")


@dataclass(frozen=True)
class AdvancedPhysics(_EdgeComputing):
    """Tasks cross the UAV's directional, fading link. `uav_cpu_freq` is that of one core."""

    cpu_cycles_per_bit: float = setting(800.0, 1e-6, 1e6)
    uav_cpu_freq: float = setting(4e9, 1, 1e12)
    w_tasks: float = weight(2.0)
    w_energy: float = weight(0.5)
    w_collision: float = weight(5.0)
    w_sojourn: float = weight(0.5)
    task_data_min: float = setting(5e5, 1, 1e12)
    task_data_max: float = setting(2e6, 1, 1e12)
    task_deadline: float = setting(1.0, 1e-6, 1e6)
    w_delay: float = weight(1.5)
    fading: bool = True

    checks_bounds = False
    start_heights = (0.1, 0.6)
    is_uplink, user_power = False, 0.0
    task_bits = property(lambda self: (self.task_data_min, self.task_data_max))
    deadline = property(lambda self: self.task_deadline)
    core_frequency = property(lambda self: self.uav_cpu_freq)
    w_lateness = property(lambda self: self.w_delay)
    fades = property(lambda self: bool(self.fading))

    def __post_init__(self) -> None:
        super().__post_init__()
        check_order(self, "task_data_min", "task_data_max")


def _serve(
    config: Config, row: Row, uav: int, sizes: int, fades: tuple[int, int]
) -> tuple[int, float]:
    """Writes a UAV's queue and links. Returns how many users are on time, and their lateness."""
    server, n_users, cores, count = row.server, len(row.users), config.uav_num_cores, 0
    for user in range(n_users):
        count += server[user] == uav
    demand = f32(count) * f32(config.task_arrival_rate) / f32(config.service_rate * cores)
    system_time = computing.time_in_queue(demand, cores, config.service_rate)
    here, least, most = row.position[uav], config.task_bits[0], config.task_bits[1]
    on_time, lateness, total_rate = 0, 0.0, 0.0
    for user in range(n_users):
        if server[user] == uav:
            rate = _link_rate(config, row, here, user, count, fades)
            latency = to_uniform(derive(sizes, user), least, most) / max(rate, 1e-6) + system_time
            on_time += latency <= config.deadline
            lateness += min(latency / config.deadline, 2.0)
            total_rate += rate
    row.utilization[uav], row.system_time[uav] = min(demand, 1), system_time
    row.link_rate[uav], row.served_share[uav] = total_rate / max(count, 1), count / n_users
    return on_time if demand < f32(SATURATION) else 0, lateness


def _link_rate(
    config: Config, row: Row, uav: np.ndarray, user: int, sharers: int, fades: tuple[int, int]
) -> float:
    """Each user's share of the band has that share of the noise, and of a UAV's power."""
    point, watts = row.users[user], config.user_power * sharers
    if not config.is_uplink:
        angle = radio.off_boresight(uav, point)
        gain = radio.antenna_gain(angle)
        if config.fades:
            gain *= radio.fading(angle, derive(fades[0], user), derive(fades[1], user))
        watts = config.max_transmit_power * gain
    squared = (uav[0] - point[0]) ** 2 + (uav[1] - point[1]) ** 2 + (uav[2] - point[2]) ** 2
    snr = config.snr_per_watt * watts / max(squared, 1.0)
    return math.log1p(snr) * (config.g2a_bandwidth / (sharers * math.log(2)))
