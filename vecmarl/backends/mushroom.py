"""A MushroomRL environment, of release 1.10 or 2.0, as one agent."""

import math
import sys
import warnings
from typing import Any

import numpy as np

from vecmarl.backends.base import Backend, Start
from vecmarl.backends.row import Row
from vecmarl.backends.spec import Space, Spec, choice
from vecmarl.backends.values import as_reward


class Mushroom(Backend):
    """MushroomRL writes a discrete value as an array of one entry."""

    def launch(self, seed: int) -> Spec:
        info = self.env.info
        self._spec = Spec(
            _describe(info.observation_space),
            _describe(info.action_space),
            masks={},
            open_info=True,
            initial_states=True,
            horizon=self.current_horizon(),
            gamma=float(info.gamma),
            dt=float(info.dt),
        )
        return self._spec

    def current_horizon(self) -> float:
        horizon = self.env.info.horizon
        return int(horizon) if horizon < math.inf else math.inf

    def reset(self, row: Row, start: Start) -> None:
        self._steps = 0
        if start.seed is not None:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # most have no seed, and use numpy's generator
                self.env.seed(start.seed)
        first = self.env.reset(None if start.state is None else self._native(start.state))
        self._report(row, *(first if isinstance(first, tuple) else (first, {})))

    def step(self, row: Row) -> tuple[bool, bool]:
        obs, reward, absorbing, info = self.env.step(self._native(row.action[0]()))
        self._report(row, obs, info)
        row.reward[0] = as_reward(reward)
        self._steps += 1
        return absorbing, self._steps >= self.current_horizon()

    def render(self) -> Any:
        return self.env.render(record=True)

    def close(self) -> None:
        self.env.stop()

    def _native(self, value: Any) -> Any:
        array, info = np.atleast_1d(value), self.env.info
        if getattr(info, "backend", "numpy") != "torch":
            return array
        return sys.modules["torch"].as_tensor(array, device=getattr(info, "device", None))

    def _report(self, row: Row, obs: Any, info: Any) -> None:
        row.observe[0](np.squeeze(obs) if self._spec.observation.kind == "Discrete" else obs)
        row.report(info or {})


def _describe(space: Any) -> Space:
    if hasattr(space, "n"):
        return choice(space.n)
    return Space.of("Box", space.shape, np.float64, space.low, space.high)
