"""Observations and rewards on the scale of their running statistics."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import Tensor

from vecmarl.core import fields
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import check_flag, check_number
from vecmarl.core.fields import Tensors
from vecmarl.core.internals import check_environment
from vecmarl.core.masks import EnvMask, as_tensor
from vecmarl.core.policies import MARK
from vecmarl.core.spaces import Leaf, layout, space_of
from vecmarl.core.trees import Info, Tree, at, label, leaves, map_leaves
from vecmarl.wrappers import moments
from vecmarl.wrappers.base import Step, Wrapper

_CURE = "call load_state_dict with the state_dict() of the Normalize that was trained under"


class Normalize(Wrapper):
    """Each `Box` of the observation, and `global_state`, becomes `(value - mean) / deviation`.

    Masks and flags stay as they are. The statistics come from all rows that move, and all present
    agents of a group. So rows depend on each other, against rule 3, until they are `frozen`.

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
        check_environment(env)
        self.frozen, self._clip = check_flag("frozen", frozen), check_number("clip", clip, 1e-6)
        info, observations = env.info, check_flag("observations", observations)
        self._layout = layout(info.observation_space, info)
        named = {label("obs", path): leaf for path, leaf in leaves(self._layout)}
        boxes = {name: leaf.space for name, leaf in named.items()}
        boxes["global_state"] = info.state_space
        boxes = {n: box for n, box in boxes.items() if observations and isinstance(box, spaces.Box)}
        if not (check_flag("rewards", rewards) or boxes):
            raise ValueError("there is nothing to normalise: no Box is observed, and rewards=False")
        self._flags = {name for name, box in boxes.items() if _holds_flags(name, box)}
        shapes = {name: box.shape for name, box in boxes.items() if name not in self._flags}
        self._parts = {name: leaf for name, leaf in named.items() if name in shapes}
        # Each row keeps what it was last shown, as rules 1 and 2 ask.
        kept: dict[str, Any] = {name: fields.State(p.shape) for name, p in self._parts.items()}
        if "global_state" in shapes:
            kept["global_state"] = fields.Metric(shapes["global_state"])
        if boxes:
            kept.update(MARK)
        if rewards:
            shapes["return"], kept["return"] = (), fields.State(len(info.agents))
        self._moments = {name: moments.Moments(shape) for name, shape in shapes.items()}
        self._only_scales_rewards = type(self).reward is Normalize.reward
        self._is_scoring = self._owes_statistics = False
        super().__init__(
            env, kept, observation_space=space_of(map_leaves(self._space, self._layout))
        )
        if "global_state" in shapes:
            self.info.state_space = self._box(shapes["global_state"])

    def state_dict(self) -> dict[str, Tensor]:
        """The statistics, as `torch.save` and `torch.load(weights_only=True)` take them."""
        return moments.written(self._moments)

    def load_state_dict(self, statistics: Mapping[str, Any]) -> None:
        """Takes those of an environment with the same spaces. Rows show them when they move."""
        flags = (f"{name}.{part}" for name in self._flags for part in ("count", "mean", "variance"))
        if isinstance(statistics, Mapping) and (unused := statistics.keys() & flags):
            fault = "was trained on scaled masks or flags, and now gets them unscaled"
            warnings.warn(f"a policy with these statistics {fault}", stacklevel=2)
            statistics = {key: statistics[key] for key in statistics.keys() - unused}
        self._moments = moments.read(statistics, self._moments)

    def snapshot(self) -> dict[str, Tensor]:
        """All rows share one copy of the statistics."""
        prefix, count = self._prefix(), self.number
        own = {prefix + key: v.expand(count, *v.shape) for key, v in self.state_dict().items()}
        return {**super().snapshot(), **own}

    def reset_all(
        self, env_mask: EnvMask = None, state: Tree = None, **choices: Any
    ) -> tuple[Tree, Info]:
        """A snapshot brings its statistics, if it has seen more samples."""
        mask = self._ready(env_mask)
        if not mask.any():
            return super().reset_all(mask, state, **choices)
        saved = self._row_state.read(state, mask)
        theirs = self._statistics_in(state, mask) if isinstance(state, Mapping) else {}
        if not saved:
            self._check_statistics(self.frozen)
        result = super().reset_all(mask, state, **choices)
        if theirs:
            ours = _samples(self._moments)
            if _samples(theirs) > ours and not (self.frozen and ours):
                self._moments |= theirs
        self._owes_statistics = bool(saved) and not theirs
        return result

    def step_all(self, env_mask: EnvMask, action: Tree) -> Step:
        self._check_statistics(self.frozen or self._owes_statistics)
        return super().step_all(env_mask, action)

    def begin(self, obs: Tree, info: Info) -> Tensors:
        raw = {name: at(obs, leaf.path) for name, leaf in self._parts.items()}
        if "global_state" in self._moments:
            raw["global_state"] = info["global_state"]
        return {name: self._moments[name].scaled(v, self._clip) for name, v in raw.items()}

    def advance(self, obs: Tree, reward: Tensor, info: Info) -> Tensors:
        returns = {"return": self._discounted(reward)} if "return" in self._moments else {}
        return {**self.begin(obs, info), **returns}

    def observation(self, obs: Tree) -> Tree:
        def shown(leaf: Leaf, raw: Tensor) -> Tensor:
            return self.state.get(label("obs", leaf.path), raw)

        return map_leaves(shown, self._layout, obs)

    def reward(self, obs: Tree, reward: Tensor, info: Info) -> Tensor:
        if "return" not in self._moments or self._is_scoring:
            return reward
        return self._moments["return"].scaled(reward, self._clip, centres=False)

    def _check_statistics(self, are_needed: bool) -> None:
        if are_needed and self._moments and not _samples(self._moments):
            cause = "is frozen" if self.frozen else "has opened a snapshot that holds none"
            raise ValueError(f"Normalize has no statistics, and {cause}: {_CURE}")

    def _prefix(self) -> str:
        return f"{self._label()}.statistics."

    def _statistics_in(self, state: Mapping[str, Any], mask: Tensor) -> dict[str, moments.Moments]:
        prefix, row = self._prefix(), int(mask.nonzero()[0])
        keys = [key for key in state if key.startswith(prefix)]
        saved = {key.removeprefix(prefix): as_tensor(key, state[key])[row] for key in keys}
        both = {name: own for name, own in self._moments.items() if f"{name}.count" in saved}
        return moments.read({key: saved.get(key) for key in moments.written(both)}, both)

    @contextmanager
    def _scoring(self, rows: Tensor) -> Iterator[None]:
        self._check_statistics(self.frozen or self._owes_statistics)
        if self._parts and not _samples(self._moments):
            advice = f"For a trained policy, {_CURE}"
            warnings.warn(f"Normalize has no statistics yet. {advice}", stacklevel=1)
        with super()._scoring(rows):
            before, self._is_scoring = self._is_scoring, True
            try:
                yield
            finally:
                self._is_scoring = before

    def _stepped(self, moved: Tensor, action: Tree, *result: Tree) -> Step:
        _, reward, _, info = result
        if "return" in self._moments and not (self.frozen or self._is_scoring):
            returns = self._discounted(reward)[moved & ~self._wrapped.failures(info)]
            self._moments["return"].add(returns.flatten())
        return super()._stepped(moved, action, *result)

    def _notice(self, changed: Tensor, obs: Tree, info: Info) -> None:
        if self.frozen or self._is_scoring:
            return
        rows = changed & ~self._wrapped.failures(info)
        present = rows[:, None] & info["agent_mask"]
        for name, leaf in self._parts.items():
            self._moments[name].add(at(obs, leaf.path)[present[:, leaf.columns]])
        if "global_state" in self._moments:
            self._moments["global_state"].add(info["global_state"][rows])

    def _observed_final(self, final_obs: Tree) -> Tree:
        def scaled(leaf: Leaf, raw: Tensor) -> Tensor:
            own = self._moments.get(label("obs", leaf.path))
            return raw if own is None else own.scaled(raw, self._clip)

        return map_leaves(scaled, self._layout, final_obs)

    def _discounted(self, reward: Tensor) -> Tensor:
        return self.info.gamma * self.state["return"] + reward

    def _space(self, leaf: Leaf) -> spaces.Space:
        return self._box(leaf.space.shape) if label("obs", leaf.path) in self._parts else leaf.space

    def _box(self, shape: tuple[int, ...]) -> spaces.Box:
        return spaces.Box(-self._clip, self._clip, shape, np.float32)


def _holds_flags(name: str, box: spaces.Box) -> bool:
    is_whole = np.dtype(box.dtype).kind != "f" or name.endswith("mask']")
    return is_whole and bool((box.low == 0).all() and (box.high == 1).all())


def _samples(statistics: Mapping[str, moments.Moments]) -> float:
    return sum(float(each.count) for each in statistics.values())
