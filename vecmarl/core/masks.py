"""Environment masks and the other per-row arguments."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

EnvMask = Tensor | np.ndarray | Sequence[bool] | None  # `None` is all rows
Seeds = Tensor | np.ndarray | Sequence[int]


def as_tensor(name: str, value: object) -> Tensor:
    """A tensor for a tensor, array, list or number, sharing memory where it can."""
    if isinstance(value, Tensor):
        return value.detach() if value.requires_grad else value
    try:
        if isinstance(value, (list, tuple)) and value and isinstance(value[0], Tensor):
            return torch.stack([as_tensor(name, item) for item in value])
        array = np.asarray(value)
        if array.dtype.kind == "u" and array.itemsize > 1:  # torch has few operators for these
            array = np.minimum(array.astype(np.uint64), np.uint64(2**63 - 1)).astype(np.int64)
        return torch.from_numpy(np.require(array, requirements=("C", "W")))
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(
            f"{name} must be a tensor, an array or a regular list of numbers, got {value!r:.80}"
        ) from None


def as_mask(env_mask: EnvMask, n_envs: int, device: torch.device) -> Tensor:
    """`[E]` booleans on `device`. The result may share memory with the argument."""
    if env_mask is None:
        return torch.ones(n_envs, dtype=torch.bool, device=device)
    mask = as_tensor("env_mask", env_mask)
    if mask.dtype != torch.bool:
        raise TypeError(
            f"env_mask must be {n_envs} booleans, got {mask.dtype}. "
            "To select environments by index, set those entries of a boolean mask"
        )
    if mask.shape != (n_envs,):
        raise ValueError(f"env_mask must have shape ({n_envs},), got {tuple(mask.shape)}")
    return mask if mask.device == device else mask.to(device)


def as_seeds(seeds: Seeds, n_envs: int, device: torch.device) -> Tensor:
    """`[E]` int64 on `device`. Seeds of 2**63 and over keep their 64 bits."""
    if isinstance(seeds, np.ndarray) and seeds.dtype == np.uint64:
        seeds = seeds.astype(np.int64)
    elif isinstance(seeds, (list, tuple)):
        seeds = [s - 2**64 if isinstance(s, int) and 2**63 <= s < 2**64 else s for s in seeds]
    tensor = as_tensor("seeds", seeds)
    if not is_integer(tensor):
        raise TypeError(f"seeds must be {n_envs} integers of 64 bits, got {tensor.dtype}")
    if tensor.shape != (n_envs,):
        raise ValueError(
            f"seeds must have shape ({n_envs},), one for each environment, "
            f"got {tuple(tensor.shape)}"
        )
    return tensor.to(device, torch.int64)


def is_integer(tensor: Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)


def on_host(tensor: Tensor) -> bool:
    """Whether the values can be read for free, which allows numpy's cheaper small operations."""
    return tensor.is_cpu and not torch.compiler.is_compiling()


def all_true(flags: np.ndarray) -> bool:
    """`flags.all()`, without the cost of starting a numpy reduction."""
    return 0 not in flags.tobytes()


def select(mask: Tensor, chosen: Tensor, others: Tensor) -> Tensor:
    """`torch.where`, with `mask` over the leading axes."""
    trailing = max(chosen.ndim, others.ndim) - mask.ndim
    return torch.where(mask.reshape(*mask.shape, *[1] * trailing), chosen, others)


def assign(target: Tensor, mask: Tensor, source: Tensor) -> None:
    """Writes the masked rows in place, with no host sync."""
    if on_host(target) and all_true(mask.numpy()):
        np.copyto(target.numpy(), source.numpy(), "unsafe")
    else:
        target.copy_(select(mask, source, target))


@contextmanager
def restoring(*tensors: Tensor) -> Iterator[None]:
    """After the block, these hold what they hold now."""
    before = [tensor.clone() for tensor in tensors]
    try:
        yield
    finally:
        for tensor, values in zip(tensors, before):
            tensor.copy_(values)
