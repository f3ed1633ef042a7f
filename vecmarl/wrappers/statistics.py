"""Returns and lengths under masks."""

import numpy as np
from torch import Tensor

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.fields import Metric, Tensors
from vecmarl.core.internals import check_environment
from vecmarl.core.trees import Info, Tree
from vecmarl.wrappers.base import Wrapper


class EpisodeStatistics(Wrapper):
    """Adds `episode_return` `[E, A]` (undiscounted) and `episode_length` `[E]` to `info`.

    Both count the episode so far, so a finished row shows its totals until it is reset.
    """

    def __init__(self, env: VectorizedEnvironment) -> None:
        check_environment(env)
        total = Metric(len(env.info.agents), key="episode_return", per_agent=True)
        length = Metric((), np.int64, 0, key="episode_length")
        super().__init__(env, {"return": total, "length": length})

    def advance(self, obs: Tree, reward: Tensor, info: Info) -> Tensors:
        state, reward = self._row_state.state, self._wrapped.unscaled(reward)
        return {"return": state["return"] + reward, "length": state["length"] + 1}
