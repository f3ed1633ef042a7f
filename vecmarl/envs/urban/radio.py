"""Radio links. Positions are `[..., 3]` in metres, powers in watts, and rates in bit/s."""

import math
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from vecmarl.core.errors import check_integer
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban import checks
from vecmarl.envs.urban.cities.city import City
from vecmarl.envs.urban.config import USER_HEIGHT
from vecmarl.envs.urban.vectors import angle_of, at_height, length

__all__ = [
    "antenna_gain_db",
    "downlink_rate",
    "fading_power",
    "link_rate",
    "noise_power",
    "off_boresight",
    "path_loss",
    "sinr_map",
    "uplink_rate",
]

LIGHT_SPEED = 299_792_458.0
_THERMAL_NOISE = 1.380649e-23 * 290  # W/Hz
PEAK_DB, BEAMWIDTH_DEG = 15.0, 65.0


def noise_power(bandwidth: Any = 1e7, noise_figure_db: float = 7.0) -> Any:
    """Over `bandwidth` Hz, a number or a tensor."""
    return bandwidth * (_THERMAL_NOISE * 10 ** (noise_figure_db / 10))


def path_loss(distance: Tensor, los: Tensor, frequency_ghz: float = 29.0) -> Tensor:
    """Power sent over power received: exponent 2 with line of sight, 3.5 without, from 1 m on."""
    distance = distance.clamp(min=1)
    free_space = (distance * (4 * math.pi * frequency_ghz * 1e9 / LIGHT_SPEED)).square()
    return torch.where(los, free_space, free_space * distance * distance.sqrt())


def link_rate(
    uav: Tensor,
    user: Tensor,
    los: Tensor,
    power: Tensor | float,
    *,
    interference: Tensor | float = 0.0,
    frequency_ghz: float = 29.0,
    bandwidth: Tensor | float = 1e7,
    noise_figure_db: float = 7.0,
) -> Tensor:
    """Shannon's rate of links that have `bandwidth` each, between antennas without gain."""
    received = power / path_loss(length(uav - user), los, frequency_ghz)
    ratio = received / (noise_power(bandwidth, noise_figure_db) + interference)
    return ratio.log1p() * (bandwidth / math.log(2))


def uplink_rate(
    uavs: Tensor,
    users: Tensor,
    los: Tensor,
    power: float,
    *,
    frequency_ghz: float = 29.0,
    **band: Any,
) -> Tensor:
    """`[..., N, M]` rates when all `M` users send at once on one band, and so interfere.

    `band` is `link_rate`'s `bandwidth` and `noise_figure_db`.
    """
    uav, user = uavs[..., :, None, :], users[..., None, :, :]
    received = power / path_loss(length(uav - user), los, frequency_ghz)
    # The total less a strong user's own power would keep no digits of the others.
    padded = torch.nn.functional.pad(received, (1, 1))
    others = padded.cumsum(-1)[..., :-2] + padded.flip(-1).cumsum(-1).flip(-1)[..., 2:]
    return link_rate(
        uav, user, los, power, interference=others, frequency_ghz=frequency_ghz, **band
    )


def off_boresight(uav: Tensor, user: Tensor) -> Tensor:
    """The angle in radians between straight down and the user."""
    offset = uav - user
    return angle_of(offset[..., 2], length(offset[..., :2]).clamp(min=0.1))


def antenna_gain_db(
    angle: Tensor, peak_db: float = PEAK_DB, beamwidth_deg: float = BEAMWIDTH_DEG
) -> Tensor:
    """Of a downward antenna at `angle` off boresight: the same on every compass bearing."""
    return peak_db - (12 * (angle / math.radians(beamwidth_deg)).square()).clamp(max=30)


def fading_power(random: RandomStreams, los: Tensor, angle: Tensor) -> Tensor:
    """`[E, ...]` gains of mean 1 at `angle` off boresight.

    With line of sight they are Rician, with K from 1 at the horizon to 16 overhead. Without it
    they are exponential.
    """
    k_factor = los * (1 + 15 * (1 - angle / (math.pi / 2)).clamp(min=0))
    scattered = -(1 - random.uniform(los.shape[1:])).log()
    phase = random.uniform(los.shape[1:], 0, 2 * math.pi)
    total = k_factor + scattered + 2 * (k_factor * scattered).sqrt() * phase.cos()
    return total.clamp(min=0) / (k_factor + 1)


def downlink_rate(
    uav: Tensor,
    user: Tensor,
    los: Tensor,
    power: Tensor | float,
    *,
    random: RandomStreams | None = None,
    **link: Any,
) -> Tensor:
    """`link_rate`, with its keywords, through the downward antenna. With `random` it fades."""
    angle = off_boresight(uav, user)
    gain = (antenna_gain_db(angle) * (math.log(10) / 10)).exp()
    if random is not None:
        gain = gain * fading_power(random, los, angle)
    return link_rate(uav, user, los, gain * power, **link)


def sinr_map(
    city: City,
    uavs: ArrayLike,
    power: float = 2.0,
    *,
    resolution: int = 100,
    frequency_ghz: float = 29.0,
    bandwidth: float = 1e7,
    noise_figure_db: float = 7.0,
) -> Tensor:
    """The best UAV's SINR in dB, the others interfering, at the centres of `[x, y]` cells.

    Receivers stand 1.5 m above the ground. Those inside a building read NaN.
    """
    uavs = checks.check_rows("uavs", uavs, "x, y, z")
    check_integer("the number of uavs", len(uavs), 1)
    checks.check_positive("power", power)
    check_integer("resolution", resolution, 1, 2048)
    centres = (torch.arange(resolution, device="cpu").double() + 0.5) / resolution - 0.5
    ground = torch.cartesian_prod(centres * city.size[0], centres * city.size[1])
    points = at_height(ground, USER_HEIGHT).view(resolution, resolution, 3)
    best, others = torch.zeros_like(points[..., 0]), torch.zeros_like(points[..., 0])
    for uav in uavs:
        los = city.line_of_sight(points, uav)
        received = power / path_loss(length(points - uav), los, frequency_ghz)
        best, others = best.maximum(received), others + best.minimum(received)
    sinr = 10 * (best / (others + noise_power(bandwidth, noise_figure_db))).log10()
    return sinr.masked_fill(~city.line_of_sight(points, points), math.nan).float()
