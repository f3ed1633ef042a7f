"""Scripted teams. Each function takes a battle, and gives `policy(obs, info) -> action` for it.

They read only observations and legal actions.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import vecmarl
from vecmarl.envs.battle import units
from vecmarl.envs.battle.config import BattleConfig
from vecmarl.envs.battle.units import FIRST_MOVE, FIRST_TARGET, NOOP, STOP

__all__ = ["focus_fire", "nearest", "random", "weakest"]

Policy = Callable[[Tensor, dict[str, Any]], Tensor]
_NORTH, _SOUTH, _EAST, _WEST = range(FIRST_MOVE, FIRST_TARGET)
_DISTANCE, _DX, _DY, _HEALTH, _SHIELD = range(1, 6)
_REACH = units.RANGE + 2 * units.RADIUS  # at a unit of the same size


def random(env: vecmarl.VectorizedEnvironment, seed: int = 0) -> Policy:
    """Any legal action."""
    return _noisy(env, None, 1, seed)


def nearest(env: vecmarl.VectorizedEnvironment, noise: float = 0.1, seed: int = 0) -> Policy:
    """Each agent takes its nearest legal target, or with the chance `noise` a random action."""
    return _noisy(env, _Team(env, _by_distance), noise, seed)


def weakest(env: vecmarl.VectorizedEnvironment, noise: float = 0.1, seed: int = 0) -> Policy:
    """As `nearest`, but the target has the least share of health plus share of shield."""
    return _noisy(env, _Team(env, _by_points), noise, seed)


def focus_fire(env: vecmarl.VectorizedEnvironment) -> Policy:
    """The team ranks the enemies together, the weak and near first, but nobody walks far."""
    return _Team(env, _as_a_team)


def _by_distance(rows: Tensor, *_: Any) -> Tensor:
    return rows[..., _DISTANCE]


def _by_points(rows: Tensor, *_: Any) -> Tensor:
    return rows[..., _HEALTH] + rows[..., _SHIELD]


def _as_a_team(rows: Tensor, kinds: Tensor, config: BattleConfig) -> Tensor:
    seen = (rows[..., _HEALTH] > 0) & (fights := kinds != units.MEDIVAC)
    watchers = seen.sum(-2, keepdim=True).clamp(min=1)
    points = (_by_points(rows) * seen).sum(-2, keepdim=True) / watchers
    distance = (rows[..., _DISTANCE] * seen).sum(-2, keepdim=True) / watchers
    sight, reach = rows.new_tensor(np.stack([config.sight, _REACH]))[:, kinds]
    walk = (rows[..., _DISTANCE] * sight - reach).clamp(min=0)
    return torch.where(fights, points + distance + walk, _by_points(rows))


def _noisy(env: Any, policy: Any, noise: float, seed: int) -> Policy:
    if not 0 <= noise <= 1:
        raise ValueError(f"noise must be a chance in 0..1, got {noise}")
    streams = vecmarl.RandomStreams(seed, env.number, device=env.info.device)
    return partial(_stray, policy, noise, streams) if noise else policy


def _stray(policy: Any, noise: float, streams: Any, obs: Tensor, info: dict[str, Any]) -> Tensor:
    legal = torch.as_tensor(info["action_mask"])
    chance, choice = streams.uniform((2, legal.shape[-2])).unbind(1)
    if legal.shape[:-1] != chance.shape:
        raise ValueError(f"with noise, a policy needs all {len(chance)} rows: got {legal.shape}")
    counts = legal.cumsum(-1)
    anything = (counts <= choice[..., None] * counts[..., -1:]).sum(-1)
    return anything if noise == 1 else torch.where(chance < noise, anything, policy(obs, info))


class _Team:
    """`rank(rows, kinds, config)` orders the targets, lowest first."""

    def __init__(self, env: Any, rank: Callable[..., Tensor]) -> None:
        options = getattr(getattr(env, "unwrapped", None), "config", {})
        if "continuing_episode" not in options or "allies" not in options:
            raise TypeError(f"a battle's policy is made from that battle, got {env!r:.80}")
        self.config, self.rank = (
            BattleConfig(**{n: v for n, v in options.items() if n != "discount"}),
            rank,
        )

    def __call__(self, obs: Tensor, info: dict[str, Any]) -> Tensor:
        obs, legal, config = torch.as_tensor(obs), torch.as_tensor(info["action_mask"]), self.config
        if obs.shape[-2:] != (config.n_allies, config.obs_size) or "altered_by_wrapper" in info:
            raise ValueError(
                f"obs must be the battle's own, got shape {tuple(obs.shape)}. Under a wrapper "
                "that changes it, take the policy from env.baselines(), which translates"
            )
        (enemies, allies), kinds = self._rows(obs), self._kinds(obs)[..., None]
        rows = torch.where(kinds[..., None] == units.MEDIVAC, allies, enemies)
        targets = legal[..., FIRST_TARGET:]
        ranks = self.rank(rows, kinds, config).masked_fill(~targets, torch.inf)
        move = _approach(enemies)
        move = torch.where(legal.gather(-1, move[..., None])[..., 0], move, STOP)
        action = torch.where(targets.any(-1), FIRST_TARGET + ranks.argmin(-1), move)
        return action.masked_fill(legal[..., NOOP], NOOP)

    def _rows(self, obs: Tensor) -> list[Tensor]:
        """Of the enemies and of the allies: `[..., A, targets, 6]`, up to the shield."""
        config, team = self.config, self.config.n_allies
        ours, theirs = (5 + config.n_traits).tolist()
        split = 4 + config.n_enemies * theirs
        enemies = obs[..., 4:split].unflatten(-1, (config.n_enemies, theirs))
        others = obs[..., split : split + (team - 1) * ours].unflatten(-1, (team - 1, ours))
        agents = torch.arange(team, device=obs.device)[:, None]
        places = (agents.T - (agents < agents.T).long()).masked_fill(agents == agents.T, team - 1)
        allies = torch.nn.functional.pad(others, (0, 0, 0, 1))[..., agents, places, :]
        n_targets = config.n_actions - FIRST_TARGET
        return [
            torch.nn.functional.pad(
                rows[..., : 5 + has], (0, 1 - has, 0, n_targets - rows.shape[-2])
            )
            for rows, has in zip((enemies, allies), config.has_shields[::-1].tolist())
        ]

    def _kinds(self, obs: Tensor) -> Tensor:
        """The agents' own, which are the last of what they see if the team is drawn."""
        config = self.config
        if not config.is_drawn:
            return torch.tensor(config.kinds[: config.n_allies], device=obs.device)
        choices = torch.tensor(config.choices, device=obs.device)
        return choices[obs[..., -len(choices) :].argmax(-1)]


def _approach(enemies: Tensor) -> Tensor:
    """The way to the nearest enemy in sight, or else east."""
    distance = enemies[..., _DISTANCE].masked_fill(enemies[..., _HEALTH] == 0, torch.inf)
    place = distance.argmin(-1, keepdim=True)
    dx, dy = (enemies[..., column].gather(-1, place)[..., 0] for column in (_DX, _DY))
    along, across = torch.where(dx < 0, _WEST, _EAST), torch.where(dy < 0, _SOUTH, _NORTH)
    return torch.where(dx.abs() >= dy.abs(), along, across)


def best_on(map_name: str) -> str:
    """`focus_fire`, unless another's mean return there is more than half a point higher."""
    nearest = "25m 27m_vs_30m 2s3z 3s5z_vs_3s6z 1c3s5z corridor bane_vs_bane"
    if map_name in nearest.split():
        return "nearest"
    return "weakest" if map_name in ("MMM2", "2s_vs_1sc", "so_many_baneling") else "focus_fire"
