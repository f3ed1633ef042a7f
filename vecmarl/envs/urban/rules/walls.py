"""Rays among the binned walls of `cities/walls.py`.

`WIDTH` rays walk through the cells together. One that is below a cell's highest roof is then tested
against its walls, `WIDTH` of those at a time.
"""

from typing import Any

import numpy as np
from numpy import float32 as f32

from vecmarl.envs.urban.cities.footprints import HEIGHT, OWNER, X0, X1, Y0, Y1
from vecmarl.envs.urban.cities.walls import BEHIND, PASSING, SOUTHWARD
from vecmarl.lanes import (
    WIDTH,
    Lanes,
    absolute,
    bits_of,
    broadcast,
    floor,
    gather,
    lane_of,
    load,
    minimum,
    ramp,
    trailing_zeros,
    where,
)
from vecmarl.toolkit import Config

KEEPS_FLOAT32 = True
Point = tuple[Any, Any, Any]  # float32
Points = tuple[Lanes, Lanes, Lanes]


def point_in(points: Points, lane: int) -> Point:
    return lane_of(points[0], lane), lane_of(points[1], lane), lane_of(points[2], lane)


def _walls_from(walls: np.ndarray, first: int, point: Point) -> tuple[Lanes, ...]:
    """The ends of the walls from `first` on, as seen from `point`, and their heights."""
    n = walls.shape[1]
    x0, y0 = load(walls, X0 * n + first, 1, WIDTH), load(walls, Y0 * n + first, 1, WIDTH)
    x1, y1 = load(walls, X1 * n + first, 1, WIDTH), load(walls, Y1 * n + first, 1, WIDTH)
    height = load(walls, HEIGHT * n + first, 1, WIDTH)
    return x0 - point[0], y0 - point[1], x1 - point[0], y1 - point[1], height


def _is_inside(config: Config, cell: int, point: Point) -> bool | np.bool_:
    number, odd_one = 2 * cell + SOUTHWARD, f32(-1)
    stop = config.wall_starts[number + 1]
    for first in range(config.wall_starts[number], stop, WIDTH):
        x0, y0, x1, y1, height = _walls_from(config.walls, first, point)
        eastward = bits_of(x1 > 0)
        crossed = (bits_of(x0 > 0) ^ eastward) & ~(bits_of(x0 * y1 > x1 * y0) ^ eastward)
        crossed &= bits_of(height > point[2]) & ((1 << min(WIDTH, stop - first)) - 1)
        while crossed:
            owner = config.walls[OWNER, first + trailing_zeros(crossed)]
            crossed &= crossed - 1
            if odd_one >= 0 and odd_one != owner:
                return True
            odd_one = f32(-1) if odd_one >= 0 else owner
    return odd_one >= 0


def _crossing(config: Config, cell: int, start: Point, delta: Point) -> f32:
    """Spare lanes hold other walls, which may be another city's."""
    (dx, dy, dz), nearest, stop = delta, f32(1), config.wall_starts[2 * cell + PASSING + 1]
    squared = dx * dx + dy * dy
    for first in range(config.wall_starts[2 * cell + PASSING], stop, WIDTH):
        x0, y0, x1, y1, height = _walls_from(config.walls, first, start)
        left0, left1 = y0 * dx - x0 * dy, y1 * dx - x1 * dy
        along = ((x0 * dx + y0 * dy) * left1 - (x1 * dx + y1 * dy) * left0) / (left1 - left0)
        share = where(along > 0, along / broadcast(squared), 0)
        hits = (bits_of(left0 > 0) ^ bits_of(left1 > 0)) & ((1 << min(WIDTH, stop - first)) - 1)
        is_ahead = along > np.sqrt(squared) * f32(-BEHIND)
        hits &= bits_of(is_ahead & (share * dz + start[2] < height))
        while hits:
            nearest, hits = min(nearest, lane_of(share, trailing_zeros(hits))), hits & (hits - 1)
    return nearest


def _set_off(origin: Lanes, delta: Lanes, side: float, count: int) -> tuple[Lanes, ...]:
    """Along one axis: the first cell, how many lie ahead, and the shares to and between those."""
    place, pace = (origin + side / 2) * (count / side), (side / count) / absolute(delta)
    cell, forward = minimum(where(place > 0, floor(place), 0), count - 1), delta > 0
    ahead = where(pace < 1e30, where(forward, count - 1 - cell, cell), 0)
    return cell, ahead, where(forward, cell + 1 - place, place - cell) * pace, pace


def wall_hits(
    config: Config, city: int, ray: tuple[Points, Points], count: int, is_any: bool
) -> Lanes:
    """`tensor/walls.py`'s `first_hit` in `count` lanes. With `is_any`, a blocked ray gives 0."""
    (start, delta), bins = ray, config.bins[city]
    first_cell, count_x, count_y = bins[0], bins[1], bins[2]
    i, ahead_x, to_first_x, pace_x = _set_off(start[0], delta[0], config.side_x, count_x)
    j, ahead_y, to_first_y, pace_y = _set_off(start[1], delta[1], config.side_y, count_y)
    step_x, step_y = where(delta[0] > 0, count_y, -count_y), where(delta[1] > 0, 1, -1)
    clears_all_roofs = (config.tallest - start[2]) / absolute(delta[2])
    home = cell = i * count_y + j
    first, share = where(ramp() < count, 1, 0), broadcast(0)
    steps_x = steps_y = share
    is_going = (share < first) & (share < clears_all_roofs)
    while bits_of(is_going):
        top = gather(config.tops, 2 * first_cell + PASSING, where(is_going, 2 * cell, 0))
        low = bits_of(is_going & (start[2] + share * delta[2] < top))
        while low:
            lane, low = trailing_zeros(low), low & (low - 1)
            here = first_cell + int(lane_of(cell, lane))
            hit = _crossing(config, here, point_in(start, lane), point_in(delta, lane))
            hit = hit * f32(hit >= 1 or not is_any)
            first = where(absolute(ramp() - lane) < 1, minimum(first, hit), first)
        next_x = where(steps_x < ahead_x, to_first_x + steps_x * pace_x, 2)
        next_y = where(steps_y < ahead_y, to_first_y + steps_y * pace_y, 2)
        share, is_x = minimum(next_x, next_y), next_x < next_y
        cell = cell + where(is_x, step_x, step_y)
        steps_x, steps_y = steps_x + where(is_x, 1, 0), steps_y + where(is_x, 0, 1)
        is_going = (share < first) & (share < clears_all_roofs)
    top = gather(config.tops, 2 * first_cell + SOUTHWARD, 2 * home)
    low = bits_of((start[2] < top) & (first > 0))
    while low:
        lane, low = trailing_zeros(low), low & (low - 1)
        if _is_inside(config, first_cell + int(lane_of(home, lane)), point_in(start, lane)):
            first = where(absolute(ramp() - lane) < 1, 0, first)
    return first
