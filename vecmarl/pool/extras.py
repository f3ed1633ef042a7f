"""The environments' own numeric `info`, whose keys are known only once they have appeared."""

import logging
from typing import Any

import numpy as np

from vecmarl.backends.values import widened
from vecmarl.core.trees import Path, label
from vecmarl.pool import wire

_MAX_ENTRIES = 1024
_log = logging.getLogger("vecmarl.pool")


class Extras:
    """`[E, ...]` arrays, zero in the rows whose latest `info` did not have them.

    shared: the entries that have no agent axis.
    misfits: by row, the values that their entry's array cannot take.
    """

    def __init__(self, n_envs: int) -> None:
        self.tree: dict[Any, Any] = {}
        self.arrays: dict[Path, np.ndarray] = {}
        self.shared: set[Path] = set()
        self.misfits: dict[int, dict[Path, np.ndarray]] = {}
        self._n_envs = n_envs
        self._reported: dict[int, dict[Path, wire.Entry]] = {}
        self._warned: set[Path] = set()

    def clear(self, envs: list[int]) -> None:
        if self._reported:
            rows = ... if len(envs) == self._n_envs else envs
            for array in self.arrays.values():
                array[rows] = 0
            for env in envs:
                self._reported.pop(env, None)
                self.misfits.pop(env, None)

    def write(self, env: int, entries: dict[Path, wire.Entry]) -> bool:
        """Returns whether an array was added or replaced."""
        changed, self._reported[env] = False, entries
        for path, ((dtype, shape, content), owners) in entries.items():
            value, before = np.ndarray(shape, dtype, content), self.arrays.get(path)
            if fault := self.make_room(path, value, owners is None):
                self.misfits.setdefault(env, {})[path] = value
                self._warn(path, fault)
            else:
                self.arrays[path][env] = value
                changed |= self.arrays[path] is not before
        return changed

    def present(self, env: int) -> dict[Path, list[int] | None]:
        """The entries that a row has reported, and by which agents."""
        entries, misfits = self._reported.get(env, {}), self.misfits.get(env, ())
        return {path: owners for path, (_, owners) in entries.items() if path not in misfits}

    def make_room(self, path: Path, value: np.ndarray, is_shared: bool) -> str:
        """Sees that the entry can take one row's `value`, or says why it cannot."""
        kept = self.arrays.get(path)
        if kept is None:
            if len(self.arrays) >= _MAX_ENTRIES:
                return f"info has more than {_MAX_ENTRIES} entries"
            fault = self._place(path, np.zeros((self._n_envs, *value.shape), value.dtype.name))
            if is_shared and not fault:
                self.shared.add(path)
            return fault
        if is_shared != (path in self.shared):
            return "it comes by agent at one time and for all at another"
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
