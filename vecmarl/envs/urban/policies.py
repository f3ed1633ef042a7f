"""Scripted baselines, each `policy(obs, info) -> action` on a batch.

UAVs and goals are drawn over streets, so the air straight above them is free. In most of these,
a UAV climbs to a flight level of its own, and crosses the city there. They suit a `dt` up to 1.
"""

import functools
import math

import torch
from torch import Tensor

from vecmarl.core.errors import check_choice
from vecmarl.core.fields import Tensors
from vecmarl.core.policies import Policy, check_own_terms
from vecmarl.core.trees import Info
from vecmarl.envs.urban import tasks
from vecmarl.envs.urban.hotspot_policies import nearest_hotspot, share_hotspots
from vecmarl.envs.urban.task import Task
from vecmarl.envs.urban.vectors import angle_of, at_height, dot, from_angle, length

__all__ = [
    "climb",
    "discrete",
    "for_scenario",
    "hover",
    "nearest_hotspot",
    "overlook",
    "seek_goal",
    "share_hotspots",
    "spread",
]

_LEVEL_SPACING = 3.0  # metres, more than the distance of contact
_CRUISE_SPEED, _CLIMB_SPEED = 30.0, 12.0


def hover(obs: Tensors, info: Info) -> Tensor:
    """Stays in place."""
    return _upward(info, 0.0)


def climb(obs: Tensors, info: Info) -> Tensor:
    """Rises straight to the ceiling, whatever it sees."""
    return _upward(info, _CLIMB_SPEED)


def overlook(obs: Tensors, info: Info) -> Tensor:
    """Gathers high over the middle of the users, where one UAV sees most."""
    return _circle_users(obs, info, radius=0.04)


def spread(obs: Tensors, info: Info) -> Tensor:
    """Takes even places on a wide ring about the users, to cover them and share their load."""
    return _circle_users(obs, info, radius=0.25)


def seek_goal(obs: Tensors, info: Info) -> Tensor:
    """Flies over the roofs, and comes straight down on the goal."""
    check_own_terms(obs, info)
    offset = info["goal"] - info["position"]
    action = _fly_over(obs, info, offset[..., :2])
    above = (length(offset[..., :2]) < 0.05)[..., None]
    return torch.where(above, _steer(offset[..., :2], offset[..., 2]), action)


def for_scenario(name: str) -> Policy:
    """The baseline of a built-in scenario."""
    task = tasks.BUILT_IN[check_choice("built-in scenario", name, tasks.BUILT_IN)]
    return for_task(task)["scripted"]


def discrete(policy: Policy, moves: Tensor) -> Policy:
    """For `action_format="discrete"`: takes the one of `env.moves` that is nearest its action."""
    return functools.partial(_nearest_move, policy, moves)


def with_shares(policy: Policy, n_shares: int) -> Policy:
    """Cuts the action to `n_shares` further parts, or takes 1 for each that it lacks."""
    return functools.partial(_with_shares, policy, n_shares)


def for_task(task: type) -> dict[str, Policy]:
    """Its "scripted" baseline, if it is one of ours or a `Scenario`."""
    if task is not tasks.HotspotCoverage and issubclass(task, tasks.HotspotCoverage):
        # The policy would take a subclass's further features for work to admit.
        return {"scripted": share_hotspots if task.n_shares else with_shares(share_hotspots, 0)}
    kinds = {
        tasks.HotspotCoverage: share_hotspots,
        tasks.LidarNavigation: seek_goal,
        (tasks.Navigation, tasks.MobileUsers): overlook,
        (tasks.Coverage, tasks.Offloading, tasks.AdvancedPhysics): spread,
    }
    for bases, policy in kinds.items():
        if issubclass(task, bases):  # type: ignore[arg-type]
            return {"scripted": policy}
    if issubclass(task, Task):
        return {}
    return {"scripted": spread if getattr(task, "has_users", True) else hover}


def _with_shares(policy: Policy, n_shares: int, obs: Tensors, info: Info) -> Tensor:
    action = policy(obs, info)
    return torch.nn.functional.pad(action, (0, 3 + n_shares - action.shape[-1]), value=1.0)


def _upward(info: Info, speed: float) -> Tensor:
    """All work is admitted, where that is a choice."""
    check_own_terms(None, info, is_dict=False)
    position, action = info["position"], [0.0, 0.0, speed, 1.0][: 3 + ("admitted_share" in info)]
    return position.new_tensor(action).repeat(*position.shape[:-1], 1)


def _nearest_move(policy: Policy, moves: Tensor, obs: Tensors, info: Info) -> Tensor:
    def effect(action: Tensor) -> Tensor:
        velocity = at_height(from_angle(action[..., 1]) * action[..., :1], action[..., 2])
        return torch.cat([velocity, action[..., 3:]], -1)

    misses = effect(policy(obs, info))[..., None, :] - effect(moves)
    return dot(misses, misses).argmin(-1)


def _circle_users(obs: Tensors, info: Info, radius: float) -> Tensor:
    """`radius` is a share of the volume's sides."""
    check_own_terms(obs, info)
    position = info["position"]
    count = position.shape[-2]
    turns = torch.arange(count, dtype=torch.float32, device=position.device) / count
    ring = from_angle(2 * math.pi * turns) * (radius if count > 1 else 0.0)
    offset = obs["users"][..., :2].mean(-2) + ring
    return _fly_over(obs, info, offset * info["volume_size"][..., None, :2])


def _fly_over(obs: Tensors, info: Info, offset: Tensor) -> Tensor:
    height, ceiling = info["position"][..., 2], info["volume_size"][..., 2:]
    rank = torch.arange(height.shape[-1], dtype=torch.float32, device=height.device)
    climb = (ceiling - _LEVEL_SPACING * rank).maximum(ceiling / 2) - height
    may_cross = (climb.abs() < 0.5) & (obs["lidar"].amin(-1) >= 1)
    return _steer(offset * may_cross[..., None], climb)


def _steer(offset: Tensor, climb: Tensor) -> Tensor:
    speed = length(offset).clamp(max=_CRUISE_SPEED)
    heading = angle_of(*offset.unbind(-1))
    return torch.stack([speed, heading, climb.clamp(-_CLIMB_SPEED, _CLIMB_SPEED)], -1)
