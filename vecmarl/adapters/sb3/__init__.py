"""Stable-Baselines3: every agent of every row as one entry of a `VecEnv`."""

from collections.abc import Iterable
from typing import Any

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import import_extra
from vecmarl.core.internals import Internals
from vecmarl.rollouts import Episodes, evaluate

import_extra("stable_baselines3.common.vec_env", "sb3")

from vecmarl.adapters.sb3._agents import AgentsVecEnv  # noqa: E402
from vecmarl.adapters.sb3._gymnasium import GymnasiumVecEnv  # noqa: E402
from vecmarl.adapters.sb3._policy import ModelPolicy  # noqa: E402

__all__ = ["evaluate_model", "to_sb3"]


def to_sb3(env: VectorizedEnvironment) -> AgentsVecEnv:
    """A `VecEnv` for one shared policy, whose entry `e * A + a` is agent `a` of row `e`.

    Rows reset themselves. It has `action_masks`, for `MaskablePPO`.
    """
    return GymnasiumVecEnv(env) if Internals(env).reporter.is_verbatim else AgentsVecEnv(env)


def evaluate_model(
    model: Any,
    vec_env: Any,
    seeds: Iterable[int],
    *,
    deterministic: bool = True,
    max_steps: int | None = None,
) -> Episodes:
    """`vecmarl.evaluate` of an SB3 model: an episode is a whole row's, and not one agent's.

    Args:
        vec_env: from `to_sb3`. A `VecNormalize` around it is applied, and learns nothing.
    """
    policy = ModelPolicy(model, vec_env, deterministic)
    env, trained_on = policy.agents.env, getattr(model.get_env(), "unwrapped", None)
    is_learning = model.num_timesteps < getattr(model, "_total_timesteps", 0)
    if is_learning and trained_on is policy.agents and Internals(env).reporter.is_pool:
        raise ValueError(
            "scoring would cut short the episodes of the pool that the model is learning from: "
            "give evaluate_model to_sb3 of another pool"
        )
    return evaluate(env, policy, seeds, max_steps=max_steps)
