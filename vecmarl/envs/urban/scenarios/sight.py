"""The tasks of keeping users who stand still in sight, and the terms that others build on."""

from dataclasses import dataclass

import torch
from torch import Tensor

from vecmarl.core.engine import State
from vecmarl.core.settings import setting
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban.scenarios.base import Scenario, check_settings
from vecmarl.envs.urban.vectors import as_float, length
from vecmarl.envs.urban.world import World


def share(flags: Tensor) -> Tensor:
    """The share of true flags along the last axis."""
    return as_float(flags).sum(-1) / flags.shape[-1]


def start_sojourn(world: World) -> State:
    """`sojourn` counts a pair's steps in sight without a break. `sojourn_time` is a UAV's mean."""
    per_uav = torch.zeros_like(world["battery"])
    pairs = per_uav.new_zeros(*per_uav.shape, world.config.n_users)
    return {"sojourn": pairs, "sojourn_time": per_uav}


def count_sojourn(world: World) -> State:
    sojourn = (world["sojourn"] + 1) * as_float(world["los"])
    return {"sojourn": sojourn, "sojourn_time": sojourn.mean(-1)}


def steadiness(sojourn_time: Tensor) -> Tensor:
    return (0.1 * sojourn_time).tanh()


class Navigation(Scenario):
    """Each UAV is paid the share of users that it sees."""

    def step(self, world: World, random: RandomStreams) -> tuple[State, Tensor]:
        return {}, share(world["los"]) - world["collided"].float()


@dataclass(frozen=True)
class Coverage(Scenario):
    """The team is paid the share of users that anyone sees, and must keep apart."""

    min_distance_threshold: float = setting(100.0, 0, 1e6)
    w_separation: float = 0.25

    metrics = ("coverage",)

    def __post_init__(self) -> None:
        check_settings(self, Coverage)

    def reset(self, world: World, random: RandomStreams) -> State:
        return {"coverage": torch.zeros_like(world["battery"][:, 0])}

    def step(self, world: World, random: RandomStreams) -> tuple[State, Tensor]:
        coverage = as_float(world["los"]).amax(1).mean(-1)
        penalty = self.w_separation * self._crowding(world) + world["collided"]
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
        position = world["position"]
        near = length(position[:, :, None] - position[:, None]) < self.min_distance_threshold
        return near.sum(-1, dtype=torch.float32) - float(self.min_distance_threshold > 0)
