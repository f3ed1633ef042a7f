"""What a reset tells each environment: its seed, its options and its initial state."""

import hashlib
import numbers
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from vecmarl.backends.spec import Spec
from vecmarl.core.errors import check_number, unknown_name
from vecmarl.core.masks import as_tensor
from vecmarl.core.reports import WholeOptions
from vecmarl.pool import wire


def episode_seed(key: int, episode: int) -> int:
    """31 bits, which every simulator accepts."""
    digest = hashlib.blake2b(struct.pack("<qq", key, episode), digest_size=4).digest()
    return int.from_bytes(digest, "little") >> 1


class ResetOptions:
    """Each row's options, which hold until they are changed."""

    def __init__(self, spec: Spec, n_envs: int, pack: Callable[[Any], wire.Packed]) -> None:
        self._spec, self._n_envs, self._pack = spec, n_envs, pack
        self._options: dict[int, dict[str, Any]] = {}
        self._packed: dict[int, wire.Packed] = {}

    def update(
        self, envs: list[int], options: Mapping[str, Any] | None, state: object
    ) -> Mapping[int, wire.Packed]:
        """The packed `(options, state)` of those rows that have any. Bad input changes nothing."""
        if options is None and state is None:
            return self._packed
        given = self._per_row({} if options is None else options)
        states = None if state is None else self._states(state)
        held = {env: {**self._options.get(env, {}), **self._pick(given, env)} for env in envs}
        packed = {env: self._pack((held[env], None)) for env in envs if held[env]}
        if not isinstance(options, WholeOptions) or options.holds:
            self._options.update(held)
            self._packed.update(packed)
        if states is None:
            return packed
        return {env: self._pack((held[env], np.array(states[env]))) for env in envs}

    def _per_row(self, options: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(options, Mapping):
            raise TypeError(f"options must be a dict of names to values, got {options!r:.80}")
        if isinstance(options, WholeOptions) and self._spec.options == "any":
            return {name: [value] * self._n_envs for name, value in options.items()}
        columns = {}
        for name, value in options.items():
            if self._spec.options == "none" or not isinstance(name, str):
                raise ValueError(unknown_name("option", name, []))
            if isinstance(value, torch.Tensor):
                value = value.numpy(force=True)
            if isinstance(value, np.ndarray):
                value = value.item() if value.ndim == 0 else value.copy()
            is_column = isinstance(value, (list, tuple, np.ndarray)) and len(value) == self._n_envs
            columns[name] = value if is_column else [value] * self._n_envs
        return columns

    def _pick(self, columns: dict[str, Any], env: int) -> dict[str, Any]:
        picked = {name: column[env] for name, column in columns.items()}
        for name, value in picked.items():
            if isinstance(value, np.generic) and isinstance(value, numbers.Number):
                picked[name] = value.item()
            if self._spec.options == "numbers":
                check_number(f"option {name!r} of environment {env}", value)
        return picked

    def _states(self, state: object) -> np.ndarray:
        if not self._spec.initial_states or isinstance(state, Mapping):
            raise ValueError(
                "a pool has no snapshots, and state= is only for the initial states of MushroomRL "
                "environments. Choose episodes with seeds= or options="
            )
        states = as_tensor("state", state).numpy(force=True)
        if states.shape[:1] != (self._n_envs,):
            raise ValueError(
                f"state must have a row for each of {self._n_envs} environments, "
                f"got shape {states.shape}"
            )
        is_like_obs = states.shape[1:] == (1, *self._spec.observation.shape)
        return states[:, 0] if is_like_obs else states
