"""The members of SMAC's `StarCraft2Env` that any environment can have."""

import math
from typing import Any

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


class Smac:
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
        self.battles_won = self.battles_game = self.timeouts = self.force_restarts = 0
        self._episode_count = self._episode_steps = self._total_steps = 0  # PyMARL forks read them
        self.reward, self.last_action = 0.0, np.zeros((self.n_agents, self.n_actions))
        self._latest: dict[str, np.ndarray] = {}
        self._is_over = False

    def reset(self) -> tuple[list[np.ndarray], np.ndarray]:
        self._see(*self.env.reset_all(self._batch.default_mask()))
        self._is_over, self._episode_steps = False, 0
        self.last_action = np.zeros_like(self.last_action)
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
        self.last_action = np.eye(self.n_actions)[chosen.long().tolist()]
        self.reward, is_late = self._judge(float(reward[row].mean()), is_over, metrics)
        if not self._is_over:
            self._total_steps, self._episode_steps = self._total_steps + 1, self._episode_steps + 1
        if is_over and not self._is_over:
            self._episode_count += not failed
            self.battles_game += not failed
            self.battles_won += int(metrics.get("battle_won", 0))
            self.timeouts += is_late and not failed
            self.force_restarts += failed
        self._is_over = is_over
        return self.reward, is_over, metrics

    def _judge(self, reward: float, is_over: bool, info: Info) -> tuple[float, bool]:
        """After a step: its reward, and whether time has run out."""
        return reward, "episode_limit" in info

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

    def get_env_info(self) -> dict[str, Any]:
        shapes = {"state_shape": self.get_state_size(), "obs_shape": self._obs_size}
        counts = {"n_actions": self.n_actions, "n_agents": self.n_agents}
        return {**shapes, **counts, "episode_limit": self.episode_limit}

    def get_stats(self) -> dict[str, float]:
        return {
            "battles_won": self.battles_won,
            "battles_game": self.battles_game,
            "battles_draw": self.timeouts,
            "win_rate": self.battles_won / max(1, self.battles_game),
            "timeouts": self.timeouts,
            "restarts": self.force_restarts,
        }

    def seed(self, seed: int | None = None) -> int | None:
        """Returns the environment's seed. With none it changes nothing, as SMAC's does."""
        if seed is not None:
            self.env.seed(seed)
        return self._internals.episodes.given_seed

    def full_restart(self) -> None:
        """There is no game to launch again, so this only counts."""
        self.force_restarts += 1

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
        self._check_reset()
        return self._latest[name].copy()

    def _check_reset(self) -> None:
        if not self._latest:
            raise NotResetError("call reset first")
