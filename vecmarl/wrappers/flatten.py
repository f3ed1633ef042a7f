"""Each agent's observation as one scaled float32 vector."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.environment import VectorizedEnvironment, gate_of, revision_of
from vecmarl.core.masks import on_host
from vecmarl.core.memory import zeros
from vecmarl.core.spaces import is_grouped, layout
from vecmarl.core.trees import Tree, leaves
from vecmarl.wrappers.base import Wrapper
from vecmarl.wrappers.vectors import Vector


class Flatten(Wrapper):
    """Observations become `[E, A, D]`, or a dict of those by group. Parts keep the space's order.

    A bounded box is scaled to -1..1, and an unbounded one stays as it is. Discrete values become
    one-hot. In a padded table, such as rideshare's `tasks`, values are 0..1 and padding is -1.
    """

    def __init__(self, env: VectorizedEnvironment) -> None:
        self._flattener = Flattener(env)
        super().__init__(env, observation_space=self._flattener.space)
        self._is_plain = self._hooks["observation"] is Flatten.observation

    def observation(self, obs: Tree) -> Tree:
        return self._flattener.of_any(obs)

    def _observed(self, changed: Tensor, obs: Tree) -> Tree:
        if self._is_plain:
            return self._flattener.of_latest(changed, obs)
        return super()._observed(changed, obs)


class Flattener:
    """The conversion itself, for those who need an environment's own observations as well."""

    def __init__(self, env: VectorizedEnvironment) -> None:
        gate, info = gate_of(env), env.info
        parts = [leaf for _, leaf in leaves(layout(info.observation_space, info))]
        if not parts:
            raise ValueError("the observation has no numbers to flatten: it is in env.unbatched")
        with torch.inference_mode(False):
            self._vectors = {
                group: Vector([p for p in parts if p.group == group], env.number, info.device)
                for group in dict.fromkeys(part.group for part in parts)
            }
        by_group: Any = [(group, vector.space) for group, vector in self._vectors.items()]
        self._grouped = is_grouped(info.observation_space, info)
        self.space: spaces.Space = spaces.Dict(by_group) if self._grouped else by_group[0][1]
        self._env, self._gate, self._revision = env, gate, -2
        self._everyone = np.arange(env.number)
        with torch.inference_mode(False):
            self._kept = {
                group: zeros(vector.shape, torch.float32, info.device)
                for group, vector in self._vectors.items()
                if not gate.copies and info.device.type == "cpu"
            }
        self._outlet = gate.outlet(self._kept)

    def of_latest(self, mask: Tensor, obs: Tree) -> Tree:
        """For the result of the environment's latest call, which had this mask."""
        if not on_host(mask):
            return self.of_any(obs)
        before, self._revision = self._revision, -2  # until all is written
        revision = revision_of(self._env) or -2
        # Only masked rows changed, unless some call has gone around us.
        is_fresh = not self._kept or revision != before + 1
        rows = self._everyone if is_fresh else mask.numpy().nonzero()[0]
        flat = self._kept or {
            group: self._gate.recycler.empty(vector.shape, torch.float32)
            for group, vector in self._vectors.items()
        }
        for group, vector in self._vectors.items():
            vector.write(obs, rows, flat[group], is_fresh)
        self._revision = revision
        flat = self._outlet.results() if self._kept else flat
        return flat if self._grouped else flat[None]

    def of_any(self, obs: Tree) -> Tree:
        flat = {group: vector.compute(obs) for group, vector in self._vectors.items()}
        return flat if self._grouped else flat[None]
