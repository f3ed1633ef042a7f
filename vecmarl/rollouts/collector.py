"""`Collector`: a policy's experience as `[T, E, ...]` buffers."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from vecmarl.core.endings import endings, last_observations, own_endings
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import check_integer
from vecmarl.core.internals import Internals
from vecmarl.core.masks import as_tensor
from vecmarl.core.memory import check_fits
from vecmarl.core.policies import Policy
from vecmarl.core.spaces import observation_bytes
from vecmarl.core.trees import Info, Tree, label, leaves, map_leaves
from vecmarl.rollouts.acting import act, check_policy
from vecmarl.rollouts.results import Episodes, Tally

_SEEN = ("agent_mask", "action_mask", "global_state")


@dataclass(frozen=True, eq=False, repr=False)
class Last:
    """What came after each of the `N` steps whose successor the buffers do not hold.

    Those are the steps that ended an episode, a row's or an agent's, and every row's last one.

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
            and `action_mask` and `global_state` where the environment does.
        action, extras: `[T, E, ...]`, what it returned.
        reward: `[T, E, A]`.
        terminated, truncated: `[T, E, A]`, whether that step ended the agent's episode, and how.
        failed: `[T, E]`, steps that a pool lost. They count as truncated.
        episodes: those that ended in this rollout, each from its start.
    """

    obs: Tree
    info: Info
    action: Tree
    extras: dict[str, Tree]
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    failed: Tensor
    last: Last
    episodes: Episodes

    @property
    def valid(self) -> Tensor:
        """`[T, E, A]`: an actor's samples, where the agent acted and the step was made."""
        return self.info["agent_mask"] & self.has_target

    @property
    def has_target(self) -> Tensor:
        """`[T, E, A]`: a critic's samples. Absent agents count, as bootstraps read their values."""
        return ~self.failed[..., None].expand_as(self.reward)

    def __repr__(self) -> str:
        shape, ended = list(self.reward.shape), len(self.episodes)
        return f"Rollout([T, E, A]={shape}, extras={list(self.extras)}, episodes={ended})"


class Collector:
    """Steps all rows `n_steps` times in each `collect`, and resets only those that have ended.

    Episodes go on from one call to the next. So do any that are under way when it is made.
    """

    def __init__(self, env: VectorizedEnvironment, n_steps: int) -> None:
        self.env, self._internals = env, Internals(env)
        self._batch = self._internals.batch
        self.n_steps = check_integer("n_steps", n_steps, 1)
        actions = sum(8 * math.prod(leaf.shape[1:]) for leaf in self._batch.actions.leaves)
        self._row_bytes = observation_bytes(env.info) + actions + 8 * len(env.info.agents)
        self._row_bytes += env.info.metrics.bytes_per_env(_SEEN.__contains__)
        self._check_fits(0)
        self._tally = Tally(env)
        self._has_started = False
        self._is_whole = self._batch.all_rows  # whether the tally has seen all of the episode
        self._starting = ~self._batch.all_rows

    @torch.no_grad()
    def collect(self, policy: Policy | None = None) -> Rollout:
        """`policy(obs, info)` returns the action, or `(action, extras)`. `None` plays at random.

        `extras` is a dict of `[E, ...]` tensors, such as log-probabilities and values.
        """
        check_policy(policy)
        env, batch, tally = self.env, self._batch, self._tally
        buffers, seen, lasts = _Buffers(self.n_steps), _Buffers(self.n_steps), []
        obs, info = self._resume()
        for step in range(self.n_steps):
            info = {**info, "episode_start": self._starting}
            buffers.put(step, obs=obs)
            seen.put(step, **_seen(info), episode_start=self._starting)
            action, extras = act(env, policy, obs, info)
            action = batch.actions.check(action, batch.all_rows, False)
            extras = self._checked(extras, buffers.held.get("extras"))
            buffers.put(step, action=action, extras=extras)

            tally.count_actors(info)
            obs, reward, absorbing, info = env.step_all(None, action)
            tally.count(reward, info)
            terminated, truncated = endings(absorbing, info)
            done = absorbing | info["truncated"]
            failed = done & self._internals.failures(info)
            buffers.put(step, reward=reward, terminated=terminated, truncated=truncated)
            buffers.put(step, failed=failed)
            rows = ((terminated | truncated).any(1) | (step == self.n_steps - 1)).nonzero()[:, 0]
            if len(rows):
                lasts.append(self._last(step, rows, obs, info))
            self._starting = done
            if len(rows) and done.any():
                tally.file((done & self._is_whole & ~failed).nonzero()[:, 0], info)
                obs, info = self._restart(done)
        last = Last(*_joined(lasts))
        return Rollout(**buffers.held, info=seen.held, last=last, episodes=tally.take(info))

    def _resume(self) -> tuple[Tree, Info]:
        """Others may have moved the rows since, and an error may have left some ended."""
        self.env.reset_all(~self._batch.all_rows)  # which completes a call that was interrupted
        rows = self._internals.episodes.rows
        running, clock, ended = (
            values.to(self.env.info.device)
            for values in (rows.running, rows.clock, rows.absorbing | rows.truncated)
        )
        # An environment in MushroomRL's style keeps no rows, and so never seems to be running.
        due = ended if self._has_started else ~running
        self._is_whole = self._is_whole & ~(running & (clock != self._tally.lengths))
        self._starting = torch.where(running, clock == 0, self._starting) | due
        self._tally.forget()
        results = self._restart(due)
        self._has_started = True
        return results

    def _check_fits(self, more_bytes: int) -> None:
        size = self.env.number * self._row_bytes + more_bytes
        what = f"n_steps={self.n_steps:,} of {self.env.number:,} environments"
        check_fits(self.n_steps, size, self.env.info.device, what)

    def _restart(self, mask: Tensor) -> tuple[Tree, Info]:
        self._tally.clear(mask)
        self._is_whole = self._is_whole | mask
        return self.env.reset_all(mask)

    def _checked(self, extras: dict[str, Any], held: Tree) -> Tree:
        extras = map_leaves(lambda values: as_tensor("an extra", values), extras)
        shapes = {label("extras", path): tuple(v.shape) for path, v in leaves(extras)}
        for name, shape in shapes.items():
            if shape[:1] != (self.env.number,):
                raise ValueError(f"{name} must have {self.env.number} rows, got shape {shape}")
        first = {label("extras", path): tuple(v.shape[1:]) for path, v in leaves(held or {})}
        if held is None:
            self._check_fits(sum(values.nbytes for _, values in leaves(extras)))
        elif shapes != first:
            raise ValueError(f"a policy must add the same extras each step: {first}, then {shapes}")
        return extras

    def _last(self, step: int, rows: Tensor, obs: Tree, info: Info) -> Tree:
        if "final_obs" in info:
            obs = last_observations(self.env.info, obs, info, own_endings(info))
        picked = map_leaves(lambda values: values[rows], (obs, _seen(info)))
        return torch.full_like(rows, step), rows, *picked


def _seen(info: Info) -> Info:
    return {name: info[name] for name in _SEEN if name in info}


def _joined(lasts: list[Tree]) -> Tree:
    *_, latest = lasts[-1]
    for _, rows, _, info in lasts:
        for name in latest.keys() - info.keys():
            info[name] = map_leaves(partial(_all_allowed, len(rows)), latest[name])
    return map_leaves(lambda *parts: torch.cat(parts), *lasts)


def _all_allowed(count: int, like: Tensor) -> Tensor:
    """A pool shows masks from the first that it is given."""
    return like.new_ones(count, *like.shape[1:])


class _Buffers:
    def __init__(self, n_steps: int) -> None:
        self._n_steps = n_steps
        self.held: dict[str, Any] = {}

    def put(self, step: int, **trees: Tree) -> None:
        for name, tree in trees.items():
            if name not in self.held:
                self.held[name] = map_leaves(partial(self._room, step), tree)
            self.held[name] = map_leaves(partial(_stored, step), self.held[name], tree)

    def _room(self, step: int, like: Tensor) -> Tensor:
        room = like.new_empty(self._n_steps, *like.shape)
        room[:step] = 1  # as in `_all_allowed`
        return room


def _stored(step: int, room: Tensor, values: Tensor) -> Tensor:
    """`room`, in a wider type if an entry that began as an integer has become a fraction."""
    if values.dtype != room.dtype:
        room = room.to(torch.promote_types(room.dtype, values.dtype))
    room[step] = values
    return room
