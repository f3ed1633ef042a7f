"""The twins of `Navigation` and `Coverage`, and the terms that others build on."""

import torch
from torch import Tensor

from vecmarl.core.fields import Tensors
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban.tensor.scenario import Scenario, World
from vecmarl.envs.urban.vectors import as_float, length


def share(flags: Tensor) -> Tensor:
    """The share of true flags along the last axis."""
    return as_float(flags).sum(-1) / flags.shape[-1]


def start_sojourn(world: World) -> Tensors:
    per_uav = torch.zeros_like(world["battery"])
    pairs = per_uav.new_zeros(*per_uav.shape, world.config.n_users)
    return {"sojourn": pairs, "sojourn_time": per_uav}


def count_sojourn(world: World) -> Tensors:
    sojourn = (world["sojourn"] + 1) * as_float(world["los"])
    return {"sojourn": sojourn, "sojourn_time": sojourn.mean(-1)}


def steadiness(sojourn_time: Tensor) -> Tensor:
    return (0.1 * sojourn_time).tanh()


class Navigation(Scenario):
    def step(self, world: World, random: RandomStreams) -> tuple[Tensors, Tensor]:
        return {}, share(world["los"]) - world["collided"].float()


class Coverage(Scenario):
    metrics = ("coverage",)

    def reset(self, world: World, random: RandomStreams) -> Tensors:
        return {"coverage": torch.zeros_like(world["battery"][:, 0])}

    def step(self, world: World, random: RandomStreams) -> tuple[Tensors, Tensor]:
        coverage = as_float(world["los"]).amax(1).mean(-1)
        penalty = world.config.w_separation * self._crowding(world) + world["collided"]
        return {"coverage": coverage}, coverage[:, None] - penalty

    def features(self, world: World) -> Tensor:
        sees = as_float(world["los"])
        watchers = sees.sum(1, keepdim=True)
        alone = (sees * (2 - watchers).clamp(min=0)).mean(-1)
        coverage = watchers.clamp(max=1).mean(-1).expand_as(alone)
        crowding = self._crowding(world) / max(1, world.config.n_uavs - 1)
        return torch.stack([coverage, alone, crowding], -1)

    def _crowding(self, world: World) -> Tensor:
        """How many teammates are too near each UAV."""
        position, least = world["position"], world.config.min_distance_threshold
        near = length(position[:, :, None] - position[:, None]) < least
        return near.sum(-1, dtype=torch.float32) - float(least > 0)
