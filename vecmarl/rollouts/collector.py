"""`Collector`: the loop that plays a policy and keeps its experience."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from vecmarl.core.endings import endings, last_observations, own_endings
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import check_integer
from vecmarl.core.internals import Internals
from vecmarl.core.masks import as_tensor
from vecmarl.core.memory import check_fits
from vecmarl.core.options import check_options
from vecmarl.core.policies import Policy
from vecmarl.core.spaces import observation_bytes
from vecmarl.core.trees import Info, Tree, label, leaves, map_leaves
from vecmarl.rollouts.acting import Options, act, check_policy, next_options
from vecmarl.rollouts.memory import Memory
from vecmarl.rollouts.rollout import Buffers, Last, Rollout, joined
from vecmarl.rollouts.tally import Tally

_SEEN = ("agent_mask", "action_mask", "global_state")
_FIRST_ROOM = 256  # steps, for episodes whose length nobody knows


class Collector:
    """Steps all rows `n_steps` times in each `collect`, and resets only those that have ended.

    Episodes go on from one call to the next. So do any that are under way when it is made.

    Args:
        options: those of each new episode, as `reset_all` takes them, or a function of no
            arguments that gives them. It is called for each reset.
        memory: a recurrent policy's state as an episode starts, `[A, ...]` for one environment.
            The policy reads `info["memory"]`, and returns the next one as the extra `"memory"`.
    """

    def __init__(
        self,
        env: VectorizedEnvironment,
        n_steps: int = 1,
        *,
        options: Options = None,
        memory: Tree = None,
    ) -> None:
        self.env, self._internals = env, Internals(env)
        self._batch = batch = self._internals.batch
        self.n_steps = check_integer("n_steps", n_steps, 1)
        self._may_read = batch.validates and not batch.all_rows.is_meta
        self._has_started, self._options = False, options
        # What lasts from call to call is changed in place, which a captured graph can repeat.
        with torch.inference_mode(False):
            if not callable(options) and (declared := self._internals.episodes.declared):
                self._options = check_options(options, declared, batch.all_rows, True) or None
            self._tally, self._memory = Tally(env), Memory(env, memory)
            self._is_whole = batch.all_rows.clone()  # whether the tally saw the episode start
            self._starting = ~batch.all_rows
            self._rows = torch.arange(env.number, device=env.info.device)
        self._check_fits(self.n_steps, {})

    @torch.no_grad()
    def collect(self, policy: Policy | None = None) -> Rollout:
        """`policy(obs, info)` returns the action, or `(action, extras)`. `None` plays at random.

        `extras` is a dict of `[E, ...]` tensors, such as log-probabilities and values.
        """
        check_policy(policy)
        tape, (obs, info) = _Tape(self.n_steps, final=self.n_steps - 1), self._resume()
        for step in range(self.n_steps):
            obs, info, done = self._step(tape, step, policy, (obs, info), self._batch.all_rows)
            self._starting.copy_(done)
            if not self._may_read or done.any():
                obs, info = self._restart(done)
        return self._rollout(tape, info)

    @torch.no_grad()
    def episodes(self, policy: Policy | None = None, *, max_steps: int | None = None) -> Rollout:
        """One new, whole episode of each row, padded to the longest. `n_steps` plays no part.

        The padding repeats the last observation, and has no rewards or endings.

        Args:
            max_steps: truncates an episode there, for an environment that might never end it.
        """
        check_policy(policy)
        limit = math.inf if max_steps is None else check_integer("max_steps", max_steps, 1)
        tape = _Tape(int(min(self.env.info.horizon, limit, _FIRST_ROOM)), limit=limit)
        playing = self._batch.all_rows
        self._tally.forget()
        obs, info = self._restart(playing)
        self._has_started = True
        self._starting.fill_(True)
        for step in itertools.count():
            if step == tape.steps.n_steps:
                self._check_fits(2 * step, map_leaves(lambda v: v[0], tape.steps.held["extras"]))
                tape.resize(2 * step)
            obs, info, done = self._step(tape, step, policy, (obs, info), playing)
            self._starting.fill_(False)
            if not (playing := playing & ~done).any():
                break
        tape.resize(step + 1)
        return self._rollout(tape, info)

    def state_dict(self) -> dict[str, Tensor]:
        """With `env.snapshot()`, all that a run needs to go on as if it had never stopped."""
        own = {name: values.clone() for name, values in self._lasting().items()}
        return {**own, "has_started": torch.tensor(self._has_started)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Takes that of a collector with the same number of rows, agents and memory."""
        if not isinstance(state, Mapping):
            raise TypeError(f"expected a Collector's state_dict(), got {state!r:.80}")
        given, own = {n: as_tensor(n, values) for n, values in state.items()}, self.state_dict()
        for name in sorted(own.keys() | given.keys()):
            theirs, ours = (
                f"shape {tuple(each[name].shape)}" if name in each else "none"
                for each in (given, own)
            )
            if theirs != ours:
                raise ValueError(f"for {name!r}, the state has {theirs} and this collector {ours}")
        self._has_started = bool(given["has_started"])
        for name, values in self._lasting().items():
            values.copy_(given[name])

    def _lasting(self) -> dict[str, Tensor]:
        flags = {"is_whole": self._is_whole, "starting": self._starting}
        named = leaves({**flags, **self._tally.running, **self._memory.held})
        return {".".join(map(str, path)): values for path, values in named}

    def _step(
        self,
        tape: "_Tape",
        step: int,
        policy: Policy | None,
        shown: tuple[Tree, Info],
        playing: Tensor,
    ) -> tuple[Tree, Info, Tensor]:
        """Its `obs` and `info`, and the rows that it ended."""
        (obs, info), tally, memory = shown, self._tally, self._memory
        ours = {"episode_start": self._starting.clone(), **memory.held}
        tape.steps.put(step, obs=obs, padding=~playing)
        tape.seen.put(step, **_seen(info), **ours)
        action, extras = act(self.env, policy, obs, {**info, **ours})
        action = self._batch.actions.check(action, playing, False)
        tape.steps.put(step, action=action, extras=self._checked(extras, tape))
        tally.count_actors(info)
        remembered = memory.take(extras)

        obs, reward, absorbing, info = self.env.step_all(playing, action)
        memory.keep(remembered)
        tally.count(reward, info)
        done = playing & (absorbing | info["truncated"])
        failed = done & self._internals.failures(info)
        terminated, truncated = (flags & playing[:, None] for flags in endings(absorbing, info))
        if step + 1 == tape.limit:
            self._internals.abandon(playing & ~done)
            done, truncated = playing, playing[:, None] & ~terminated
        tape.steps.put(step, reward=reward, terminated=terminated, truncated=truncated)
        tape.steps.put(step, failed=failed)
        rows = self._rows_of((terminated | truncated).any(1) | (step == tape.final))
        if len(rows):
            tape.lasts.append(self._last(step, rows, obs, info))
            tally.file(rows, info, done & self._is_whole & ~failed)
            memory.clear_restarted(info)
        return obs, info, done

    def _rows_of(self, flags: Tensor) -> Tensor:
        """Or all, if the flags may not be read."""
        return flags.nonzero()[:, 0] if self._may_read else self._rows

    def _resume(self) -> tuple[Tree, Info]:
        """Others may have moved the rows since, and an error may have left some ended."""
        results = self.env.reset_all(~self._batch.all_rows)  # which completes an interrupted call
        rows = self._internals.episodes.rows
        running, clock, ended = (
            values.to(self.env.info.device)
            for values in (rows.running, rows.clock, rows.absorbing | rows.truncated)
        )
        # An environment in MushroomRL's style keeps no rows, and so never seems to be running.
        due = ended if self._has_started else ~running
        was_moved = running & (clock != self._tally.lengths)
        self._is_whole &= ~was_moved
        self._tally.lengths.copy_(torch.where(was_moved, clock, self._tally.lengths))
        self._starting.copy_(torch.where(running, clock == 0, self._starting) | due)
        self._memory.clear(was_moved)
        self._tally.forget()
        if not self._may_read or due.any():
            results = self._restart(due)
        self._has_started = True
        return results

    def _restart(self, mask: Tensor) -> tuple[Tree, Info]:
        self._tally.clear(mask)
        self._memory.clear(mask)
        self._is_whole |= mask
        return self.env.reset_all(mask, **next_options(self._options))

    def _rollout(self, tape: "_Tape", info: Info) -> Rollout:
        episodes = self._tally.take(info)
        return Rollout(
            **tape.steps.held, info=tape.seen.held, last=joined(tape.lasts), _read_episodes=episodes
        )

    def _check_fits(self, n_steps: int, extras: Tree) -> None:
        """`extras` are one step's."""
        env, mdp = self.env, self.env.info
        seen = observation_bytes(mdp) + mdp.metrics.bytes_per_env(_SEEN.__contains__)
        actions = sum(8 * math.prod(leaf.shape[1:]) for leaf in self._batch.actions.leaves)
        size = env.number * (seen * (1 if self._may_read else 3) + actions + 8 * len(mdp.agents))
        size += sum(values.nbytes for _, values in leaves((extras, self._memory.held)))
        check_fits(n_steps, size, mdp.device, f"n_steps={n_steps:,} of {env.number:,} environments")

    def _checked(self, extras: dict[str, Any], tape: "_Tape") -> Tree:
        kept = {name: part for name, part in extras.items() if name not in self._memory.held}
        kept = map_leaves(lambda values: as_tensor("an extra", values), kept)
        shapes = {label("extras", path): tuple(v.shape) for path, v in leaves(kept)}
        for name, shape in shapes.items():
            if shape[:1] != (self.env.number,):
                raise ValueError(f"{name} must have {self.env.number} rows, got shape {shape}")
        if (held := tape.steps.held.get("extras")) is None:
            self._check_fits(tape.steps.n_steps, kept)
        elif shapes != (first := {label("extras", p): tuple(v.shape[1:]) for p, v in leaves(held)}):
            raise ValueError(f"a policy must add the same extras each step: {first}, then {shapes}")
        return kept

    def _last(self, step: int, rows: Tensor, obs: Tree, info: Info) -> Last:
        if "final_obs" in info:
            obs = last_observations(self.env.info, obs, info, own_endings(info))
        shown = obs, _seen(info) | self._memory.held
        return Last(torch.full_like(rows, step), rows, *map_leaves(lambda v: v[rows], shown))


class _Tape:
    """A rollout in the making. It stops at step `final`, or truncates after `limit` steps."""

    def __init__(self, n_steps: int, final: int = -1, limit: float = math.inf) -> None:
        self.final, self.limit = final, limit
        self.steps, self.seen = Buffers(n_steps), Buffers(n_steps)
        self.lasts: list[Last] = []

    def resize(self, n_steps: int) -> None:
        self.steps.resize(n_steps)
        self.seen.resize(n_steps)


def _seen(info: Info) -> Info:
    return {name: info[name] for name in _SEEN if name in info}
