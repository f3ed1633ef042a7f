"""MushroomRL's flat spaces, and the way to and from them."""

import math
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import mushroom_rl.core
import numpy as np
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.masks import as_tensor
from vecmarl.core.mdp_info import MDPInfo
from vecmarl.core.spaces import Leaf, bounds, layout
from vecmarl.core.trees import Tree, leaves, map_leaves
from vecmarl.wrappers.flatten import Flattener

IS_VECTORIZED = hasattr(mushroom_rl.core, "VectorizedEnvironment")
USE_MASKS = "WithMasks, MaskedNetwork and MaskedEpsGreedy keep it to the legal ones"
MAX_CHOICES = 1_000_000
FIT_KEYWORDS = ("self", "dataset")  # 1.10 passes metrics to `agent.fit` as further keywords


def _native_spaces() -> Any:
    if not IS_VECTORIZED:
        return import_module("mushroom_rl.utils.spaces")
    has_them = hasattr(mushroom_rl.core, "Box")
    return mushroom_rl.core if has_them else import_module("mushroom_rl.rl_utils.spaces")


def _joined_bounds(parts: list[spaces.Space]) -> list[np.ndarray]:
    """`low` and `high` of the parts laid end to end."""
    return [np.concatenate(side, axis=None) for side in zip(*map(bounds, parts))]


def mushroom_info(info: MDPInfo, boxes: list[spaces.Space], actions: "ActionCodec") -> Any:
    """The `MDPInfo` of a learner that sees all of `boxes`."""
    seen = _native_spaces().Box(*_joined_bounds(boxes))
    described = mushroom_rl.core.MDPInfo(seen, actions.space, info.gamma, info.horizon, info.dt)
    if IS_VECTORIZED:
        described.backend, described.device = "torch", str(info.device)
    return described


def to_array(values: Any) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)


def stacked(states: Any) -> Any:
    """Initial states as an array, or as a snapshot if they are one or a list of its rows."""
    if isinstance(states, Mapping):
        return dict(states)
    if isinstance(states, (list, tuple)) and states and isinstance(states[0], Mapping):
        return {key: as_tensor("initial_states", [row[key] for row in states]) for key in states[0]}
    return to_array(states)


class FlatObservations:
    """`Flatten`'s vectors. Observations that are vectors already stay as they are."""

    def __init__(self, env: VectorizedEnvironment) -> None:
        space = env.info.observation_space
        is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1
        as_it_is = is_vector and np.dtype(space.dtype).kind == "f"
        self._flattener = None if as_it_is else Flattener(env)
        self.space = space if self._flattener is None else self._flattener.space

    def __call__(self, obs: Tree) -> Tree:
        return obs if self._flattener is None else self._flattener(obs)


class ActionCodec:
    """Continuous parts are laid end to end. Discrete parts become one choice among all."""

    def __init__(self, space: spaces.Space) -> None:
        self._tree = layout(space, MDPInfo(space, space, groups={"": ["agent_0"]}))
        parts = [leaf.space for _, leaf in leaves(self._tree)]
        kinds = {np.issubdtype(part.dtype, np.floating) for part in parts}
        if len(kinds) > 1:
            raise ValueError(f"MushroomRL has no space that is part discrete, as {space} is")
        self.continuous = kinds.pop()
        low, high = _joined_bounds(parts)
        self._low, self.size = low, len(low) if self.continuous else 1
        if self.continuous:
            self.space = _native_spaces().Box(low, high)
            return
        self._choices = (high.astype(np.int64) - low + 1).tolist()
        if math.prod(self._choices) > MAX_CHOICES:
            raise ValueError(f"{space} has more than {MAX_CHOICES:,} combinations of choices")
        self.space = _native_spaces().Discrete(math.prod(self._choices))

    def decode(self, values: np.ndarray, leading: tuple[int, ...]) -> Tree:
        """MushroomRL's `[..., size]` actions as `[*leading, ...]` values of the space."""
        if values.size != math.prod(leading) * self.size:
            raise ValueError(
                f"the action must have shape {(*leading, self.size)}, got {values.shape}"
            )
        values = values.reshape(-1, self.size)
        if not self.continuous:
            if not ((values == np.round(values)) & (values >= 0) & (values < self.space.n)).all():
                raise ValueError(f"an action must be a whole number in 0..{self.space.n - 1}")
            choices = np.unravel_index(values[:, 0].astype(np.int64), self._choices)
            values = np.stack(choices, 1) + self._low
        start = 0

        def cut(leaf: Leaf) -> np.ndarray:
            nonlocal start
            size = math.prod(leaf.space.shape)
            start += size
            return values[:, start - size : start].reshape(*leading, *leaf.space.shape)

        return map_leaves(cut, self._tree)
