"""Returns and lengths under masks."""

import numpy as np
from torch import Tensor

from vecmarl.core.engine import Info, State
from vecmarl.core.environment import VectorizedEnvironment, gate_of, unscaled
from vecmarl.core.fields import Metric
from vecmarl.core.trees import Tree
from vecmarl.wrappers.base import Wrapper


class EpisodeStatistics(Wrapper):
    """Adds `episode_return` `[E, A]` (undiscounted) and `episode_length` `[E]` to `info`.

    Both count the episode so far, so a finished row shows its totals until it is reset.
    """

    def __init__(self, env: VectorizedEnvironment) -> None:
        gate_of(env)
        total = Metric(len(env.info.agents), key="episode_return", per_agent=True)
        length = Metric((), np.int64, 0, key="episode_length")
        super().__init__(env, {"return": total, "length": length})

    def advance(self, obs: Tree, reward: Tensor, info: Info) -> State:
        state, reward = self._memo.state, unscaled(self.env, reward)
        return {"return": state["return"] + reward, "length": state["length"] + 1}
