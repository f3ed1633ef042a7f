"""SMAC's own methods, as PyMARL calls them, over the default environment."""

import math
from collections import Counter

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from vecmarl.adapters._agents import SharedSpace, by_group, split_metrics
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import NotResetError, check_shape
from vecmarl.core.internals import Internals
from vecmarl.core.masks import as_tensor
from vecmarl.core.reports import check_metric_names
from vecmarl.core.trees import Info, Tree

__all__ = ["to_smac"]


def to_smac(env: VectorizedEnvironment) -> "_Smac":
    """An object with `StarCraft2Env`'s methods. Agents need one `Discrete` action and a vector.

    The reward is the agents' mean. With no `global_state`, the state is all observations.
    """
    return _Smac(env)


class _Smac:
    def __init__(self, env: VectorizedEnvironment) -> None:
        self.env, self._internals, info = env, Internals(env), env.info
        self._batch = self._internals.batch
        advice = "PyMARL cannot train them"
        self._sees = SharedSpace(info, info.observation_space, advice)
        self._acts = SharedSpace(info, info.action_space, advice)
        seen, acts = self._sees.space, self._acts.space
        if not isinstance(acts, spaces.Discrete) or acts.start:
            raise ValueError(f"SMAC's agents choose one number from 0 up, not from {acts}")
        if not isinstance(seen, spaces.Box) or len(seen.shape) != 1:
            raise ValueError("SMAC's agents each observe one vector: use Flatten(env)")
        if info.horizon == math.inf:
            raise ValueError("PyMARL needs an episode_limit, and this environment has no horizon")
        self.n_agents, self.n_actions = len(info.agents), int(acts.n)
        self.episode_limit, self._obs_size = int(info.horizon), seen.shape[0]
        self._counts = Counter[str]()
        self._latest: dict[str, np.ndarray] = {}
        self._is_over = False

    def reset(self) -> tuple[list[np.ndarray], np.ndarray]:
        self._see(*self.env.reset_all(self._batch.default_mask()))
        self._is_over = False
        return self.get_obs(), self.get_state()

    def step(self, actions: ArrayLike) -> tuple[float, bool, Info]:
        """`(reward, terminated, info)`. An episode that is cut has `info["episode_limit"]`."""
        batch, row = self._batch, self._batch.default_env
        check_shape("actions", chosen := as_tensor("actions", actions).flatten(), (self.n_agents,))
        action = by_group(batch.actions.tree, batch.in_every_row("actions", chosen))
        for agent, (legal, choice) in enumerate(zip(self._shown("legal"), chosen.tolist())):
            if legal.any() and choice not in np.flatnonzero(legal):
                raise ValueError(f"agent {agent} cannot take action {choice}: it is not available")
        obs, reward, absorbing, info = self.env.step_all(batch.default_mask(), action)
        self._see(obs, info)
        shared, _ = split_metrics(info, self.env)
        metrics = {name: values[row].item() for name, values in shared.items() if values.ndim == 1}
        failed, is_cut = bool(self._internals.failures(info)[row]), bool(info["truncated"][row])
        if failed or not metrics.get("failed"):  # else it is the task's own metric
            metrics.pop("failed", None)
        if is_cut:
            metrics["episode_limit"] = True
        is_over = is_cut or bool(absorbing[row])
        if is_over and not self._is_over:
            self._counts.update(battles_game=not failed, battles_won=metrics.get("battle_won", 0))
            self._counts.update(timeouts=is_cut and not failed, restarts=failed)
        self._is_over = is_over
        return float(reward[row].mean()), is_over, metrics

    def get_obs(self) -> list[np.ndarray]:
        return list(self._shown("obs"))

    def get_obs_agent(self, agent_id: int) -> np.ndarray:
        return self._shown("obs")[agent_id]

    def get_obs_size(self) -> int:
        return self._obs_size

    def get_state(self) -> np.ndarray:
        return self._shown("state")

    def get_state_size(self) -> int:
        space = self.env.info.state_space
        return self.n_agents * self._obs_size if space is None else math.prod(space.shape or ())

    def get_avail_actions(self) -> list[list[int]]:
        return self._shown("legal").astype(int).tolist()

    def get_avail_agent_actions(self, agent_id: int) -> list[int]:
        return self._shown("legal")[agent_id].astype(int).tolist()

    def get_total_actions(self) -> int:
        return self.n_actions

    def get_env_info(self) -> dict[str, int]:
        shapes = {"state_shape": self.get_state_size(), "obs_shape": self._obs_size}
        counts = {"n_actions": self.n_actions, "n_agents": self.n_agents}
        return {**shapes, **counts, "episode_limit": self.episode_limit}

    def get_stats(self) -> dict[str, float]:
        names = ("battles_won", "battles_game", "timeouts", "restarts")
        stats = {name: int(self._counts[name]) for name in names}
        rate = stats["battles_won"] / max(1, stats["battles_game"])
        return {**stats, "battles_draw": stats["timeouts"], "win_rate": rate}

    def seed(self, seed: int | None = None) -> None:
        """With none it changes nothing, as SMAC's does."""
        if seed is not None:
            self.env.seed(seed)

    def render(self, mode: str = "human") -> np.ndarray | None:
        return self.env.render(record=mode == "rgb_array")

    def save_replay(self) -> None:
        raise NotImplementedError("there are no replays: film episodes with wrappers.Recorder")

    def close(self) -> None:
        self.env.close()

    def _see(self, obs: Tree, info: Info) -> None:
        check_metric_names(info, "PyMARL", "episode_limit")
        obs = self._sees.join(obs)
        state = obs if self.env.info.state_space is None else info["global_state"]
        row = self._batch.default_env
        shown = {"obs": obs[row].float(), "state": state[row].flatten().float()}
        shown["legal"] = self._acts.legal(self._batch.actions.tree, info)[row]
        self._latest = {name: values.to("cpu", copy=True).numpy() for name, values in shown.items()}

    def _shown(self, name: str) -> np.ndarray:
        if not self._latest:
            raise NotResetError("call reset first")
        return self._latest[name].copy()
