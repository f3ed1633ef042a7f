"""A Gymnasium environment: as one agent, or as one for each entry of its `Tuple` spaces."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vecmarl.backends.base import Backend, FixedActions, Start, layers
from vecmarl.backends.row import Row, action_mask_in
from vecmarl.backends.spec import Spec, describe, describe_tensors, kinds, mask_spaces
from vecmarl.backends.teams import team_spec
from vecmarl.backends.values import as_reward

_SEVERAL_REWARDS = ". If there is one for each agent, make the pool with multi_agent=True"


class Gymnasium(Backend):
    def launch(self, seed: int) -> Spec:
        env = self.env
        observation, action = describe_tensors(env.observation_space), describe(env.action_space)
        self._nested, self._actions = isinstance(observation, dict), FixedActions(env.action_space)
        # A dict whose one key is the group's name would be taken for a dict by group.
        keys = [list(part) for part in (observation, action) if isinstance(part, dict)]
        group = next(name for name in ("agent", "agents", "team") if [name] not in keys)
        return Spec(
            observation,
            action,
            mask_spaces(action),
            groups={group: ("agent_0",)},
            open_info=True,
            is_verbatim=True,
            options="any",
            horizon=self._limit(),
        )

    def current_horizon(self) -> float:
        """A `TimeLimit` ends episodes itself, and may see fewer steps than a wrapper around it."""
        is_kept = any("TimeLimit" in kinds(layer) for layer in layers(self.env))
        return math.inf if is_kept else self._limit()

    def _limit(self) -> float:
        try:
            return self.member("_max_episode_steps") or math.inf
        except AttributeError:
            return math.inf

    def reset(self, row: Row, start: Start) -> None:
        obs, info = self.env.reset(seed=start.seed, options=start.options or None)
        self._actions.check(self.env.action_space)
        row.observe[0](obs)
        row.verbatim = 0.0, False, info
        if info or self._nested:
            self._report(row, obs, info)

    def step(self, row: Row) -> tuple[bool, bool]:
        obs, reward, terminated, truncated, info = self.env.step(row.action[0]())
        row.observe[0](obs)
        if type(reward) is not float:
            reward = as_reward(reward, _SEVERAL_REWARDS)
        if type(terminated) is not bool or type(truncated) is not bool:
            terminated, truncated = _ending(_flags(terminated), _flags(truncated))
        row.reward[0], row.verbatim = reward, (reward, truncated, info)
        if info or self._nested or row.has_masks:
            self._report(row, obs, info)
        return terminated, truncated

    def _report(self, row: Row, obs: Any, info: Any) -> None:
        row.allow(0, action_mask_in(obs, info))
        row.report(info)


class GymnasiumTeam(Gymnasium):
    """Reward, flags, `info` and its `action_mask` are each the team's, or a list by agent."""

    def launch(self, seed: int) -> Spec:
        seen, done = self.env.observation_space, self.env.action_space
        if not ("Tuple" in kinds(seen) and "Tuple" in kinds(done) and len(seen) == len(done) > 0):
            raise ValueError(
                "multi_agent=True needs two Tuple spaces with an entry for each agent, "
                f"got {seen} and {done}"
            )
        self._size, self._actions = len(done), FixedActions(done)
        spaces = {f"agent_{number}": pair for number, pair in enumerate(zip(seen, done))}
        return team_spec(spaces, {}, self._limit())

    def reset(self, row: Row, start: Start) -> None:
        obs, info = self.env.reset(seed=start.seed, options=start.options or None)
        self._actions.check(self.env.action_space)
        self._absorbed, self._cut = np.zeros((2, self._size), bool)
        self._report(row, obs, info)

    def step(self, row: Row) -> tuple[bool, bool]:
        obs, reward, *flags, info = self.env.step(tuple(read() for read in row.action))
        rewards = self._by_agent("reward", reward) if np.ndim(reward) else [reward]
        row.reward[...] = list(map(as_reward, rewards))
        terminated, truncated = (
            self._by_agent("flag", flag) if flag.ndim else flag for flag in map(_flags, flags)
        )
        playing = ~(self._absorbed | self._cut)
        absorbed, cut = row.info["agent_absorbing"], row.info["agent_truncated"]
        absorbed[...] = playing & terminated
        cut[...] = playing & truncated & ~absorbed
        self._absorbed |= absorbed
        self._cut |= cut
        playing &= ~(absorbed | cut)
        # A truncated row keeps the masks of its last state.
        row.info["agent_mask"][...] = playing if playing.any() else cut
        self._report(row, obs, info)
        over = not playing.any()
        return over and not cut.any(), over

    def _report(self, row: Row, obs: Any, info: Any) -> None:
        is_shared = isinstance(info, Mapping)
        if not is_shared:
            own = self._by_agent("info", info)
        elif info.get("action_mask") is not None:
            own = [{"action_mask": m} for m in self._by_agent("action_mask", info["action_mask"])]
        else:
            own = [{}] * self._size
        for agent, seen in enumerate(self._by_agent("observation", obs)):
            row.observe[agent](seen)
            acts = row.info["agent_mask"][agent]
            row.allow(agent, action_mask_in(seen, own[agent]) if acts else None)
            if not is_shared:
                row.report(own[agent], agent)
        if is_shared:
            row.report(info)

    def _by_agent(self, name: str, values: Any) -> Any:
        if not isinstance(values, (Sequence, np.ndarray)) or len(values) != self._size:
            raise ValueError(f"expected one {name} for each of {self._size} agents: {values!r:.80}")
        return values


def _flags(value: Any) -> np.ndarray:
    if isinstance(value, Mapping):
        raise TypeError(f"terminated and truncated must be flags or lists of them: {value!r:.80}")
    return np.asarray(value, bool)


def _ending(terminated: np.ndarray, truncated: np.ndarray) -> tuple[bool, bool]:
    """An episode with several flags goes on until each has ended."""
    return bool(terminated.all()), bool((terminated | truncated).all() and truncated.any())
