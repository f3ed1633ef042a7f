"""The built-up area of Recommendation ITU-R P.1410: square buildings on a lattice."""

import math

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.streams import RandomStreams

RANGES = {"alpha": (0.1, 0.8), "beta": (100.0, 750.0), "gamma": (8.0, 50.0)}
MARGIN = 5  # metres from the low border to the first wall
ROUNDING = 1e-4  # so that a width of exactly 50 m is not floored to 49
MIN_PITCH, MAX_PITCH = 35, 100  # of a building and a street, within RANGES


def plan_lattice(alpha: Tensor, beta: Tensor, side_x: float, side_y: float) -> Tensor:
    """int64 `[..., (building width, street width, buildings along x, buildings along y)]`."""
    exact_width = 1000 * (alpha / beta).sqrt()
    exact_street = 1000 * (1 / beta).sqrt() - exact_width
    width, street = ((w + ROUNDING).floor().clamp(min=1) for w in (exact_width, exact_street))
    inhabited = beta * (side_x * side_y / 1e6) >= 1
    counts = [
        ((side - MARGIN - width) / (width + street)).ceil().clamp(min=0) * inhabited
        for side in (side_x, side_y)
    ]
    return torch.stack([width, street, *counts], -1).long()


def most_buildings(side: float) -> int:
    """Along one side, within RANGES."""
    return max(1, math.floor((side - MARGIN) / MIN_PITCH) + 1)


def draw_heights(random: RandomStreams, gamma: Tensor, shape: tuple[int, int]) -> Tensor:
    """Rayleigh heights `[E, *shape]`."""
    return gamma[:, None, None] * (-2 * (1 - random.uniform(shape)).log()).sqrt()


def lattice_boxes(
    lattice: np.ndarray, heights: np.ndarray, side_x: float, side_y: float
) -> np.ndarray:
    """Rows `[x_min, y_min, x_max, y_max, height]` of one city."""
    width, street = lattice[:2].tolist()
    plots = np.argwhere(heights)
    low = (MARGIN + plots * (width + street)).astype(heights.dtype)
    low -= np.array([side_x, side_y], heights.dtype) / 2
    return np.column_stack([low, low + width, heights[heights != 0]])
