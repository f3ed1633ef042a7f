"""Exact rays, `WIDTH` at a time, by the method of `cities/skyline.py`.

A point or a direction is a tuple of three `Lanes`.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.kernels import inline, kernel
from vecmarl.envs.urban.cities.atlas import Atlas
from vecmarl.envs.urban.cities.itu import MARGIN
from vecmarl.envs.urban.cities.skyline import SLACK
from vecmarl.envs.urban.kernels.lanes import (
    WIDTH,
    Flags,
    Lanes,
    absolute,
    bits_of,
    broadcast,
    floor,
    gather,
    lane_of,
    minimum,
    ramp,
    where,
)

Points = tuple[Lanes, Lanes, Lanes]


def unused(dimensions: int, dtype: Any) -> np.ndarray:
    """Stands in for an array of the other kind of city, so that one kernel serves both."""
    return np.zeros((0,) * dimensions, dtype)


class Buildings(NamedTuple):
    """Each row's lattice if `are_drawn`, else its index into an atlas."""

    are_drawn: bool
    side_x: float = 0.0
    side_y: float = 0.0
    lattice: np.ndarray = unused(2, np.int64)
    heights: np.ndarray = unused(3, np.float32)
    city: np.ndarray = unused(1, np.int64)
    layout: np.ndarray = unused(2, np.int64)
    edges: np.ndarray = unused(1, np.float32)
    roofs: np.ndarray = unused(1, np.float32)
    tallest: float = 0.0

    @classmethod
    def given(cls, atlas: Atlas, city: Tensor) -> "Buildings":
        tables = {name: getattr(atlas, name).numpy() for name in ("layout", "edges", "roofs")}
        return cls(False, city=city.numpy(), tallest=atlas.tallest, **tables)


@inline
def load_points(points: np.ndarray, row: int, first: int) -> Points:
    """`points[row, first : first + WIDTH]` of `[E, R, 3]`. The last one fills any spare lanes."""
    start = (row * points.shape[1] + first) * 3
    offsets = minimum(ramp(), points.shape[1] - 1 - first) * 3
    x, y = gather(points, start, offsets), gather(points, start + 1, offsets)
    return x, y, gather(points, start + 2, offsets)


@inline
def broadcast_point(points: np.ndarray, row: int, index: int) -> Points:
    point = points[row, index]
    return broadcast(point[0]), broadcast(point[1]), broadcast(point[2])


@inline
def _is_under_roof(heights: np.ndarray, env: int, i: Lanes, j: Lanes, z: Lanes, on: Flags) -> Flags:
    _, count_x, count_y = heights.shape
    exists = on & (i >= 0) & (i < count_x) & (j >= 0) & (j < count_y)
    roof = gather(heights, env * count_x * count_y, where(exists, i * count_y + j, 0))
    return exists & (z < roof)


@inline
def _next_wall(origin: Lanes, delta: Lanes, fill: float) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The strip entered next and the step to later ones; the ray's share to it and between them."""
    plot, forward = floor(origin), delta > 0
    strip = where(forward, plot + 1, where(origin - plot < fill, plot - 1, plot))
    pace = 1 / absolute(delta)
    share = minimum(absolute(where(forward, strip, strip + fill) - origin) * pace, 1)
    return strip, where(forward, 1, -1), share, pace


@inline
def _lattice_hits(buildings: Buildings, env: int, start: Points, delta: Points) -> Lanes:
    """Lengths on the ground are in pitches here, so building `i` spans `i..i + fill`."""
    heights, width = buildings.heights, buildings.lattice[env, 0]
    scale = np.float32(1) / np.float32(width + buildings.lattice[env, 1])
    fill, slack = width * scale, SLACK * max(buildings.side_x, buildings.side_y) * scale
    x = (start[0] - (MARGIN - buildings.side_x / 2)) * scale
    y = (start[1] - (MARGIN - buildings.side_y / 2)) * scale
    z, dx, dy, dz = start[2], delta[0] * scale, delta[1] * scale, delta[2]
    i, j = floor(x), floor(y)
    first = where(_is_under_roof(heights, env, i, j, z, (x - i < fill) & (y - j < fill)), 0, 1)
    i, step_i, share_x, pace_x = _next_wall(x, dx, fill)
    j, step_j, share_y, pace_y = _next_wall(y, dy, fill)
    x, y = x + step_i * slack, y + step_j * slack
    for _ in range(max(heights.shape[1], heights.shape[2]) + 1):
        if bits_of(minimum(share_x, share_y) < first) == 0:
            break
        beside = y + share_x * dy
        plot = floor(beside)
        hit_x = _is_under_roof(heights, env, i, plot, z + share_x * dz, beside - plot < fill)
        beside = x + share_y * dx
        plot = floor(beside)
        hit_y = _is_under_roof(heights, env, plot, j, z + share_y * dz, beside - plot < fill)
        first = minimum(minimum(where(hit_x, share_x, 1), where(hit_y, share_y, 1)), first)
        i, j, share_x, share_y = i + step_i, j + step_j, share_x + pace_x, share_y + pace_y
    return first


@inline
def count_up_to(values: np.ndarray, first: int, count: int, limit: Any) -> int:
    """How many of the sorted `values[first : first + count]` are at most `limit`."""
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        if values[first + middle] <= limit:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _grid_hit(buildings: Buildings, env: int, start: Points, delta: Points, lane: int) -> float:
    """One ray's walk through the cells of a user's city."""
    edges, layout = buildings.edges, buildings.layout[buildings.city[env]]
    first_x, first_y, count_x, count_y = layout[0], layout[1], layout[2], layout[3]
    x, dx = np.float64(lane_of(start[0], lane)), np.float64(lane_of(delta[0], lane))
    y, dy = np.float64(lane_of(start[1], lane)), np.float64(lane_of(delta[1], lane))
    z, dz = np.float64(lane_of(start[2], lane)), np.float64(lane_of(delta[2], lane))
    i = count_up_to(edges, first_x + 1, count_x - 1, x)
    j = count_up_to(edges, first_y + 1, count_y - 1, y)
    pace_x, pace_y, share = 1 / dx, 1 / dy, 0.0
    while share < 1 and 0 <= i < count_x and 0 <= j < count_y:
        if z + share * dz < buildings.roofs[layout[4] + i * count_y + j]:
            return share
        if z + share * dz >= buildings.tallest:
            break
        share_x = (edges[first_x + i + (dx > 0)] - x) * pace_x if dx else 1.0
        share_y = (edges[first_y + j + (dy > 0)] - y) * pace_y if dy else 1.0
        if share_x < share_y:
            share, i = share_x, i + (1 if dx > 0 else -1)
        else:
            share, j = share_y, j + (1 if dy > 0 else -1)
    return 1.0


@inline
def first_hits(buildings: Buildings, env: int, start: Points, delta: Points, count: int) -> Lanes:
    """`Skyline.first_hit` in the first `count` lanes."""
    if buildings.are_drawn:
        return _lattice_hits(buildings, env, start, delta)
    first = broadcast(1)
    for lane in range(count):
        first = where(ramp() < lane, first, _grid_hit(buildings, env, start, delta, lane))
    return first


@inline
def clear_bits(buildings: Buildings, env: int, one: Points, other: Points, count: int) -> int:
    """`Skyline.line_of_sight` in the first `count` lanes, a bit for each."""
    falls = one[2] > other[2]
    x, y = where(falls, other[0], one[0]), where(falls, other[1], one[1])
    sign = where(falls, -1, 1)
    delta = (other[0] - one[0]) * sign, (other[1] - one[1]) * sign, (other[2] - one[2]) * sign
    return bits_of(first_hits(buildings, env, (x, y, minimum(one[2], other[2])), delta, count) >= 1)


@kernel
def _trace(
    rows: np.ndarray, buildings: Buildings, start: np.ndarray, end: np.ndarray, clear: np.ndarray
) -> None:
    for row in range(len(rows)):
        for first in range(0, start.shape[1], WIDTH):
            count = min(WIDTH, start.shape[1] - first)
            one, other = load_points(start, row, first), load_points(end, row, first)
            bits = clear_bits(buildings, rows[row], one, other, count)
            for lane in range(count):
                clear[row, first + lane] = (bits >> lane) & 1


def line_of_sight(rows: np.ndarray, buildings: Buildings, start: Tensor, end: Tensor) -> Tensor:
    """For `[len(rows), R, 3]` ends inside the volume."""
    start, end = torch.broadcast_tensors(start.detach().float(), end.detach().float())
    if start.ndim != 3 or start.shape[::2] != (len(rows), 3):
        raise ValueError(f"ends must have shape ({len(rows)}, R, 3), got {tuple(start.shape)}")
    clear = np.empty(start.shape[:2], bool)
    _trace(rows, buildings, start.contiguous().numpy(), end.contiguous().numpy(), clear)
    return torch.from_numpy(clear)
