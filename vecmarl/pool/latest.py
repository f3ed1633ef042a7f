"""The parent's own copy of every row, and the tensors that it hands out.

Workers write to shared memory, and a record is copied here only once it is answered for. So a
row that is in flight, or whose worker died in mid-write, still shows its last good result.
"""

from collections.abc import Callable
from types import EllipsisType

import numpy as np
import torch

from vecmarl.backends.table import Layout
from vecmarl.core.batch import Batch
from vecmarl.core.episodes import Rows
from vecmarl.core.memory import RECYCLE_FROM_BYTES
from vecmarl.core.metrics import Metrics
from vecmarl.core.reports import EVENTS
from vecmarl.core.trees import Tree, map_leaves
from vecmarl.pool import wire
from vecmarl.pool.describe import to_device
from vecmarl.pool.extras import Extras


class LatestResults:
    """records: a copy of the `shared` ones, as `[E, size]` bytes.

    action_mask: as tensors, once some environment has given one.
    """

    def __init__(
        self,
        layout: Layout,
        shared: np.ndarray,
        rows: Rows,
        batch: Batch,
        metrics: Metrics,
        extras: Extras,
    ) -> None:
        self._shared, self._rows, self._batch, self.extras = shared, rows, batch, extras
        self._metrics, metrics.grows = metrics, True
        self.records = layout.blank(len(shared))
        self._arrays = layout.arrays(self.records)
        self.failed = np.zeros(len(shared), bool)
        self.action_mask: Tree = None
        info = self._arrays["info"]
        self._events = [self._arrays["reward"], *(info[name] for name in EVENTS if name in info)]
        self._prepare()

    def update(self, envs: list[int], outcomes: dict[int, wire.Outcome]) -> None:
        """Shows the new records of `envs`, and no event in any other row."""
        if len(envs) == len(self.records):
            self.records[...] = self._shared
        else:
            self.clear_events(...)
            for env in envs:
                self.records[env] = self._shared[env]
        self.extras.clear(envs)
        flags, changed = self._rows, False
        for env, (ending, has_masks, entries, report) in outcomes.items():
            if ending and flags.running[env]:  # else it was abandoned on its way
                flags.running[env] = False
                (flags.absorbing if ending == wire.ABSORBING else flags.truncated)[env] = True
            changed |= self.extras.write(env, entries, report)
            if has_masks and self.action_mask is None:
                self.show_masks()
        if changed:
            self._prepare()

    def show_masks(self) -> None:
        self.action_mask = map_leaves(torch.from_numpy, self._arrays["info"]["action_mask"])
        self._prepare()

    def learn_from(self, other: "LatestResults") -> None:
        """Shows from now on every entry that `other` does."""
        for path, array in other.extras.arrays.items():
            self.extras.make_room(path, np.zeros_like(array[0, ...]), path in other.extras.shared)
        self.show_masks() if other.action_mask is not None else self._prepare()

    def clear_events(self, envs: list[int] | EllipsisType) -> None:
        for array in self._events:
            array[envs] = 0

    def _prepare(self) -> None:
        """Sets `of_reset` and `of_step`, the functions that make those calls' results."""
        info = {**self._arrays["info"], "truncated": self._rows.truncated, "failed": self.failed}
        if self.action_mask is None:
            info.pop("action_mask", None)
            info.pop("invalid_action", None)
        obs, reward, info = self._arrays["obs"], self._arrays["reward"], self.extras.tree | info
        self.of_reset = self._maker((obs, info))
        self.of_step = self._maker((obs, reward, self._rows.absorbing, info))
        self._metrics.learn(self._maker(info)(), self.extras.shared)

    def _maker(self, tree: Tree) -> Callable[[], Tree]:
        """Walking the tree anew at each call would cost cheap environments a tenth."""
        if isinstance(tree, dict):
            makers = [(key, self._maker(branch)) for key, branch in tree.items()]
            return lambda: {key: make() for key, make in makers}
        if isinstance(tree, tuple):
            parts = list(map(self._maker, tree))
            return lambda: tuple([make() for make in parts])
        view, batch = torch.from_numpy(tree), self._batch
        if batch.device.type != "cpu":
            return lambda: to_device(view.contiguous(), batch.device)
        if not batch.copies:
            return lambda: view
        if tree.nbytes < RECYCLE_FROM_BYTES:
            return lambda: torch.from_numpy(tree.copy())
        return lambda: batch.allocator.copy(view)
