"""PettingZoo's environments, parallel and turn-based, whose agents may come and go."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from vecmarl.backends.base import Backend, FixedActions, Start, layers
from vecmarl.backends.row import Row, action_mask_in
from vecmarl.backends.spec import Spec, describe_tensors
from vecmarl.backends.teams import team_spec
from vecmarl.backends.values import as_reward, writer

ByAgent = Mapping[Any, Any]


class Parallel(Backend):
    """All agents act, unless the environment is a turn-based game in a parallel wrapper."""

    def __init__(self, env: Any) -> None:
        self.env = env
        names = {type(layer).__name__: layer for layer in layers(env)}
        wrapper = names.get("turn_based_aec_to_parallel_wrapper")
        self._game = None if wrapper is None else wrapper.aec_env

    def launch(self, seed: int) -> Spec:
        env, agents = self.env, self.env.possible_agents
        self._places = {agent: place for place, agent in enumerate(agents)}
        self._actions = {agent: FixedActions(env.action_space(agent)) for agent in agents}
        spaces = {str(a): (env.observation_space(a), env.action_space(a)) for a in agents}
        state = describe_tensors(getattr(env, "state_space", None))
        return team_spec(spaces, {"global_state": state} if state else {}, self._limit())

    def current_horizon(self) -> float:
        """Under a wrapper, a step need not be a cycle."""
        return self._limit() if self.env is self.env.unwrapped else math.inf

    def _limit(self) -> float:
        if self._game is not None:  # `max_cycles` counts rounds, and a step is one move
            return math.inf
        return getattr(self.env.unwrapped, "max_cycles", None) or math.inf

    def reset(self, row: Row, start: Start) -> None:
        obs, infos = self._begin(start.seed, start.options or None)
        for agent, first in self._actions.items():
            first.check(self.env.action_space(agent))
        if "global_state" in row.info:
            self._write_state = writer(row.info["global_state"], "state()")
        self._playing, self._lingering = list(self.env.agents), set[Any]()
        self._report(row, obs, infos, self._movers())

    def step(self, row: Row) -> tuple[bool, bool]:
        actions = {agent: row.action[self._places[agent]]() for agent in self._playing}
        obs, rewards, terminations, truncations, infos = self._play(actions)
        row.clear_events()
        for agent, reward in rewards.items():
            row.reward[self._place(agent)] = as_reward(reward)
        # Some environments repeat the flags of agents that left long ago.
        listed = [agent for agent in self.env.agents if agent not in self._lingering]
        present = [*actions, *(agent for agent in listed if agent not in actions)]
        ended = [agent for agent in present if terminations.get(agent)]
        cut = [agent for agent in present if truncations.get(agent) and agent not in ended]
        row.info["agent_absorbing"][list(map(self._place, ended))] = True
        row.info["agent_truncated"][list(map(self._place, cut))] = True
        self._playing = [agent for agent in listed if agent not in ended and agent not in cut]
        if self._game is not None:  # it lists an agent that has ended until that one's turn
            self._lingering = set(self.env.agents) - set(self._playing)
        # A truncated row keeps the masks of its last state.
        self._report(row, obs, infos, self._movers() or cut)
        over = not self._playing
        return over and not cut, over

    def _begin(self, seed: int | None, options: Any) -> tuple[ByAgent, ByAgent]:
        return self.env.reset(seed=seed, options=options)

    def _play(self, actions: ByAgent) -> tuple[ByAgent, ...]:
        return self.env.step(actions)

    def _movers(self) -> list[Any]:
        if self._game is None or not self._playing:
            return self._playing
        return [self._game.agent_selection]

    def _report(self, row: Row, obs: ByAgent, infos: ByAgent, acting: Collection[Any]) -> None:
        row.info["agent_mask"].fill(False)
        for agent in acting:
            if agent not in obs:
                raise ValueError(f"{agent!r} is among the agents, but has no observation")
            row.info["agent_mask"][self._place(agent)] = True
        for agent, place in self._places.items():
            info = infos.get(agent) or {}
            if agent in obs:
                row.observe[place](obs[agent])
            acts = row.info["agent_mask"][place]
            row.allow(place, action_mask_in(obs[agent], info) if acts else None)
            row.report(info, place)
        row.report({key: value for key, value in infos.items() if key not in self._places})
        for key in obs.keys() - self._places.keys():
            row.other_obs[key] = obs[key]
        if "global_state" in row.info and (rest := self._write_state(self.env.state())):
            row.other_info["global_state"] = rest

    def _place(self, agent: Any) -> int:
        if agent not in self._places:
            raise ValueError(f"the agent {agent!r} is not in possible_agents")
        return self._places[agent]


class TurnBased(Parallel):
    """An `AECEnv`. A step is one move, and pays everyone what that move earned them."""

    def __init__(self, env: Any) -> None:
        self.env = self._game = env

    def _begin(self, seed: int | None, options: Any) -> tuple[ByAgent, ByAgent]:
        self.env.reset(seed=seed, options=options)
        return self._observe(), self.env.infos

    def _play(self, actions: ByAgent) -> tuple[ByAgent, ...]:
        env = self.env
        env.step(actions[env.agent_selection])
        *outcome, infos = map(dict, (env.rewards, env.terminations, env.truncations, env.infos))
        return self._observe(), *outcome, infos

    def _observe(self) -> ByAgent:
        """What everyone sees. Agents that have ended then take the empty turn that removes them."""
        env = self.env
        obs, first = {agent: env.observe(agent) for agent in env.agents}, env.agent_selection
        while env.agents and (
            env.terminations[env.agent_selection] or env.truncations[env.agent_selection]
        ):
            env.step(None)
        if env.agents and env.agent_selection != first:  # its mask may depend on whose turn it is
            obs[env.agent_selection] = env.observe(env.agent_selection)
        return obs
