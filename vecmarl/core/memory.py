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
from vecmarl.core.trees import Tree, map_leaves

_CACHE_LINE = 64
RECYCLE_FROM_BYTES = 1 << 17  # where malloc starts to map fresh pages
_SPARES = 6
_COMPILER_BYTES = 512 << 20  # of address space, with its threads


def check_fits(count: int, bytes_each: int, device: torch.device, what: str = "") -> None:
    """`what` names the arguments that ask for so much, if that is not `n_envs` alone."""
    if device.type == "meta":
        return
    is_cuda = device.type == "cuda"
    capacity = (
        torch.cuda.get_device_properties(device).total_memory if is_cuda else _host_capacity()
    )
    if count * bytes_each > capacity:
        raise ValueError(
            f"{what or f'n_envs={count:,}'} needs about {-(-count * bytes_each // 2**30):,} GiB of "
            f"memory ({bytes_each:,} bytes each), and {device} has {capacity / 2**30:,.1f} GiB"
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
            for file in (part / "memory.max", "memory" / part / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):  # there is none, or it says "max"
                    limits.append(int((root / file).read_text()))
    return limits


def _aligned_bytes(size: int) -> np.ndarray:
    # Unlike torch, numpy asks the kernel for huge pages.
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size]


def zeros(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """On a CPU, it starts on a cache line."""
    size = math.prod(shape) * dtype.itemsize
    if size == 0 or device.type != "cpu":
        return torch.zeros(tuple(shape), dtype=dtype, device=device)
    return torch.from_numpy(_aligned_bytes(size)).view(dtype).view(tuple(shape))


@functools.cache
def _numpy_type(dtype: torch.dtype) -> np.dtype:
    return torch.empty(0, dtype=dtype, device="cpu").numpy().dtype


def copy_of(tensor: Tensor) -> Tensor:
    """Through numpy where it can: torch's threads would wait for each other on a busy machine."""
    if _has_array(tensor):
        return torch.from_numpy(tensor.numpy().copy())
    return tensor.clone(memory_format=torch.contiguous_format)


def _has_array(tensor: Tensor) -> bool:
    return on_host(tensor) and suits_numpy(tensor)


def suits_numpy(tensor: Tensor) -> bool:
    return tensor.is_cpu and not tensor.requires_grad and tensor.dtype != torch.bfloat16


class Allocator:
    """Hands out tensors that are the caller's, reusing the memory of those it has dropped.

    Fresh pages cost several times the copy that fills them.
    """

    def __init__(self) -> None:
        self._lent: dict[tuple[Any, ...], deque[tuple[np.ndarray, weakref.ref]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Allocator, ()

    def release(self) -> None:
        self._lent.clear()

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """An uninitialised CPU tensor."""
        if (size := math.prod(shape) * dtype.itemsize) < RECYCLE_FROM_BYTES:
            return torch.from_numpy(np.empty(shape, _numpy_type(dtype)))
        if (lent := self._lent.get((shape, dtype))) is None:
            lent = self._lent[shape, dtype] = deque(maxlen=_SPARES)
        for position, (memory, loan) in enumerate(lent):  # noqa: B007
            if loan() is None:
                del lent[position]
                break
        else:
            memory = _aligned_bytes(size).view(_numpy_type(dtype)).reshape(shape)
        # The tensor keeps this view alive for as long as anything can see its memory.
        view = memory.view()
        lent.appendleft((memory, weakref.ref(view)))  # the latest is likeliest to be in a cache
        return torch.from_numpy(view)

    def hand_over(self, tree: Tree, copy: bool) -> Tree:
        """Copies, or else views."""
        if not copy and torch.compiler.is_compiling():
            return tree
        return map_leaves(self.copy if copy else alias, tree)

    def copy(self, tensor: Tensor) -> Tensor:
        if not _has_array(tensor) or tensor.nbytes < RECYCLE_FROM_BYTES:
            return copy_of(tensor)
        copy = self.empty(tensor.shape, tensor.dtype)
        np.copyto(copy.numpy(), tensor.numpy())
        return copy


def alias(tensor: Tensor) -> Tensor:
    """The same memory under a storage of its own.

    Sending a tensor to another process moves its storage, which would free memory that kernels
    still point to.
    """
    return torch.from_numpy(tensor.numpy(force=True)) if tensor.is_cpu else tensor
