"""Policies that read no observation. Where one scores well, a learner's score says little.

Importing this registers `blind_battle`, on which a learner sees only the clock.
"""

import itertools
from functools import partial
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor

import vecmarl
from vecmarl.core.trees import map_leaves
from vecmarl.envs.battle import policies
from vecmarl.envs.urban.policies import hover
from vecmarl.rollouts import Collector
from vecmarl.wrappers import Wrapper

SEEDS = range(1000)
_RECORDED, _TRIED = range(10_000, 11_000), range(20_000, 20_200)
_SCRIPTS, _N_LISTS, _STOP = ("nearest", "weakest", "focus_fire"), 8, 1
_HEIGHTS, _SPEEDS, _SHARES = (40, 70, 100, 130, 160, 200), (-10, -3, 0, 3, 10), (1.0, 0.7, 0.4)


class Replay:
    """Plays `[T, A]` actions by the clock, and then repeats the last."""

    def __init__(self, actions: Any) -> None:
        self.actions, self.clock = actions, torch.tensor(0)

    def __call__(self, obs: Any, info: dict[str, Any]) -> Any:
        self.clock = (self.clock + 1) * ~info["episode_start"]
        return map_leaves(lambda own: own[self.clock.clamp(max=len(own) - 1)], self.actions)


def hold(height: float, speed: float, share: float, obs: Any, info: Any) -> Tensor:
    """A UAV's one height, one speed and one admitted share."""
    action = hover(obs, info)
    action[..., 0], action[..., 3:] = speed, share
    action[..., 2] = height - info["position"][..., 2]
    return action


def favourite(order: Tensor, obs: Any, info: Any) -> Tensor:
    """The legal action that comes first in a fixed order."""
    return (info["action_mask"] * order).argmax(-1)


def family(name: str, env: Any) -> list[Any]:
    """The blind policies to try on an environment, of which the best is reported."""
    space = env.info.action_space
    if name == "battle":
        return [best_list(env)[0]]
    if name == "rideshare":
        rising = torch.arange(1, space.n + 1)
        return [partial(favourite, order) for order in (rising, rising.flip(0))]
    if isinstance(space, spaces.Box):
        shares = _SHARES if space.shape[0] > 3 else _SHARES[:1]
        return [partial(hold, *plan) for plan in itertools.product(_HEIGHTS, _SPEEDS, shares)]
    played = Collector(env).episodes(env.baselines()["scripted"]).action
    lists = [map_leaves(lambda own, row=row: own[:, row], played) for row in range(_N_LISTS)]
    return [None, *map(Replay, [*lists, map_leaves(torch.zeros_like, lists[0])])]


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
    stop = torch.full([1, len(env.info.agents)], _STOP)  # which also replaces a forbidden action
    lists = [(Replay(torch.cat([own, stop])), won) for won, _, own in episodes[:_N_LISTS]]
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
