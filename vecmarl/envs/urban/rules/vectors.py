"""Single float32 numbers and points."""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32

KEEPS_FLOAT32 = True
Real = Any  # float32, or any other number that a rule has


def clamp(value: Real, low: Real, high: Real) -> f32:
    return min(max(value, f32(low)), f32(high))


def length(x: Real, y: Real) -> f32:
    return np.sqrt(x * x + y * y)


def distance(one: np.ndarray, other: np.ndarray) -> f32:
    x, y, z = one[0] - other[0], one[1] - other[1], one[2] - other[2]
    return np.sqrt(x * x + y * y + z * z)


def unit(x: Real, y: Real) -> tuple[f32, f32]:
    size = max(length(x, y), f32(1e-12))
    return x / size, y / size


def angle_of(x: Real, y: Real) -> float:
    acute = np.arctan(abs(y) / max(abs(x), f32(1e-30)))
    return np.copysign(f32(math.pi) - acute if x < 0 else acute, y)
