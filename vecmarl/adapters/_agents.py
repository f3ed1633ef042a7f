"""Finding one agent's part of spaces, values and `info`."""

from typing import Any

import numpy as np
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.engine import Info
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import check_choice
from vecmarl.core.mdp_info import MDPInfo
from vecmarl.core.spaces import is_grouped
from vecmarl.core.trees import Tree, leaves, map_leaves

# Entries that each library has a place of its own for.
_STRUCTURAL = ("truncated", "agent_mask", "action_mask", "global_state", "final_obs")


class Seat:
    """Where one agent sits in values of one space: perhaps in a group, at a place on axis 1."""

    def __init__(self, info: MDPInfo, space: Any, agent: str) -> None:
        self.column = self.place = info.agents.index(check_choice("agent", agent, info.agents))
        self.group: str | None = None
        self.space: spaces.Space = space
        if is_grouped(space, info):
            self.group = next(name for name, team in info.groups.items() if agent in team)
            self.place, self.space = info.groups[self.group].index(agent), space[self.group]

    def branch(self, tree: Tree) -> Tree:
        return tree if self.group is None else tree[self.group]

    def pick(self, tree: Tree) -> Tree:
        """`[E, ...]` of `[E, A, ...]`."""
        return map_leaves(lambda batch: batch[:, self.place], self.branch(tree))


def to_numpy(env: VectorizedEnvironment, tree: Tree) -> Tree:
    """Arrays that later calls will not change, even with `copy=False`."""

    def convert(tensor: Tensor) -> np.ndarray:
        array = tensor.cpu().numpy()
        return array if env._copies else array.copy()

    return map_leaves(convert, tree)


def split_metrics(info: Info, mdp: MDPInfo) -> tuple[Info, Info]:
    """The metrics of whole environments, and those with an agent axis. Nested names join by "/"."""
    shared: Info = {}
    per_agent: Info = {}
    for path, values in leaves(info):
        if path[0] not in _STRUCTURAL:
            by_agent = values.shape[1:2] == (len(mdp.agents),) and path[0] not in mdp.shared_metrics
            (per_agent if by_agent else shared)["/".join(map(str, path))] = values
    return shared, per_agent


def endings(absorbing: Any, info: Info) -> tuple[Any, Any]:
    """`[E, A]` flags of whose episode has ended, by termination and by truncation."""
    nobody = info["agent_mask"] & False
    own_cut = info.get("agent_truncated", nobody)
    terminated = info.get("agent_absorbing", nobody) | (absorbing[:, None] & ~own_cut)
    return terminated, (own_cut | info["truncated"][:, None]) & ~terminated
