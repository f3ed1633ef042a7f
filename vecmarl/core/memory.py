"""Allocation: refusing what cannot fit, and copying results without page faults."""

import functools
import math
import sys
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from vecmarl.core.masks import on_host
from vecmarl.core.trees import Tree, leaves, map_leaves

_CACHE_LINE = 64
_RECYCLE_FROM_BYTES = 1 << 17  # where malloc starts to map fresh pages
_SPARES = 6
_COMPILER_BYTES = 512 << 20  # of address space, with its threads


def check_fits(n_envs: int, bytes_per_env: int, device: torch.device) -> None:
    if device.type == "meta":
        return
    is_cuda = device.type == "cuda"
    capacity = (
        torch.cuda.get_device_properties(device).total_memory if is_cuda else _host_capacity()
    )
    if n_envs * bytes_per_env > capacity:
        raise ValueError(
            f"n_envs={n_envs:,} needs about {-(-n_envs * bytes_per_env // 2**30):,} GiB of memory "
            f"({bytes_per_env:,} bytes each), and {device} has {capacity / 2**30:,.1f} GiB"
        )


def _host_capacity() -> int:
    """The least of the machine's memory, a container's, and what `ulimit` has left."""
    limits, process = [psutil.virtual_memory().total], psutil.Process()
    if sys.platform == "linux":
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append(limit - taken - _COMPILER_BYTES)
        limits += _group_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return min(limits)


@functools.cache
def _group_limits(membership: Path, root: Path) -> list[int]:
    """Of this process's control group and those above it, in versions 2 and 1."""
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for part in (group, *group.parents):
            for file in (
                root / part / "memory.max",
                root / "memory" / part / "memory.limit_in_bytes",
            ):
                with suppress(OSError, ValueError):  # there is none, or it says "max"
                    limits.append(int(file.read_text()))
    return limits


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

    def release(self) -> None:
        self._lent.clear()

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

    def hand_over(self, tree: Tree, copy: bool) -> Tree:
        """Copies, or else views."""
        if not copy and torch.compiler.is_compiling():
            return tree
        return map_leaves(self._copy if copy else _alias, tree)

    def _copy(self, tensor: Tensor) -> Tensor:
        if not on_host(tensor) or tensor.nbytes < _RECYCLE_FROM_BYTES:
            return tensor.clone(memory_format=torch.contiguous_format)
        return self.empty(tensor.shape, tensor.dtype).copy_(tensor)


class Outlet:
    """Hands out results whose tensors stay put, with the work done once that can be."""

    def __init__(self, tree: Tree, copy: bool, recycler: Recycler) -> None:
        self._tree, self._copies, self._recycler = tree, copy, recycler
        self._views: list[Tensor] = []
        self._addresses: list[int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Outlet, (self._tree, self._copies, self._recycler)

    def results(self) -> Tree:
        if self._copies or torch.compiler.is_compiling():
            return self._recycler.hand_over(self._tree, self._copies)
        if [*map(Tensor.data_ptr, self._views)] != self._addresses:
            self._views = [_alias(tensor) for _, tensor in leaves(self._tree)]
            self._addresses = [*map(Tensor.data_ptr, self._views)]
        return map_leaves(functools.partial(next, iter(self._views)), self._tree)


def _alias(tensor: Tensor) -> Tensor:
    """The same memory under a storage of its own.

    Sending a tensor to another process moves its storage, which would free memory that kernels
    still point to.
    """
    return torch.from_numpy(tensor.numpy(force=True)) if tensor.is_cpu else tensor
