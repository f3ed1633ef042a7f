"""A vecmarl environment as a true MushroomRL environment."""

import copy
from typing import Any

import mushroom_rl.core
import numpy as np
import torch
from torch import Tensor

from vecmarl.adapters._agents import (
    AgentIndex,
    as_reported,
    split_metrics,
    warn_of_forbidden,
    warn_of_unbatched,
)
from vecmarl.adapters._learner import Learner
from vecmarl.adapters.mushroom._spaces import (
    FIT_KEYWORDS,
    IS_VECTORIZED,
    USE_MASKS,
    ActionCodec,
    FlatObservations,
    mushroom_info,
    stacked,
    to_array,
)
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.internals import Internals
from vecmarl.core.masks import EnvMask
from vecmarl.core.policies import Policy
from vecmarl.core.reports import check_metric_names
from vecmarl.core.trees import Info, Tree, map_leaves

_Base: Any = getattr(mushroom_rl.core, "VectorizedEnvironment", mushroom_rl.core.Environment)


def to_mushroom(
    env: VectorizedEnvironment, agent: str | None = None, others: Policy | None = None
) -> Any:
    """1.10: an `Environment` over the default environment. 2.0: a `VectorizedEnvironment`.

    By default one learner controls the team, with joined observations and actions and the mean
    reward. With `agent`, that one learns and the rest follow `others(obs, info)`, or act at random.
    """
    learner = Learner(env, agent, others)
    if learner.agent is None and not all(a.continuous for a in Internals(env).batch.actions.leaves):
        raise ValueError(
            "one learner can control a team only with continuous actions. Choose one agent with "
            f"to_mushroom(env, agent={env.info.agents[0]!r}), or train one policy for all agents "
            "with VectorCore(agent, env)"
        )
    return (_Vectorized if IS_VECTORIZED else _Single)(learner)


class _Adapter(_Base):
    def __init__(self, learner: Learner) -> None:
        self._learner, self._source = learner, learner.env
        self._internals = Internals(learner.env)
        self._batch = self._internals.batch
        info, n_envs = self._source.info, self._source.number
        self._flat, self._codec = FlatObservations(self._source), ActionCodec(learner.action_space)
        agents = info.agents if learner.agent is None else [learner.agent]
        self._indexes = [AgentIndex(info, self._flat.space, agent) for agent in agents]
        described = mushroom_info(info, [index.space for index in self._indexes], self._codec)
        super().__init__(described, *([n_envs] if IS_VECTORIZED else []))
        self._ended = torch.zeros_like(self._batch.all_rows)
        self._steps = self._ended.long()
        self._shortened: Any = None
        self._internals.reporter.start()

    @property
    def info(self) -> Any:
        """A core knows no truncation flag, but it reads the horizon after every step.

        So an episode that is cut early shows a horizon that it has just reached: it ends as `last`
        and is not absorbing. The `MDPInfo` that an agent was built with never changes.
        """
        return self._shortened or self._mdp_info

    def seed(self, seed: int | None) -> None:
        self._source.seed(seed)

    def render(self, record: bool = False) -> np.ndarray | None:
        return self._source.render(record)

    def stop(self) -> None:
        self._shortened = None
        self._source.stop()

    def _reset_rows(self, env_mask: EnvMask, state: Any) -> tuple[Tensor, Info]:
        mask = self._batch.mask(env_mask)
        obs, info = self._learner.reset(mask, None if state is None else self._batched(state))
        self._steps, self._ended = self._steps * ~mask, self._ended & ~mask
        self._shortened = None
        return self._observation(obs), self._metrics(info)

    def _batched(self, state: Any) -> Any:
        """Earlier cores give one initial state whatever the mask, and later ones one a row."""
        state = stacked(state)
        if isinstance(state, dict):
            is_one = np.ndim(state.get("version", 0)) == 0
        else:  # a discrete state is an array of one entry, or a bare number
            shape = self._source.unwrapped.info.observation_space.shape
            is_one = state.ndim <= len(shape or ()) or state.shape == (1,)
        return self._batch.in_every_row("state", state) if is_one else state

    def _step_rows(self, env_mask: EnvMask, action: Any) -> tuple[Any, ...]:
        asked = self._batch.mask(env_mask)
        moving, flat = asked & ~self._ended, to_array(action)
        if flat.shape[:1] == moving.shape:  # what the other rows hold is never read
            flat = np.where(to_array(moving).reshape(-1, *[1] * (flat.ndim - 1)), flat, 0)
        action = self._codec.decode(flat, tuple(moving.shape))
        obs, reward, terminated, truncated, info = self._learner.step(moving, action)
        self._steps = self._steps + moving
        # Whoever steps on past an ending is told in the only way left.
        absorbing = (terminated & moving) | (asked & self._ended)
        self._ended = self._ended | (moving & (terminated | truncated))
        cut = moving & truncated & (self._steps < self._mdp_info.horizon)
        self._shortened = None
        if cut.any():
            self._shortened = copy.copy(self._mdp_info)
            self._shortened.horizon = torch.where(cut, 1, self._mdp_info.horizon)
        metrics = self._metrics(info)
        if "invalid_action" in metrics and metrics["invalid_action"][moving].any():
            warn_of_forbidden(USE_MASKS)
        return self._observation(obs), reward.clone(), absorbing, metrics

    def reset(self, state: Any = None) -> Any:
        return self._default_row(self._reset_rows(self._batch.default_mask(), state))

    def step(self, action: Any) -> tuple[Any, float, bool, Info]:
        row = to_array(action)
        batch = np.broadcast_to(row, (self._source.number, *row.shape))
        results = self._step_rows(self._batch.default_mask(), batch)
        obs, reward, absorbing, info = self._default_row(results)
        if self._shortened is not None:
            self._shortened.horizon = 1
        return obs, float(reward), bool(absorbing), info

    def _default_row(self, results: tuple[Any, ...]) -> Any:
        row = self._batch.default_env
        *values, own = map_leaves(
            lambda batch: batch[row].clone() if IS_VECTORIZED else to_array(batch)[row].copy(),
            results,
        )
        for report in self._internals.reporter.reports([row]):
            own = as_reported(own, report, self._source.info, self._learner.agent)
        check_metric_names(own, "MushroomRL's fit", *FIT_KEYWORDS)
        return *values, own

    def _observation(self, obs: Tree) -> Tensor:
        flat = self._flat(obs)
        return torch.cat([index.pick(flat) for index in self._indexes], 1)

    def _metrics(self, info: Info) -> Info:
        shared, per_agent = split_metrics(info, self._source)
        if self._learner.agent is not None:
            per_agent = {k: v[:, self._indexes[0].column] for k, v in per_agent.items()}
        return {name: values.clone() for name, values in (shared | per_agent).items()}


class _Single(_Adapter):
    def reset(self, state: Any = None) -> np.ndarray:
        return super().reset(state)[0]


class _Vectorized(_Adapter):
    def reset_all(self, env_mask: EnvMask, state: Any = None) -> tuple[Tensor, Info]:
        return self._reset_rows(env_mask, state)

    def step_all(self, env_mask: EnvMask, action: Any) -> tuple[Any, ...]:
        results = self._step_rows(env_mask, action)
        if self._internals.reporter.has_unbatched():
            warn_of_unbatched("a vectorized core")
        return results

    def render_all(self, env_mask: EnvMask, record: bool = False) -> np.ndarray | None:
        return self._source.render_all(env_mask, record)

    def set_default_env(self, id: int) -> None:
        self._source.set_default_env(id)
