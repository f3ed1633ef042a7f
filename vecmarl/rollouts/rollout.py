"""`Rollout`: experience as `[T, E, ...]` tensors, and the buffers that fill one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from vecmarl.core.trees import Info, Tree, map_leaves
from vecmarl.rollouts.results import Episodes


@dataclass(frozen=True, eq=False, repr=False)
class Last:
    """What came after each of the `N` steps whose successor the buffers do not hold.

    Those are the steps that ended an episode, a row's or an agent's, and every row's last one.
    With `validate=False` all steps are here, since finding those would wait for the device.

    Attributes:
        step, row: `[N]`, where in the buffers that step is.
        obs, info: `[N, ...]`, from before any reset.
    """

    step: Tensor
    row: Tensor
    obs: Tree
    info: Info


@dataclass(frozen=True, eq=False)
class Rollout:
    """`T` steps of `E` rows and `A` agents. The tensors are the caller's.

    Attributes:
        obs, info: `[T, E, ...]`, what the policy saw. `info` has `agent_mask`, `episode_start`,
            and `action_mask`, `global_state` and `memory` where there are such.
        action, extras: `[T, E, ...]`, what it returned.
        reward: `[T, E, A]`.
        terminated, truncated: `[T, E, A]`, whether that step ended the agent's episode, and how.
        failed: `[T, E]`, steps that a pool lost. They count as truncated.
        padding: `[T, E]`, places after the end of a row's episode, in `Collector.episodes`.
    """

    obs: Tree
    info: Info
    action: Tree
    extras: dict[str, Tree]
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    failed: Tensor
    padding: Tensor
    last: Last
    _read_episodes: Callable[[], Episodes]

    @property
    def valid(self) -> Tensor:
        """`[T, E, A]`: an actor's samples, where the agent acted and the step was made."""
        return self.info["agent_mask"] & self.has_target

    @property
    def has_target(self) -> Tensor:
        """`[T, E, A]`: a critic's samples. Absent agents count, as bootstraps read their values."""
        return ~(self.failed | self.padding)[..., None].expand_as(self.reward)

    @property
    def episodes(self) -> Episodes:
        """Those that ended in this rollout, each from its start. It waits for the device."""
        return self._read_episodes()

    def __repr__(self) -> str:
        return f"Rollout([T, E, A]={list(self.reward.shape)}, extras={list(self.extras)})"


class Buffers:
    """Named trees of `[T, E, ...]`, filled one step at a time.

    A pool shows masks from the first that it is given. Before that, they allow everything.
    """

    def __init__(self, n_steps: int) -> None:
        self.n_steps = n_steps
        self.held: dict[str, Any] = {}

    def put(self, step: int, **trees: Tree) -> None:
        for name, tree in trees.items():
            if name not in self.held:
                self.held[name] = map_leaves(partial(self._room, step), tree)
            self.held[name] = map_leaves(partial(_stored, step), self.held[name], tree)

    def resize(self, n_steps: int) -> None:
        def resized(values: Tensor) -> Tensor:
            if n_steps <= len(values):
                return values[:n_steps]
            return torch.cat([values, values.new_empty(n_steps - len(values), *values.shape[1:])])

        self.n_steps, self.held = n_steps, map_leaves(resized, self.held)

    def _room(self, step: int, like: Tensor) -> Tensor:
        room = like.new_empty(self.n_steps, *like.shape)
        room[:step].fill_(1)
        return room


def _stored(step: int, room: Tensor, values: Tensor) -> Tensor:
    """`room`, in a wider type if an entry that began as an integer has become a fraction."""
    if values.dtype != room.dtype:
        room = room.to(torch.promote_types(room.dtype, values.dtype))
    room[step] = values
    return room


def joined(lasts: list[Last]) -> Last:
    def all_allowed(count: int, like: Tensor) -> Tensor:
        return like.new_ones(count, *like.shape[1:])

    latest = lasts[-1].info
    for last in lasts:
        for name in latest.keys() - last.info.keys():
            last.info[name] = map_leaves(partial(all_allowed, len(last.row)), latest[name])
    return Last(**map_leaves(lambda *parts: torch.cat(parts), *map(vars, lasts)))
