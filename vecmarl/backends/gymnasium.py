"""A Gymnasium environment, as one agent."""

import math
from collections.abc import Mapping
from typing import Any

from vecmarl.backends.base import Backend, Start
from vecmarl.backends.row import Row, as_reward
from vecmarl.backends.spec import Spec, describe, mask_spaces


class Gymnasium(Backend):
    def __init__(self, env: Any) -> None:
        self.env = env

    def launch(self, seed: int) -> Spec:
        observation, action = describe(self.env.observation_space), describe(self.env.action_space)
        self._nested = isinstance(observation, dict)
        return Spec(observation, action, mask_spaces(action), options="any", horizon=self._limit())

    def reset(self, row: Row, start: Start) -> None:
        obs, info = self.env.reset(seed=start.seed, options=start.options or None)
        row.observe[0](obs)
        if info or self._nested:
            self._report(row, obs, info)

    def step(self, row: Row) -> tuple[bool, bool]:
        obs, reward, terminated, truncated, info = self.env.step(row.action[0]())
        row.observe[0](obs)
        row.reward[0] = reward if type(reward) is float else as_reward(reward)
        if info or self._nested or row.has_masks:
            self._report(row, obs, info)
        return terminated, truncated

    def _report(self, row: Row, obs: Any, info: Any) -> None:
        row.allow(0, action_mask_in(obs, info))
        row.report(info)

    def _limit(self) -> float:
        try:
            return self.member("_max_episode_steps") or math.inf
        except AttributeError:
            return math.inf


def action_mask_in(obs: Any, info: Mapping[str, Any]) -> Any:
    """An agent's mask, from either of the places where Gymnasium and PettingZoo put it."""
    if isinstance(obs, Mapping) and "action_mask" in obs:
        return obs["action_mask"]
    return info.get("action_mask")
