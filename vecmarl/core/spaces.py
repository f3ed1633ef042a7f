"""How the space of one agent maps to batched tensors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from vecmarl.core.mdp_info import MDPInfo
from vecmarl.core.trees import Path, Tree, leaves

UNBOUNDED = 1e30  # many environments write float32's maximum for "no bound"


@dataclass(frozen=True)
class Leaf:
    """One tensor `[E, len(agents), *space.shape]` of an observation or action."""

    path: Path
    space: Any
    agents: list[str]
    group: str | None
    columns: list[int]  # the agents' places in the team

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.agents), *self.space.shape)


def is_grouped(space: spaces.Space, info: MDPInfo) -> bool:
    """Whether the top level of `space` is a dict by group."""
    return isinstance(space, spaces.Dict) and set(space.spaces) == set(info.groups)


def layout(space: spaces.Space, info: MDPInfo) -> Tree:
    """A `Leaf` for each tensor, nested as the batched values are."""
    places = {agent: place for place, agent in enumerate(info.agents)}

    def descend(space: Any, path: Path, group: str | None) -> Tree:
        if isinstance(space, spaces.Dict):
            return {key: descend(part, (*path, key), group) for key, part in space.spaces.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(descend(part, (*path, i), group) for i, part in enumerate(space.spaces))
        bounds(space)
        agents = info.agents if group is None else info.groups[group]
        return Leaf(path, space, agents, group, [places[agent] for agent in agents])

    if is_grouped(space, info):
        return {group: descend(part, (group,), group) for group, part in space.items()}  # type: ignore[attr-defined]
    return descend(space, (), None)


def space_of(tree: Tree) -> spaces.Space:
    """Of spaces that are nested as a `layout` is."""
    if isinstance(tree, dict):  # as pairs, which Gymnasium leaves in their order
        return spaces.Dict([(key, space_of(part)) for key, part in tree.items()])
    return spaces.Tuple(map(space_of, tree)) if isinstance(tree, tuple) else tree


def bounds(space: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest value of each entry, both included."""
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return np.array(space.start), np.array(space.start + space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, np.int64), np.ones(space.shape, np.int64)
    raise TypeError(
        f"{space} cannot be batched: use Box, Discrete, MultiDiscrete or MultiBinary, "
        "nested in Dict or Tuple"
    )


def repeated(space: Any, count: int) -> spaces.Space:
    """The space of `count` values side by side, on a new first axis."""
    shape = (count, *space.shape)
    low, high = (np.broadcast_to(bound, shape).copy() for bound in bounds(space))
    if isinstance(space, spaces.Box):
        return spaces.Box(low, high, dtype=np.dtype(space.dtype).type)
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary(shape)
    return spaces.MultiDiscrete(high - low + 1, space.dtype, start=low)


def observation_bytes(info: MDPInfo) -> int:
    """Of one environment."""
    parts = leaves(layout(info.observation_space, info))
    return sum(math.prod(leaf.shape) * leaf.space.dtype.itemsize for _, leaf in parts)


def torch_dtype(space: spaces.Space) -> torch.dtype:
    return torch.from_numpy(np.empty(0, space.dtype)).dtype
