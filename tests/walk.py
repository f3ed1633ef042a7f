"""A user's own environment, written against the public hooks alone."""

import numpy as np
import torch
from gymnasium import spaces

import vecmarl


class Walk(vecmarl.VectorizedEnvironment):
    """Two walkers on a windy line. The episode ends when both stand on its last cell."""

    def __init__(self, n_envs, seed=None, device="cpu", **common):
        info = vecmarl.MDPInfo(
            observation_space=spaces.Box(0, 5, (1,), np.int64),
            action_space=spaces.Discrete(3),  # stay, left, right
            horizon=20,
            agents=["ada", "bo"],
            device=device,
        )
        options = {"wind": vecmarl.Option(default=0.3, low=0.0, high=1.0)}
        super().__init__(info, n_envs, seed=seed, options=options, **common)

    def _reset(self, episode):
        return {"cell": episode.random.integers(2, low=0, high=5)}

    def _step(self, state, action, episode):
        gust = episode.random.uniform(2) < episode.options["wind"][:, None]
        move = (action == 2).long() - (action == 1).long() + gust
        cell = (state["cell"] + move).clamp(0, 5)
        return {"cell": cell}, (cell - state["cell"]).float(), (cell == 5).all(1)

    def _observe(self, state, episode):
        cell = state["cell"]
        legal = torch.stack([cell >= 0, cell > 0, cell < 5], -1)
        return cell[..., None], {"action_mask": legal}

    def _picture(self, state, episode):
        picture = np.zeros((2, 6, 3), np.uint8)
        picture[[0, 1], state["cell"].numpy()] = 255
        return picture
