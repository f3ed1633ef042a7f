"""The twin of `LidarNavigation`."""

import math

import torch
from torch import Tensor

from vecmarl.core.fields import Tensors
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban.tasks.lidar_navigation import REACHED, TOO_NEAR
from vecmarl.envs.urban.tensor.scenario import Scenario, World
from vecmarl.envs.urban.vectors import angle_of, at_height, length


class LidarNavigation(Scenario):
    metrics = ("goal", "target_dist", "reached_goal")

    def reset(self, world: World, random: RandomStreams) -> Tensors:
        goal = self._draw_goals(world, random)
        distance = length(goal - world["position"])
        return {"goal": goal, "target_dist": distance, "reached_goal": world["collided"]}

    def step(self, world: World, random: RandomStreams) -> tuple[Tensors, Tensor]:
        config, position, collided = world.config, world["position"], world["collided"]
        distance = length(world["goal"] - position)
        reached = (distance < REACHED) & ~collided
        progress = (world["target_dist"] - distance) / (config.max_horizontal_speed * config.dt)
        haste = length(world["velocity"][..., :2]) / config.max_horizontal_speed
        danger = haste * (TOO_NEAR - world["lidar"].amin(-1)).clamp(min=0)
        reward = config.w_dist * progress + config.w_reached * reached.float()
        reward = reward - config.w_proximity * danger - config.w_collision * collided.float()
        goal = torch.where(reached[..., None], self._draw_goals(world, random), world["goal"])
        state = {"goal": goal, "target_dist": length(goal - position), "reached_goal": reached}
        return state, reward

    def features(self, world: World) -> Tensor:
        config, offset = world.config, world["goal"] - world["position"]
        east, north, up = offset.unbind(-1)
        speed = east.hypot(north) / (config.max_horizontal_speed * config.dt)
        climb = up / (config.max_vertical_speed * config.dt)
        course = torch.stack([speed, angle_of(east, north) / math.pi, climb], -1)
        return torch.cat([offset / world.volume.size, course], -1)

    def _draw_goals(self, world: World, random: RandomStreams) -> Tensor:
        count, (low, high) = world.config.n_uavs, world.config.start_altitudes
        return at_height(world.street_points(random, count), random.uniform(count, low, high))
