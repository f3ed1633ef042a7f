"""Reading rows of `tasks`, for the tensor code and the policies alike."""

import torch
from torch import Tensor

from vecmarl.envs.rideshare import columns as c


def status_of(tasks: Tensor) -> Tensor:
    """Each row's status, and -1 for padding."""
    unclaimed = torch.where(tasks[..., c.Y] == c.PAD, c.NOOP, c.WAITING)
    unridden = torch.where(tasks[..., c.ACCEPTED_BY] == c.PAD, unclaimed, c.ACCEPTED)
    return torch.where(tasks[..., c.RIDING_BY] == c.PAD, unridden, c.RIDING)


def driver_of(tasks: Tensor) -> Tensor:
    return torch.maximum(tasks[..., c.ACCEPTED_BY], tasks[..., c.RIDING_BY])


def goal_of(tasks: Tensor) -> Tensor:
    """The cell that serving each row leads to."""
    riding = tasks[..., c.RIDING_BY, None] != c.PAD
    return torch.where(riding, tasks[..., c.DEST_Y : c.DEST_X + 1], tasks[..., c.Y : c.X + 1])


def as_pairs(index: Tensor, verbs: Tensor) -> Tensor:
    """`[index, verb]` actions for index actions, given `info["action_verb"]`."""
    row = torch.where(index == 0, (verbs != c.NOOP).sum(-1), index - 1)
    return torch.stack([row, verbs.gather(-1, index[..., None])[..., 0].long()], -1)
