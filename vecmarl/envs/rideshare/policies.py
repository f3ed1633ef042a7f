"""Scripted drivers. Each is `policy(obs, info) -> action`, for any leading axes and either format.

Distances are Manhattan, and ties go to the first row.
"""

import torch
from torch import Tensor

from vecmarl.core.policies import check_own_terms
from vecmarl.core.trees import Info
from vecmarl.envs.rideshare.columns import N_ACCEPTED, PAD, X, Y
from vecmarl.envs.rideshare.tasks import as_pairs, driver_of, goal_of

__all__ = ["fifo", "greedy", "noop", "pooling"]

_FAR = 2**30


def noop(obs: dict[str, Tensor], info: Info) -> Tensor:
    """Never acts."""
    return _formatted(torch.zeros_like(info["action_mask"][..., 0], dtype=torch.int64), info)


def fifo(obs: dict[str, Tensor], info: Info) -> Tensor:
    """Works on the first legal task."""
    legal = info["action_mask"][..., 1:]
    return _cheapest(torch.zeros_like(legal, dtype=torch.int32), legal, info)


def greedy(obs: dict[str, Tensor], info: Info) -> Tensor:
    """Serves its own passenger. With none, it accepts the nearest waiting one."""
    check_own_terms(obs, info)
    idle = obs["self"][..., N_ACCEPTED:].sum(-1, keepdim=True) == 0
    legal = info["action_mask"][..., 1:] & (idle | (driver_of(obs["tasks"]) != PAD))
    return _cheapest(_distances(obs), legal, info)


def pooling(obs: dict[str, Tensor], info: Info) -> Tensor:
    """Works on the legal task whose goal is nearest."""
    check_own_terms(obs, info)
    return _cheapest(_distances(obs), info["action_mask"][..., 1:], info)


def _distances(obs: dict[str, Tensor]) -> Tensor:
    offset = (goal_of(obs["tasks"]) - obs["self"][..., None, Y : X + 1]).abs()
    return offset[..., 0] + offset[..., 1]


def _cheapest(cost: Tensor, legal: Tensor, info: Info) -> Tensor:
    least, row = torch.where(legal, cost, _FAR).min(-1)
    return _formatted(torch.where(least < _FAR, row + 1, 0), info)


def _formatted(index: Tensor, info: Info) -> Tensor:
    return as_pairs(index, info["action_verb"]) if "action_verb" in info else index
