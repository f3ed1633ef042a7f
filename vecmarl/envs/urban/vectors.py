"""Vector helpers that round an element the same wherever it stands in a tensor."""

import math

import torch
from torch import Tensor


def as_float(flags: Tensor) -> Tensor:
    """`flags.float()`, by way of bytes, which a CPU converts four times as fast."""
    return flags.bool().view(torch.uint8).float()


def dot(first: Tensor, second: Tensor) -> Tensor:
    """Over the last axis, which is short."""
    total, *terms = (first * second).unbind(-1)
    return sum(terms, total)


def length(vector: Tensor) -> Tensor:
    return dot(vector, vector).sqrt()


def unit(vector: Tensor) -> Tensor:
    """The direction of `vector`, or zero if it has none."""
    return vector / length(vector).clamp(min=1e-12)[..., None]


def from_angle(angle: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin()], -1)


def angle_of(x: Tensor, y: Tensor) -> Tensor:
    """`atan2(y, x)`. On a CPU, torch's own rounds an element by its place in the tensor."""
    acute = (y.abs() / x.abs().clamp(min=1e-30)).atan()
    return torch.where(x < 0, math.pi - acute, acute).copysign(y)


def at_height(ground: Tensor, height: Tensor | float) -> Tensor:
    """`[..., 2]` points lifted to `[..., 3]`."""
    x, y = ground.unbind(-1)
    return torch.stack([x, y, torch.zeros_like(x) + height], -1)
