"""The default environment as a PettingZoo environment."""

import copy
import math
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces

from vecmarl.adapters._agents import AgentIndex, as_reported, split_metrics
from vecmarl.core.actions import ActionLeaf
from vecmarl.core.endings import endings
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import check_choice, import_extra
from vecmarl.core.internals import Internals
from vecmarl.core.reports import OWN_ENDINGS, WholeOptions
from vecmarl.core.trees import Info, Tree, leaves, map_leaves

if not TYPE_CHECKING:
    import_extra("pettingzoo", "pettingzoo")

from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import OrderEnforcingWrapper
from pettingzoo.utils.conversions import parallel_to_aec_wrapper

__all__ = ["to_aec", "to_parallel"]


def to_parallel(
    env: VectorizedEnvironment, *, render_mode: str | None = "rgb_array"
) -> ParallelEnv:
    """`reset(seed=s)` plays the episode of `reset_all(seeds=[s])`. Masks are in the infos."""
    if render_mode is not None:
        check_choice("render_mode", render_mode, _Parallel.metadata["render_modes"])
    return _Parallel(env, render_mode)


def to_aec(env: VectorizedEnvironment, *, render_mode: str | None = "rgb_array") -> AECEnv:
    """Those in `agent_mask` choose in turn, and the environment moves after the last of them."""
    return OrderEnforcingWrapper(_Turns(to_parallel(env, render_mode=render_mode)))


class _Turns(parallel_to_aec_wrapper):
    """PettingZoo's own would ask every agent at every step."""

    env: "_Parallel"

    def reset(self, seed: int | None = None, options: Info | None = None) -> None:
        self._observations, self.infos = self.env.begin(seed, options, seats_all=True)
        self.agents, self._skip_agent_selection = list(self.env.agents), None
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self._actions: dict[str, Any] = {}
        self._pass_the_turn()

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            self._was_dead_step(action)
            return
        self.env.check_action(agent, action)
        self._actions[agent] = copy.deepcopy(action)
        self._pass_the_turn(agent)

    def _pass_the_turn(self, last: str | None = None) -> None:
        """Where nobody is to choose, the environment moves on until someone is."""
        paid: Counter[str] = Counter()
        while self.env.agents and self._actions.keys() >= set(self.env.movers):
            obs, rewards, *reported = self.env.step(self._actions)
            self._actions = {}
            self.agents += [agent for agent in obs if agent not in self.agents]
            paid.update(rewards)
            kept = self._observations, self.terminations, self.truncations, self.infos
            for known, new in zip(kept, (obs, *reported)):
                known.update(new)
        self.rewards = {agent: float(paid[agent]) for agent in self.agents}
        self._cumulative_rewards = {
            agent: reward + self._cumulative_rewards.get(agent, 0.0) * (agent != last)
            for agent, reward in self.rewards.items()
        }
        waiting = [agent for agent in self.env.movers if agent not in self._actions]
        self.agent_selection = (waiting or self.agents)[0]
        self._deads_step_first()


class _Parallel(ParallelEnv):
    metadata: dict[str, Any] = {"name": "vecmarl", "render_modes": ["rgb_array", "human"]}  # noqa: RUF012

    def __init__(self, env: VectorizedEnvironment, render_mode: str | None) -> None:
        self._internals = Internals(env)
        self._batch = self._internals.batch
        self._env, self.render_mode, info = env, render_mode, env.info
        self.possible_agents = list(info.agents)
        self.agents: list[str] = []
        self._sees, self._acts = (
            {agent: AgentIndex(info, space, agent) for agent in info.agents}
            for space in (info.observation_space, info.action_space)
        )
        # Copies, because each agent's space has a random generator of its own.
        self.observation_spaces = {a: copy.deepcopy(index.space) for a, index in self._sees.items()}
        self.action_spaces = {a: copy.deepcopy(index.space) for a, index in self._acts.items()}
        if info.state_space is not None:
            self.state_space = info.state_space
        if info.horizon < math.inf:
            self.max_cycles = info.horizon
        self._internals.reporter.start()
        self._info: Info = {}
        self._gone: set[str] = set()

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[Info, Info]:
        return self.begin(seed, options, seats_all=False)

    def begin(self, seed: int | None, options: Info | None, seats_all: bool) -> tuple[Info, Info]:
        """`seats_all` admits those who wait too, but not in a pool, where they may not exist."""
        choices: dict[str, Any] = {} if seed is None else {"seeds": [seed] * self._env.number}
        # PettingZoo's own API test passes {"options": 1}, and expects no error.
        if options := {k: v for k, v in (options or {}).items() if k != "options"}:
            choices["options"] = WholeOptions(options)
        obs, self._info = self._own_row(self._env.reset_all(self._batch.default_mask(), **choices))
        self.agents, self._gone = [], set()
        self._admit(self._info["agent_mask"] | (seats_all and not self._internals.reporter.is_pool))
        return self._observations(obs), self._infos()

    def step(self, actions: dict[str, Any]) -> tuple[Info, Info, Info, Info, Info]:
        if not self._info:
            raise RuntimeError("call reset before step")
        if not self.agents:
            return {}, {}, {}, {}, {}
        result = self._env.step_all(self._batch.default_mask(), self._joined(actions, self.movers))
        obs, reward, absorbing, self._info = self._own_row(result)
        own_ends = [self._info.get(name, False) for name in OWN_ENDINGS]
        self._admit(self._info["agent_mask"] | (reward != 0) | own_ends[0] | own_ends[1])
        terminated, truncated = endings(absorbing, self._info)
        # An agent that goes straight on stays, since PettingZoo lets none come back.
        stays = self._info["agent_mask"] & ~(absorbing | self._info["truncated"])[:, None]
        rewards, terminations, truncations = (
            {agent: values[0, self._acts[agent].column].item() for agent in self.agents}
            for values in (reward, terminated & ~stays, truncated & ~stays)
        )
        observations, infos = self._observations(obs), self._infos()
        self._gone |= {agent for agent in self.agents if terminations[agent] or truncations[agent]}
        self.agents = [agent for agent in self.agents if agent not in self._gone]
        if self.render_mode == "human":
            self.render()
        return observations, rewards, terminations, truncations, infos

    @property
    def movers(self) -> list[str]:
        return [a for a in self.agents if self._info["agent_mask"][0, self._acts[a].column]]

    def check_action(self, agent: str, action: Any) -> None:
        """At the agent's own turn, so that it can choose again."""
        joined, batch = self._joined({agent: action}, [agent]), self._batch
        batch.actions.check(joined, batch.default_mask(), batch.validates)

    def state(self) -> np.ndarray:
        if "global_state" not in self._info:
            raise NotImplementedError(
                "there is no global state: the environment has none, or was not reset"
            )
        return map_leaves(lambda batch: batch[0].copy(), self._info["global_state"])

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            return None
        return self._env.render(self.render_mode == "rgb_array")

    def close(self) -> None:
        self._env.close()

    def _own_row(self, results: Tree) -> Tree:
        """Arrays with an `E` axis of one."""
        row = slice(self._batch.default_env, self._batch.default_env + 1)
        return map_leaves(lambda batch: batch[row].cpu().numpy().copy(), results)

    def _admit(self, concerned: np.ndarray) -> None:
        """Agents appear when they first have to act, are paid or end."""
        acting = zip(self.possible_agents, concerned[0])
        self.agents = [
            a for a, acts in acting if (acts or a in self.agents) and a not in self._gone
        ]

    def _observations(self, obs: Tree) -> Info:
        return {a: map_leaves(lambda v: v[0], self._sees[a].pick(obs)) for a in self.agents}

    def _infos(self) -> Info:
        shared, per_agent = split_metrics(self._info, self._env)
        reports = self._internals.reporter.reports([self._batch.default_env])
        infos, declared = {}, self._env.unwrapped.info.metrics.declared
        for agent in self.agents:
            index = self._acts[agent]
            info = {name: values[0] for name, values in shared.items()}
            own = {name: values[0, index.column] for name, values in per_agent.items()}
            if OWN_ENDINGS[0] in own or "agent_mask" in declared:  # not all act at every step
                own["agent_mask"] = self._info["agent_mask"][0, index.column]
            if "final_obs" not in self._info:  # then the flags that `step` returns say it all
                own = {name: value for name, value in own.items() if name not in OWN_ENDINGS}
            elif any(map(own.get, OWN_ENDINGS)):
                own["final_obs"] = self._observations(self._info["final_obs"])[agent]
            info.update(own)
            for report in reports:
                info = as_reported(info, report, self._env.info, agent)
            infos[agent] = {**info, **self._mask_entry(index)}
        return infos

    def _mask_entry(self, index: AgentIndex) -> Info:
        """The mask in the form that the action space's `sample` takes."""
        if "action_mask" not in self._info:
            return {}
        masks = map_leaves(torch.from_numpy, self._info["action_mask"])

        def own(leaf: ActionLeaf) -> Any:
            legal = leaf.legal_in(masks)
            if legal is None:
                return None
            parts = [p.numpy().astype(np.int8) for p in legal[0, index.place].split(leaf.branches)]
            return parts[0] if isinstance(leaf.leaf.space, spaces.Discrete) else tuple(parts)

        mask = map_leaves(own, index.branch(self._batch.actions.tree))
        if any(part is not None for _, part in leaves(mask)):
            return {"action_mask": mask}
        # Rideshare's pairs have a mask over tasks, which `sample` could not use.
        return {"task_mask": masks[0, index.place].numpy()} if torch.is_tensor(masks) else {}

    def _joined(self, actions: dict[str, Any], needed: list[str]) -> Tree:
        for agent in actions:
            check_choice("agent", agent, self.possible_agents)
        for agent in needed:
            if actions.get(agent) is None:
                raise ValueError(f"there is no action for {agent!r}")

        def join(leaf: ActionLeaf) -> Any:
            rows = []
            for agent in leaf.leaf.agents:
                value = actions.get(agent) if agent in self.agents else None
                for key in () if value is None else leaf.leaf.path[leaf.leaf.group is not None :]:
                    value = value[key]  # type: ignore[index]
                rows.append(np.asarray(leaf.idle.cpu() if value is None else value))
                if rows[-1].shape != leaf.shape[2:]:
                    raise ValueError(
                        f"{leaf.name} of {agent!r} must have shape {leaf.shape[2:]}, "
                        f"got {rows[-1].shape}"
                    )
            return np.broadcast_to(np.stack(rows), leaf.shape)

        return map_leaves(join, self._batch.actions.tree)
