"""The snapshot format: a flat dict of `[E, ...]` tensors, stamped and checked before use."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.masks import as_tensor

FORMAT_VERSION = 1


def fingerprint(configuration: Any) -> int:
    """64 bits that stand for JSON-like data with arrays in it, on any machine and release."""

    def describe(value: Any) -> Any:
        array = value.cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)
        if array.dtype == object:
            raise TypeError(f"a configuration holds numbers, text and arrays, not {value!r:.80}")
        if array.ndim == 0:
            return array.item()
        return [array.shape, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()]

    text = json.dumps(configuration, sort_keys=True, default=describe)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little", signed=True)


def write(live: Mapping[str, Tensor], configuration: int) -> dict[str, Tensor]:
    stamps = {"version": FORMAT_VERSION, "configuration": configuration}
    return {
        **{name: torch.full_like(live["key"], value) for name, value in stamps.items()},
        **{name: tensor.clone() for name, tensor in live.items()},
    }


def read(
    snapshot: Any, live: Mapping[str, Tensor], configuration: int, mask: Tensor
) -> dict[str, Tensor]:
    """The entries that match `live`, on its device. Those of wrappers are passed over."""
    version = entry(snapshot, "version", live["key"])
    if (env := first_fault(version != FORMAT_VERSION, mask)) is not None:
        raise ValueError(
            f"the snapshot has format version {int(version[env])}, "
            f"and this release of vecmarl reads version {FORMAT_VERSION}"
        )
    stamp = entry(snapshot, "configuration", live["key"])
    if (env := first_fault(stamp != configuration, mask)) is not None:
        raise ValueError(
            f"row {env} of the snapshot comes from another configuration: make the environment "
            "with the same options (n_envs, seed, engine and device may differ)"
        )
    return {name: entry(snapshot, name, like) for name, like in live.items()}


def entry(snapshot: Any, name: str, like: Tensor) -> Tensor:
    if not isinstance(snapshot, Mapping):
        raise TypeError(f"state must be a dict from snapshot(), got {type(snapshot).__name__}")
    if name not in snapshot:
        raise ValueError(f"the snapshot has no {name!r}: pass all that snapshot() returned")
    tensor = as_tensor(f"snapshot[{name!r}]", snapshot[name])
    if tensor.shape != like.shape or tensor.dtype != like.dtype:
        raise ValueError(
            f"snapshot[{name!r}] must be {like.dtype} {tuple(like.shape)}, with a row for each "
            f"environment, got {tensor.dtype} {tuple(tensor.shape)}. "
            "To choose rows, use {k: v[index] for k, v in snapshot.items()}"
        )
    return tensor.to(like.device)


def require(name: str, sound: Tensor, mask: Tensor) -> None:
    """Refuses a snapshot unless `sound` is true throughout its masked rows."""
    if (env := first_fault(~sound, mask)) is not None:
        raise ValueError(f"the snapshot is damaged: {name!r} is impossible in row {env}")


def first_fault(faults: Tensor, mask: Tensor) -> int | None:
    if mask.is_meta or faults.numel() == 0:
        return None
    rows = (faults.reshape(len(mask), -1).any(1) & mask).nonzero()
    return int(rows[0]) if len(rows) else None
