"""The twin of `LidarNavigation`."""

import math

import numpy as np

from vecmarl.core.kernels.kernel import Row, Shared
from vecmarl.core.kernels.random import to_uniform
from vecmarl.envs.urban.kernels.draws import drawn, street_point
from vecmarl.envs.urban.kernels.vectors import angle_of, clamp, distance, length
from vecmarl.envs.urban.scenarios.goals import REACHED, TOO_NEAR

f32 = np.float32
_N_FEATURES = 6


def _draw_goal(config: Shared, row: Row, uav: int, draw: int) -> None:
    goal, (low, high) = row.task_goal[uav], config.start_heights
    goal[0], goal[1] = street_point(config, row, drawn(row, draw, uav))
    goal[2] = to_uniform(drawn(row, draw + 1, uav), low, high)
    row.task_target_dist[uav] = distance(goal, row.position[uav])


def reset(config: Shared, row: Row) -> None:
    for uav in range(len(row.position)):
        _draw_goal(config, row, uav, 0)
        row.task_reached_goal[uav] = False


def step(config: Shared, row: Row) -> None:
    for uav in range(len(row.position)):
        left, collided = distance(row.task_goal[uav], row.position[uav]), row.collided[uav]
        row.task_reached_goal[uav] = reached = left < REACHED and not collided
        progress = (row.task_target_dist[uav] - left) / f32(config.max_horizontal_speed * config.dt)
        speed, nearest = length(row.velocity[uav, 0], row.velocity[uav, 1]), f32(1)
        for beam in range(len(config.beams)):
            nearest = min(nearest, row.lidar[uav, beam])
        danger = speed / f32(config.max_horizontal_speed) * max(f32(TOO_NEAR) - nearest, f32(0))
        reward = f32(config.w_dist) * progress + f32(config.w_reached * reached)
        reward = reward - f32(config.w_proximity) * danger
        row.reward[uav] = reward - f32(config.w_collision * collided)
        row.task_target_dist[uav] = left
        if reached:
            _draw_goal(config, row, uav, config.draw)


def features(config: Shared, row: Row) -> None:
    for uav in range(len(row.position)):
        goal, here, shown = row.task_goal[uav], row.position[uav], row.own[uav, -_N_FEATURES:]
        offset = goal[0] - here[0], goal[1] - here[1], goal[2] - here[2]
        for axis in range(3):
            shown[axis] = clamp(offset[axis] / f32(config.volume_size[axis]), -1, 1)
        speed = length(offset[0], offset[1]) / f32(config.max_horizontal_speed * config.dt)
        shown[3], shown[4] = min(speed, f32(1)), angle_of(offset[0], offset[1]) / f32(math.pi)
        shown[5] = clamp(offset[2] / f32(config.max_vertical_speed * config.dt), -1, 1)
