"""Exact rays, `WIDTH` at a time, by the method of `cities/skyline.py`.

A point or a direction is a tuple of three `Lanes`.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.kernels.compiler import inline, kernel
from vecmarl.core.kernels.search import count_up_to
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
    store,
    where,
)

Points = tuple[Lanes, Lanes, Lanes]
# A row, and of its lattice: pitches a metre, a building's share of a pitch, SLACK in pitches, the
# x and y of the first walls, and the tallest roof. Found once for all of the row's rays.
Site = tuple[Any, ...]
f32 = np.float32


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
    max_height: np.ndarray = unused(1, np.float32)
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
def site_of(buildings: Buildings, env: int) -> Site:
    width, pitch, tallest = f32(1), f32(1), f32(buildings.tallest)
    if buildings.are_drawn:
        width, tallest = f32(buildings.lattice[env, 0]), buildings.max_height[env]
        pitch = width + f32(buildings.lattice[env, 1])
    slack = f32(SLACK * max(buildings.side_x, buildings.side_y))
    first_x, first_y = f32(MARGIN - buildings.side_x / 2), f32(MARGIN - buildings.side_y / 2)
    return env, f32(1) / pitch, width / pitch, slack / pitch, first_x, first_y, tallest


@inline
def load(array: np.ndarray, start: int, stride: int, count: int) -> Lanes:
    """`count` entries from `array.flat[start]` on. The last one fills any spare lanes."""
    if count == WIDTH:  # constant offsets compile to plain loads
        return gather(array, start, ramp() * stride)
    return gather(array, start, minimum(ramp(), count - 1) * stride)


@inline
def load_points(points: np.ndarray, row: int, first: int, count: int) -> Points:
    """`points[row, first : first + count]` of `[E, R, 3]`."""
    start = (row * points.shape[1] + first) * 3
    x, y = load(points, start, 3, count), load(points, start + 1, 3, count)
    return x, y, load(points, start + 2, 3, count)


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
def _lattice_hits(heights: np.ndarray, site: Site, start: Points, delta: Points) -> Lanes:
    """Lengths on the ground are in pitches here, so building `i` spans `i..i + fill`."""
    env, scale, fill, slack, first_x, first_y, tallest = site
    x, y, z = (start[0] - first_x) * scale, (start[1] - first_y) * scale, start[2]
    dx, dy, dz = delta[0] * scale, delta[1] * scale, delta[2]
    clears_all_roofs = (tallest - z) / absolute(dz)
    i, j = floor(x), floor(y)
    first = where(_is_under_roof(heights, env, i, j, z, (x - i < fill) & (y - j < fill)), 0, 1)
    i, step_i, share_x, pace_x = _next_wall(x, dx, fill)
    j, step_j, share_y, pace_y = _next_wall(y, dy, fill)
    x, y = x + step_i * slack, y + step_j * slack
    to_first_x, to_first_y = share_x, share_y
    for walls in range(1, max(heights.shape[1], heights.shape[2]) + 2):
        if bits_of(minimum(share_x, share_y) < minimum(clears_all_roofs, first)) == 0:
            break
        beside = y + share_x * dy
        plot = floor(beside)
        hit_x = _is_under_roof(heights, env, i, plot, z + share_x * dz, beside - plot < fill)
        beside = x + share_y * dx
        plot = floor(beside)
        hit_y = _is_under_roof(heights, env, plot, j, z + share_y * dz, beside - plot < fill)
        first = minimum(minimum(where(hit_x, share_x, 1), where(hit_y, share_y, 1)), first)
        i, j = i + step_i, j + step_j
        # A running sum would drift by centimetres across a large city.
        share_x, share_y = to_first_x + pace_x * walls, to_first_y + pace_y * walls
    return first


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
def first_hits(buildings: Buildings, site: Site, start: Points, delta: Points, count: int) -> Lanes:
    """`Skyline.first_hit` in the first `count` lanes."""
    if buildings.are_drawn:
        return _lattice_hits(buildings.heights, site, start, delta)
    first = broadcast(1)
    for lane in range(count):
        first = where(ramp() < lane, first, _grid_hit(buildings, site[0], start, delta, lane))
    return first


@inline
def are_clear(buildings: Buildings, site: Site, one: Points, other: Points, count: int) -> Flags:
    """`Skyline.line_of_sight` in the first `count` lanes."""
    falls = one[2] > other[2]
    x, y = where(falls, other[0], one[0]), where(falls, other[1], one[1])
    sign = where(falls, -1, 1)
    delta = (other[0] - one[0]) * sign, (other[1] - one[1]) * sign, (other[2] - one[2]) * sign
    return first_hits(buildings, site, (x, y, minimum(one[2], other[2])), delta, count) >= 1


@kernel
def _trace(
    rows: np.ndarray, buildings: Buildings, start: np.ndarray, end: np.ndarray, clear: np.ndarray
) -> None:
    n_rays = start.shape[1]
    for row in range(len(rows)):
        site = site_of(buildings, rows[row])
        for first in range(0, n_rays, WIDTH):
            count = min(WIDTH, n_rays - first)
            one, other = load_points(start, row, first, count), load_points(end, row, first, count)
            flags = are_clear(buildings, site, one, other, count)
            store(clear, row * n_rays + first, count, (flags,))


def line_of_sight(rows: np.ndarray, buildings: Buildings, start: Tensor, end: Tensor) -> Tensor:
    """For `[len(rows), R, 3]` ends inside the volume."""
    start, end = torch.broadcast_tensors(start.detach().float(), end.detach().float())
    if start.ndim != 3 or start.shape[::2] != (len(rows), 3):
        raise ValueError(f"ends must have shape ({len(rows)}, R, 3), got {tuple(start.shape)}")
    clear = np.empty(start.shape[:2], bool)
    _trace(rows, buildings, start.contiguous().numpy(), end.contiguous().numpy(), clear)
    return torch.from_numpy(clear)
