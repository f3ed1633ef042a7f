"""What the pool's benchmarks run. Workers import it, so it stays clear of torch."""

import time

import gymnasium
import numpy as np


def cartpole() -> gymnasium.Env:
    return gymnasium.make("CartPole-v1")


class Costly(gymnasium.Env):
    """A step takes `seconds`: of computing, or of waiting as for a game in another process."""

    observation_space = gymnasium.spaces.Box(-1, 1, (4,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, seconds: float = 0.001, waits: bool = False) -> None:
        self.seconds, self.waits = seconds, waits

    def reset(self, *, seed=None, options=None):
        return np.zeros(4, np.float32), {}

    def step(self, action):
        if self.waits:
            time.sleep(self.seconds)
        else:
            end = time.thread_time() + self.seconds
            while time.thread_time() < end:
                pass
        return np.zeros(4, np.float32), 1.0, False, False, {}


class Tally(gymnasium.Env):
    """Observes its steps and a running hash of its actions, so any trajectory can be checked."""

    observation_space = gymnasium.spaces.Box(0, 2**31, (2,), np.int64)
    action_space = gymnasium.spaces.Discrete(5)
    LENGTH = 50

    @staticmethod
    def advance(state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return np.stack([state[..., 0] + 1, (state[..., 1] * 31 + action) % 1_000_003], -1)

    def reset(self, *, seed=None, options=None):
        self.state = np.array([0, seed % 1_000_003])
        return self.state, {}

    def step(self, action):
        self.state = self.advance(self.state, action)
        return self.state, float(action), bool(self.state[0] == self.LENGTH), False, {}
