"""Environments that return whatever a test hands them. No torch in here."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

BOX = spaces.Box(0, 1000, (2,), np.float32)


class Scripted(gymnasium.Env):
    """Each keyword is a result of every step, or a function from the step's number to one."""

    def __init__(self, seen=BOX, done=None, **script):
        self.observation_space, self.action_space = seen, done or spaces.Discrete(3)
        self.script = {"reward": 1.0, "terminated": False, "truncated": False, "info": {}, **script}

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return self._obs(), {}

    def step(self, action):
        self.count, self.action = self.count + 1, action
        return self._obs(), *map(self._told, ("reward", "terminated", "truncated", "info"))

    def _obs(self):
        self.observation_space.seed(self.count)
        return self._told("obs") if "obs" in self.script else self.observation_space.sample()

    def _told(self, name):
        return self.script[name](self.count) if callable(self.script[name]) else self.script[name]


def team(**script):
    """Two agents, as lbforaging and rware have them."""
    return Scripted(spaces.Tuple([BOX] * 2), spaces.Tuple([spaces.Discrete(3)] * 2), **script)


class Pair(ParallelEnv):
    """Two agents for three steps, with `infos` at each of them."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("left", "right")
    state_space = spaces.Dict(clock=spaces.Discrete(4), name=spaces.Text(4))

    def __init__(self, infos=None):
        self.infos, self.level = infos or {}, 1

    def observation_space(self, agent):
        return BOX

    def action_space(self, agent):
        return spaces.Discrete(3)

    def state(self):
        return {"clock": self.count, "name": "pair"}

    def reset(self, seed=None, options=None):
        self.count, self.agents = 0, list(self.possible_agents)
        return self._each(np.zeros(2, np.float32)), self._each({})

    def step(self, actions):
        self.count += 1
        self.agents = self.agents * (self.count < 3)
        results = np.full(2, self.count, np.float32), self.level, self.count == 3, False
        return *map(self._each, results), {**self._each({}), **self.infos}

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)
