"""Each agent's observation as one scaled float32 vector."""

import dataclasses
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.engine import Info
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.masks import on_host
from vecmarl.core.spaces import is_grouped, layout
from vecmarl.core.trees import Tree, leaves
from vecmarl.wrappers.base import Step, Wrapper
from vecmarl.wrappers.vectors import Vector


class Flatten(Wrapper):
    """Observations become `[E, A, D]`, or a dict of those by group. Parts keep the space's order.

    A bounded box is scaled to -1..1, and an unbounded one stays as it is. Discrete values become
    one-hot. In a padded table, such as rideshare's `tasks`, values are 0..1 and padding is -1.
    """

    def __init__(self, env: VectorizedEnvironment) -> None:
        super().__init__(env)
        info = env.info
        parts = [leaf for _, leaf in leaves(layout(info.observation_space, info))]
        with torch.inference_mode(False):
            self._vectors = {
                group: Vector([p for p in parts if p.group == group], env.number, info.device)
                for group in dict.fromkeys(part.group for part in parts)
            }
        by_group: Any = [(group, vector.space) for group, vector in self._vectors.items()]
        self._grouped = is_grouped(info.observation_space, info)
        space = spaces.Dict(by_group) if self._grouped else self._vectors[None].space
        self._mdp_info = dataclasses.replace(info, observation_space=space)
        self._results_seen = -2

    def _after_reset(self, mask: Tensor, obs: Tree, info: Info) -> tuple[Tree, Info]:
        return self._flatten(mask, obs), info

    def _after_step(self, mask: Tensor, action: Any, result: Step) -> Step:
        return self._flatten(mask, result[0]), *result[1:]

    def _flatten(self, mask: Tensor, obs: Tree) -> Tree:
        if not on_host(mask):
            return self._compute(obs)
        source = self.env
        while isinstance(source, Wrapper):
            source = source.env
        # Only masked rows changed, unless someone has used the environment directly.
        in_step = source._results_given == self._results_seen + 1
        self._results_seen = source._results_given
        rows = mask.numpy().nonzero()[0] if in_step else np.arange(self.number)
        flat = self._hand_over({g: vector.update(obs, rows) for g, vector in self._vectors.items()})
        return flat if self._grouped else flat[None]

    def _compute(self, obs: Tree) -> Tree:
        flat = {group: vector.compute(obs) for group, vector in self._vectors.items()}
        return flat if self._grouped else flat[None]
