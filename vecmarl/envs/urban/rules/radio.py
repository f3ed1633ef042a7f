"""The models of `urban.radio`, for one link."""

import math

import numpy as np
from numpy import float32 as f32

from vecmarl.envs.urban.radio import BEAMWIDTH_DEG, LIGHT_SPEED, PEAK_DB, noise_power
from vecmarl.envs.urban.rules.vectors import angle_of, distance, length
from vecmarl.toolkit import to_uniform

KEEPS_FLOAT32 = True


def snr_per_watt(frequency_ghz: float, bandwidth: float, noise_figure_db: float) -> float:
    """At 1 m. A link's SNR is this times its watts and its gain, over its `loss`."""
    root = 4 * math.pi * frequency_ghz * 1e9 / LIGHT_SPEED
    return 1 / (root * root) / noise_power(bandwidth, noise_figure_db)


def loss(uav: np.ndarray, user: np.ndarray, is_seen: bool) -> float:
    """From 1 m on: the exponent is 2 with line of sight, and 3.5 without."""
    metres = np.float64(max(distance(uav, user), f32(1)))
    return metres * metres * (1.0 if is_seen else metres * np.sqrt(metres))


def off_boresight(uav: np.ndarray, user: np.ndarray) -> float:
    """The angle between straight down and the user."""
    return angle_of(uav[2] - user[2], max(length(uav[0] - user[0], uav[1] - user[1]), f32(0.1)))


def antenna_gain(angle: float) -> f32:
    """Of the downward antenna, as a ratio."""
    off_axis = angle / f32(math.radians(BEAMWIDTH_DEG))
    decibels = f32(PEAK_DB) - min(f32(12) * (off_axis * off_axis), f32(30))
    return np.exp(decibels * f32(math.log(10) / 10))


def fading(angle: float, bits: int, more_bits: int) -> f32:
    """A Rician gain of mean 1, for a link in sight."""
    k_factor = f32(1) + f32(15) * max(f32(1) - angle / f32(math.pi / 2), f32(0))
    scattered = -np.log(f32(1) - to_uniform(bits, 0, 1))
    phase = to_uniform(more_bits, 0, 2 * math.pi)
    total = k_factor + scattered + f32(2) * np.sqrt(k_factor * scattered) * np.cos(phase)
    return max(total, f32(0)) / (k_factor + f32(1))
