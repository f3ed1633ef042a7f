"""What a scenario's tensor hooks see between the stages of the compiled rules."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.engine import State
from vecmarl.core.errors import check_shape
from vecmarl.core.masks import assign
from vecmarl.core.rule_engine import RuleEngine
from vecmarl.core.streams import RandomStreams, Shape, next_draw, streams_of
from vecmarl.envs.urban.kernels import draws, rays
from vecmarl.envs.urban.rules import Rules
from vecmarl.envs.urban.world import World


class MaskedRows(World):
    """On a GPU: hooks read all rows, and only the masked ones take what they return."""

    def __init__(self, engine: RuleEngine, rules: Rules, rows: Any) -> None:
        super().__init__(engine.state, rules.config, rules.volume, rules.cities)
        self._engine, self._rules, self._rows = engine, rules, rows
        self._are_all = len(rows) == len(engine.reward)

    def streams(self) -> RandomStreams:
        return streams_of(self._engine.tensors["key"])

    def read(self, tensor: Tensor) -> Tensor:
        return tensor

    def write(self, name: str, target: Tensor, values: Tensor) -> None:
        check_shape(name, values, (len(self._rows), *target.shape[1:]))
        self._put(target, values.detach())

    def keep(self, hook: str, changes: State) -> None:
        changes = self._rules.accept(hook, changes, self._rules.own)
        if self._are_all:  # an old entry may come back under another name: copy before any write
            live = {tensor.untyped_storage().data_ptr() for tensor in self._state.values()}
            changes = {
                name: values.clone() if values.untyped_storage().data_ptr() in live else values
                for name, values in changes.items()
            }
        for name, values in changes.items():
            self.write(f"state[{name!r}]", self._state[name], values)

    def _put(self, target: Tensor, values: Tensor) -> None:
        assign(target, self._rows, values.to(target.dtype))


class ListedRows(MaskedRows):
    """On a CPU: hooks read the listed rows alone. If those are all, nothing is copied."""

    def __getitem__(self, name: str) -> Tensor:
        return self.read(self._state[name])

    def streams(self) -> RandomStreams:
        return _Streams(self.read(self._engine.tensors["key"]), self._engine)

    def line_of_sight(self, start: Tensor, end: Tensor) -> Tensor:
        own = rays.segments(len(self._rows), self.volume.clamp(start), self.volume.clamp(end))
        self._engine.run(rays.trace, self._rows, own)
        return own["clear"]

    def street_points(self, random: RandomStreams, count: int) -> Tensor:
        keys, draw = next_draw(random)
        if len(keys) != len(self._rows):
            raise ValueError("street_points needs the streams that the hook was given, or a fork")
        own = {"keys": keys, "drawn": _floats(len(keys), count, 2)}
        self._engine.run(draws.street_points, self._rows, own, draw=draw)
        return own["drawn"]

    def read(self, tensor: Tensor) -> Tensor:
        return tensor if self._are_all else torch.from_numpy(tensor.numpy().take(self._rows, 0))

    def _put(self, target: Tensor, values: Tensor) -> None:
        target.numpy()[slice(None) if self._are_all else self._rows] = values.numpy(force=True)


class _Streams(RandomStreams):
    """The same numbers, hashed in one pass instead of a dozen tensor operations."""

    def __init__(self, keys: Tensor, engine: RuleEngine) -> None:
        self._keys, self._draws, self._engine = keys, 0, engine

    def fork(self) -> RandomStreams:
        return _Streams(self._next_keys(), self._engine)

    def uniform(
        self, shape: Shape = (), low: Tensor | float = 0.0, high: Tensor | float = 1.0
    ) -> Tensor:
        if isinstance(low, Tensor) or isinstance(high, Tensor):
            return super().uniform(shape, low, high)
        shape, (keys, draw) = (shape,) if isinstance(shape, int) else tuple(shape), next_draw(self)
        own = {"keys": keys, "drawn": _floats(len(keys), math.prod(shape))}
        limits = {"low": float(low), "high": float(high)}
        self._engine.run(draws.uniform, np.arange(len(keys)), own, draw=draw, **limits)
        return own["drawn"].view(len(keys), *shape)


def _floats(*shape: int) -> Tensor:
    return torch.from_numpy(np.empty(shape, np.float32))
