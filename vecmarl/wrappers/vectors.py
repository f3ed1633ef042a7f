"""For `Flatten`: how the parts of an observation are scaled and laid end to end."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.fused import EVERY_ROW
from vecmarl.core.memory import check_fits, host_zeros
from vecmarl.core.spaces import UNBOUNDED, Leaf, PaddedBox, bounds
from vecmarl.core.trees import Path, Tree, at

_GRAIN_VALUES = 2**16
_KERNEL_DTYPES = (torch.float32, torch.int32, torch.uint8)


class _Part:
    """One leaf, as `(value - centre) / span` or one-hot."""

    def __init__(self, leaf: Leaf, start: int, device: torch.device) -> None:
        self.path, self.start = leaf.path, start
        space = leaf.space
        low, high = (bound.reshape(-1).astype(np.float64) for bound in bounds(space))
        self.padded = isinstance(space, PaddedBox)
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
        if self.padded:
            self.padding, self.row_size = space.padding, space.shape[-1]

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
        if device.type == "cpu":
            self.flat = host_zeros((n_envs, n_agents, size), torch.float32).fill_(-1.0)
            self.everything = torch.full((n_envs, n_agents), EVERY_ROW, device=device)
            self.grain = max(1, _GRAIN_VALUES // max(n_agents * size, 1))

    def compute(self, obs: Tree) -> Tensor:
        return torch.cat([part.compute(at(obs, part.path)) for part in self.parts], -1)

    def update(self, obs: Tree, rows: np.ndarray, changed: dict[Path, Tensor]) -> Tensor:
        """`compute` on a CPU, for these rows, and in them the tables' `changed` rows if given.

        The result is reused.
        """
        from vecmarl.core.kernels.threads import spread
        from vecmarl.wrappers import kernels

        flat = self.flat.numpy()
        for part in self.parts if len(rows) else ():
            values = at(obs, part.path)
            if part.one_hot:
                flat[rows, :, part.start : part.start + part.size] = part.compute(values[rows])
                continue
            if values.dtype not in _KERNEL_DTYPES:
                values = values.float()
            source = values.contiguous().numpy().reshape(*flat.shape[:2], part.size)
            common = (source, part.centre.numpy(), part.span.numpy(), flat, part.start)
            if part.padded:
                table = (
                    part.row_size,
                    part.padding,
                    changed.get(part.path, self.everything).numpy(),
                )
                spread(kernels.scale_table, self.grain, rows, *common, *table)
            else:
                spread(kernels.scale, self.grain, rows, *common)
        return self.flat
