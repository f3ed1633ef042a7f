"""The environments' own numeric `info`, whose keys are known only once they have appeared."""

import logging
from collections.abc import Set
from typing import Any

import numpy as np

from vecmarl.backends.values import widened
from vecmarl.core.trees import Path, label
from vecmarl.pool import wire

_MAX_ENTRIES = 1024
_log = logging.getLogger("vecmarl.pool")


class Extras:
    """`[E, ...]` arrays, zero in the rows whose latest `info` did not have them.

    misfits: by row, the values that their entry's array cannot take.
    """

    def __init__(self, n_envs: int) -> None:
        self.tree: dict[Any, Any] = {}
        self.arrays: dict[Path, np.ndarray] = {}
        self.misfits: dict[int, dict[Path, np.ndarray]] = {}
        self._n_envs = n_envs
        self._reported: dict[int, Set[Path]] = {}
        self._warned: set[Path] = set()

    def clear(self, envs: list[int]) -> None:
        if self._reported:
            rows = ... if len(envs) == self._n_envs else envs
            for array in self.arrays.values():
                array[rows] = 0
            for env in envs:
                self._reported.pop(env, None)
                self.misfits.pop(env, None)

    def write(self, env: int, entries: dict[Path, wire.RawArray]) -> bool:
        """Returns whether an array was added or replaced."""
        changed, self._reported[env] = False, entries.keys()
        for path, (dtype, shape, content) in entries.items():
            value, before = np.ndarray(shape, dtype, content), self.arrays.get(path)
            if fault := self.make_room(path, value):
                self.misfits.setdefault(env, {})[path] = value
                self._warn(path, fault)
            else:
                self.arrays[path][env] = value
                changed |= self.arrays[path] is not before
        return changed

    def present(self, env: int) -> Set[Path]:
        return self._reported.get(env, frozenset()) - set(self.misfits.get(env, ()))

    def make_room(self, path: Path, value: np.ndarray) -> str:
        """Sees that the entry can take one row's `value`, or says why it cannot."""
        kept = self.arrays.get(path)
        if kept is None:
            if len(self.arrays) >= _MAX_ENTRIES:
                return f"info has more than {_MAX_ENTRIES} entries"
            return self._place(path, np.zeros((self._n_envs, *value.shape), value.dtype.name))
        if kept.shape[1:] != value.shape:
            return f"its shape changed from {kept.shape[1:]} to {value.shape}"
        array = widened(kept, value)
        if array is None:
            return f"no type holds its {kept.dtype} and its {value.dtype} exactly"
        return "" if array is kept else self._place(path, array)

    def _place(self, path: Path, array: np.ndarray) -> str:
        node: Any = self.tree
        for key in path[:-1]:
            node = node.setdefault(key, {}) if isinstance(node, dict) else node
        if not isinstance(node, dict) or isinstance(node.get(path[-1]), dict):
            return "it is a number at one time and a dict at another"
        node[path[-1]] = self.arrays[path] = array
        return ""

    def _warn(self, path: Path, reason: str) -> None:
        if path not in self._warned and len(self._warned) < 16:
            self._warned.add(path)
            _log.warning("Values of %s go to env.unbatched, as %s", label("info", path), reason)
