"""The task of flying from goal to goal between the buildings."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from vecmarl.core.engine import State
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban.scenarios.base import Scenario, check_settings
from vecmarl.envs.urban.vectors import angle_of, at_height, length
from vecmarl.envs.urban.world import World

REACHED = 5.0  # metres
TOO_NEAR = 0.25  # of the lidar's range


@dataclass(frozen=True)
class LidarNavigation(Scenario):
    """Each UAV is paid for its progress to a goal of its own, and gets another on arrival."""

    w_dist: float = 1.0
    w_reached: float = 5.0
    w_collision: float = 5.0
    w_proximity: float = 1.0

    has_users = False
    start_heights = (0.1, 0.6)
    metrics = ("goal", "target_dist", "reached_goal")

    def __post_init__(self) -> None:
        check_settings(self, LidarNavigation)

    def reset(self, world: World, random: RandomStreams) -> State:
        goal = self._draw_goals(world, random)
        distance = length(goal - world["position"])
        return {"goal": goal, "target_dist": distance, "reached_goal": world["collided"]}

    def step(self, world: World, random: RandomStreams) -> tuple[State, Tensor]:
        config, position, collided = world.config, world["position"], world["collided"]
        distance = length(world["goal"] - position)
        reached = (distance < REACHED) & ~collided
        progress = (world["target_dist"] - distance) / (config.max_horizontal_speed * config.dt)
        # Only speed makes a near wall costly, or crashing would beat waiting beside one.
        haste = length(world["velocity"][..., :2]) / config.max_horizontal_speed
        danger = haste * (TOO_NEAR - world["lidar"].amin(-1)).clamp(min=0)
        reward = self.w_dist * progress + self.w_reached * reached.float()
        reward = reward - self.w_proximity * danger - self.w_collision * collided.float()
        goal = torch.where(reached[..., None], self._draw_goals(world, random), world["goal"])
        state = {"goal": goal, "target_dist": length(goal - position), "reached_goal": reached}
        return state, reward

    def features(self, world: World) -> Tensor:
        """The goal's offset, and the action that would reach it, each part scaled to -1..1."""
        config, offset = world.config, world["goal"] - world["position"]
        east, north, up = offset.unbind(-1)
        speed = east.hypot(north) / (config.max_horizontal_speed * config.dt)
        climb = up / (config.max_vertical_speed * config.dt)
        course = torch.stack([speed, angle_of(east, north) / math.pi, climb], -1)
        return torch.cat([offset / world.volume.size, course], -1)

    def _draw_goals(self, world: World, random: RandomStreams) -> Tensor:
        count, ceiling = world.config.n_uavs, world.config.volume_size[2]
        low, high = (ceiling * share for share in self.start_heights)
        return at_height(world.street_points(random, count), random.uniform(count, low, high))
