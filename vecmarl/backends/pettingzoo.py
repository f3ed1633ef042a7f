"""A PettingZoo parallel environment, whose agents may come and go."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from vecmarl.backends.base import Backend, Start
from vecmarl.backends.gymnasium import action_mask_in
from vecmarl.backends.row import Row, as_reward, put
from vecmarl.backends.spec import Spec, describe, flags, mask_spaces
from vecmarl.core.trees import Tree


class PettingZoo(Backend):
    def __init__(self, env: Any) -> None:
        self.env = env

    def launch(self, seed: int) -> Spec:
        env = self.env
        self._places = {agent: place for place, agent in enumerate(env.possible_agents)}
        spaces = {
            str(agent): (describe(env.observation_space(agent)), describe(env.action_space(agent)))
            for agent in env.possible_agents
        }
        groups = _groups(spaces)
        observation, action = first = next(iter(spaces.values()))
        # A dict whose keys happen to be the groups' names would be taken for a dict by group.
        ambiguous = any(isinstance(part, dict) and set(part) == set(groups) for part in first)
        by_group = ambiguous or any(pair != first for pair in spaces.values())
        if by_group:
            observation = {group: spaces[team[0]][0] for group, team in groups.items()}
            action = {group: spaces[team[0]][1] for group, team in groups.items()}
        info = dict.fromkeys(("agent_absorbing", "agent_truncated"), flags(len(spaces)))
        if getattr(getattr(env, "state_space", None), "shape", None) is not None:
            info["global_state"] = describe(env.state_space)
        return Spec(
            observation,
            action,
            mask_spaces(action),
            agents=tuple(spaces),
            groups=groups,
            by_group=by_group,
            info=info,
            options="any",
            horizon=getattr(env.unwrapped, "max_cycles", None) or math.inf,
        )

    def reset(self, row: Row, start: Start) -> None:
        obs, infos = self.env.reset(seed=start.seed, options=start.options or None)
        self._acting = list(self.env.agents)
        self._report(row, obs, infos, self._acting)

    def step(self, row: Row) -> tuple[bool, bool]:
        actions = {agent: row.action[self._places[agent]]() for agent in self._acting}
        obs, rewards, terminations, truncations, infos = self.env.step(actions)
        row.clear_events()
        for agent, reward in rewards.items():
            row.reward[self._place(agent)] = as_reward(reward)
        # Some environments repeat the flags of agents that left long ago.
        present = [*actions, *(agent for agent in self.env.agents if agent not in actions)]
        ended = [agent for agent in present if terminations.get(agent)]
        cut = [agent for agent in present if truncations.get(agent) and agent not in ended]
        row.info["agent_absorbing"][list(map(self._place, ended))] = True
        row.info["agent_truncated"][list(map(self._place, cut))] = True
        self._acting = [a for a in self.env.agents if a not in ended and a not in cut]
        # A truncated row keeps the masks of its last state.
        self._report(row, obs, infos, self._acting or cut)
        over = not self._acting
        return over and not cut, over

    def _report(
        self, row: Row, obs: Mapping[Any, Any], infos: Mapping[Any, Any], acting: Iterable[Any]
    ) -> None:
        row.info["agent_mask"].fill(False)
        for agent in acting:
            if agent not in obs:
                raise ValueError(f"{agent!r} is among the agents, but has no observation")
            row.info["agent_mask"][self._place(agent)] = True
        for agent, place in self._places.items():
            info = infos.get(agent, {})
            if agent in obs:
                row.observe[place](obs[agent])
            acts = row.info["agent_mask"][place]
            row.allow(place, action_mask_in(obs[agent], info) if acts else None)
            row.report(info, place)
        if "global_state" in row.info:
            put(row.info["global_state"], self.env.state(), "state()")

    def _place(self, agent: Any) -> int:
        if agent not in self._places:
            raise ValueError(f"the agent {agent!r} is not in possible_agents")
        return self._places[agent]


def _groups(spaces: dict[str, Tree]) -> dict[str, tuple[str, ...]]:
    """Agents by name without its number. Where these differ in their spaces, each is alone."""
    teams: dict[str, list[str]] = {}
    for agent in spaces:
        teams.setdefault(re.sub(r"[_\- ]?\d+$", "", agent) or "agent", []).append(agent)
    groups = {}
    for name, team in teams.items():
        if all(spaces[agent] == spaces[team[0]] for agent in team):
            groups[name] = tuple(team)
        else:
            groups.update({agent: (agent,) for agent in team})
    covered = sum(map(len, groups.values())) == len(spaces)  # false if two groups took one name
    return groups if covered else {agent: (agent,) for agent in spaces}
