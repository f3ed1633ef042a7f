"""The driver's copy of every row's latest results and book-keeping."""

import numpy as np
import torch

from vecmarl.core.episodes import EpisodeTable
from vecmarl.core.trees import Info, Tree, at, leaves, map_leaves
from vecmarl.distributed.shard import Reply


class LatestResults:
    """A failed row keeps its last good results, whatever a rebuilt shard says, until reset."""

    def __init__(self, episodes: EpisodeTable, example: Tree) -> None:
        self._episodes, n_envs = episodes, len(episodes.rows.key)
        self._arrays = map_leaves(lambda a: np.zeros((n_envs, *a.shape[1:]), a.dtype), example)
        # `stale` rows have lost their state. Those that lost an episode with it have `failed`.
        self.stale, self.failed = np.zeros((2, n_envs), bool)

    def update(self, span: slice, reply: Reply, started: np.ndarray) -> None:
        """`started` flags the rows of the whole batch that the call was to reset."""
        for name, values in reply.episodes.items():
            self._episodes.tensors()[name].numpy()[span] = values
        if reply.results is not None:
            self.stale[span] &= ~started[span]
            self.failed[span] &= ~started[span]
            intact = ~self.stale[span] if self.stale[span].any() else slice(None)
            for path, new in leaves(reply.results):
                at(self._arrays, path)[span][intact] = new[intact]

    def fail(self, span: slice, asked: np.ndarray) -> list[int]:
        """Truncates the rows that were in an episode, or were asked to start one."""
        rows = self._episodes.views
        lost = span.start + (rows.running[span] | asked[span]).nonzero()[0]
        self.stale[span] = self.failed[lost] = True
        self._episodes.fail(lost)
        return lost.tolist()

    def results(self) -> tuple[Tree, Info]:
        obs, info = map_leaves(torch.from_numpy, self._arrays)
        if "failed" in info and info["failed"].any():
            raise ValueError("on shards, info['failed'] marks lost steps: rename the metric")
        truncated = self._episodes.rows.truncated
        return obs, {**info, "truncated": truncated, "failed": torch.from_numpy(self.failed)}
