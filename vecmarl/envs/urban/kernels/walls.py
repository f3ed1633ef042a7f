"""One ray among the binned walls of `cities/walls.py`, which it meets `WIDTH` at a time."""

from typing import Any

import numpy as np

from vecmarl.core.kernels.kernel import Shared
from vecmarl.core.kernels.lanes import WIDTH, bits_of, broadcast, lane_of, load, trailing_zeros
from vecmarl.envs.urban.cities.footprints import HEIGHT, OWNER, X0, X1, Y0, Y1
from vecmarl.envs.urban.cities.walls import BEHIND, PASSING, SOUTHWARD

Point = tuple[Any, Any, Any]  # float32
f32 = np.float32


def _walls_from(walls: np.ndarray, first: int, point: Point) -> Any:
    """The ends of the walls from `first` on, as seen from `point`, and their heights."""
    n = walls.shape[1]
    x0, y0 = load(walls, X0 * n + first, 1, WIDTH), load(walls, Y0 * n + first, 1, WIDTH)
    x1, y1 = load(walls, X1 * n + first, 1, WIDTH), load(walls, Y1 * n + first, 1, WIDTH)
    height = load(walls, HEIGHT * n + first, 1, WIDTH)
    return x0 - point[0], y0 - point[1], x1 - point[0], y1 - point[1], height


def _is_inside(config: Shared, cell: int, point: Point) -> bool:
    number, odd_one = 2 * cell + SOUTHWARD, f32(-1)
    stop = config.wall_starts[number + 1]
    for first in range(config.wall_starts[number], stop, WIDTH):
        x0, y0, x1, y1, height = _walls_from(config.walls, first, point)
        eastward = bits_of(x1 > 0)
        crossed = (bits_of(x0 > 0) ^ eastward) & ~(bits_of(x0 * y1 > x1 * y0) ^ eastward)
        crossed &= bits_of(height > point[2]) & ((1 << min(WIDTH, stop - first)) - 1)
        while crossed:
            owner, crossed = (
                config.walls[OWNER, first + trailing_zeros(crossed)],
                crossed & (crossed - 1),
            )
            if odd_one >= 0 and odd_one != owner:
                return True
            odd_one = f32(-1) if odd_one >= 0 else owner
    return odd_one >= 0


def _crossing(config: Shared, cell: int, start: Point, delta: Point) -> Any:
    """Spare lanes hold other walls, which may be another city's."""
    (dx, dy, dz), nearest, stop = delta, f32(1), config.wall_starts[2 * cell + PASSING + 1]
    squared = dx * dx + dy * dy
    for first in range(config.wall_starts[2 * cell + PASSING], stop, WIDTH):
        x0, y0, x1, y1, height = _walls_from(config.walls, first, start)
        left0, left1 = y0 * dx - x0 * dy, y1 * dx - x1 * dy
        along = ((x0 * dx + y0 * dy) * left1 - (x1 * dx + y1 * dy) * left0) / (left1 - left0)
        share = along / broadcast(squared)
        hits = (bits_of(left0 > 0) ^ bits_of(left1 > 0)) & ((1 << min(WIDTH, stop - first)) - 1)
        hits &= bits_of(
            (along > np.sqrt(squared) * f32(-BEHIND)) & (share * dz + start[2] < height)
        )
        while hits:
            nearest, hits = min(nearest, lane_of(share, trailing_zeros(hits))), hits & (hits - 1)
    return max(nearest, f32(0))


def _set_off(origin: Any, delta: Any, side: float, count: int) -> tuple[int, float, float]:
    """Along one axis: the first cell, the ray's share to the next, and that between later ones."""
    place, speed = (origin / side + 0.5) * count, abs(delta / side * count)
    cell = min(max(int(place), 0), count - 1)
    pace = 1 / max(speed, 1e-30)
    return cell, (cell + 1 - place if delta > 0 else place - cell) * pace if delta else 2.0, pace


def first_wall(config: Shared, city: int, start: Point, delta: Point) -> Any:
    """`WallTable.first_hit`."""
    first_cell, count_x, count_y = config.bins[city, 0], config.bins[city, 1], config.bins[city, 2]
    i, next_x, pace_x = _set_off(start[0], delta[0], config.side_x, count_x)
    j, next_y, pace_y = _set_off(start[1], delta[1], config.side_y, count_y)
    cell = first_cell + i * count_y + j
    if start[2] < config.tops[2 * cell + SOUTHWARD] and _is_inside(config, cell, start):
        return f32(0)
    step_i, step_j = 1 if delta[0] > 0 else -1, 1 if delta[1] > 0 else -1
    first, share, height = f32(1), 0.0, np.float64(start[2])
    while share < first and height < config.tallest and 0 <= i < count_x and 0 <= j < count_y:
        cell = first_cell + i * count_y + j
        if height < config.tops[2 * cell + PASSING]:
            first = min(first, _crossing(config, cell, start, delta))
        share, is_x = min(next_x, next_y), next_x < next_y
        i, j = i + step_i * is_x, j + step_j * (not is_x)
        next_x, next_y = next_x + pace_x * is_x, next_y + pace_y * (not is_x)
        height = start[2] + share * delta[2]
    return first
