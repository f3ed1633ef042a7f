"""A vecmarl environment as a Gymnasium `VectorEnv`."""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from vecmarl.adapters._agents import split_metrics, to_numpy
from vecmarl.adapters._learner import Learner, Policy
from vecmarl.core.engine import Info
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import check_choice, check_integer, stated
from vecmarl.core.masks import as_mask, select
from vecmarl.core.options import check_options
from vecmarl.core.trees import Tree, map_leaves

__all__ = ["to_vector"]


def to_vector(
    env: VectorizedEnvironment,
    autoreset_mode: Any = "NextStep",
    *,
    agent: str | None = None,
    others: Policy | None = None,
    render_mode: str | None = "rgb_array",
) -> VectorEnv:
    """By default one learner controls the team: values keep their agent axis, reward is the mean.

    Args:
        autoreset_mode: a `gymnasium.vector.AutoresetMode`, or its value or name.
        agent: the one agent that learns. The rest follow `others(obs, info)`, by default at random.
    """
    if not hasattr(gymnasium.vector, "AutoresetMode"):
        raise ImportError("to_vector needs a newer Gymnasium: pip install 'gymnasium>=1.1'")
    modes = {_plain(mode.value): mode for mode in gymnasium.vector.AutoresetMode}
    name = _plain(str(getattr(autoreset_mode, "value", autoreset_mode)))
    if render_mode is not None:
        check_choice("render_mode", render_mode, ("rgb_array", "human"))
    mode = modes[check_choice("autoreset_mode", name, modes)]
    return _Vector(Learner(env, agent, others), mode, render_mode)


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


class _Vector(VectorEnv):
    def __init__(self, learner: Learner, mode: Any, render_mode: str | None) -> None:
        self._learner, self._env, self._mode = learner, learner.env, mode.name
        space = self._env.info.observation_space
        self._seat = learner.seat(space)
        self.num_envs = self._env.number
        self.single_observation_space = learner.space(space)
        self.single_action_space = learner.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.render_mode = render_mode
        self.metadata = {
            "autoreset_mode": mode,
            "render_modes": ["rgb_array", "human"],
            "render_fps": 10,
        }
        self._ended = np.zeros(self.num_envs, bool)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Tree, Info]:
        """An integer seed restarts the streams as `env.seed` does. A list is `seeds`."""
        choices = dict(options or {})
        mask = as_mask(choices.pop("reset_mask", None), self.num_envs, self._env.info.device)
        chosen, seeds = mask.cpu().numpy().copy(), None
        if isinstance(seed, (list, tuple, np.ndarray)):
            if any(s is None and wanted for s, wanted in zip(seed, chosen)):
                raise ValueError(
                    "a list of seeds needs an integer for each environment that is reset"
                )
            seeds = [0 if s is None else s for s in seed]
        elif seed is not None:
            seed = check_integer("seed", seed, 0, 2**64 - 1)
            if choices:  # refused options must not leave the streams restarted
                self._learner.reset(torch.zeros_like(mask), options=choices)
                if self._env._ledger.declared:
                    check_options(choices, self._env._ledger.declared, mask, self._env._validates)
            super().reset(seed=seed)
            if chosen.all():
                self._env.seed(seed)
            else:  # the other rows keep their streams
                seeds = np.random.SeedSequence(seed).generate_state(self.num_envs, np.uint64)  # type: ignore[assignment]
        obs, info = self._learner.reset(mask, **stated(seeds=seeds, options=choices or None))
        self._ended &= ~chosen
        return self._obs(obs), _marked(self._info(info), chosen)

    def step(self, actions: Any) -> tuple[Tree, np.ndarray, np.ndarray, np.ndarray, Info]:
        if self._mode == "DISABLED" and self._ended.any():
            raise RuntimeError(
                f"environments {self._ended.nonzero()[0].tolist()} have ended, and autoreset is "
                "disabled: call reset(options={'reset_mask': ...})"
            )
        moving = ~self._ended
        obs, *outcome, info = self._learner.step(moving, actions)
        reward, terminated, truncated = to_numpy(self._env, tuple(outcome))
        terminated, truncated = terminated & moving, truncated & moving
        ended, finals = terminated | truncated, {}
        restart = ended if self._mode == "SAME_STEP" else self._ended
        if restart.any():
            if self._mode == "SAME_STEP":
                finals = self._finals(obs, info, ended)
            stepped = info if self._env._copies else map_leaves(torch.clone, info)
            obs, info = self._learner.reset(restart)
            # A reset clears the flags that describe one step, in the other rows too.
            fresh = self._env._checked_mask(restart)
            kept = {k: map_leaves(partial(select, fresh), info[k], v) for k, v in stepped.items()}
            info = {**info, **kept}
        self._ended = ended & ~restart
        infos = {**_marked(self._info(info), np.ones_like(ended)), **finals}
        if self.render_mode == "human":
            self.render()
        return self._obs(obs), reward.astype(np.float64), terminated, truncated, infos

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        frames = self._env.render_all(None, record=self.render_mode == "rgb_array")
        return None if frames is None else tuple(frames)

    def close_extras(self, **_: Any) -> None:
        self._env.close()

    def __del__(self) -> None:
        """Dropping the adapter leaves the environment, which the caller made, open."""

    def _obs(self, obs: Tree) -> Tree:
        return to_numpy(self._env, obs if self._seat is None else self._seat.pick(obs))

    def _info(self, info: Info) -> Info:
        info = {k: v for k, v in info.items() if k not in ("truncated", "final_obs")}
        seat = self._learner.seat(self._env.info.action_space)
        if seat is not None:
            per_agent = [*split_metrics(info, self._env.info)[1], "agent_mask"]
            info.update({name: info[name][:, seat.column] for name in per_agent if name in info})
            masks = info.pop("action_mask", None)
            if masks is not None and (seat.group is None or seat.group in masks):
                info["action_mask"] = seat.pick(masks)
        return to_numpy(self._env, info)

    def _finals(self, obs: Tree, info: Info, ended: np.ndarray) -> Info:
        last, rows = self._obs(obs), np.full(self.num_envs, None, object)
        for env in ended.nonzero()[0]:
            rows[env] = map_leaves(lambda batch, env=env: batch[env].copy(), last)
        return {
            "final_obs": rows,
            "_final_obs": ended.copy(),
            "final_info": _marked(self._info(info), ended),
            "_final_info": ended.copy(),
        }


def _marked(info: Info, present: np.ndarray) -> Info:
    """Gymnasium pairs each key with a mask of the environments that have it."""
    nested = {k: _marked(v, present) if isinstance(v, dict) else v for k, v in info.items()}
    return {**nested, **{f"_{key}": present.copy() for key in info}}
