"""Drawing cities and places in them, number for number as `cities/sources.py` does."""

from typing import Any, NamedTuple

import numpy as np

from vecmarl.core.kernels.compiler import inline, kernel
from vecmarl.core.kernels.search import count_up_to
from vecmarl.core.kernels.streams import derive, to_integer, to_uniform
from vecmarl.envs.urban.cities.itu import MARGIN, RANGES, ROUNDING
from vecmarl.envs.urban.cities.sources import CLEARANCE, PICKS
from vecmarl.envs.urban.kernels.rays import Buildings, unused

f32 = np.float32
_ALPHA, _BETA, _GAMMA = RANGES.values()


class Planning(NamedTuple):
    """What drawing a city reads and writes beside its `Buildings`."""

    built_share: np.ndarray
    mean_height: np.ndarray
    # Of drawn cities. The first three are the rows' options.
    alpha: np.ndarray = unused(1, f32)
    beta: np.ndarray = unused(1, f32)
    gamma: np.ndarray = unused(1, f32)
    urban_params: np.ndarray = unused(2, f32)
    n_buildings: np.ndarray = unused(1, np.int64)
    fixed_starts: np.ndarray = unused(2, f32)
    # Of given cities. The first is the rows' option.
    city: np.ndarray = unused(1, np.int64)
    profiles: np.ndarray = unused(2, f32)
    streets: np.ndarray = unused(2, f32)
    street_ends: np.ndarray = unused(1, np.int64)


@inline
def uniform(key: int, element: int, low: float, high: float) -> np.float32:
    return to_uniform(derive(key, element)) * f32(high - low) + f32(low)


@inline
def _parameter(key: int, chosen: np.float32, limits: tuple[float, float]) -> np.float32:
    return chosen if chosen > 0 else uniform(key, 0, limits[0], limits[1])


@inline
def _plan_lattice(buildings: Buildings, env: int, alpha: np.float32, beta: np.float32) -> None:
    exact_width = f32(1000) * np.sqrt(alpha / beta)
    exact_street = f32(1000) * np.sqrt(f32(1) / beta) - exact_width
    width, street = np.floor(exact_width + f32(ROUNDING)), np.floor(exact_street + f32(ROUNDING))
    inhabited = beta * f32(buildings.side_x * buildings.side_y / 1e6) >= 1
    lattice = buildings.lattice[env]
    lattice[0], lattice[1] = width, street
    for axis, side in enumerate((buildings.side_x, buildings.side_y)):
        count = int(np.ceil((f32(side - MARGIN) - width) / (width + street))) * inhabited
        lattice[2 + axis] = max(0, min(count, buildings.heights.shape[1 + axis]))


@inline
def _make_room(buildings: Buildings, env: int, starts: np.ndarray) -> None:
    lattice, heights = buildings.lattice[env], buildings.heights[env]
    pitch = f32(lattice[0] + lattice[1])
    for start in range(len(starts)):
        x = starts[start, 0] - f32(MARGIN - buildings.side_x / 2)
        y = starts[start, 1] - f32(MARGIN - buildings.side_y / 2)
        i, j = int(np.floor(x / pitch)), int(np.floor(y / pitch))
        on_plot = max(x - f32(i) * pitch, y - f32(j) * pitch) < lattice[0]
        if on_plot and 0 <= i < lattice[2] and 0 <= j < lattice[3]:
            heights[i, j] *= starts[start, 2] >= heights[i, j]


@inline
def _draw_lattice(buildings: Buildings, plan: Planning, env: int, key: int) -> None:
    params, lattice, heights = (
        plan.urban_params[env],
        buildings.lattice[env],
        buildings.heights[env],
    )
    params[0] = _parameter(derive(key, 0), plan.alpha[env], _ALPHA)
    params[1] = _parameter(derive(key, 1), plan.beta[env], _BETA)
    params[2] = gamma = _parameter(derive(key, 2), plan.gamma[env], _GAMMA)
    _plan_lattice(buildings, env, params[0], params[1])
    key, (plots_x, plots_y) = derive(key, 3), heights.shape
    for i in range(plots_x):
        for j in range(plots_y):
            heights[i, j] = 0
    for i in range(lattice[2]):
        for j in range(lattice[3]):
            survival = f32(1) - to_uniform(derive(key, i * plots_y + j))
            heights[i, j] = gamma * np.sqrt(f32(-2) * np.log(survival))
    _make_room(buildings, env, plan.fixed_starts)
    count, total, tallest = 0, 0.0, f32(0)
    for i in range(lattice[2]):
        for j in range(lattice[3]):
            count += heights[i, j] > 0
            total, tallest = total + heights[i, j], max(tallest, heights[i, j])
    buildings.max_height[env] = tallest
    plan.n_buildings[env], plan.mean_height[env] = count, total / max(count, 1)
    plan.built_share[env] = count * lattice[0] * lattice[0] / (buildings.side_x * buildings.side_y)


@inline
def draw_city(buildings: Buildings, plan: Planning, env: int, key: int) -> None:
    if buildings.are_drawn:
        _draw_lattice(buildings, plan, env, key)
        return
    city = plan.city[env]
    if city < 0:
        city = to_integer(derive(derive(key, 0), 0), len(plan.profiles))
    buildings.city[env] = city
    plan.built_share[env], plan.mean_height[env] = plan.profiles[city, 0], plan.profiles[city, 1]


@inline
def _divide(number: int, divisor: int) -> Any:
    """For numbers that are not negative, which spares floor division its sign fixes."""
    return np.int64(np.uint32(number) // np.uint32(divisor))


@inline
def _skip_buildings(place: int, width: int, street: int, count: int) -> int:
    return place + width * min(_divide(max(0, place - MARGIN + street), street), count)


@inline
def _street_square(buildings: Buildings, env: int, bits: int) -> tuple[int, int]:
    lattice = buildings.lattice[env]
    width, street, count_x, count_y = lattice[0], lattice[1], lattice[2], lattice[3]
    cells_x, cells_y = int(buildings.side_x), int(buildings.side_y)
    in_avenues, open_y = (cells_x - count_x * width) * cells_y, cells_y - count_y * width
    pick = to_integer(bits, in_avenues + count_x * width * open_y)
    if pick < in_avenues:
        open_x = _divide(pick, cells_y)
        return _skip_buildings(open_x, width, street, count_x), pick - open_x * cells_y
    built_x = _divide(pick - in_avenues, open_y)
    y = _skip_buildings(pick - in_avenues - built_x * open_y, width, street, count_y)
    return MARGIN + built_x + street * _divide(built_x, width), y


@inline
def _place_within(corner: np.float32, side: np.float32, bits: int) -> np.float32:
    inset = min(side / f32(4), f32(CLEARANCE))
    return corner + (inset + f32(bits & 0xFFFF) / f32(0x10000) * (side - f32(2) * inset))


@inline
def draw_street_points(
    buildings: Buildings, plan: Planning, env: int, key: int, points: np.ndarray
) -> None:
    """Writes the x and y of each of `points`."""
    for point in range(len(points)):
        bits = derive(key, point)
        if buildings.are_drawn:
            i, j = _street_square(buildings, env, bits)
            x, y = f32(i) - f32(buildings.side_x / 2), f32(j) - f32(buildings.side_y / 2)
            side_x = side_y = f32(1)
        else:
            pick = to_integer(bits, PICKS) + buildings.city[env] * PICKS
            patch = plan.streets[count_up_to(plan.street_ends, 0, len(plan.streets), pick)]
            x, y, side_x, side_y = patch[0], patch[1], patch[2], patch[3]
        points[point, 0] = _place_within(x, side_x, bits >> 16)
        points[point, 1] = _place_within(y, side_y, bits)


@kernel
def street_points(
    rows: np.ndarray,
    buildings: Buildings,
    plan: Planning,
    keys: np.ndarray,
    draw: int,
    points: np.ndarray,
) -> None:
    for row in range(len(rows)):
        draw_street_points(buildings, plan, rows[row], derive(keys[row], draw), points[row])
