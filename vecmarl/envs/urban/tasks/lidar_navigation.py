"""`uav_lidar_navigation`: flying from goal to goal between the buildings."""

import math
from dataclasses import dataclass

from numpy import float32 as f32

from vecmarl import Metric, Scratch
from vecmarl.envs.urban.rules.streets import street_point
from vecmarl.envs.urban.rules.vectors import angle_of, distance, length
from vecmarl.envs.urban.task import FINITE, Task, weight
from vecmarl.toolkit import Config, Field, Random, Row, derive, to_uniform

KEEPS_FLOAT32 = True
REACHED = 5.0  # metres
TOO_NEAR = 0.25  # of the lidar's range


@dataclass(frozen=True)
class LidarNavigation(Task):
    """Each UAV is paid for its progress to a goal of its own, and gets another on arrival."""

    w_dist: float = weight(1.0)
    w_reached: float = weight(5.0)
    w_collision: float = weight(5.0)
    w_proximity: float = weight(1.0)

    checks_bounds = False
    has_users = False
    start_heights = (0.1, 0.6)

    def fields(self, config: Config) -> dict[str, Field]:
        return {
            "goal": Metric((config.n_uavs, 3), *FINITE, per_agent=True),
            "target_dist": Metric(config.n_uavs, *FINITE, per_agent=True),
            "reached_goal": Metric(config.n_uavs, bool, per_agent=True),
            "features": Scratch((config.n_uavs, 6)),
        }

    @staticmethod
    def reset(config: Config, row: Row, random: Random) -> None:
        places, heights = random.bits(), random.bits()
        for uav in range(config.n_uavs):
            _draw_goal(config, row, uav, places, heights)

    @staticmethod
    def step(config: Config, row: Row, random: Random) -> None:
        places, heights = random.bits(), random.bits()
        for uav in range(config.n_uavs):
            left, collided = distance(row.goal[uav], row.position[uav]), row.collided[uav]
            row.reached_goal[uav] = reached = left < REACHED and not collided
            progress = (row.target_dist[uav] - left) / f32(config.max_horizontal_speed * config.dt)
            reward = f32(config.w_dist) * progress + f32(config.w_reached * reached)
            reward -= f32(config.w_proximity) * _danger(config, row, uav)
            row.reward[uav] = reward - f32(config.w_collision * collided)
            row.target_dist[uav] = left
            if reached:
                _draw_goal(config, row, uav, places, heights)

    @staticmethod
    def observe(config: Config, row: Row, random: Random) -> None:
        """The goal's offset, and the action that would reach it, each part scaled to -1..1."""
        for uav in range(config.n_uavs):
            goal, here, shown = row.goal[uav], row.position[uav], row.features[uav]
            offset = goal[0] - here[0], goal[1] - here[1], goal[2] - here[2]
            for axis in range(3):
                shown[axis] = offset[axis] / f32(config.volume_size[axis])
            shown[3] = length(offset[0], offset[1]) / f32(config.max_horizontal_speed * config.dt)
            shown[4] = angle_of(offset[0], offset[1]) / f32(math.pi)
            shown[5] = offset[2] / f32(config.max_vertical_speed * config.dt)


def _draw_goal(config: Config, row: Row, uav: int, places: int, heights: int) -> None:
    goal, (low, high) = row.goal[uav], config.start_altitudes
    goal[0], goal[1] = street_point(config, row, derive(places, uav))
    goal[2] = to_uniform(derive(heights, uav), low, high)
    row.target_dist[uav] = distance(goal, row.position[uav])


def _danger(config: Config, row: Row, uav: int) -> f32:
    """Only speed makes a near wall costly, or crashing would beat waiting beside one."""
    speed, nearest = length(row.velocity[uav, 0], row.velocity[uav, 1]), f32(1)
    for beam in range(config.num_lidar_beams):
        nearest = min(nearest, row.lidar[uav, beam])
    return speed / f32(config.max_horizontal_speed) * max(f32(TOO_NEAR) - nearest, f32(0))
