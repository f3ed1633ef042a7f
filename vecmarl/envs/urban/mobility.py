"""How users walk. Each model gives new `[E, M, 2]` velocities, in m/s."""

import math

import torch
from torch import Tensor

from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban.vectors import length, unit

__all__ = ["gauss_markov", "hotspot", "manhattan", "random_waypoint"]

TURN_PROBABILITY, MEMORY, DEVIATION, PULL = 0.15, 0.75, 0.5, 0.6


def manhattan(
    velocity: Tensor, random: RandomStreams, turn_probability: float = TURN_PROBABILITY
) -> Tensor:
    """Straight on, or now and then a quarter turn to either side."""
    draw = random.uniform(velocity.shape[1:-1])
    turns = (draw < turn_probability).to(velocity.dtype)
    sine, cosine = turns * (turn_probability / 2 - draw).sign(), 1 - turns
    x, y = velocity.unbind(-1)
    return torch.stack([cosine * x - sine * y, sine * x + cosine * y], -1)


def gauss_markov(
    velocity: Tensor,
    mean_velocity: Tensor,
    random: RandomStreams,
    speed_range: tuple[float, float] = (0.5, 3.0),
    memory: float = MEMORY,
    deviation: float = DEVIATION,
) -> Tensor:
    """Wanders about `mean_velocity`, with a steady `deviation` on each axis."""
    noise = random.normal(velocity.shape[1:]) * (deviation * math.sqrt(1 - memory**2))
    velocity = memory * velocity + (1 - memory) * mean_velocity + noise
    return unit(velocity) * length(velocity).clamp(*speed_range)[..., None]


def random_waypoint(
    position: Tensor, waypoint: Tensor, speed: Tensor, dt: float = 1.0
) -> tuple[Tensor, Tensor]:
    """The velocity towards the waypoint, and `[E, M]` flags of who reaches it within `dt`."""
    offset = waypoint - position
    needed = length(offset) / dt
    return unit(offset) * speed.minimum(needed)[..., None], needed <= speed


def hotspot(position: Tensor, velocity: Tensor, centres: Tensor, pull: float = PULL) -> Tensor:
    """Turns towards the nearest of `[E, H, 2]` centres, at unchanged speed."""
    nearest, *others = (centre - position for centre in centres.split(1, -2))
    for offset in others:
        nearest = torch.where((length(offset) < length(nearest))[..., None], offset, nearest)
    heading = unit((1 - pull) * unit(velocity) + pull * unit(nearest))
    return heading * length(velocity)[..., None]
