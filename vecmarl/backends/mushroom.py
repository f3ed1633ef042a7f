"""A MushroomRL environment, of release 1.10 or 2.0, as one agent."""

import math
import warnings
from typing import Any

import numpy as np

from vecmarl.backends.base import Backend, Start
from vecmarl.backends.row import Row, as_reward
from vecmarl.backends.spec import Space, Spec, choice


class Mushroom(Backend):
    """MushroomRL writes a discrete value as an array of one entry."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def launch(self, seed: int) -> Spec:
        info = self.env.info
        self._spec = Spec(
            _describe(info.observation_space),
            _describe(info.action_space),
            masks={},
            initial_states=True,
            horizon=int(info.horizon) if info.horizon < math.inf else math.inf,
            gamma=float(info.gamma),
            dt=float(info.dt),
        )
        return self._spec

    def reset(self, row: Row, start: Start) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # most have no seed, and draw from numpy's generator
            self.env.seed(start.seed)
        first = self.env.reset(None if start.state is None else np.atleast_1d(start.state))
        self._report(row, *(first if isinstance(first, tuple) else (first, {})))

    def step(self, row: Row) -> tuple[bool, bool]:
        obs, reward, absorbing, info = self.env.step(np.atleast_1d(row.action[0]()))
        self._report(row, obs, info)
        row.reward[0] = as_reward(reward)
        return absorbing, False

    def render(self) -> Any:
        return self.env.render(record=True)

    def close(self) -> None:
        self.env.stop()

    def _report(self, row: Row, obs: Any, info: Any) -> None:
        row.observe[0](np.squeeze(obs) if self._spec.observation.kind == "Discrete" else obs)
        row.report(info or {})


def _describe(space: Any) -> Space:
    if hasattr(space, "n"):
        return choice(space.n)
    return Space.of("Box", space.shape, np.float64, space.low, space.high)
