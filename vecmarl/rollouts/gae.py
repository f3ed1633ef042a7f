"""Generalised advantage estimation (Schulman et al., 2016) over a `Rollout`."""

import torch
from torch import Tensor

from vecmarl.core.errors import check_number
from vecmarl.core.masks import as_tensor
from vecmarl.rollouts.rollout import Rollout


@torch.no_grad()
def advantages(
    rollout: Rollout,
    values: Tensor,
    last_values: Tensor,
    gamma: float,
    lam: float = 0.95,
    *,
    reward: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The advantages and the critic's targets, `[T, E, A]` each.

    Train the actor where `rollout.valid`, and the critic where `rollout.has_target`.

    Nothing follows an absorbing state. A time limit and the rollout's end are bootstrapped from
    `last_values`. What an agent is paid while it is absent, dead or waiting for its turn, goes to
    its latest action. A failed step is dropped, and the one before it is bootstrapped.

    Args:
        values: `[T, E, A]`, the critic on `rollout.obs`. A team's may be `[T, E, 1]`.
        last_values: `[N, A]` or `[N, 1]`, the critic on `rollout.last.obs`.
        reward: in place of `rollout.reward`, such as a scaled one, or the team's `[T, E, 1]`.
    """
    gamma, lam = check_number("gamma", gamma, 0, 1), check_number("lam", lam, 0, 1)
    shape, last = rollout.reward.shape, rollout.last
    values = _by_agent("values", values, shape)
    reward = rollout.reward if reward is None else _by_agent("reward", reward, shape)
    after = torch.zeros_like(rollout.reward, dtype=torch.result_type(values, rollout.reward))
    last_values = _by_agent("last_values", last_values, (len(last.row), shape[2]))
    after[last.step, last.row] = last_values.to(after.dtype)
    after.masked_fill_(rollout.terminated, 0)
    breaks = rollout.terminated | rollout.truncated
    breaks[-1].fill_(True)
    is_made = rollout.has_target
    targets, ahead = torch.empty_like(after), after[-1]
    for step in reversed(range(len(after))):
        target = reward[step] + gamma * torch.where(breaks[step], after[step], ahead)
        targets[step] = target = torch.where(is_made[step], target, values[step])
        blend = lam * target + (1 - lam) * values[step]
        ahead = torch.where(rollout.info["agent_mask"][step], blend, target)
    return torch.where(rollout.valid, targets - values, 0), targets


def _by_agent(name: str, given: object, shape: tuple[int, ...]) -> Tensor:
    values = as_tensor(name, given)
    if values.shape not in (shape, (*shape[:-1], 1)):
        raise ValueError(
            f"{name} must have shape {tuple(shape)}, or 1 on the last axis for the whole team: "
            f"got {tuple(values.shape)}"
        )
    return values.expand(shape)
