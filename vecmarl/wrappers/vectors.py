"""For `Flatten`: how the parts of an observation are scaled and laid end to end."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.fields import PaddedBox
from vecmarl.core.kernels.kernel import Kernel, Target
from vecmarl.core.kernels.table import Column
from vecmarl.core.masks import on_host
from vecmarl.core.memory import Allocator, check_fits
from vecmarl.core.spaces import UNBOUNDED, Leaf, bounds
from vecmarl.core.trees import Tree, at
from vecmarl.wrappers.kernels import rule

_GRAIN_VALUES = 2**16
_KERNEL_DTYPES = (torch.float32, torch.int32, torch.int16, torch.int8, torch.uint8)


class _Part:
    """One leaf, as `(value - centre) / span` or one-hot."""

    def __init__(self, leaf: Leaf, start: int, device: torch.device) -> None:
        self.path, self.start = leaf.path, start
        space = leaf.space
        low, high = (bound.reshape(-1).astype(np.float64) for bound in bounds(space))
        self.padded = isinstance(space, PaddedBox)
        self.padding: int = space.padding if self.padded else 0
        self.row_size: int = space.shape[-1] if self.padded else 0
        self.one_hot = isinstance(space, (spaces.Discrete, spaces.MultiDiscrete))
        if self.one_hot:
            sizes = (high - low + 1).astype(np.int64)
            self.size = int(sizes.sum())
            self.low, self.high = np.zeros(self.size), np.ones(self.size)
            choices = [np.arange(size) + int(first) for first, size in zip(low, sizes)]
            self.choices = torch.tensor(np.concatenate(choices), device=device)
            self.branches = torch.tensor(np.repeat(np.arange(len(sizes)), sizes), device=device)
            return
        self.size = low.size
        scaled = (low > -UNBOUNDED) & (high < UNBOUNDED) & isinstance(space, spaces.Box)
        self.low, self.high = np.where(scaled, -1.0, low), np.where(scaled, 1.0, high)
        if self.padded:
            low = space.content_low.reshape(-1)
        least, most = (np.where(scaled, bound, 0).astype(np.float32) for bound in (low, high))
        centre = least if self.padded else (least + most) / 2
        span = np.maximum(most - centre, centre - least)
        self.centre = torch.tensor(centre, device=device)
        self.span = torch.tensor(np.where(span > 0, span, np.float32(1)), device=device)

    def one_hot_of(self, values: np.ndarray) -> np.ndarray:
        branches = values.reshape(*values.shape[:2], -1)
        return branches[..., self.branches.numpy()] == self.choices.numpy()

    def compute(self, values: Tensor) -> Tensor:
        values = values.reshape(*values.shape[:2], values[0, 0].numel())
        if self.one_hot:
            return (values[..., self.branches] == self.choices).float()
        scaled = (values.float() - self.centre) / self.span
        if not self.padded:
            return scaled
        unused = (values[..., :: self.row_size] == self.padding).repeat_interleave(
            self.row_size, -1
        )
        return torch.where(unused | (scaled < 0), -1.0, scaled)


class Vector:
    """The flat observations of one group of agents."""

    def __init__(self, leaves: list[Leaf], n_envs: int, device: torch.device) -> None:
        self.parts: list[_Part] = []
        self._kernels: dict[tuple[torch.dtype, ...], Kernel] = {}
        size = 0
        for leaf in leaves:
            self.parts.append(_Part(leaf, size, device))
            size += self.parts[-1].size
        with np.errstate(over="ignore"):
            low = np.concatenate([part.low for part in self.parts]).astype(np.float32)
            high = np.concatenate([part.high for part in self.parts]).astype(np.float32)
        self.space = spaces.Box(low, high, dtype=np.float32)
        n_agents = len(leaves[0].agents)
        check_fits(n_envs, 4 * n_agents * size, device)
        self.shape = n_envs, n_agents, size
        self.grain = max(1, _GRAIN_VALUES // max(n_agents * size, 1))

    def of(self, obs: Tree, allocator: Allocator) -> Tensor:
        """On a CPU a kernel writes it, which for a padded table is several times as fast."""
        leaves = [at(obs, part.path) for part in self.parts]
        if not on_host(leaves[0]) or leaves[0].shape[:2] != self.shape[:2]:
            return torch.cat([part.compute(leaf) for part, leaf in zip(self.parts, leaves)], -1)
        flat, sources = allocator.empty(self.shape, torch.float32), {}
        for number, (part, values) in enumerate(zip(self.parts, leaves)):
            if part.one_hot:
                flat.numpy()[..., part.start : part.start + part.size] = part.one_hot_of(
                    values.numpy()
                )
                continue
            if values.dtype not in _KERNEL_DTYPES:
                values = torch.from_numpy(values.numpy(force=True).astype(np.float32))
            sources[f"part_{number}"] = values.contiguous().view(*flat.shape[:2], part.size)
        if sources:
            types = tuple(source.dtype for source in sources.values())
            if types not in self._kernels:
                self._kernels[types] = self._kernel({**sources, "flat": flat})
            self._kernels[types].run(np.arange(len(flat)), flat=flat, **sources)
        return flat

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kernels": {}}  # they hold addresses

    def _kernel(self, tensors: dict[str, Tensor]) -> Kernel:
        scaled = {n: part for n, part in enumerate(self.parts) if not part.one_hot}
        config = {f"scales_{n}": torch.stack([p.centre, p.span]) for n, p in scaled.items()}
        layout = [[part.start, part.row_size, part.padding] for part in self.parts]
        row = {name: Column(tensor) for name, tensor in tensors.items()}
        return Kernel(rule([*scaled]), {**config, "layout": layout}, row, Target(grain=self.grain))
