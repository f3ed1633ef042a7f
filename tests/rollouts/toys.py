"""An environment with every kind of ending that a pool can report, drawn at random."""

import numpy as np
import torch
from gymnasium import spaces

import vecmarl
from tests.adapters.sources import cartpoles
from tests.core.test_environment import Teams
from tests.walk import Walk


class Comings(vecmarl.VectorizedEnvironment):
    """Agents sit steps out, and end and begin again alone, as in Unity. Steps fail, too."""

    def __init__(self, n_envs, seed=None, **common):
        seen, acts = spaces.Box(0, 1, (2,), np.float32), spaces.Discrete(2)
        info = vecmarl.MDPInfo(seen, acts, horizon=9, agents=["a", "b", "c"])
        super().__init__(info, n_envs, seed=seed, **common)

    def _drawn(self, random):
        fate = random.integers(3, low=0, high=12)
        own = {"agent_mask": random.uniform(3) < 0.7, "obs": random.uniform((3, 2))}
        ends = {"agent_absorbing": fate == 0, "agent_truncated": fate == 1}
        return {**own, **ends, "final_obs": random.uniform((3, 2))}

    def _reset(self, episode):
        state = self._drawn(episode.random)
        nobody = state["agent_mask"] & False
        return {**state, "agent_absorbing": nobody, "agent_truncated": nobody}

    def _step(self, state, action, episode):
        random = episode.random
        return self._drawn(random), random.normal(3) + action, random.uniform(()) < 0.1

    def _observe(self, state, episode):
        return state["obs"], {name: value for name, value in state.items() if name != "obs"}


def fragile_cartpoles(n_envs, on_failure="truncate", chance=0.04):
    def make():
        import random

        import gymnasium

        class Fragile(gymnasium.Wrapper):
            def step(self, action):
                if random.random() < chance:
                    raise RuntimeError("it broke")
                return self.env.step(action)

        return Fragile(gymnasium.make("CartPole-v1", max_episode_steps=14))

    return vecmarl.Pool(make, n_envs, 0, seed=0, on_failure=on_failure)


def tic_tac_toe(n_envs):
    return vecmarl.Pool("pettingzoo.classic.tictactoe_v3:env", n_envs, 0, seed=0)


SOURCES = {
    "walk": lambda n: Walk(n, 0),
    "groups": lambda n: Teams(n, 0),
    "views": lambda n: vecmarl.make("rideshare", n, 0, max_steps=7, copy=False),
    "battle": lambda n: vecmarl.make("battle", n, 0, map_name="3m", episode_limit=22),
    "workers": lambda n: cartpoles(n, limit=15),
    "turns": tic_tac_toe,
}
WITH_MISHAPS = {**SOURCES, "comings": lambda n: Comings(n, 0), "fragile": fragile_cartpoles}


def critic(obs, n_agents):
    """`[N, A]` numbers that depend on all of an observation."""
    parts = [part.flatten(1).double().sum(1) for _, part in vecmarl.core.trees.leaves(obs)]
    return torch.sin(sum(parts)[:, None] + torch.arange(n_agents)).float()


class Mission(Walk):
    """One step, which pays -10 where the task reports its own `failed`, and else 5."""

    def _step(self, state, action, episode):
        fails = state["cell"][:, :1] < 3
        return {}, torch.where(fails, -10.0, 5.0).expand(-1, 2), episode.clock >= 0

    def _observe(self, state, episode):
        return state["cell"][..., None], {"failed": state["cell"][:, 0] < 3}
