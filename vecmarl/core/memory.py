"""Allocation: refusing what cannot fit, and copying results without page faults."""

import math
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from vecmarl.core.masks import on_host
from vecmarl.core.trees import Tree

_CACHE_LINE = 64
_RECYCLE_FROM_BYTES = 1 << 17  # where malloc starts to map fresh pages
_SPARES = 6


def check_fits(n_envs: int, bytes_per_env: int, device: torch.device) -> None:
    if device.type == "meta":
        return
    if device.type == "cuda":
        capacity = torch.cuda.get_device_properties(device).total_memory
    else:
        capacity = psutil.virtual_memory().total
    if n_envs * bytes_per_env > capacity:
        raise ValueError(
            f"n_envs={n_envs:,} needs about {n_envs * bytes_per_env / 2**30:,.1f} GiB of memory "
            f"({bytes_per_env:,} bytes each), and {device} has {capacity / 2**30:,.1f} GiB"
        )


def _aligned_bytes(size: int) -> np.ndarray:
    # Unlike torch, numpy asks the kernel for huge pages.
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size]


def host_zeros(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """A CPU tensor that starts on a cache line."""
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return torch.zeros(tuple(shape), dtype=dtype, device="cpu")
    return torch.from_numpy(_aligned_bytes(size)).view(dtype).view(tuple(shape))


class Recycler:
    """Hands out tensors that are the caller's, reusing the memory of those it has dropped.

    Fresh pages cost several times the copy that fills them.
    """

    def __init__(self) -> None:
        self._lent: dict[int, deque[tuple[np.ndarray, weakref.ref]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Recycler, ()

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """An uninitialised CPU tensor."""
        size = math.prod(shape) * dtype.itemsize
        if size < _RECYCLE_FROM_BYTES:
            return torch.empty(tuple(shape), dtype=dtype, device="cpu")
        lent = self._lent.setdefault(size, deque(maxlen=_SPARES))
        for position, (memory, loan) in enumerate(lent):  # noqa: B007
            if loan() is None:
                del lent[position]
                break
        else:
            memory = _aligned_bytes(size)
        # The tensor's storage keeps this view alive for as long as anything can see the memory.
        view = memory[:]
        lent.append((memory, weakref.ref(view)))
        return torch.from_numpy(view).view(dtype).view(tuple(shape))

    def copy(self, tree: Tree) -> Tree:
        if isinstance(tree, dict):
            return {key: self.copy(branch) for key, branch in tree.items()}
        if isinstance(tree, tuple):
            return tuple(self.copy(branch) for branch in tree)
        if not on_host(tree) or tree.nbytes < _RECYCLE_FROM_BYTES:
            return tree.clone(memory_format=torch.contiguous_format)
        return self.empty(tree.shape, tree.dtype).copy_(tree)
