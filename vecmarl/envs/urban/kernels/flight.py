"""Starting and flying the UAVs of one row."""

import numpy as np

from vecmarl.core.kernels.kernel import Random, Row, Shared
from vecmarl.core.kernels.lanes import copy_values
from vecmarl.core.kernels.random import derive, to_uniform
from vecmarl.envs.urban import energy
from vecmarl.envs.urban.config import CONTACT, TRAIL, USER_HEIGHT
from vecmarl.envs.urban.kernels.draws import draw_city, draw_street_points
from vecmarl.envs.urban.kernels.rays import mark_clear
from vecmarl.envs.urban.kernels.vectors import clamp

f32 = np.float32


def start(config: Shared, row: Row, random: Random) -> None:
    position, (low, high) = row.position, config.start_heights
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
    for age in range(TRAIL):
        copy_values(row.trail[age], position, position.size)
    row.key = random.bits()


def _propulsion_power(velocity: np.ndarray) -> float:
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


def fly(config: Shared, row: Row) -> None:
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
        row.power[uav] = power = f32(_propulsion_power(velocity))
        row.battery[uav] = max(row.battery[uav] - power * dt, f32(0))
    collided = row.collided
    mark_clear(config, row, before, after, collided)
    for uav in range(len(before)):
        collided[uav] = (not collided[uav]) | (after[uav, 2] <= 0)
        for other in range(uav):
            if _touch(before, after, uav, other):
                collided[uav] = collided[other] = True
    copy_values(before, after, before.size)
