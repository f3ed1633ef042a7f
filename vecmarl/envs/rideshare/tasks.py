"""Reading rows of `tasks`, for the tensor code and the policies alike."""

import torch
from torch import Tensor

from vecmarl.envs.rideshare.columns import (
    ACCEPTED,
    ACCEPTED_BY,
    DEST_X,
    DEST_Y,
    NOOP,
    PAD,
    RIDING,
    RIDING_BY,
    WAITING,
    X,
    Y,
)


def status_of(tasks: Tensor) -> Tensor:
    """Each row's status, and -1 for padding."""
    unclaimed = torch.where(tasks[..., Y] == PAD, NOOP, WAITING)
    unridden = torch.where(tasks[..., ACCEPTED_BY] == PAD, unclaimed, ACCEPTED)
    return torch.where(tasks[..., RIDING_BY] == PAD, unridden, RIDING)


def driver_of(tasks: Tensor) -> Tensor:
    return torch.maximum(tasks[..., ACCEPTED_BY], tasks[..., RIDING_BY])


def goal_of(tasks: Tensor) -> Tensor:
    """The cell that serving each row leads to."""
    riding = tasks[..., RIDING_BY, None] != PAD
    return torch.where(riding, tasks[..., DEST_Y : DEST_X + 1], tasks[..., Y : X + 1])


def as_pairs(index: Tensor, verbs: Tensor) -> Tensor:
    """`[index, verb]` actions for index actions, given `info["action_verb"]`."""
    row = torch.where(index == 0, (verbs != NOOP).sum(-1), index - 1)
    return torch.stack([row, verbs.gather(-1, index[..., None])[..., 0].long()], -1)
