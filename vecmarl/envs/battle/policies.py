"""Scripted teams. Each function takes a battle, and gives `policy(obs, info) -> action` for it.

They read only observations and legal actions, and under `control="both"` they play both teams.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import vecmarl
from vecmarl.envs.battle import units
from vecmarl.envs.battle.config import BattleConfig
from vecmarl.envs.battle.units import FIRST_MOVE, FIRST_TARGET, GROUPS, NOOP, STOP

__all__ = ["focus_fire", "nearest", "random", "weakest"]

Policy = Callable[[Any, dict[str, Any]], Any]
_NORTH, _SOUTH, _EAST, _WEST = range(FIRST_MOVE, FIRST_TARGET)
_FLAG, _DISTANCE, _DX, _DY, _HEALTH, _SHIELD = range(6)
_REACH = units.RANGE + 2 * units.RADIUS  # at a unit of the same size


def random(env: vecmarl.VectorizedEnvironment, seed: int = 0) -> Policy:
    """Any legal action."""
    return _noisy(env, None, 1, seed)


def nearest(env: vecmarl.VectorizedEnvironment, noise: float = 0.1, seed: int = 0) -> Policy:
    """Each agent takes its nearest legal target, or with the chance `noise` a random action."""
    return _noisy(env, _Teams(env, _by_distance), noise, seed)


def weakest(env: vecmarl.VectorizedEnvironment, noise: float = 0.1, seed: int = 0) -> Policy:
    """As `nearest`, but the target has the least share of health plus share of shield."""
    return _noisy(env, _Teams(env, _by_points), noise, seed)


def focus_fire(env: vecmarl.VectorizedEnvironment) -> Policy:
    """The team ranks the enemies together, the weak and near first, but nobody walks far."""
    return _Teams(env, _as_a_team)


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


def _stray(policy: Any, noise: float, streams: Any, obs: Any, info: dict[str, Any]) -> Any:
    legal, action = info["action_mask"], None if noise == 1 else policy(obs, info)
    if not isinstance(legal, Mapping):
        return _stray_from(action, legal, noise, streams)
    return {n: _stray_from(action and action[n], own, noise, streams) for n, own in legal.items()}


def _stray_from(action: Any, legal: Any, noise: float, streams: Any) -> Tensor:
    legal = torch.as_tensor(legal)
    chance, choice = streams.uniform((2, legal.shape[-2])).unbind(1)
    if legal.shape[:-1] != chance.shape:
        raise ValueError(f"with noise, a policy needs all {len(chance)} rows: got {legal.shape}")
    counts = legal.cumsum(-1)
    anything = (counts <= choice[..., None] * counts[..., -1:]).sum(-1)
    return anything if action is None else torch.where(chance < noise, anything, action)


class _Teams:
    """`rank(rows, kinds, config)` orders the targets, lowest first."""

    def __init__(self, env: Any, rank: Callable[..., Tensor]) -> None:
        options = getattr(getattr(env, "unwrapped", None), "config", {})
        if "continuing_episode" not in options or "allies" not in options:
            raise TypeError(f"a battle's policy is made from that battle, got {env!r:.80}")
        self.config = BattleConfig(**{n: v for n, v in options.items() if n != "discount"})
        self.rank = rank

    def __call__(self, obs: Any, info: dict[str, Any]) -> Any:
        config, legal, is_by_group = self.config, info["action_mask"], isinstance(obs, Mapping)
        if is_by_group:
            obs = torch.cat([torch.as_tensor(obs[name]) for name in GROUPS], -2)
        seen = torch.as_tensor(obs)
        if seen.shape[-2:] != (config.n_agents, config.obs_size) or "altered_by_wrapper" in info:
            raise ValueError(
                f"obs must be the battle's own, got shape {tuple(seen.shape)}. Under a wrapper "
                "that changes it, take the policy from env.baselines(), which translates"
            )
        sizes = config.sizes[: 1 + config.plays_both].tolist()
        masks = map(legal.get, GROUPS) if is_by_group else torch.as_tensor(legal).split(sizes, -2)
        actions = list(
            map(self._play, range(2), seen.split(sizes, -2), map(torch.as_tensor, masks))
        )
        return dict(zip(GROUPS, actions)) if is_by_group else torch.cat(actions, -1)

    def _play(self, team: int, obs: Tensor, legal: Tensor) -> Tensor:
        (foes, mates), kinds = self._rows(team, obs), self._kinds(team, obs)[..., None]
        rows = torch.where(kinds[..., None] == units.MEDIVAC, mates, foes)
        targets = legal[..., FIRST_TARGET:] & (rows[..., _FLAG] > 0)
        ranks = self.rank(rows, kinds, self.config).masked_fill(~targets, torch.inf)
        move = _approach(foes, self._centre(obs) if self.config.is_drawn else (0.0, 0.0))
        move = torch.where(legal.gather(-1, move[..., None])[..., 0], move, STOP)
        action = torch.where(targets.any(-1), FIRST_TARGET + ranks.argmin(-1), move)
        return action.masked_fill(legal[..., NOOP], NOOP)

    def _rows(self, team: int, obs: Tensor) -> list[Tensor]:
        """Of the foes and of the team: `[..., A, targets, 6]`, up to the shield."""
        config, order = self.config, [1 - team, team]
        (n_foes, size), (theirs, ours) = config.sizes[order], 5 + config.n_traits[order]
        split = 4 + n_foes * theirs
        foes = obs[..., 4:split].unflatten(-1, (n_foes, theirs))
        others = obs[..., split : split + (size - 1) * ours].unflatten(-1, (size - 1, ours))
        agents = torch.arange(size, device=obs.device)[:, None]
        places = (agents.T - (agents < agents.T).long()).masked_fill(agents == agents.T, size - 1)
        mates = torch.nn.functional.pad(others, (0, 0, 0, 1))[..., agents, places, :]
        n_targets = config.n_actions[team] - FIRST_TARGET
        return [
            torch.nn.functional.pad(
                rows[..., : 5 + has], (0, 1 - has, 0, n_targets - rows.shape[-2])
            )
            for rows, has in zip((foes, mates), config.has_shields[order].tolist())
        ]

    def _centre(self, obs: Tensor) -> tuple[Tensor, ...]:
        """The way to it. Before their types, the agents of a drawn team see their places."""
        n_types = len(self.config.choices)
        return (0.5 - obs[..., -n_types - 2 : -n_types]).unbind(-1)

    def _kinds(self, team: int, obs: Tensor) -> Tensor:
        """The agents' own, which are the last of what they see if the team is drawn."""
        config = self.config
        if not config.is_drawn:
            return torch.tensor(np.split(config.kinds, [config.n_allies])[team], device=obs.device)
        choices = torch.tensor(config.choices, device=obs.device)
        return choices[obs[..., -len(choices) :].argmax(-1)]


def _approach(foes: Tensor, otherwise: tuple[Any, ...]) -> Tensor:
    """The move toward the nearest foe in sight, or else that way. No way at all is east."""
    distance = foes[..., _DISTANCE].masked_fill(foes[..., _HEALTH] == 0, torch.inf)
    least, place = distance.min(-1, keepdim=True)
    dx, dy = (
        foes[..., column].gather(-1, place)[..., 0].where(least[..., 0].isfinite(), blindly)
        for column, blindly in zip((_DX, _DY), otherwise)
    )
    along, across = torch.where(dx < 0, _WEST, _EAST), torch.where(dy < 0, _SOUTH, _NORTH)
    return torch.where(dx.abs() >= dy.abs(), along, across)


def best_on(map_name: str) -> str:
    """`focus_fire`, unless another's mean return there is more than half a point higher."""
    if map_name in ("3s5z", "3s5z_vs_3s6z", "corridor"):
        return "nearest"
    is_weakest = map_name in ("2s_vs_1sc", "so_many_baneling", "bane_vs_bane")
    return "weakest" if is_weakest else "focus_fire"
