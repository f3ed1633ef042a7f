"""Every agent of every row as one entry of a `VecEnv`."""

import pickle
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from vecmarl.adapters._agents import (
    SharedSpace,
    by_group,
    split_metrics,
    to_numpy,
    warn_of_forbidden,
)
from vecmarl.core.endings import endings, last_observations, own_endings
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import stated
from vecmarl.core.internals import Internals
from vecmarl.core.masks import EnvMask
from vecmarl.core.reports import WholeOptions
from vecmarl.core.trees import Info, Tree, map_leaves
from vecmarl.wrappers import Wrapper

Indices = int | Iterable[int] | None
_MOST_DRAWN = 16
_RESERVED = ("episode", "terminal_observation", "TimeLimit.truncated")  # SB3 trusts these


class AgentsVecEnv(VecEnv):
    _options_hold = True
    render_mode = "rgb_array"

    def __init__(self, env: VectorizedEnvironment) -> None:
        self.env, self._batch, info = env, Internals(env).batch, env.info
        advice = "Train one agent with vecmarl.adapters.gymnasium"
        self._sees = SharedSpace(info, info.observation_space, advice)
        self._acts = SharedSpace(info, info.action_space, advice)
        seen, acts = self._sees.space, self._acts.space
        nested = (spaces.Dict, spaces.Tuple)
        parts = seen.values() if isinstance(seen, spaces.Dict) else [seen]
        if any(isinstance(part, nested) or np.any(getattr(part, "start", 0)) for part in parts):
            raise ValueError(
                "Stable-Baselines3 takes no nested observation, nor choices that start elsewhere "
                "than at 0: use Flatten(env)"
            )
        if isinstance(acts, nested):
            raise ValueError(f"Stable-Baselines3 takes no action of several parts, as {acts} is")
        self._start: Any = getattr(acts, "start", 0)  # SB3 counts choices from 0
        if np.any(self._start):
            is_one = isinstance(acts, spaces.Discrete)
            acts = spaces.Discrete(acts.n) if is_one else spaces.MultiDiscrete(acts.nvec)
        self.team = (env.number, len(info.agents))
        self._info: Info = {}
        self._has_warned = False
        self._has_terminated = np.zeros(self.team, bool)
        super().__init__(env.number * len(info.agents), seen, acts)

    def reset(self) -> Tree:
        n_agents = self.team[1]
        by_row = self._options[::n_agents]
        if not all(_same(each, by_row[n // n_agents]) for n, each in enumerate(self._options)):
            raise ValueError("the agents of a row share its options, so give them the same")
        seeds = stated(seeds=None if self._seeds[0] is None else self._seeds[::n_agents])
        is_common = all(_same(each, by_row[0]) for each in by_row)
        for row, given in enumerate(by_row[:1] if is_common else by_row):
            options = WholeOptions(given or {})
            options.holds = self._options_hold
            rows = None if is_common else np.arange(len(by_row)) == row
            obs = self._restart(rows, **seeds, **stated(options=options or None))
        self._reset_seeds()
        self._reset_options()
        self._has_terminated = np.zeros(self.team, bool)
        return self.entries(obs)

    def step_async(self, actions: np.ndarray) -> None:
        self._action = self.joined(actions)

    def step_wait(self) -> tuple[Tree, np.ndarray, np.ndarray, list[Info]]:
        obs, reward, absorbing, info = self.env.step_all(None, self._action)
        rewards, infos = reward.cpu().numpy().flatten(), self._infos(info)
        if not self._has_warned and info.get("invalid_action", absorbing[:0]).any():
            self._has_warned = True
            warn_of_forbidden("MaskablePPO of sb3-contrib keeps to the legal ones")
        over = absorbing | info["truncated"]
        terminated, truncated = endings(absorbing, info)
        self._has_terminated |= terminated.cpu().numpy()
        ended, last = over[:, None].expand(self.team), obs
        if "final_obs" in info:  # agents begin again alone. Elsewhere one that has left waits.
            ended = terminated | truncated
            last = last_observations(self.env.info, obs, info, own_endings(info))
        dones = ended.cpu().numpy().flatten()
        if dones.any():
            finals, is_cut = self.entries(last), ~self._has_terminated.flatten()
            for entry in dones.nonzero()[0].tolist():
                final = map_leaves(lambda batch, entry=entry: batch[entry], finals)
                infos[entry]["terminal_observation"] = final
                infos[entry]["TimeLimit.truncated"] = bool(is_cut[entry])
            self._has_terminated &= ~dones.reshape(self.team)
        self._info = info
        return self.entries(self._restart(over) if over.any() else obs), rewards, dones, infos

    def action_masks(self) -> np.ndarray:
        """`[E * A, choices]`, with the choices of a `MultiDiscrete` side by side."""
        return self.legal(self._info)

    def seed(self, seed: int | None = None) -> list[int | None]:
        self.env.seed(seed)
        return [seed] * self.num_envs

    def get_images(self) -> Sequence[np.ndarray]:
        """One for each of the first 16 rows."""
        frames: Any = self.env.render_all(np.arange(self.env.number) < _MOST_DRAWN, record=True)
        return list(frames)

    def close(self) -> None:
        self.env.close()

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[Any]:
        is_ours = attr_name in ("render_mode", "action_masks")
        value = getattr(self if is_ours else self._owner_of(attr_name) or self.env, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Indices = None) -> None:
        self._check_all(indices)
        if (owner := self._owner_of(attr_name)) is None:
            raise AttributeError(
                f"{self.env!r} has no attribute {attr_name!r}. Choose an option of its episodes "
                "with set_options, and any other when it is made"
            )
        setattr(owner, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        """Any method but `action_masks` is the batch's, and is called once."""
        if method_name == "action_masks":
            return list(self.action_masks()[list(self._get_indices(indices))])
        self._check_all(indices)
        method = getattr(self._owner_of(method_name) or self.env, method_name)
        return [method(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def entries(self, obs: Tree) -> Tree:
        return to_numpy(self.env, map_leaves(lambda team: team.flatten(0, 1), self._sees.join(obs)))

    def joined(self, actions: np.ndarray) -> Tree:
        """The entries' actions, as `step_all` takes them."""
        actions, shape = np.asarray(actions), self.action_space.shape or ()
        if actions.size != self.num_envs * np.prod(shape):
            raise ValueError(f"actions must have shape {(self.num_envs, *shape)}: {actions.shape}")
        if isinstance(self.action_space, spaces.MultiBinary):  # its policies draw them as floats
            actions = actions.astype(np.int64)
        return by_group(self._batch.actions.tree, actions.reshape(*self.team, *shape) + self._start)

    def legal(self, info: Info) -> np.ndarray:
        if self._batch.actions.leaves[0].continuous:
            raise ValueError(f"only discrete actions have masks, not {self.action_space}")
        return self._acts.legal(self._batch.actions.tree, info).flatten(0, 1).cpu().numpy()

    def _restart(self, rows: EnvMask, **choices: Any) -> Tree:
        obs, self._info = self.env.reset_all(rows, **choices)
        return obs

    def _owner_of(self, name: str) -> VectorizedEnvironment | None:
        """The outermost of our layers that has the attribute, or `None`."""
        layer = self.env
        while not hasattr(layer, name) and isinstance(layer, Wrapper):
            layer = layer.env
        return layer if hasattr(layer, name) else None

    def _check_all(self, indices: Indices) -> None:
        if len(set(self._get_indices(indices))) < self.num_envs:
            raise ValueError("all entries are one environment, so indices cannot choose among them")

    def _infos(self, info: Info) -> list[Info]:
        return self._numbers(*split_metrics(info, self.env))

    def _numbers(self, shared: Info, per_agent: Info) -> list[Info]:
        """Each entry's metrics that are single numbers."""
        columns = {
            **{n: v[:, None].expand(self.team) for n, v in shared.items() if v.ndim == 1},
            **{name: values for name, values in per_agent.items() if values.ndim == 2},
        }
        names = [f"metric/{name}" if name in _RESERVED else name for name in columns]
        rows = zip(*[values.flatten().tolist() for values in columns.values()])
        return [dict(zip(names, row)) for row in rows] or [{} for _ in range(self.num_envs)]


def _same(options: object, others: object) -> bool:
    """Their values may be arrays."""
    return options is others or pickle.dumps(options) == pickle.dumps(others)
