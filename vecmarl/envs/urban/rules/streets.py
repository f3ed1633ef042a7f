"""Drawing cities and places in them, number for number as `tensor/cities.py` does."""

from typing import Any

import numpy as np
from numpy import float32 as f32

from vecmarl.envs.urban.cities.atlas import CLEARANCE, PICKS
from vecmarl.envs.urban.cities.itu import MARGIN, RANGES, ROUNDING
from vecmarl.toolkit import (
    Config,
    Random,
    Row,
    count_up_to,
    derive,
    to_integer,
    to_uniform,
    unchecked,
)

KEEPS_FLOAT32 = True
_ALPHA, _BETA, _GAMMA = RANGES.values()


def _parameter(key: int, chosen: f32, limits: tuple[float, float]) -> np.float32:
    return chosen if chosen > 0 else to_uniform(derive(key, 0), limits[0], limits[1])


def _plan_lattice(config: Config, row: Row, alpha: f32, beta: f32) -> None:
    exact_width = f32(1000) * np.sqrt(alpha / beta)
    exact_street = f32(1000) * np.sqrt(f32(1) / beta) - exact_width
    width, street = np.floor(exact_width + f32(ROUNDING)), np.floor(exact_street + f32(ROUNDING))
    inhabited = beta * f32(config.side_x * config.side_y / 1e6) >= 1
    lattice = row.lattice
    lattice[0], lattice[1] = width, street
    for axis, side in enumerate((config.side_x, config.side_y)):
        count = int(np.ceil((f32(side - MARGIN) - width) / (width + street))) * inhabited
        lattice[2 + axis] = max(0, min(count, row.heights.shape[axis]))


def _make_room(config: Config, row: Row, starts: np.ndarray) -> None:
    """Leaves out any building that would hold one of them."""
    lattice, heights = row.lattice, row.heights
    pitch = f32(lattice[0] + lattice[1])
    for start in range(len(starts)):
        x = starts[start, 0] - f32(MARGIN - config.side_x / 2)
        y = starts[start, 1] - f32(MARGIN - config.side_y / 2)
        i, j = int(np.floor(x / pitch)), int(np.floor(y / pitch))
        on_plot = max(x - f32(i) * pitch, y - f32(j) * pitch) < lattice[0]
        if on_plot and 0 <= i < lattice[2] and 0 <= j < lattice[3]:
            heights[i, j] *= starts[start, 2] >= heights[i, j]


def _draw_lattice(config: Config, row: Row, key: int) -> None:
    params, lattice, heights = row.urban_params, row.lattice, row.heights
    params[0] = _parameter(derive(key, 0), row.chosen_alpha, _ALPHA)
    params[1] = _parameter(derive(key, 1), row.chosen_beta, _BETA)
    params[2] = gamma = _parameter(derive(key, 2), row.chosen_gamma, _GAMMA)
    _plan_lattice(config, row, params[0], params[1])
    key, plots_y = derive(key, 3), heights.shape[1]
    heights[:] = 0
    for i in range(lattice[2]):
        for j in range(lattice[3]):
            survival = f32(1) - to_uniform(derive(key, i * plots_y + j), 0.0, 1.0)
            heights[i, j] = gamma * np.sqrt(f32(-2) * np.log(survival))
    _make_room(config, row, config.fixed_uavs)
    _make_room(config, row, config.fixed_users)
    count, total, tallest = 0, 0.0, f32(0)
    for i in range(lattice[2]):
        for j in range(lattice[3]):
            count += heights[i, j] > 0
            total, tallest = total + heights[i, j], max(tallest, heights[i, j])
    row.max_height = tallest
    row.n_buildings, row.mean_height = count, total / max(count, 1)
    row.built_share = count * lattice[0] * lattice[0] / (config.side_x * config.side_y)


def draw_city(config: Config, row: Row, key: int) -> None:
    if config.are_drawn:
        _draw_lattice(config, row, key)
        return
    city = row.chosen_city
    if city < 0:
        city = to_integer(derive(derive(key, 0), 0), len(config.profiles))
    row.city = city
    row.built_share, row.mean_height = config.profiles[city, 0], config.profiles[city, 1]


def _divide(number: int, divisor: int) -> Any:
    """For numbers that are not negative, which spares floor division its sign fixes."""
    return np.int64(np.uint32(number) // np.uint32(divisor))


def _skip_buildings(place: int, width: int, street: int, count: int) -> int:
    return place + width * min(_divide(max(0, place - MARGIN + street), street), count)


def _street_square(config: Config, row: Row, bits: int) -> tuple[int, int]:
    lattice = row.lattice
    width, street, count_x, count_y = lattice[0], lattice[1], lattice[2], lattice[3]
    cells_x, cells_y = int(config.side_x), int(config.side_y)
    in_avenues, open_y = (cells_x - count_x * width) * cells_y, cells_y - count_y * width
    pick = to_integer(bits, in_avenues + count_x * width * open_y)
    if pick < in_avenues:
        open_x = _divide(pick, cells_y)
        return _skip_buildings(open_x, width, street, count_x), pick - open_x * cells_y
    built_x = _divide(pick - in_avenues, open_y)
    y = _skip_buildings(pick - in_avenues - built_x * open_y, width, street, count_y)
    return MARGIN + built_x + street * _divide(built_x, width), y


def _place_within(corner: f32, side: f32, bits: int) -> np.float32:
    inset = min(side / f32(4), f32(CLEARANCE))
    return corner + (inset + f32(bits & 0xFFFF) / f32(0x10000) * (side - f32(2) * inset))


def random_point(config: Config, row: Row, random: Random) -> tuple[float, float]:
    """The x and y of a uniform place in the streets."""
    x, y = street_point(config, row, random.bits())
    return np.float64(x), np.float64(y)


@unchecked
def street_point(config: Config, row: Row, bits: int) -> tuple[f32, f32]:
    """`random_point` for 64 random bits."""
    if config.are_drawn:
        i, j = _street_square(config, row, bits)
        x, y = f32(i) - f32(config.side_x / 2), f32(j) - f32(config.side_y / 2)
        side_x = side_y = f32(1)
    else:
        pick = to_integer(bits, PICKS) + row.city * PICKS
        patch = config.streets[count_up_to(config.street_ends, 0, len(config.streets), pick)]
        x, y, side_x, side_y = patch[0], patch[1], patch[2], patch[3]
    return _place_within(x, side_x, bits >> 16), _place_within(y, side_y, bits)


def draw_street_points(config: Config, row: Row, key: int, points: np.ndarray) -> None:
    """Writes the x and y of each of `points`."""
    for point in range(len(points)):
        points[point, 0], points[point, 1] = street_point(config, row, derive(key, point))
