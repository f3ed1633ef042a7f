"""A scenario's random streams, hashed in one pass instead of a dozen tensor operations."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.episodes import Rows
from vecmarl.core.kernels.compiler import kernel
from vecmarl.core.kernels.streams import derive, reset_key, step_key
from vecmarl.core.streams import RandomStreams, Shape
from vecmarl.envs.urban.kernels.draws import uniform
from vecmarl.envs.urban.rules import SCENARIO_DRAW


@kernel
def _scenario_keys(rows: np.ndarray, ledger: Rows, at_reset: bool, keys: np.ndarray) -> None:
    for row, env in enumerate(rows):
        if at_reset:
            keys[row] = derive(reset_key(ledger, env), SCENARIO_DRAW)
        else:
            keys[row] = step_key(ledger, env)


@kernel
def _draw_uniform(keys: np.ndarray, draw: int, low: float, high: float, values: np.ndarray) -> None:
    for row in range(len(keys)):
        key = derive(keys[row], draw)
        for element in range(values.shape[1]):
            values[row, element] = uniform(key, element, low, high)


class CompiledStreams(RandomStreams):
    """The same numbers as its base gives."""

    @classmethod
    def of_scenario(cls, rows: np.ndarray, ledger: Rows, at_reset: bool) -> RandomStreams:
        keys = np.empty(len(rows), np.int64)
        _scenario_keys(rows, ledger, at_reset, keys)
        return cls._from_keys(torch.from_numpy(keys))

    def uniform(
        self, shape: Shape = (), low: Tensor | float = 0.0, high: Tensor | float = 1.0
    ) -> Tensor:
        if isinstance(low, Tensor) or isinstance(high, Tensor):
            return super().uniform(shape, low, high)
        shape = (shape,) if isinstance(shape, int) else tuple(shape)
        values = np.empty((len(self._keys), math.prod(shape)), np.float32)
        _draw_uniform(*next_draw(self), float(low), float(high), values)
        return torch.from_numpy(values.reshape(len(values), *shape))


def next_draw(random: RandomStreams) -> tuple[np.ndarray, Any]:
    """The keys and the number of a draw that a kernel will make."""
    random._draws += 1
    return random._keys.numpy(), random._draws - 1
