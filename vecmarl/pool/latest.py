"""The parent's own copy of every row, and the tensors that it hands out.

Workers write to shared memory, and a record is copied here only once it is answered for. So a
row that is in flight, or whose worker died in mid-write, still shows its last good result.
"""

import numpy as np
import torch
from torch import Tensor

from vecmarl.backends.table import Layout
from vecmarl.core.batch import Batch
from vecmarl.core.episodes import Rows
from vecmarl.core.metrics import Metrics
from vecmarl.core.reports import EVENTS
from vecmarl.core.trees import Info, Tree, map_leaves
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
        self._learn_metrics()

    def update(self, envs: list[int], outcomes: dict[int, wire.Outcome]) -> None:
        """Shows the new records of `envs`, and no event in any other row."""
        for array in self._events:
            array.fill(0)
        rows = ... if len(envs) == len(self.records) else envs
        self.records[rows] = self._shared[rows]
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
            self._learn_metrics()

    def of_reset(self) -> tuple[Tree, Info]:
        return map_leaves(self._hand_over, (self._arrays["obs"], self._info()))

    def of_step(self) -> tuple[Tree, Tensor, Tensor, Info]:
        obs, reward = self._arrays["obs"], self._arrays["reward"]
        return map_leaves(self._hand_over, (obs, reward, self._rows.absorbing, self._info()))

    def show_masks(self) -> None:
        self.action_mask = map_leaves(torch.from_numpy, self._arrays["info"]["action_mask"])
        self._learn_metrics()

    def learn_from(self, other: "LatestResults") -> None:
        """Shows from now on every entry that `other` does."""
        for path, array in other.extras.arrays.items():
            self.extras.make_room(path, np.zeros_like(array[0, ...]), path in other.extras.shared)
        self.show_masks() if other.action_mask is not None else self._learn_metrics()

    def clear_events(self, envs: list[int]) -> None:
        for array in self._events:
            array[envs] = 0

    def _info(self) -> Info:
        info = {**self._arrays["info"], "truncated": self._rows.truncated, "failed": self.failed}
        if self.action_mask is None:
            info.pop("action_mask", None)
            info.pop("invalid_action", None)
        return {**self.extras.tree, **info}

    def _learn_metrics(self) -> None:
        self._metrics.learn(map_leaves(self._hand_over, self._info()), self.extras.shared)

    def _hand_over(self, array: np.ndarray) -> Tensor:
        batch, view = self._batch, torch.from_numpy(array)
        if batch.device.type != "cpu":
            return to_device(view.contiguous(), batch.device)
        return batch.allocator.copy(view) if batch.copies else view
