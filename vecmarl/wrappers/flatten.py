"""Each agent's observation as one scaled float32 vector."""

from typing import Any

import torch
from gymnasium import spaces

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.internals import Internals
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

    def observation(self, obs: Tree) -> Tree:
        return self._flattener(obs)


class Flattener:
    """The conversion itself, for those who need an environment's own observations as well."""

    def __init__(self, env: VectorizedEnvironment) -> None:
        self._allocator, info = Internals(env).batch.allocator, env.info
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

    def __call__(self, obs: Tree) -> Tree:
        flat = {group: vector.of(obs, self._allocator) for group, vector in self._vectors.items()}
        return flat if self._grouped else flat[None]
