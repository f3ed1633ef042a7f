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
        self._names, self._tree = {agent: _as_text(agent) for agent in agents}, actions.tree
        self._groups = {a: each.leaf.group for each in actions.leaves for a in each.leaf.agents}

    def add(
        self, envs: list[int], episode: Tensor, step: Tensor, action: Tree, result: Step
    ) -> None:
        _, reward, absorbing, info = result
        taken = map_leaves(lambda tensor: tensor[envs].tolist(), action)
        columns = episode, step, absorbing, info["truncated"]
        per_env = zip(envs, *(column[envs].tolist() for column in columns))
        rewards = reward[envs].cpu().numpy()
        rows = (
            (env, number, length, name, self._spell(taken, row, agent), paid, int(ended), int(cut))
            for row, (env, number, length, ended, cut) in enumerate(per_env)
            for (agent, name), paid in zip(self._names.items(), rewards[row])
        )
        self.append(_lines(rows))

    def _spell(self, taken: Tree, row: int, agent: str) -> str:
        tree = self._tree
        if (group := self._groups.get(agent)) is not None:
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
