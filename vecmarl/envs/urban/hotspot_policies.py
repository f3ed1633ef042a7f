"""Scripted baselines of the hotspot tasks. They read `obs` alone, so a learner can match them."""

import math

import torch
from torch import Tensor

from vecmarl.core.fields import Tensors
from vecmarl.core.policies import check_own_terms
from vecmarl.core.trees import Info
from vecmarl.envs.urban.tasks.hotspot_offloading import MOST_OFFERED, OFFERED
from vecmarl.envs.urban.vectors import angle_of, dot, from_angle, length

_SPEED, _SPEED_GAIN, _CLIMB_SPEED = 20.0, 300.0, 12.0  # m/s; the gain is for a side of the volume
_LOWEST_LEVEL, _LEVEL_SPACING, _CLIMB_GAIN = 0.55, 0.02, 100.0  # in shares of the ceiling
_TOO_NEAR = 0.55  # of the lidar's range
_BEST_LOAD = 0.75


def share_hotspots(obs: Tensors, info: Info | None = None) -> Tensor:
    """Pairs UAVs with hotspots, the nearest pair first, and flies to its own."""
    check_own_terms(obs, info)
    spots = obs["hotspots"][..., :2]
    team = torch.nn.functional.pad(obs["others"][..., :2], (0, 0, 1, 0))  # itself first
    distances = length(team[..., :, None, :] - spots[..., None, :, :])
    n_uavs, n_spots = distances.shape[-2:]
    uavs, numbers = (torch.arange(count, device=spots.device) for count in (n_uavs, n_spots))
    chosen = torch.zeros_like(distances[..., :1, :1], dtype=torch.int64)
    for _ in range(n_uavs):
        pair = distances.flatten(-2).argmin(-1)[..., None, None]
        uav, spot = pair // n_spots, pair % n_spots
        chosen = torch.where(uav == 0, spot, chosen)
        # A taken hotspot is further than any other, and so is shared only once all are taken.
        distances = (distances + 4 * (numbers == spot)).masked_fill(uavs[:, None] == uav, math.inf)
    return _fly_to(obs, spots.take_along_dim(chosen, -2)[..., 0, :])


def nearest_hotspot(obs: Tensors, info: Info | None = None) -> Tensor:
    """`share_hotspots` as if each UAV were alone."""
    check_own_terms(obs, info)
    return _fly_to(obs, obs["hotspots"][..., 0, :2])


def _fly_to(obs: Tensors, offset: Tensor) -> Tensor:
    """It climbs over what stands in its way, and never comes down, since lidar shows no roofs."""
    own, lidar, heading = obs["self"], obs["lidar"], angle_of(*offset.unbind(-1))
    rank, beams = (torch.arange(n, dtype=own.dtype, device=own.device) for n in lidar.shape[-2:])
    directions = from_angle(beams * (math.tau / len(beams)))
    is_ahead = dot(from_angle(heading[..., None]), directions) > 0.3
    speed = (_SPEED_GAIN * length(offset)).clamp(max=_SPEED)
    is_blocked = (is_ahead & (lidar < _TOO_NEAR * (0.3 + 0.7 * speed[..., None] / _SPEED))).any(-1)
    level = _LOWEST_LEVEL + _LEVEL_SPACING * rank
    climb = (_CLIMB_GAIN * (level - own[..., 2])).clamp(0, _CLIMB_SPEED)
    action = [speed * ~is_blocked, heading, torch.where(is_blocked, _CLIMB_SPEED, climb)]
    if own.shape[-1] > OFFERED:
        action.append((_BEST_LOAD / MOST_OFFERED / own[..., OFFERED]).clamp(max=1))
    return torch.stack(action, -1)
