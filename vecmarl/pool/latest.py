"""The parent's own copy of every row, and the tensors that it hands out.

Workers write to shared memory, and a record is copied here only once it is answered for. So a
row that is in flight, or whose worker died in mid-write, still shows its last good result.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from vecmarl.backends.table import Tables
from vecmarl.core.episodes import Rows
from vecmarl.core.mdp_info import MDPInfo
from vecmarl.core.memory import Allocator
from vecmarl.core.reports import EVENTS
from vecmarl.core.trees import Tree, map_leaves
from vecmarl.pool import wire
from vecmarl.pool.describe import to_device
from vecmarl.pool.extras import Extras

_SMALL_BYTES = 1 << 17


class LatestResults:
    def __init__(
        self,
        tables: Tables,
        memory: memoryview,
        rows: Rows,
        mdp: MDPInfo,
        copy: bool,
        unpack: Callable[[Any], Any],
    ) -> None:
        self._n_envs = n_envs = len(rows.key)
        self._rows, self._device, self._copies = rows, mdp.device, copy
        self._metrics, mdp.metrics.grows = mdp.metrics, True
        self._size = tables.results.size
        self._staged, actions = tables.split(memory)
        self._shown = memoryview(tables.results.blank() * n_envs)
        self.actions = tables.actions.arrays(actions)
        self.staged_info = tables.results.arrays(self._staged)["info"]
        self.shown = tables.results.arrays(self._shown)
        self.failed = np.zeros(n_envs, bool)
        # The action masks as tensors, once some environment has given one.
        self.action_mask: Tree = None
        info = self.shown["info"]
        self._events = [self.shown["reward"], *(info[name] for name in EVENTS if name in info)]
        self.extras = Extras(n_envs, unpack)
        self._allocator = Allocator()
        self._plan()

    def take(self, envs: list[int], notes: dict[int, Any]) -> None:
        """Shows the new records of `envs`, and no event in any other row. Uses up their notes."""
        rows = self._rows
        if len(envs) == self._n_envs:
            self._shown[:] = self._staged
        else:
            for array in self._events:
                array.fill(0)
            for env in envs:
                record = slice(env * self._size, (env + 1) * self._size)
                self._shown[record] = self._staged[record]
        self.extras.clear(envs)
        changed = False
        for env in notes and envs:
            if env not in notes:
                continue
            ending, has_masks, entries, report = notes.pop(env)
            if ending and rows.running[env]:  # else it was abandoned on its way
                rows.running[env] = False
                (rows.absorbing if ending == wire.ABSORBING else rows.truncated)[env] = True
            if entries:
                changed |= self.extras.write(env, entries)
            if report is True:
                self.extras.unfetched.add(env)
            elif report:
                self.extras.reports[env] = report
            if has_masks and self.action_mask is None:
                self.show_masks()
        if changed:
            self._plan()

    def records(self) -> np.ndarray:
        return np.array(self._shown).reshape(self._n_envs, -1)

    def show_again(self, records: np.ndarray, mask: np.ndarray) -> None:
        np.asarray(self._shown).reshape(records.shape)[mask] = records[mask]

    def show_masks(self) -> None:
        self.action_mask = map_leaves(torch.from_numpy, self.shown["info"]["action_mask"])
        self._plan()

    def learn_from(self, other: "LatestResults") -> None:
        """Shows from now on every entry that `other` does."""
        for path, array in other.extras.arrays.items():
            self.extras.make_room(path, np.zeros_like(array[0, ...]), path in other.extras.shared)
        self.show_masks() if other.action_mask is not None else self._plan()

    def clear_events(self, envs: list[int]) -> None:
        for array in self._events:
            array[envs] = 0

    def _plan(self) -> None:
        """Prepares `obs`, `reward`, `absorbing` and `info`: functions that make those results."""
        info = {**self.shown["info"], "truncated": self._rows.truncated, "failed": self.failed}
        if self.action_mask is None:
            info.pop("action_mask", None)
            info.pop("invalid_action", None)
        self.obs = self._maker(self.shown["obs"])
        self.reward = self._maker(self.shown["reward"])
        self.absorbing = self._maker(self._rows.absorbing)
        self.info = self._maker({**self.extras.tree, **info})
        self._metrics.learn(self.info(), self.extras.shared)

    def _maker(self, tree: Tree) -> Callable[[], Tree]:
        if isinstance(tree, dict):
            makers = [(key, self._maker(branch)) for key, branch in tree.items()]
            return lambda: {key: make() for key, make in makers}
        if isinstance(tree, tuple):
            parts = list(map(self._maker, tree))
            return lambda: tuple(make() for make in parts)
        view, device, from_numpy = torch.from_numpy(tree), self._device, torch.from_numpy
        if device.type != "cpu":
            return lambda: to_device(view.contiguous(), device)
        if not self._copies:
            return lambda: view
        if tree.nbytes < _SMALL_BYTES:
            return lambda: from_numpy(tree.copy())
        allocator = self._allocator

        def copy_large() -> torch.Tensor:
            tensor = allocator.empty(view.shape, view.dtype)
            tensor.numpy()[...] = tree  # torch would wake threads that compete with the workers
            return tensor

        return copy_large
