"""Observations and rewards on the scale of their running statistics."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.core import fields
from vecmarl.core.engine import Info, State
from vecmarl.core.environment import VectorizedEnvironment, gate_of
from vecmarl.core.errors import check_flag, check_number, check_shape
from vecmarl.core.masks import as_tensor
from vecmarl.core.policies import MARK
from vecmarl.core.spaces import Leaf, layout, space_of
from vecmarl.core.trees import Tree, at, label, leaves, map_leaves
from vecmarl.wrappers.base import Step, Wrapper

_EPSILON = 1e-8


class Moments:
    """The mean and variance of all the samples so far, kept in float64 on the CPU."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count, self.mean, self.variance = np.zeros(()), np.zeros(shape), np.ones(shape)

    def add(self, samples: Tensor) -> None:
        if not len(samples):
            return
        # About the first sample, so that float32 loses nothing to an offset.
        centred = samples.float() - (first := samples[0].float())
        mean = centred.mean(0)
        found = first, mean, centred.sub_(mean).square_().mean(0)
        origin, offset, variance = (part.cpu().numpy().astype(float) for part in found)
        if not np.isfinite(variance).all():  # one NaN would spoil them for good
            finite = samples.reshape(len(samples), -1).float().square().isfinite().all(1)
            if not finite.all():
                self.add(samples[finite])
            return
        self.count = self.count + len(samples)
        share, gap = len(samples) / self.count, origin + offset - self.mean
        self.mean = self.mean + share * gap
        self.variance = (1 - share) * (self.variance + share * gap**2) + share * variance

    def scaled(self, values: Tensor, clip: float, centres: bool = True) -> Tensor:
        terms = np.array([self.mean * centres, (self.variance + _EPSILON) ** -0.5], np.float32)
        mean, scale = torch.from_numpy(terms).to(values.device)
        return (values.float() - mean).mul_(scale).clamp_(-clip, clip)


class Normalize(Wrapper):
    """Each `Box` of the observation, and `global_state`, becomes `(value - mean) / deviation`.

    The statistics come from all rows that move, and all present agents of a group. So rows depend
    on each other, against rule 3, until they are `frozen`. They are in `state_dict()`, and not in
    snapshots.

    Args:
        rewards: divides rewards by the deviation of the discounted return.
        clip: the bound on the results.

    Attributes:
        frozen: set it to stop the statistics from changing.
    """

    def __init__(
        self,
        env: VectorizedEnvironment,
        *,
        observations: bool = True,
        rewards: bool = False,
        clip: float = 10.0,
        frozen: bool = False,
    ) -> None:
        gate_of(env)
        self.frozen, self._clip = check_flag("frozen", frozen), check_number("clip", clip, 1e-6)
        info, observations = env.info, check_flag("observations", observations)
        self._layout = layout(info.observation_space, info)
        self._parts = {
            label("obs", path): leaf
            for path, leaf in leaves(self._layout)
            if observations and isinstance(leaf.space, spaces.Box)
        }
        # Each row keeps what it was last shown, as rules 1 and 2 ask.
        kept: dict[str, Any] = {name: fields.State(p.shape) for name, p in self._parts.items()}
        shapes = {name: leaf.space.shape for name, leaf in self._parts.items()}
        if observations and isinstance(info.state_space, spaces.Box):
            shapes["global_state"] = info.state_space.shape
            kept["global_state"] = fields.Metric(info.state_space.shape)
        if kept:
            kept.update(MARK)
        if check_flag("rewards", rewards):
            shapes["return"], kept["return"] = (), fields.State(len(info.agents))
        if not shapes:
            raise ValueError("there is nothing to normalise: no Box is observed, and rewards=False")
        self._moments = {name: Moments(shape) for name, shape in shapes.items()}
        super().__init__(
            env, kept, observation_space=space_of(map_leaves(self._space, self._layout))
        )
        if "global_state" in shapes:
            self.info.state_space = self._box(shapes["global_state"])

    def state_dict(self) -> dict[str, Tensor]:
        """The statistics, as `torch.save` and `torch.load(weights_only=True)` take them."""
        return {
            f"{name}.{part}": torch.tensor(values)
            for name, moments in self._moments.items()
            for part, values in vars(moments).items()
        }

    def load_state_dict(self, statistics: Mapping[str, Any]) -> None:
        """Takes those of an environment with the same spaces. Rows show them when they move."""
        ours = self.state_dict()
        if not isinstance(statistics, Mapping) or statistics.keys() != ours.keys():
            got = list(statistics) if isinstance(statistics, Mapping) else statistics
            raise ValueError(f"the statistics must have the keys {list(ours)}, got {got!r:.400}")
        given = {key: as_tensor(key, statistics[key]).cpu().double() for key in ours}
        for key, values in given.items():
            check_shape(key, values, ours[key].shape)
            if not values.isfinite().all() or (not key.endswith("mean") and (values < 0).any()):
                raise ValueError(f"{key} holds a value that no statistic has")
        for key, values in given.items():
            name, _, part = key.rpartition(".")
            setattr(self._moments[name], part, values.numpy().copy())

    def begin(self, obs: Tree, info: Info) -> State:
        raw = {name: at(obs, leaf.path) for name, leaf in self._parts.items()}
        if "global_state" in self._moments:
            raw["global_state"] = info["global_state"]
        return {name: self._moments[name].scaled(v, self._clip) for name, v in raw.items()}

    def advance(self, obs: Tree, reward: Tensor, info: Info) -> State:
        returns = {"return": self._discounted(reward)} if "return" in self._moments else {}
        return {**self.begin(obs, info), **returns}

    def observation(self, obs: Tree) -> Tree:
        def shown(leaf: Leaf, raw: Tensor) -> Tensor:
            return self.state.get(label("obs", leaf.path), raw)

        return map_leaves(shown, self._layout, obs)

    def reward(self, obs: Tree, reward: Tensor, info: Info) -> Tensor:
        moments = self._moments.get("return")
        return reward if moments is None else moments.scaled(reward, self._clip, centres=False)

    def _stepped(self, moved: Tensor, action: Any, *result: Any) -> Step:
        _, reward, _, info = result
        if "return" in self._moments and not self.frozen:
            self._moments["return"].add(self._discounted(reward)[_sound(moved, info)].flatten())
        return super()._stepped(moved, action, *result)

    def _notice(self, changed: Tensor, obs: Tree, info: Info) -> None:
        if self.frozen:
            return
        rows = _sound(changed, info)
        present = rows[:, None] & info["agent_mask"]
        for name, leaf in self._parts.items():
            self._moments[name].add(at(obs, leaf.path)[present[:, leaf.columns]])
        if "global_state" in self._moments:
            self._moments["global_state"].add(info["global_state"][rows])

    def _observed_final(self, final_obs: Tree) -> Tree:
        def scaled(leaf: Leaf, raw: Tensor) -> Tensor:
            moments = self._moments.get(label("obs", leaf.path))
            return raw if moments is None else moments.scaled(raw, self._clip)

        return map_leaves(scaled, self._layout, final_obs)

    def _discounted(self, reward: Tensor) -> Tensor:
        return self.info.gamma * self.state["return"] + reward

    def _space(self, leaf: Leaf) -> spaces.Space:
        return self._box(leaf.space.shape) if label("obs", leaf.path) in self._parts else leaf.space

    def _box(self, shape: tuple[int, ...]) -> spaces.Box:
        return spaces.Box(-self._clip, self._clip, shape, np.float32)


def _sound(rows: Tensor, info: Info) -> Tensor:
    return rows & ~info["failed"] if "failed" in info else rows
