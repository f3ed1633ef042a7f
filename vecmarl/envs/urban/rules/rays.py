"""Exact rays, `WIDTH` at a time, by the method of `tensor/skyline.py`.

A point or a direction is a tuple of three `Lanes`.
"""

import numpy as np
from numpy import float32 as f32

from vecmarl import lanes
from vecmarl.envs.urban.cities.grid import SLACK
from vecmarl.envs.urban.cities.itu import MARGIN
from vecmarl.envs.urban.rules.walls import Point, Points, point_in, wall_hits
from vecmarl.lanes import Flags, Lanes, absolute, floor, minimum, where
from vecmarl.toolkit import Config, Row

KEEPS_FLOAT32 = True
# Of a row's lattice: pitches a metre, a building's share of a pitch, SLACK in pitches, the x and y
# of the first walls, and the tallest roof. Found once for all of the row's rays.
Site = tuple[f32, ...]
Ray = tuple[Points, Points]  # a start and a direction


def site_of(config: Config, row: Row) -> Site:
    width, pitch, tallest = f32(1), f32(1), f32(0)
    if config.are_drawn:
        width, tallest = f32(row.lattice[0]), row.max_height
        pitch = width + f32(row.lattice[1])
    slack = f32(SLACK * max(config.side_x, config.side_y))
    first_x, first_y = f32(MARGIN - config.side_x / 2), f32(MARGIN - config.side_y / 2)
    return f32(1) / pitch, width / pitch, slack / pitch, first_x, first_y, tallest


def load_points(points: np.ndarray, first: int, count: int) -> Points:
    """`points[first : first + count]` of `[R, 3]`."""
    x, y = lanes.load(points, 3 * first, 3, count), lanes.load(points, 3 * first + 1, 3, count)
    return x, y, lanes.load(points, 3 * first + 2, 3, count)


def broadcast_point(point: np.ndarray) -> Points:
    return lanes.broadcast(point[0]), lanes.broadcast(point[1]), lanes.broadcast(point[2])


def _is_under_roof(heights: np.ndarray, i: Lanes, j: Lanes, z: Lanes, on: Flags) -> Flags:
    count_x, count_y = heights.shape
    exists = on & (i >= 0) & (i < count_x) & (j >= 0) & (j < count_y)
    roof = lanes.gather(heights, 0, where(exists, i * count_y + j, 0))
    return exists & (z < roof)


def _next_wall(origin: Lanes, delta: Lanes, fill: f32) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The strip entered next and the step to later ones; the ray's share to it and between them."""
    plot, forward = floor(origin), delta > 0
    strip = where(forward, plot + 1, where(origin - plot < fill, plot - 1, plot))
    pace = 1 / absolute(delta)
    share = minimum(absolute(where(forward, strip, strip + fill) - origin) * pace, 1)
    return strip, where(forward, 1, -1), share, pace


def lattice_hits(heights: np.ndarray, site: Site, ray: Ray, is_glance: bool) -> tuple[Lanes, Flags]:
    """The first hits, and which rays have more walls ahead: a glance tries one along each axis.

    Lengths on the ground are in pitches here, so building `i` spans `i..i + fill`.
    """
    start, delta = ray
    scale, fill, slack, first_x, first_y, tallest = site
    x, y, z = (start[0] - first_x) * scale, (start[1] - first_y) * scale, start[2]
    dx, dy, dz = delta[0] * scale, delta[1] * scale, delta[2]
    clears_all_roofs = (tallest - z) / absolute(dz)
    i, j = floor(x), floor(y)
    first, is_on_plot = lanes.broadcast(1), (x - i < fill) & (y - j < fill)
    if lanes.bits_of(is_on_plot):  # users stand in the streets
        first = where(_is_under_roof(heights, i, j, z, is_on_plot), 0, 1)
    i, step_i, share_x, pace_x = _next_wall(x, dx, fill)
    j, step_j, share_y, pace_y = _next_wall(y, dy, fill)
    x, y = x + step_i * slack, y + step_j * slack
    to_first_x, to_first_y = share_x, share_y
    goes_on = minimum(share_x, share_y) < minimum(clears_all_roofs, first)
    for walls in range(1, 2 if is_glance else max(heights.shape[0], heights.shape[1]) + 2):
        if not (is_glance or lanes.bits_of(goes_on)):
            break
        beside = y + share_x * dy
        plot = floor(beside)
        hit_x = _is_under_roof(heights, i, plot, z + share_x * dz, beside - plot < fill)
        beside = x + share_y * dx
        plot = floor(beside)
        hit_y = _is_under_roof(heights, plot, j, z + share_y * dz, beside - plot < fill)
        first = minimum(minimum(where(hit_x, share_x, 1), where(hit_y, share_y, 1)), first)
        i, j = i + step_i, j + step_j
        # A running sum would drift by centimetres across a large city.
        share_x, share_y = to_first_x + pace_x * walls, to_first_y + pace_y * walls
        goes_on = minimum(share_x, share_y) < minimum(clears_all_roofs, first)
    return first, goes_on


def _grid_hit(config: Config, city: int, start: Point, delta: Point) -> float:
    """One ray's walk through the cells of a raster, or of very many boxes."""
    edges, layout = config.edges, config.layout[city]
    first_x, first_y, count_x, count_y = layout[0], layout[1], layout[2], layout[3]
    x, y, z = np.float64(start[0]), np.float64(start[1]), np.float64(start[2])
    dx, dy, dz = np.float64(delta[0]), np.float64(delta[1]), np.float64(delta[2])
    i = lanes.count_up_to(edges, first_x + 1, count_x - 1, x)
    j = lanes.count_up_to(edges, first_y + 1, count_y - 1, y)
    pace_x, pace_y, share = 1 / dx if dx else 0.0, 1 / dy if dy else 0.0, 0.0
    while share < 1 and 0 <= i < count_x and 0 <= j < count_y:
        if z + share * dz < config.roofs[layout[4] + i * count_y + j]:
            return share
        if z + share * dz >= config.tallest:
            break
        share_x = (edges[first_x + i + (dx > 0)] - x) * pace_x if dx else 1.0
        share_y = (edges[first_y + j + (dy > 0)] - y) * pace_y if dy else 1.0
        if share_x < share_y:
            share, i = share_x, i + (1 if dx > 0 else -1)
        else:
            share, j = share_y, j + (1 if dy > 0 else -1)
    return 1.0


def first_hits(config: Config, row: Row, site: Site, ray: Ray, count: int, is_any: bool) -> Lanes:
    """`Skyline.first_hit` of a start and a direction, in the first `count` lanes.

    Args:
        is_any: whether any share below 1 will do for a ray that is blocked.
    """
    if config.are_drawn:
        return lattice_hits(row.heights, site, ray, False)[0]
    if config.bins[row.city, 1]:
        return wall_hits(config, row.city, ray, count, is_any)
    first = lanes.broadcast(1)
    for lane in range(count):
        hit = _grid_hit(config, row.city, point_in(ray[0], lane), point_in(ray[1], lane))
        first = where(lanes.ramp() < lane, first, hit)
    return first


def rising(one: Points, other: Points) -> Ray:
    """From the lower to the higher."""
    falls = one[2] > other[2]
    x, y = where(falls, other[0], one[0]), where(falls, other[1], one[1])
    sign = where(falls, -1, 1)
    delta = (other[0] - one[0]) * sign, (other[1] - one[1]) * sign, (other[2] - one[2]) * sign
    return (x, y, minimum(one[2], other[2])), delta


def are_clear(
    config: Config, row: Row, site: Site, ends: tuple[Points, Points], count: int
) -> Flags:
    """`Skyline.line_of_sight` in the first `count` lanes."""
    return first_hits(config, row, site, rising(ends[0], ends[1]), count, True) >= 1


def gather_points(points: np.ndarray, numbers: Lanes) -> Points:
    places = numbers * 3
    x, y = lanes.gather(points, 0, places), lanes.gather(points, 1, places)
    return x, y, lanes.gather(points, 2, places)
