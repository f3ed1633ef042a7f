"""What a `Simulator` declares: each of a row's values, with its shape, type, bounds and role."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike
from torch import Tensor

from vecmarl.core.errors import check_shape, check_sizes

Tensors = dict[str, Tensor]  # by key, each with a leading `E`


class PaddedBox(spaces.Box):
    """A table whose entries are either `padding` or within `content_low..high`.

    The rows in use come first. Only the others start with `padding`.
    """

    def __init__(self, content_low: np.ndarray, high: np.ndarray, padding: int) -> None:
        super().__init__(np.minimum(content_low, padding), high, dtype=np.int32)
        self.content_low = content_low
        self.padding = padding


@dataclass(frozen=True, eq=False)
class Field:
    """`shape` is that of `row.NAME`. `low` and `high` are included, and broadcast to it.

    Args:
        dtype: Python's, NumPy's or torch's. It is kept as torch's.
        key: its name in `obs`, `info` and snapshots, if that is another.
        fill: what it holds at first, and if it is saved, whenever `reset` begins.
            With `None` it is not cleared between episodes. Only with NaN may it hold NaN.
        when: with `False` it is empty and shows nowhere, and the rules still compile.
    """

    shape: Any = ()  # a number or a tuple, and kept as a tuple
    dtype: Any = np.float32
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    _: KW_ONLY
    key: str | None = None
    fill: float | None = 0
    when: bool = True
    saved: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", check_sizes("a field's size", self.shape))
        if not isinstance(self.dtype, torch.dtype):
            object.__setattr__(self, "dtype", torch.from_numpy(np.empty(0, self.dtype)).dtype)
        if self._holds_nan and not self.dtype.is_floating_point:
            raise ValueError(f"a field of {self.dtype} cannot be filled with NaN")

    @property
    def _holds_nan(self) -> bool:
        return self.fill != self.fill

    def _bounds(self, shape: tuple[int, ...] | None = None) -> list[np.ndarray]:
        """In its own type. They have `shape` if that is given, and else broadcast to the field."""
        known = torch.float32 if self.dtype == torch.bfloat16 else self.dtype
        dtype = torch.empty(0, dtype=known, device="cpu").numpy().dtype
        widest: Any = (-math.inf, math.inf) if dtype.kind == "f" else (0, 1)
        if dtype.kind in "iu":
            widest = np.iinfo(dtype).min, np.iinfo(dtype).max
        low = np.asarray(widest[0] if self.low is None else self.low)
        high = np.asarray(widest[1] if self.high is None else self.high)
        if not np.all((widest[0] <= low) & (low <= high) & (high <= widest[1])):
            raise ValueError(f"{self.low}..{self.high} is no range of {dtype}")
        bounds = [low.astype(dtype), high.astype(dtype)]
        return bounds if shape is None else [np.broadcast_to(bound, shape) for bound in bounds]

    def _allows(self, values: Tensor) -> Tensor:
        if self.low is None and self.high is None:
            return (values == values) | self._holds_nan
        low, high = (torch.tensor(bound, device=values.device) for bound in self._bounds())
        is_inside = (values >= low) & (values <= high)
        return is_inside | values.isnan() if self._holds_nan else is_inside

    def _space(self) -> spaces.Space:
        return self._box(self.shape[1:])

    def _box(self, shape: tuple[int, ...]) -> spaces.Box:
        low, high = (bound.copy() for bound in self._bounds(shape))
        return spaces.Box(low, high, dtype=low.dtype.type)


class State(Field):
    """Lasts from step to step, and is in snapshots."""

    saved = True


@dataclass(frozen=True, eq=False, kw_only=True)
class Metric(Field):
    """An entry of `info`, and like a `State` unless `observe` computes it and `saved` is false.

    Args:
        per_agent: whether its first axis has a value for each agent.
        summed: it is an amount of one step, like a reward, so an episode's is the total.
    """

    per_agent: bool = False
    summed: bool = False
    saved: bool = True  # type: ignore[misc]


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Field):
    """What `observe` writes.

    Args:
        kept: with `False`, `observe` may write straight into the tensor that is returned, which
            saves a copy. It may then find the `fill` there, in place of its old values. With
            `fill=None` too, it may find anything, and must write every value.
    """

    kept: bool = True


@dataclass(frozen=True, eq=False, kw_only=True)
class Observation(Result):
    """What the agents see, by agent on the first axis. Several make a `Dict` space.

    Args:
        group: the one of `mdp`'s groups whose agents have it, if not all do.
        padding: for an int32 table, the value outside its bounds that marks an unused entry.
    """

    group: str | None = None
    padding: int | None = None

    def _allows(self, values: Tensor) -> Tensor:
        allowed = super()._allows(values)
        return allowed if self.padding is None else allowed | (values == self.padding)

    def _space(self) -> spaces.Space:
        box = self._box(self.shape[1:])
        return box if self.padding is None else PaddedBox(box.low, box.high, self.padding)


class GlobalState(Result):
    """`info["global_state"]`, for a central critic."""

    def _space(self) -> spaces.Space:
        return self._box(self.shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scratch(Field):
    """Room to work in. What one call of a rule leaves there is lost, unless it is `kept`."""

    kept: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Action(Field):
    """What the agents do, by agent on the first axis. Several make a `Dict` space.

    Args:
        group: the one of `mdp`'s groups whose agents have it, if not all do.
        mask: names a further field, `[A, choices]` flags in which `observe` says what is legal.
        clip: with `False`, and `validate=False`, it may arrive outside its bounds.
    """

    group: str | None = None
    mask: str | None = None
    clip: bool = True

    @property
    def _n_choices(self) -> int:
        """Of all its branches together. A continuous action has none."""
        if isinstance(space := self._space(), spaces.MultiDiscrete):
            return int(space.nvec.sum())
        return int(space.n) if isinstance(space, spaces.Discrete) else 0

    def _space(self) -> spaces.Space:
        if self.dtype.is_floating_point:
            return super()._space()
        if self.low is None or self.high is None:
            raise ValueError("a whole-number action needs low and high")
        low, high = (bound.astype(np.int64) for bound in self._bounds(self.shape[1:]))
        if len(self.shape) == 1:
            return spaces.Discrete(int(high - low + 1), start=int(low))
        return spaces.MultiDiscrete(high - low + 1, start=low)


def check_state(name: str, tensor: Tensor, kept: Tensor) -> None:
    check_shape(f"state[{name!r}]", tensor, kept.shape)
    if tensor.is_floating_point() and not kept.is_floating_point():
        raise TypeError(f"state[{name!r}] began as {kept.dtype}, so it cannot take {tensor.dtype}")
