"""The driver's copy of every row's latest results and book-keeping."""

import numpy as np
import torch

from vecmarl.core.episodes import EpisodeTable
from vecmarl.core.trees import Info, Tree, map_leaves


class LatestResults:
    """A failed row keeps its last good results, whatever a rebuilt shard says, until reset."""

    def __init__(self, episodes: EpisodeTable, example: Tree, n_agents: int) -> None:
        self.episodes, n_envs = episodes, len(episodes.rows.key)
        self.rows = map_leaves(
            lambda part: np.zeros((n_envs, *part.shape[1:]), part.dtype), example
        )
        self.reward = np.zeros((n_envs, n_agents), np.float32)
        # `stale` rows have lost their state. Those that lost an episode with it have `failed`.
        self.stale, self.failed = np.zeros((2, n_envs), bool)

    def update(self, span: slice, reply: Tree) -> None:
        for name, values in reply.get("episodes", {}).items():
            self.episodes.tensors()[name].numpy()[span] = values
        if "reward" in reply:
            self.reward[span] = reply["reward"]
        if "rows" in reply:
            sound = ~self.stale[span] if self.stale[span].any() else slice(None)

            def update(kept: np.ndarray, new: np.ndarray) -> None:
                kept[span][sound] = new[sound]

            map_leaves(update, self.rows, reply["rows"])

    def fail(self, span: slice, asked: np.ndarray) -> list[int]:
        """Truncates the rows that were in an episode, or were asked to start one."""
        rows = self.episodes.views
        lost = span.start + (rows.running[span] | asked[span]).nonzero()[0]
        self.stale[span] = self.failed[lost] = True
        self.episodes.fail(lost)
        return lost.tolist()

    def revive(self, rows: np.ndarray) -> None:
        self.stale[rows] = self.failed[rows] = False

    def results(self) -> tuple[Tree, Info]:
        obs, info = map_leaves(torch.from_numpy, self.rows)
        if "failed" in info and info["failed"].any():
            raise ValueError("on shards, info['failed'] marks lost steps: rename the metric")
        truncated = self.episodes.rows.truncated
        return obs, {**info, "truncated": truncated, "failed": torch.from_numpy(self.failed)}
