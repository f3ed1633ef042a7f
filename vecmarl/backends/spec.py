"""What an environment says about itself, in a form that any two interpreters can exchange."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from vecmarl.core.trees import Tree


@dataclass(frozen=True)
class Space:
    """One array of an observation or action. `kind` names its Gymnasium space."""

    kind: Literal["Box", "Discrete", "MultiDiscrete", "MultiBinary"]
    shape: tuple[int, ...]
    dtype: str
    low: bytes = field(repr=False)
    high: bytes = field(repr=False)
    # For a MultiBinary that holds one-hot choices side by side: their sizes.
    one_hot: tuple[int, ...] = ()

    @classmethod
    def of(cls, kind: Any, shape: Any, dtype: Any, low: Any, high: Any) -> "Space":
        shape = tuple(map(int, shape))
        low, high = (np.full(shape, bound, dtype).tobytes() for bound in (low, high))
        return cls(kind, shape, np.dtype(dtype).name, low, high)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest value of each entry, both included."""
        low, high = (np.frombuffer(bound, self.dtype).copy() for bound in (self.low, self.high))
        return low.reshape(self.shape), high.reshape(self.shape)

    @property
    def branches(self) -> list[int]:
        """The sizes of the choices that lie side by side in an action mask."""
        if self.kind not in ("Discrete", "MultiDiscrete"):
            return list(self.one_hot)
        low, high = self.bounds
        return np.ravel(high.astype(np.int64) - low + 1).tolist()


def reals(*shape: int) -> Space:
    return Space.of("Box", shape, np.float32, -np.inf, np.inf)


def flags(*shape: int) -> Space:
    return Space.of("MultiBinary", shape, np.bool_, False, True)


def choice(count: int) -> Space:
    return Space.of("Discrete", (), np.int64, 0, count - 1)


def mask_spaces(action: Tree) -> Tree:
    """The masks of an action's discrete parts, nested as it is. `{}` stands for none."""
    if isinstance(action, dict):
        return {key: mask for key, part in action.items() if (mask := mask_spaces(part))}
    if isinstance(action, tuple):
        masks = tuple(map(mask_spaces, action))
        return masks if any(masks) else {}
    return flags(sum(action.branches)) if action.branches else {}


@dataclass(frozen=True)
class Spec:
    """`observation`, `action` and `masks` are trees of one agent's `Space`s.

    With `by_group`, the top level of each is a dict by group.
    """

    observation: Tree
    action: Tree
    masks: Tree
    agents: tuple[str, ...] = ("agent_0",)
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: {"agent": ("agent_0",)})
    by_group: bool = False
    # Entries of `info` that are always there, with the shape of one row.
    info: Mapping[str, Tree] = field(default_factory=dict)
    final_obs: bool = False
    # Whether other entries, and whether there are masks, show only as the environment plays.
    open_info: bool = False
    # Whether it is a Gymnasium environment of one agent, whose rows have a `verbatim`.
    is_verbatim: bool = False
    # What `reset_all` may be given.
    options: Literal["any", "numbers", "none"] = "none"
    initial_states: bool = False
    # Environments of one pool may differ in these.
    horizon: float = field(default=math.inf, compare=False)
    gamma: float = field(default=0.99, compare=False)
    dt: float = field(default=1.0, compare=False)


def kinds(space: Any) -> set[str]:
    """Going by the names of a space's classes serves every release of Gymnasium."""
    return {base.__name__ for base in type(space).__mro__}


def describe(space: Any) -> Tree:
    """An action space as a tree of `Space`s."""
    if "Dict" in kinds(space):
        return {key: describe(part) for key, part in space.spaces.items()}
    if "Tuple" in kinds(space):
        return tuple(map(describe, space.spaces))
    if leaf := _describe_leaf(space):
        return leaf
    raise TypeError(
        f"the action space {space} has no fixed shape, so a pool cannot batch it. "
        "Wrap the environment to use Box, Discrete, MultiDiscrete or MultiBinary, in Dict or Tuple"
    )


def describe_tensors(space: Any) -> Tree:
    """The parts of a space that are tensors. `{}` stands for none, and holds a tuple's place."""
    if "Dict" in kinds(space):
        return {key: kept for key, part in space.spaces.items() if (kept := describe_tensors(part))}
    if "Tuple" in kinds(space):
        parts = tuple(map(describe_tensors, space.spaces))
        return parts if any(parts) else {}
    return _describe_leaf(space) or {}


def _describe_leaf(space: Any) -> Space | None:
    names, start = kinds(space), getattr(space, "start", 0)
    if "Box" in names:
        return Space.of("Box", space.shape, space.dtype, space.low, space.high)
    if "MultiBinary" in names:
        return Space.of("MultiBinary", space.shape, space.dtype, 0, 1)
    if "Discrete" in names:
        return Space.of("Discrete", (), np.int64, start, start + space.n - 1)
    if "MultiDiscrete" in names:
        return Space.of("MultiDiscrete", space.shape, space.dtype, start, start + space.nvec - 1)
    return None
