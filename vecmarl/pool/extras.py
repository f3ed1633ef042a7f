"""What the rows say beside their records: numeric `info`, and whatever is no tensor."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from vecmarl.backends.values import widened
from vecmarl.core.reports import Report, Verbatim
from vecmarl.core.trees import Path, label, put_at
from vecmarl.pool import wire

_MAX_ENTRIES = 1024
_log = logging.getLogger("vecmarl.pool")


class Extras:
    """An entry's key is known only once it has appeared.

    What is no tensor stays with the environment until it is asked for, and packed until it is read.

    arrays: `[E, ...]`, zero in the rows whose latest `info` did not have them.
    shared: the entries that have no agent axis.
    misfits: by row, the values that their entry's array cannot take.
    reports: by row, what `HostedEnv.report` returned for its latest step or reset.
    unfetched: the rows that have something, but have not sent it.
    """

    def __init__(self, n_envs: int, unpack: Callable[[wire.Packed], Any]) -> None:
        self.tree: dict[Any, Any] = {}
        self.arrays: dict[Path, np.ndarray] = {}
        self.shared: set[Path] = set()
        self.misfits: dict[int, dict[Path, np.ndarray]] = {}
        self.reports: dict[int, wire.PackedReport] = {}
        self.unfetched: set[int] = set()
        self._n_envs, self._unpack = n_envs, unpack
        self._entries: dict[int, dict[Path, wire.Entry]] = {}
        self._warned: set[Path] = set()

    def clear(self, envs: list[int]) -> None:
        rows = ... if len(envs) == self._n_envs else envs
        for array in self.arrays.values():
            array[rows] = 0
        for env in envs if self._entries or self.reports else ():
            self._entries.pop(env, None)
            self.misfits.pop(env, None)
            self.reports.pop(env, None)
        self.unfetched.difference_update(envs)

    def write(
        self, env: int, entries: dict[Path, wire.Entry], report: wire.PackedReport | bool
    ) -> bool:
        """Returns whether an array was added or replaced."""
        if report is True:
            self.unfetched.add(env)
        elif report:
            self.reports[env] = report
        if entries:
            self._entries[env] = entries
        changed = False
        for path, ((dtype, shape, content), owners) in entries.items():
            value, before = np.ndarray(shape, dtype, content), self.arrays.get(path)
            if fault := self.make_room(path, value, owners is None):
                self.misfits.setdefault(env, {})[path] = value
                self._warn(path, fault)
            else:
                self.arrays[path][env] = value
                changed |= self.arrays[path] is not before
        return changed

    def has_unbatched(self) -> bool:
        sent = (has_more for has_more, _, _ in self.reports.values())
        return bool(self.unfetched or self.misfits or any(sent))

    def read(self, env: int) -> Report:
        _, outcome, packed = self.reports.get(env, (False, None, None))
        obs, info, whole_info = ({}, {}, {}) if packed is None else self._unpack(packed)
        entries, misfits = self._entries.get(env, {}), self.misfits.get(env, {})
        for path, value in misfits.items():
            put_at(info, path, value.copy()[()])
        verbatim = outcome and Verbatim(outcome[0], outcome[1], whole_info)
        present = {path: owners for path, (_, owners) in entries.items() if path not in misfits}
        return Report(obs, info, present, self.arrays.keys() - present.keys(), verbatim)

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
