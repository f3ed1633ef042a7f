"""Finding one agent's part of spaces, values and `info`."""

import warnings
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.actions import ActionLeaf
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import check_choice
from vecmarl.core.internals import Internals
from vecmarl.core.mdp_info import MDPInfo
from vecmarl.core.metrics import metric_name
from vecmarl.core.reports import STRUCTURAL, Report
from vecmarl.core.spaces import is_grouped
from vecmarl.core.trees import Info, Tree, at, leaves, map_leaves


class AgentIndex:
    """Where one agent is in values of one space: perhaps in a group, at a place on axis 1."""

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
    copies = Internals(env).batch.copies

    def convert(tensor: Tensor) -> np.ndarray:
        array = tensor.cpu().numpy()
        return array if copies else array.copy()

    return map_leaves(convert, tree)


def split_metrics(info: Info, env: VectorizedEnvironment) -> tuple[Info, Info]:
    """The metrics of whole environments, and those with an agent axis."""
    known, parts = env.info.metrics.learn(info), (Info(), Info())
    for path, values in leaves(info):
        if path[0] not in STRUCTURAL:
            parts[known[metric_name(path)].per_agent][metric_name(path)] = values
    return parts


def as_reported(metrics: Info, report: Report, mdp: MDPInfo, agent: str | None) -> Info:
    """One row's metrics without those that it did not report, and with what is no tensor."""
    column = None if agent is None else mdp.agents.index(agent)
    unreported = set(map(metric_name, report.unreported(column)))
    kept = {name: value for name, value in metrics.items() if name not in unreported}
    rest = unbatched_info(report, mdp, agent)
    # An agent's own number goes before the team's of the same name.
    own = kept.keys() & map(metric_name, report.present)
    return {**kept, **{name: value for name, value in rest.items() if name not in own}}


def unbatched_info(report: Report, mdp: MDPInfo, agent: str | None) -> Info:
    """What a row said that is no tensor: all of it, or what concerns one agent."""
    info, obs = dict(report.info), report.obs
    if agent is not None:
        by_agent = {name: info.pop(name) for name in mdp.agents if isinstance(info.get(name), dict)}
        info.update(by_agent.get(agent, {}))
        if isinstance(obs, dict) and not obs.keys().isdisjoint(mdp.agents):
            obs = obs.get(agent, {})
    return info if isinstance(obs, dict) and not obs else {**info, "unbatched_obs": obs}


def warn_of_unbatched(library: str) -> None:
    message = f"{library} gets only tensors: read the rest of obs and info from env.unbatched"
    warnings.warn(message, stacklevel=3)


class SharedSpace:
    """The one `space` that all agents have, though they may come by group."""

    def __init__(self, info: MDPInfo, space: spaces.Space, advice: str) -> None:
        self._agents = [AgentIndex(info, space, agent) for agent in info.agents]
        self.space: Any = self._agents[0].space
        if any(agent.space != self.space for agent in self._agents):
            raise ValueError(
                "one shared policy needs agents with the same spaces, and the groups "
                f"{list(info.groups)} differ. {advice}"
            )

    def join(self, tree: Tree) -> Tree:
        """`[E, A, ...]`, in the team's order."""
        if self._agents[0].group is None:
            return tree
        return map_leaves(lambda *own: torch.stack(own, 1), *[a.pick(tree) for a in self._agents])

    def legal(self, actions: Tree, info: Info) -> Tensor:
        """`[E, A, choices]` for a tree of `ActionLeaf`, with the branches side by side."""
        return self.join(map_leaves(lambda leaf: torch.cat(legal_choices(leaf, info), -1), actions))


def by_group(actions: Tree, team: Tree) -> Tree:
    """The inverse of `SharedSpace.join`, for a tree of `ActionLeaf`."""

    def of_leaf(action: ActionLeaf) -> Tree:
        leaf = action.leaf
        if leaf.group is None:
            return at(team, leaf.path)
        return at(team, leaf.path[1:])[:, leaf.columns]

    return map_leaves(of_leaf, actions)


def choice_counts(leaf: ActionLeaf) -> list[int]:
    """For each whole number of an action. Unlike `branches`, also where it can have no mask."""
    return (leaf.high - leaf.low + 1).flatten().tolist()


def legal_choices(leaf: ActionLeaf, info: Info) -> list[Tensor]:
    """`[E, agents, choices]` for each whole number of an action. With no mask, all are legal."""
    if (legal := leaf.legal_in(info.get("action_mask"))) is not None:
        return list(legal.split(leaf.branches, -1))
    return [leaf.low.new_ones(*leaf.shape[:2], n, dtype=torch.bool) for n in choice_counts(leaf)]


def warn_of_forbidden(advice: str) -> None:
    warnings.warn(f"an agent took a forbidden action, which is a no-op. {advice}", stacklevel=1)
