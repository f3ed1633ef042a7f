"""Starting and flying the UAVs of one row."""

import numpy as np
from numpy import float32 as f32

from vecmarl.envs.urban import energy
from vecmarl.envs.urban.config import CONTACT, TRAIL, USER_HEIGHT
from vecmarl.envs.urban.rules.sight import mark_clear
from vecmarl.envs.urban.rules.streets import draw_city, draw_street_points
from vecmarl.envs.urban.rules.vectors import Real, clamp
from vecmarl.toolkit import Config, Random, Row, copy_values, derive, to_uniform, unchecked

KEEPS_FLOAT32 = True


@unchecked
def start(config: Config, row: Row, random: Random) -> None:
    """Builds the city, and places the UAVs and the users in its streets."""
    position, (low, high) = row.position, config.start_altitudes
    draw_city(config, row, random.bits())
    draw_street_points(config, row, random.bits(), position)
    key = random.bits()
    for uav in range(len(position)):
        position[uav, 2] = to_uniform(derive(key, uav), low, high)
        row.battery[uav], row.power[uav], row.collided[uav] = config.battery_capacity, 0, False
    draw_street_points(config, row, random.bits(), row.users)
    row.users[:, 2], row.velocity[:] = USER_HEIGHT, 0
    copy_values(position, config.fixed_uavs, config.fixed_uavs.size)
    copy_values(row.users, config.fixed_users, config.fixed_users.size)


@unchecked
def settle(config: Config, row: Row) -> None:
    """After the task's reset, which may have placed anyone elsewhere."""
    keep_inside(config, row.position)
    keep_inside(config, row.users)
    for age in range(TRAIL):
        copy_values(row.trail[age], row.position, row.position.size)


@unchecked
def keep_inside(config: Config, points: np.ndarray) -> None:
    (west, south, ground), (east, north, ceiling) = config.volume_low, config.volume_high
    for point in points:
        point[0], point[1] = clamp(point[0], west, east), clamp(point[1], south, north)
        point[2] = clamp(point[2], ground, ceiling)


def drain(config: Config, row: Row, uav: int, watts: Real) -> None:
    """Draws further watts from a UAV's battery, beside those of its flight."""
    battery = row.battery[uav] - watts * f32(config.dt)
    row.battery[uav] = clamp(battery, 0, config.battery_capacity)
    row.power[uav] += watts


@unchecked
def is_any_down(row: Row) -> bool:
    is_down = False
    for uav in range(len(row.position)):
        is_down |= row.collided[uav] | (row.battery[uav] <= 0)
    return is_down


def propulsion_power(velocity: np.ndarray) -> float:
    squared = np.float64(velocity[0] * velocity[0] + velocity[1] * velocity[1])
    ratio = squared * (0.5 / energy.HOVER_DOWNWASH**2)
    blade = energy.BLADE_POWER * (1 + squared * (3 / energy.TIP_SPEED**2))
    induced = energy.INDUCED_POWER / np.sqrt(np.sqrt(1 + ratio * ratio) + ratio)
    climb = energy.WEIGHT * max(velocity[2], f32(0))
    return blade + induced + energy.DRAG * squared * np.sqrt(squared) + climb


def _touch(before: np.ndarray, after: np.ndarray, one: int, other: int) -> bool:
    apart, along, closing_squared = 0.0, 0.0, 0.0
    for axis in range(3):
        gap = np.float64(before[one, axis]) - before[other, axis]
        closing = gap - (np.float64(after[one, axis]) - after[other, axis])
        apart, along = apart + gap * gap, along + gap * closing
        closing_squared += closing * closing
    when = min(max(along / max(closing_squared, 1e-12), 0.0), 1.0)
    return apart - when * (2 * along - when * closing_squared) <= CONTACT * CONTACT


@unchecked
def fly(config: Config, row: Row) -> None:
    """The new positions go to the trail first, while the old ones are still needed."""
    before, after, dt = row.position, row.trail[(row.clock + 1) % TRAIL], f32(config.dt)
    for uav in range(len(before)):
        if config.is_discrete:
            copy_values(row.action[uav], config.moves[row.move[uav]], config.moves.shape[1])
        speed, heading, velocity = row.action[uav, 0], row.action[uav, 1], row.velocity[uav]
        wanted = np.cos(heading) * speed, np.sin(heading) * speed, row.action[uav, 2]
        for axis in range(3):
            reached = before[uav, axis] + wanted[axis] * dt
            after[uav, axis] = clamp(reached, config.volume_low[axis], config.volume_high[axis])
            velocity[axis] = (after[uav, axis] - before[uav, axis]) / dt
        row.power[uav] = power = f32(propulsion_power(velocity))
        row.battery[uav] = max(row.battery[uav] - power * dt, f32(0))
    collided = row.collided
    mark_clear(config, row, before, after, collided)
    for uav in range(len(before)):
        collided[uav] = (not collided[uav]) | (after[uav, 2] <= 0)
        for other in range(uav):
            if _touch(before, after, uav, other):
                collided[uav] = collided[other] = True
    copy_values(before, after, before.size)
