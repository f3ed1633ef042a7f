"""Stable-Baselines3: every agent of every row as one entry of a `VecEnv`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from vecmarl.adapters._agents import (
    by_group,
    in_team_order,
    legal_choices,
    shared_space,
    split_metrics,
    to_numpy,
)
from vecmarl.core.endings import endings, last_observations, own_endings
from vecmarl.core.engine import Info
from vecmarl.core.environment import VectorizedEnvironment, gate_of
from vecmarl.core.errors import import_extra, stated
from vecmarl.core.trees import Tree, map_leaves

__all__ = ["to_sb3"]

_VecEnv: Any = import_extra("stable_baselines3.common.vec_env", "sb3").VecEnv
_MOST_DRAWN = 16


def to_sb3(env: VectorizedEnvironment) -> Any:
    """A `VecEnv` for one shared policy, whose entry `e * A + a` is agent `a` of row `e`.

    Rows reset themselves. It has `action_masks`, for `MaskablePPO`.
    """
    return _Agents(env)


class _Agents(_VecEnv):
    render_mode = "rgb_array"

    def __init__(self, env: VectorizedEnvironment) -> None:
        self.env, self._gate, info = env, gate_of(env), env.info
        advice = "Train one agent with vecmarl.adapters.gymnasium"
        seen, self._seats = shared_space(info, info.observation_space, advice)
        acts, self._actors = shared_space(info, info.action_space, advice)
        nested = (spaces.Dict, spaces.Tuple)
        parts = seen.values() if isinstance(seen, spaces.Dict) else [seen]
        if any(isinstance(part, nested) or np.any(getattr(part, "start", 0)) for part in parts):
            raise ValueError(
                "Stable-Baselines3 takes no nested observation, nor choices that start elsewhere "
                "than at 0: use Flatten(env)"
            )
        if isinstance(acts, nested):
            raise ValueError(f"Stable-Baselines3 takes no action of several parts, as {acts} is")
        self._start: Any = getattr(acts, "start", 0)  # SB3 counts choices from 0
        if np.any(self._start):
            is_one = isinstance(acts, spaces.Discrete)
            acts = spaces.Discrete(acts.n) if is_one else spaces.MultiDiscrete(acts.nvec)
        self._team = (env.number, len(info.agents))
        self._info: Info = {}
        self._has_terminated = np.zeros(self._team, bool)
        super().__init__(env.number * len(info.agents), seen, acts)

    def reset(self) -> Any:
        options = self._options[0]
        if any(each != options for each in self._options):
            raise ValueError("options must be one dict, whose values may have one for each row")
        obs, self._info = self.env.reset_all(**stated(options=options or None))
        self._reset_options()
        self._has_terminated = np.zeros(self._team, bool)
        return self._entries(obs)

    def step_async(self, actions: Any) -> None:
        actions, shape = np.asarray(actions), self.action_space.shape
        if actions.size != self.num_envs * np.prod(shape):
            raise ValueError(f"actions must have shape {(self.num_envs, *shape)}: {actions.shape}")
        if isinstance(self.action_space, spaces.MultiBinary):  # its policies draw them as floats
            actions = actions.astype(np.int64)
        actions = actions.reshape(*self._team, *shape) + self._start
        self._action = by_group(self._gate.actions.tree, actions)

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[Info]]:
        obs, reward, absorbing, info = self.env.step_all(None, self._action)
        rewards, infos = reward.cpu().numpy().flatten(), self._infos(info)
        over = absorbing | info["truncated"]
        terminated, truncated = endings(absorbing, info)
        self._has_terminated |= terminated.cpu().numpy()
        ended, last = over[:, None].expand(self._team), obs
        if "final_obs" in info:  # agents begin again alone. Elsewhere one that has left waits.
            ended = terminated | truncated
            last = last_observations(self.env.info, obs, info, own_endings(info))
        dones = ended.cpu().numpy().flatten()
        if dones.any():
            finals, is_cut = self._entries(last), ~self._has_terminated.flatten()
            for entry in dones.nonzero()[0].tolist():
                final = map_leaves(lambda batch, entry=entry: batch[entry], finals)
                infos[entry]["terminal_observation"] = final
                infos[entry]["TimeLimit.truncated"] = bool(is_cut[entry])
            self._has_terminated &= ~dones.reshape(self._team)
        if over.any():
            obs, info = self.env.reset_all(over)
        self._info = info
        return self._entries(obs), rewards, dones, infos

    def action_masks(self) -> np.ndarray:
        """`[E * A, choices]`, with the choices of a `MultiDiscrete` side by side."""
        leaves = self._gate.actions
        if leaves.leaves[0].continuous:
            raise ValueError(f"only discrete actions have masks, not {self.action_space}")
        legal = map_leaves(lambda leaf: torch.cat(legal_choices(leaf, self._info), -1), leaves.tree)
        return in_team_order(self._actors, legal).flatten(0, 1).cpu().numpy()

    def seed(self, seed: int | None = None) -> list[int | None]:
        self.env.seed(seed)
        return [seed] * self.num_envs

    def get_images(self) -> Sequence[np.ndarray]:
        """One for each of the first 16 rows."""
        frames: Any = self.env.render_all(np.arange(self.env.number) < _MOST_DRAWN, record=True)
        return list(frames)

    def close(self) -> None:
        self.env.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        owner = self if attr_name in ("render_mode", "action_masks") else self.env
        value = getattr(owner, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._check_all(indices)
        setattr(self.env, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        """Any method but `action_masks` is the batch's, and is called once."""
        if method_name == "action_masks":
            return list(self.action_masks()[list(self._get_indices(indices))])
        self._check_all(indices)
        return [getattr(self.env, method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _check_all(self, indices: Any) -> None:
        if len(set(self._get_indices(indices))) < self.num_envs:
            raise ValueError("all entries are one environment, so indices cannot choose among them")

    def _entries(self, obs: Tree) -> Tree:
        team = in_team_order(self._seats, obs)
        return to_numpy(self.env, map_leaves(lambda values: values.flatten(0, 1), team))

    def _infos(self, info: Info) -> list[Info]:
        """Each entry's metrics that are single numbers."""
        shared, per_agent = split_metrics(info, self.env)
        columns = {
            **{n: v[:, None].expand(self._team) for n, v in shared.items() if v.ndim == 1},
            **{name: values for name, values in per_agent.items() if values.ndim == 2},
        }
        rows = zip(*[values.flatten().tolist() for values in columns.values()])
        return [dict(zip(columns, row)) for row in rows] or [{} for _ in range(self.num_envs)]
