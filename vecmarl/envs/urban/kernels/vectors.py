"""`urban/vectors.py` for single float32 numbers."""

import math
from typing import Any

import numpy as np

f32 = np.float32


def clamp(value: Any, low: Any, high: Any) -> Any:
    return min(max(value, f32(low)), f32(high))


def length(x: Any, y: Any) -> Any:
    return np.sqrt(x * x + y * y)


def distance(one: np.ndarray, other: np.ndarray) -> Any:
    x, y, z = one[0] - other[0], one[1] - other[1], one[2] - other[2]
    return np.sqrt(x * x + y * y + z * z)


def unit(x: Any, y: Any) -> Any:
    size = max(length(x, y), f32(1e-12))
    return x / size, y / size


def angle_of(x: Any, y: Any) -> Any:
    acute = math.atan(abs(y) / max(abs(x), f32(1e-30)))
    return math.copysign(f32(math.pi) - acute if x < 0 else acute, y)
