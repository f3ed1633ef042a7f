"""Small environments that do, or fail to do, exactly what a test needs. No torch in here."""

import ctypes
import logging
import os
import random
import subprocess
import sys
import time
import warnings
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Observes its step count and logs its actions. `trouble` strikes at step `at`."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Box(0, 1000, (3,), np.float32)

    def __init__(self, length=1000, trouble=None, at=1, gate=None, child=False):
        self.length, self.trouble, self.at, self.gate = length, trouble, at, gate
        self.actions, self.pid, self.options = [], os.getpid(), None
        if child:
            sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
            self.child = subprocess.Popen(sleeper, start_new_session=True, env={}).pid
        if trouble == "bad constructor":
            raise ValueError("no licence")
        if trouble == "slow constructor":
            time.sleep(600)

    def reset(self, *, seed=None, options=None):
        self.count, self.options, self.seed = 0, options, seed
        return np.zeros(3, np.float32), {}

    def step(self, action):
        self.count += 1
        self.actions.append(action)
        obs = np.full(3, self.count, np.float32)
        if self.count == self.at:
            if self.trouble == "raise":
                raise ValueError("the wheels came off")
            if self.trouble == "exit":
                os._exit(3)
            if self.trouble in ("wide", "narrow"):
                obs = np.full(5 if self.trouble == "wide" else 1, 77, np.float32)
            if self.gate:  # says that it has arrived, and waits to be let through
                Path(f"{self.gate}.reached").touch()
                if self.trouble == "hold the GIL":
                    sum(range(10**12))
                while not os.path.exists(self.gate):
                    time.sleep(0.01)
        return obs, 1.0, self.count == self.length, False, {}

    def add(self, first, second):
        return first + second


def global_draws():
    return [np.random.rand(), np.random.randn(), random.random(), random.gauss(0, 1)]


class Dice(gymnasium.Env):
    """Draws from the global generators, and with `late` only from its second step on."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)

    def __init__(self, late=False):
        self.quiet = 2 * late

    def reset(self, *, seed=None, options=None):
        self.count = -1
        return self.step(0)[0], {}

    def step(self, action):
        self.count += 1
        obs = np.zeros(4) if self.count < self.quiet else np.array(global_draws())
        return obs, 0.0, self.count == 8, False, {}


class TorchDice(Dice):
    """Imports torch only as it first draws."""

    def step(self, action):
        import torch

        return torch.rand(4).numpy(), 0.0, False, False, {}


class Echo(gymnasium.Env):
    """Nested spaces. Observes its last action, and reports a bit of everything."""

    action_space = observation_space = spaces.Dict(
        move=spaces.Box(-1, 1, (2,), np.float32),
        parts=spaces.Tuple(
            [spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 5]), spaces.MultiBinary(3)]
        ),
    )

    def reset(self, *, seed=None, options=None):
        self.count = 0
        self.action_space.seed(seed)
        return self.action_space.sample(), {"speed": 1}

    def step(self, action):
        assert action in self.action_space
        self.count += 1
        info = {"speed": 0.5, "name": "echo", "truncated": 9, "pair": np.array([1, 2], np.int16)}
        if self.count == 2:
            info["lap"] = {"done": True}
        return action, 0, False, self.count == 5, info


class Relay:
    """PettingZoo's parallel protocol: `runner_0` ends at step 1, and `runner_1` joins at step 2."""

    possible_agents: ClassVar = ["runner_0", "runner_1", "coach"]
    metadata: ClassVar = {}

    def observation_space(self, agent):
        return spaces.Box(0, 9, (5 if agent == "coach" else 3,), np.float32)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.count, self.agents, self.log = 0, ["runner_0", "coach"], []
        return self._seen(self.agents)

    def step(self, actions):
        self.count += 1
        self.log.append(actions)
        present = self.agents + ["runner_1"] * (self.count == 2)
        ended = {agent: agent == "runner_0" for agent in present}
        cut = dict.fromkeys(present, self.count == 4)
        self.agents = [agent for agent in present if not ended[agent] and not cut[agent]]
        obs, infos = self._seen(present)
        return obs, {agent: -1 if agent == "coach" else 1 for agent in actions}, ended, cut, infos

    def _seen(self, agents):
        obs = {a: np.full(self.observation_space(a).shape, self.count, np.float32) for a in agents}
        legal = np.array([0, 1, 1], np.int8)
        return obs, {agent: {"action_mask": legal, "lap": self.count} for agent in agents}


def relay():
    from pettingzoo import ParallelEnv

    return type("ParallelRelay", (Relay, ParallelEnv), {})()


def cartpole(**options):
    return gymnasium.make("CartPole-v1", **options)


def pixels():
    os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"
    return gymnasium.wrappers.AddRenderObservation(cartpole(render_mode="rgb_array"))


def adversary():
    from mpe2 import simple_adversary_v3

    return simple_adversary_v3.parallel_env(max_cycles=8)


class Inspector(gymnasium.Wrapper):
    def __init__(self, scale):
        super().__init__(cartpole())
        self.scale = scale

    def surroundings(self):
        from importlib.util import find_spec

        return np.__version__, [name for name in ("torch", "psutil", "numba") if find_spec(name)]


class TalkerWarning(UserWarning):
    pass


class Talker(Counter):
    def __init__(self, lines=0, **settings):
        super().__init__(**settings)
        self.lines = lines

    def step(self, action):
        print("step", self.count + 1)
        self.chatter(self.lines)
        return super().step(action)

    def chatter(self, lines):
        for line in range(lines):
            print("chatter", line)

    def speak_in_c(self):
        ctypes.CDLL(None).printf(b"from C\n")

    def complain(self, text):
        warnings.warn(text, TalkerWarning, stacklevel=1)
        logging.getLogger("talker").debug("too quiet")
        logging.getLogger("talker").info("said: %s", text, exc_info=ZeroDivisionError())

    def close(self):
        print("closing")
