"""Battles played without a look at them: by a recorded list of actions, or by the clock.

Importing this registers `blind_battle`, on which a learner sees only the clock.
"""

from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor

import vecmarl
from vecmarl.envs.battle import policies
from vecmarl.wrappers import Wrapper

SEEDS = range(1000)
_RECORDED, _TRIED = range(10_000, 11_000), range(20_000, 20_200)
_SCRIPTS, _N_LISTS, _STOP = ("nearest", "weakest", "focus_fire"), 8, 1


class Replay:
    """Plays `[T, A]` actions by the clock, and then stops. The battle stops a forbidden one."""

    def __init__(self, actions: Tensor) -> None:
        self.actions = torch.cat([actions, torch.full_like(actions[:1], _STOP)])
        self.clock = torch.tensor(0)

    def __call__(self, obs: Tensor, info: dict[str, Any]) -> Tensor:
        self.clock = (self.clock + 1) * ~info["episode_start"]
        return self.actions[self.clock.clamp(max=len(self.actions) - 1)]


def record(env: Any, policy: Any) -> list[tuple[bool, float, Tensor]]:
    """Whether it was won, the return and the actions, of each episode."""
    episodes = []
    for first in _RECORDED[:: env.number]:
        obs, info = env.reset_all(seeds=first + torch.arange(env.number))
        actions, returns, lengths, running = [], 0, 0, ~info["truncated"]
        while running.any():
            actions.append(policy(obs, info))
            obs, reward, absorbing, info = env.step_all(None, actions[-1])
            returns, lengths = returns + reward[:, 0], lengths + running
            running = ~(absorbing | info["truncated"])
        lists = [own[:length] for own, length in zip(torch.stack(actions, 1), lengths)]
        episodes += zip(info["battle_won"].tolist(), returns.tolist(), lists)
    return episodes


def score(env: Any, policy: Any, seeds: range = SEEDS) -> tuple[float, float]:
    """The share won, and the mean return."""
    result = vecmarl.evaluate(env, policy, seeds)
    return float(result.metrics["battle_won"].float().mean()), float(result.returns.mean())


def best_list(env: Any) -> tuple[Replay, bool]:
    """And whether it won the episode that it was recorded in."""
    episodes = [each for name in _SCRIPTS for each in record(env, getattr(policies, name)(env))]
    episodes.sort(key=lambda episode: episode[:2], reverse=True)
    lists = [(Replay(actions), won) for won, _, actions in episodes[:_N_LISTS]]
    return max(lists, key=lambda pair: (pair[1], score(env, pair[0], _TRIED)))


class OnlyTheClock(Wrapper):
    """SMACv2's open-loop test. An agent sees the time and its own number, and keeps its mask."""

    def __init__(self, env: Any) -> None:
        self.n_agents, self.limit = len(env.info.agents), int(env.info.horizon)
        space = spaces.Box(0, 1, (self.limit + 1 + self.n_agents,))
        super().__init__(env, {"clock": vecmarl.State((), int)}, observation_space=space)

    def advance(self, obs: Tensor, reward: Tensor, info: Any) -> dict[str, Tensor]:
        return {"clock": self.state["clock"] + 1}

    def observation(self, obs: Tensor) -> Tensor:
        passed = torch.arange(self.limit + 1) <= self.state["clock"][:, None, None]
        numbers = torch.eye(self.n_agents).expand(len(obs), -1, -1)
        return torch.cat([passed.expand(-1, self.n_agents, -1), numbers], -1)


def blind_battle(n_envs: int, seed: int, **options: Any) -> OnlyTheClock:
    return OnlyTheClock(vecmarl.make("battle", n_envs, seed, **options))


vecmarl.register("blind_battle", blind_battle)
