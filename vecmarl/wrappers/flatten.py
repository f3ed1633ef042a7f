"""Each agent's observation as one scaled float32 vector."""

import dataclasses
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.engine import Info
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.fused import FusedEngine
from vecmarl.core.masks import on_host
from vecmarl.core.memory import Recycler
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
        self._flattener = Flattener(env)
        self._mdp_info = dataclasses.replace(env.info, observation_space=self._flattener.space)

    def _after_reset(self, mask: Tensor, obs: Tree, info: Info) -> tuple[Tree, Info]:
        if "final_obs" in info:
            info = {**info, "final_obs": self._flattener.of_any(info["final_obs"])}
        return self._flattener.of_latest(mask, obs), info

    def _after_step(self, mask: Tensor, action: Any, result: Step) -> Step:
        obs, reward, absorbing, info = result
        obs, info = self._after_reset(mask, obs, info)
        return obs, reward, absorbing, info


class Flattener:
    """The conversion itself, for those who need an environment's own observations as well."""

    def __init__(self, env: VectorizedEnvironment) -> None:
        info = env.info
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
        # A wrapper or subclass may alter observations in ways that the engine does not report.
        self._unaltered = type(env).step_all is VectorizedEnvironment.step_all
        self._source, self._calls_seen, self._recycler = env.unwrapped, -2, Recycler()

    def of_latest(self, mask: Tensor, obs: Tree) -> Tree:
        """For the result of the environment's latest call, which had this mask."""
        if not on_host(mask):
            return self.of_any(obs)
        engine, rows, changed = self._source._made_engine, None, {}
        if isinstance(engine, FusedEngine):
            # Only masked rows changed, unless some call has gone around us.
            if engine.calls == self._calls_seen + 1:
                rows = mask.numpy().nonzero()[0]
                changed = engine.changed_rows if self._unaltered else {}
            self._calls_seen = engine.calls
        rows = np.arange(len(mask)) if rows is None else rows
        flat = {group: vector.update(obs, rows, changed) for group, vector in self._vectors.items()}
        flat = self._recycler.hand_over(flat, self._source._copies)
        return flat if self._grouped else flat[None]

    def of_any(self, obs: Tree) -> Tree:
        flat = {group: vector.compute(obs) for group, vector in self._vectors.items()}
        return flat if self._grouped else flat[None]
