"""The CSV log of steps: one row for each agent of each environment that moved."""

import csv
import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from torch import Tensor

from vecmarl.core.actions import ActionLeaf, Actions
from vecmarl.core.trees import Tree, map_leaves
from vecmarl.wrappers.appending import GrowingFile
from vecmarl.wrappers.base import Step

# Format 1. A later format may only add columns after these.
COLUMNS = ("env", "episode", "step", "agent", "action", "reward", "absorbing", "truncated")


class StepLog(GrowingFile):
    def __init__(self, path: Path, agents: list[str], actions: Actions) -> None:
        super().__init__(path, _lines([COLUMNS]))
        self._agents, self._actions = agents, actions
        self._grouped = any(leaf.leaf.group is not None for leaf in actions.leaves)

    def add(
        self, envs: list[int], episode: Tensor, step: Tensor, action: Tree, result: Step
    ) -> None:
        _, reward, absorbing, info = result
        taken = map_leaves(lambda tensor: tensor[envs].tolist(), action)
        per_env = (
            column[envs].tolist() for column in (episode, step, absorbing, info["truncated"])
        )
        rewards = reward[envs].cpu().numpy()
        rows = (
            (
                envs[row],
                number,
                length,
                _as_text(agent),
                self._spell(taken, row, agent),
                paid,
                int(ended),
                int(cut),
            )
            for row, (number, length, ended, cut) in enumerate(zip(*per_env))
            for agent, paid in zip(self._agents, rewards[row])
        )
        self.append(_lines(rows))

    def _spell(self, taken: Tree, row: int, agent: str) -> str:
        tree = self._actions.tree
        if self._grouped:
            group = next(l.leaf.group for l in self._actions.leaves if agent in l.leaf.agents)  # noqa: E741
            tree, taken = tree[group], taken[group]

        def own(leaf: ActionLeaf, values: list[Any]) -> Any:
            return values[row][leaf.leaf.agents.index(agent)]

        return json.dumps(map_leaves(own, tree, taken))


def _lines(rows: Iterable[Iterable[Any]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that looks like a formula."""
    return "'" + name if name.lstrip().startswith(("=", "+", "-", "@")) else name
