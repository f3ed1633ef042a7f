"""The environments' own numeric `info`, whose keys are known only once they have appeared."""

import logging
from typing import Any

import numpy as np

from vecmarl.core.trees import Path, label
from vecmarl.pool import wire

_MAX_ENTRIES = 1024
_log = logging.getLogger("vecmarl.pool")


class Extras:
    """`[E, ...]` arrays, zero in the rows whose latest `info` did not have them."""

    def __init__(self, n_envs: int) -> None:
        self.tree: dict[Any, Any] = {}
        self._n_envs = n_envs
        self._arrays: dict[Path, np.ndarray] = {}
        self._warned: set[Path] = set()

    def clear(self, envs: list[int]) -> None:
        for array in self._arrays.values():
            array[envs] = 0

    def write(self, env: int, entries: dict[Path, wire.RawArray]) -> bool:
        """Returns whether an array was added or replaced."""
        changed = False
        for path, (dtype, shape, content) in entries.items():
            value = np.ndarray(shape, dtype, content)
            array = self._arrays.get(path)
            if array is None:
                array = np.zeros((self._n_envs, *shape), value.dtype.newbyteorder("="))
            elif array.shape[1:] != shape:
                self._leave_out(path, f"its shape changed from {array.shape[1:]} to {shape}")
                continue
            elif array.dtype != value.dtype:
                array = array.astype(np.promote_types(array.dtype, value.dtype), copy=False)
            array[env] = value
            if array is not self._arrays.get(path):
                changed |= self._place(path, array)
        return changed

    def _place(self, path: Path, array: np.ndarray) -> bool:
        if path not in self._arrays and len(self._arrays) >= _MAX_ENTRIES:
            self._leave_out((), f"it has more than {_MAX_ENTRIES} entries")
            return False
        node: Any = self.tree
        for key in path[:-1]:
            node = node.setdefault(key, {}) if isinstance(node, dict) else node
        if not isinstance(node, dict) or isinstance(node.get(path[-1]), dict):
            self._leave_out(path, "it is a number at one time and a dict at another")
            return False
        node[path[-1]] = self._arrays[path] = array
        return True

    def _leave_out(self, path: Path, reason: str) -> None:
        if path not in self._warned and len(self._warned) < _MAX_ENTRIES:
            self._warned.add(path)
            _log.warning("Values of %s are left out, because %s", label("info", path), reason)
