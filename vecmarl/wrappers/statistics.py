"""Returns and lengths under masks."""

from typing import Any

import torch
from torch import Tensor

from vecmarl.core.engine import Info
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.trees import Tree
from vecmarl.wrappers.base import CountingWrapper, Step


class EpisodeStatistics(CountingWrapper):
    """Adds `episode_return` `[E, A]` (undiscounted) and `episode_length` `[E]` to `info`.

    Both count the episode so far, so a finished row shows its totals until it is reset.
    """

    def __init__(self, env: VectorizedEnvironment) -> None:
        super().__init__(env)
        with torch.inference_mode(False):
            self._own_state["return"] = torch.zeros_like(self._all_agents, dtype=torch.float32)

    def _begin(self, mask: Tensor) -> None:
        super()._begin(mask)
        self._own_state["return"].masked_fill_(mask[:, None], 0.0)

    def _after_reset(self, mask: Tensor, obs: Tree, info: Info) -> tuple[Tree, Info]:
        return super()._after_reset(mask, obs, self._with_totals(info))

    def _after_step(self, mask: Tensor, action: Any, result: Step) -> Step:
        obs, reward, absorbing, info = result
        self._count_step(mask, result)
        self._own_state["return"] += reward
        return obs, reward, absorbing, self._with_totals(info)

    def _with_totals(self, info: Info) -> Info:
        totals = {f"episode_{name}": self._own_state[name] for name in ("return", "length")}
        return {**info, **self._hand_over(totals)}
