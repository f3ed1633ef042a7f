"""The radio, energy and queue models for one link or UAV, which several scenarios share."""

import math
from typing import Any

import numpy as np
import torch

from vecmarl.core.kernels.kernel import Row, Shared
from vecmarl.envs.urban import computing, energy, radio
from vecmarl.envs.urban.kernels.vectors import angle_of, clamp, length

f32 = np.float32
_ONE = torch.ones((), dtype=torch.float64, device="cpu")


def snr_per_watt(task: Any) -> float:
    """At 1 m, on the whole band."""
    loss = float(radio.path_loss(_ONE, _ONE.bool(), task.frequency_ghz))
    return 1 / loss / radio.noise_power(task.g2a_bandwidth, task.noise_figure_db)


def busy_power(core_frequency: float, cores: int) -> float:
    return float(energy.computing_power(_ONE, core_frequency, cores))


def antenna(uav: np.ndarray, user: np.ndarray) -> tuple[Any, Any]:
    """`radio.off_boresight`, and the gain there as a ratio."""
    angle = angle_of(uav[2] - user[2], max(length(uav[0] - user[0], uav[1] - user[1]), f32(0.1)))
    off_axis = angle / f32(math.radians(radio.BEAMWIDTH_DEG))
    decibels = f32(radio.PEAK_DB) - min(f32(12) * (off_axis * off_axis), f32(30))
    return angle, np.exp(decibels * f32(math.log(10) / 10))


def time_in_queue(config: Shared, demand: Any) -> float:
    """`computing.mmc_queue`'s system time, where `demand` is a share of all cores."""
    load, blocking = min(demand, computing.SATURATION), 1.0
    for core in range(1, config.cores + 1):
        lost = load * config.cores * blocking
        blocking = lost / (core + lost)
    waits = blocking / (1 - load + load * blocking)
    return (waits / ((1 - load) * config.cores) + 1) / config.service_rate


def drain(config: Shared, row: Row, uav: int, watts: Any) -> None:
    """`World.drain`."""
    battery = row.battery[uav] - watts * f32(config.dt)
    row.battery[uav] = clamp(battery, f32(0), f32(config.battery_capacity))
    row.power[uav] += watts
