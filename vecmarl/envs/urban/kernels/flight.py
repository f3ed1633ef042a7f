"""Starting and flying the UAVs of one row."""

from typing import NamedTuple

import numpy as np

from vecmarl.core.kernels.compiler import inline
from vecmarl.core.kernels.streams import derive
from vecmarl.envs.urban import energy
from vecmarl.envs.urban.config import CONTACT, TRAIL, USER_HEIGHT
from vecmarl.envs.urban.kernels.draws import Planning, draw_city, draw_street_points, uniform
from vecmarl.envs.urban.kernels.lanes import WIDTH, bits_of
from vecmarl.envs.urban.kernels.rays import Buildings, are_clear, load_points, site_of
from vecmarl.envs.urban.rules import CITY_DRAW, HEIGHT_DRAW, UAV_DRAW, USER_DRAW

f32 = np.float32
# The rows of `Setup.vectors`.
LOW, HIGH, ACTION_LIMIT, POSITION_SCALE, OFFSET_SCALE, VELOCITY_SCALE = range(6)


class Setup(NamedTuple):
    """What all rows share. `beams` is `[1, K, 3]`, and fixed starts may have no rows."""

    dt: float
    battery_capacity: float
    lowest_start: float
    highest_start: float
    vectors: np.ndarray
    beams: np.ndarray
    fixed_uavs: np.ndarray
    fixed_users: np.ndarray


class Fleet(NamedTuple):
    """The entries of the state with these names."""

    position: np.ndarray
    velocity: np.ndarray
    battery: np.ndarray
    power: np.ndarray
    collided: np.ndarray
    trail: np.ndarray
    users: np.ndarray
    los: np.ndarray
    lidar: np.ndarray


@inline
def _copy_points(source: np.ndarray, target: np.ndarray) -> None:
    for point in range(len(source)):
        for axis in range(3):
            target[point, axis] = source[point, axis]


@inline
def start(
    setup: Setup, fleet: Fleet, buildings: Buildings, plan: Planning, env: int, key: int
) -> None:
    position, users = fleet.position[env], fleet.users[env]
    draw_city(buildings, plan, env, derive(key, CITY_DRAW))
    draw_street_points(buildings, plan, env, derive(key, UAV_DRAW), position)
    draw_street_points(buildings, plan, env, derive(key, USER_DRAW), users)
    for user in range(len(users)):
        users[user, 2] = USER_HEIGHT
    key = derive(key, HEIGHT_DRAW)
    for uav in range(len(position)):
        position[uav, 2] = uniform(key, uav, setup.lowest_start, setup.highest_start)
        fleet.battery[env, uav], fleet.power[env, uav] = setup.battery_capacity, 0
        fleet.collided[env, uav] = False
        for axis in range(3):
            fleet.velocity[env, uav, axis] = 0
    _copy_points(setup.fixed_uavs, position)
    _copy_points(setup.fixed_users, users)
    for age in range(TRAIL):
        _copy_points(position, fleet.trail[env, age])


@inline
def clamp(value: np.float32, low: np.float32, high: np.float32) -> np.float32:
    return min(max(value, low), high)


@inline
def _tamed(action: np.ndarray, limit: np.ndarray, part: int) -> np.float32:
    value = action[part]
    return clamp(value, -limit[part], limit[part]) if value == value else f32(0)


@inline
def _propulsion_power(velocity: np.ndarray) -> float:
    squared = np.float64(velocity[0] * velocity[0] + velocity[1] * velocity[1])
    ratio = squared * (0.5 / energy._HOVER_DOWNWASH**2)
    blade = energy._BLADE_POWER * (1 + squared * (3 / energy._TIP_SPEED**2))
    induced = energy._INDUCED_POWER / np.sqrt(np.sqrt(1 + ratio * ratio) + ratio)
    climb = energy._WEIGHT * max(velocity[2], f32(0))
    return blade + induced + energy._DRAG * squared * np.sqrt(squared) + climb


@inline
def _touch(before: np.ndarray, after: np.ndarray, one: int, other: int) -> bool:
    apart, along, closing_squared = 0.0, 0.0, 0.0
    for axis in range(3):
        gap = np.float64(before[one, axis]) - before[other, axis]
        closing = gap - (np.float64(after[one, axis]) - after[other, axis])
        apart, along = apart + gap * gap, along + gap * closing
        closing_squared += closing * closing
    when = min(max(along / max(closing_squared, 1e-12), 0.0), 1.0)
    return apart - when * (2 * along - when * closing_squared) <= CONTACT * CONTACT


@inline
def fly(
    setup: Setup, fleet: Fleet, buildings: Buildings, env: int, clock: int, action: np.ndarray
) -> None:
    """The new positions go to the trail first, while the old ones are still needed."""
    vectors, dt, newest = setup.vectors, f32(setup.dt), (clock + 1) % TRAIL
    before, after, collided = fleet.position[env], fleet.trail[env, newest], fleet.collided[env]
    for uav in range(len(before)):
        chosen, limit, velocity = action[env, uav], vectors[ACTION_LIMIT], fleet.velocity[env, uav]
        speed, heading = _tamed(chosen, limit, 0), _tamed(chosen, limit, 1)
        wanted = np.cos(heading) * speed, np.sin(heading) * speed, _tamed(chosen, limit, 2)
        for axis in range(3):
            reached = before[uav, axis] + wanted[axis] * dt
            after[uav, axis] = clamp(reached, vectors[LOW, axis], vectors[HIGH, axis])
            velocity[axis] = (after[uav, axis] - before[uav, axis]) / dt
        fleet.power[env, uav] = power = f32(_propulsion_power(velocity))
        fleet.battery[env, uav] = max(fleet.battery[env, uav] - power * dt, f32(0))
        collided[uav] = after[uav, 2] <= 0
        for other in range(uav):
            if _touch(before, after, uav, other):
                collided[uav] = collided[other] = True
    for first in range(0, len(before), WIDTH):
        count = min(WIDTH, len(before) - first)
        one = load_points(fleet.position, env, first, count)
        other = load_points(fleet.trail[env], newest, first, count)
        clear = bits_of(are_clear(buildings, site_of(buildings, env), one, other, count))
        for lane in range(count):
            collided[first + lane] |= (clear >> lane) & 1 == 0
    _copy_points(after, before)
