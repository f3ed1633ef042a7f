"""The snapshot format: a flat dict of `[E, ...]` tensors, stamped and checked before use."""

import hashlib
import json
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import MISSING, is_dataclass
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vecmarl.core import settings
from vecmarl.core.episodes import EpisodeTable
from vecmarl.core.fields import Tensors
from vecmarl.core.masks import as_tensor
from vecmarl.core.options import default_options


def fingerprint(configuration: object) -> int:
    """64 bits that stand for JSON-like data with arrays in it, on any machine and release."""

    def describe(value: Any) -> Any:
        if is_dataclass(value) or isinstance(value, (Enum, PurePath)):
            return vars(value) if is_dataclass(value) else str(value)
        array = value.cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)
        if array.dtype == object:
            raise TypeError(f"a configuration holds numbers, text and arrays, not {value!r:.80}")
        if array.ndim == 0:
            return array.item()
        return [array.shape, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()]

    text = json.dumps(configuration, sort_keys=True, default=describe)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little", signed=True)


class Stamps:
    """What a snapshot's maker must share.

    Args:
        configuration: numbers, text and arrays, in dicts and lists.
        config: a dataclass. Each option of it has a stamp of its own, so that a snapshot from
            before an option existed opens while that has its default.
        covered: those of its options that `configuration` stands for.
        older: other configurations that are accepted too.
    """

    def __init__(
        self,
        configuration: object,
        config: object = None,
        covered: Container[str] = (),
        older: Sequence[object] = (),
    ) -> None:
        usual = {} if config is None else settings.defaults_of(config)
        cosmetic = () if config is None else settings.cosmetic_of(config)
        own = [name for name in usual if name not in covered and name not in cosmetic]
        self._older, self._own = older, {name: fingerprint(getattr(config, name)) for name in own}
        self._defaults = {n: usual[n] is not MISSING and fingerprint(usual[n]) for n in own}
        self.written = {"configuration": fingerprint(configuration)}
        self.written.update({f"setting.{name}": stamp for name, stamp in self._own.items()})

    def differences(self, snapshot: Tensors, like: Tensor) -> Iterator[tuple[str, Tensor]]:
        stamp = entry(snapshot, "configuration", like)
        differs = stamp != self.written["configuration"]
        for older in self._older if not stamp.is_meta and differs.any() else ():
            differs &= stamp != fingerprint(older)
        yield "options", differs
        for name, ours in self._own.items():
            if f"setting.{name}" in snapshot:
                yield repr(name), entry(snapshot, f"setting.{name}", like) != ours
            elif self._defaults[name] != ours:
                yield f"{name!r}, which is its default", like == like


class Format(NamedTuple):
    """One environment's snapshots.

    migrate: turns the state of a version into that of the next.
    conditions: gives by name the `[E, ...]` flags that must hold for a state and its clocks.
    """

    stamps: Stamps
    version: int = 1
    migrate: Any = None
    conditions: Callable[[Tensors, Tensor], Tensors] | None = None

    def write(self, episodes: EpisodeTable, state: Tensors) -> Tensors:
        if self.conditions:
            for name, holds in self.conditions(state, episodes.rows.clock).items():
                require_savable(name, holds)
        stamps = {"version": self.version, **self.stamps.written}
        return {
            **{name: torch.full_like(episodes.rows.key, value) for name, value in stamps.items()},
            **{name: tensor.clone() for name, tensor in episodes.tensors().items()},
            **{f"state.{name}": tensor.clone() for name, tensor in state.items()},
        }

    def read(
        self, snapshot: Tensors, episodes: EpisodeTable, state: Tensors, mask: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        """Each tensor that the snapshot replaces, with its saved values, once those are sound."""
        snapshot = self._up_to_date(snapshot, episodes.rows.key, mask)
        for name, values in default_options(episodes.declared, len(mask), mask.device).items():
            snapshot.setdefault(f"option.{name}", values)  # if it is from before that option
        live = {**episodes.tensors(), **{f"state.{name}": state[name] for name in state}}
        saved = {name: entry(snapshot, name, like) for name, like in live.items()}
        clock, running = saved["clock"], saved["running"].long()
        require("clock", (clock >= 0) & (clock <= episodes.horizon - running), mask)
        require("running", running + saved["absorbing"] + saved["truncated"] <= 1, mask)
        require("index", saved["index"] >= 0, mask)
        for name, option in episodes.declared.items():
            require(f"option.{name}", option._allows(saved[f"option.{name}"]), mask)
        if self.conditions:
            fields = {name: saved[f"state.{name}"] for name in state}
            for name, holds in self.conditions(fields, clock).items():
                require(name, holds, mask)
        return [(live[name], saved[name]) for name in live]

    def _up_to_date(self, snapshot: Tensors, like: Tensor, mask: Tensor) -> Tensors:
        """In this version's form, unless it comes from a later one or another configuration."""
        versions = entry(snapshot, "version", like)
        version = self.version if (row := first_fault(mask, mask)) is None else int(versions[row])
        if not 1 <= version <= self.version:
            raise ValueError(
                f"the snapshot has format version {version}, "
                f"and this environment reads up to version {self.version}"
            )
        require("version", versions == version, mask)
        for what, differs in self.stamps.differences(snapshot, like):
            if (row := first_fault(differs, mask)) is not None:
                raise ValueError(
                    f"row {row} of the snapshot comes from another configuration: make the "
                    f"environment with the same {what} (n_envs, seed, engine and device may differ)"
                )
        for older in range(version, self.version):
            names = [name for name in snapshot if name.startswith("state.")]
            old = {name.removeprefix("state."): as_tensor(name, snapshot[name]) for name in names}
            new = {f"state.{name}": value for name, value in self.migrate(older, old).items()}
            snapshot = {**{name: snapshot[name] for name in snapshot.keys() - names}, **new}
        return dict(snapshot)


def entry(snapshot: object, name: str, like: Tensor) -> Tensor:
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
        raise ValueError(
            f"the snapshot is damaged: {name!r} is impossible in row {env}, "
            "as it is NaN or outside its bounds"
        )


def require_savable(name: str, sound: Tensor) -> None:
    """A snapshot that `require` would refuse is never made."""
    if not (sound.is_meta or torch.compiler.is_compiling() or sound.all()):
        row, *index = (~sound).nonzero()[0].tolist()
        raise ValueError(
            f"this state cannot be saved, as it could not be opened again: in environment {row}, "
            f"{name}{index or ''} is NaN or outside its bounds. Widen those, or mend what writes it"
        )


def first_fault(faults: Tensor, mask: Tensor) -> int | None:
    if mask.is_meta or faults.numel() == 0:
        return None
    rows = (faults.reshape(len(mask), -1).any(1) & mask).nonzero()
    return int(rows[0]) if len(rows) else None
