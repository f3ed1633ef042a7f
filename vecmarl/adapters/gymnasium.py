"""A vecmarl environment as a Gymnasium `VectorEnv`."""

from contextlib import suppress
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from vecmarl.adapters._agents import to_numpy, unbatched_info
from vecmarl.adapters._infos import gathered, marked, objects
from vecmarl.adapters._learner import Learner
from vecmarl.core.endings import last_observations, own_endings
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import EnvError, check_choice, check_integer, stated
from vecmarl.core.internals import Internals
from vecmarl.core.masks import as_mask, as_seeds, select
from vecmarl.core.metrics import metric_name
from vecmarl.core.options import check_options
from vecmarl.core.policies import Policy
from vecmarl.core.reports import EVENTS, Report, WholeOptions, check_metric_names
from vecmarl.core.trees import Info, Tree, at, leaves, put_at

__all__ = ["to_vector"]


def to_vector(
    env: VectorizedEnvironment,
    autoreset_mode: Any = "NextStep",
    *,
    agent: str | None = None,
    others: Policy | None = None,
    render_mode: str | None = "rgb_array",
) -> VectorEnv:
    """By default one learner controls the team: values keep their agent axis, reward is the mean.

    Args:
        autoreset_mode: a `gymnasium.vector.AutoresetMode`, or its value or name.
        agent: the one agent that learns. The rest follow `others(obs, info)`, by default at random.
    """
    if not hasattr(gymnasium.vector, "AutoresetMode"):
        raise ImportError("to_vector needs a newer Gymnasium: pip install 'gymnasium>=1.1'")
    modes = {_plain(mode.value): mode for mode in gymnasium.vector.AutoresetMode}
    name = _plain(str(getattr(autoreset_mode, "value", autoreset_mode)))
    if render_mode is not None:
        check_choice("render_mode", render_mode, ("rgb_array", "human"))
    mode = modes[check_choice("autoreset_mode", name, modes)]
    return _Vector(Learner(env, agent, others), mode, render_mode)


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


class _Vector(VectorEnv):
    def __init__(self, learner: Learner, mode: Any, render_mode: str | None) -> None:
        self._learner, self._env, self._mode = learner, learner.env, mode.name
        self._internals = Internals(self._env)
        self._source: Any = self._env.unwrapped
        self._internals.reporter.start()
        self._is_verbatim = self._internals.reporter.is_verbatim
        if not self._is_verbatim:
            check_metric_names(self._env.info.metrics, "Gymnasium", "final_info")
        space = self._env.info.observation_space
        self._index = learner.index(space)
        self.num_envs = self._env.number
        self._own_space = self._unaltered_space("observation_space")
        self.single_observation_space = (
            learner.space(space) if self._own_space is None else self._own_space
        )
        own = self._unaltered_space("action_space")
        self.single_action_space = learner.action_space if own is None else own
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.render_mode = render_mode
        self.metadata = {
            "render_fps": 10,
            **(self._own("metadata") or {}),
            "autoreset_mode": mode,
            "render_modes": ["rgb_array", "human"],
        }
        self._ended = np.zeros(self.num_envs, bool)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Tree, Info]:
        """An integer seed restarts the streams as `env.seed` does. A list is `seeds`."""
        choices = WholeOptions(options or {})
        choices.holds = not self._is_verbatim
        mask = as_mask(choices.pop("reset_mask", None), self.num_envs, self._env.info.device)
        chosen, seeds = mask.cpu().numpy().copy(), None
        if isinstance(seed, (list, tuple, np.ndarray)):
            seeds = list(seed)
        elif seed is not None:
            seeds = self._spread(check_integer("seed", seed, 0, 2**64 - 1), mask, choices)
        given = stated(options=choices or None)
        if seeds is None:
            obs, info = self._learner.reset(mask, **given)
        else:
            numbers = as_seeds([0 if s is None else s for s in seeds], self.num_envs, mask.device)
            unseeded = chosen & [s is None for s in seeds]
            if unseeded.any() and choices:
                self._check_options(choices, mask)
            obs, info = self._learner.reset(chosen & ~unseeded, seeds=numbers, **given)
            if unseeded.any():
                obs, info = self._learner.reset(unseeded, **given)
        self._ended &= ~chosen
        reports = self._reports()
        return self._obs(obs, reports), self._infos(info, reports, chosen)

    def step(self, actions: Tree) -> tuple[Tree, np.ndarray, np.ndarray, np.ndarray, Info]:
        if self._mode == "DISABLED" and self._ended.any():
            raise RuntimeError(
                f"environments {self._ended.nonzero()[0].tolist()} have ended, and autoreset is "
                "disabled: call reset(options={'reset_mask': ...})"
            )
        moving = ~self._ended
        obs, *outcome, info = self._learner.step(moving, actions)
        reward, terminated, truncated = to_numpy(self._env, tuple(outcome))
        reward, reports = reward.astype(np.float64), self._reports()
        for env, report in enumerate(reports):
            # A batch rounds rewards to float32, and calls no terminal state truncated.
            if report.verbatim and np.float32(report.verbatim.reward) == reward[env]:
                reward[env] = report.verbatim.reward
            if report.verbatim and terminated[env]:
                truncated[env] = report.verbatim.truncated
        terminated, truncated = terminated & moving, truncated & moving
        ended = terminated | truncated
        finals = self._finals(obs, info, reports, ended, moving)
        restart = ended if self._mode == "SAME_STEP" else self._ended
        if restart.any():
            # A reset clears these in the other rows too.
            events = {name: info[name].clone() for name in EVENTS if name in info}
            obs, info = self._learner.reset(restart)
            fresh, reports = self._internals.batch.mask(restart), self._reports()
            info = {**info, **{k: select(fresh, info[k], v) for k, v in events.items()}}
        self._ended = ended & ~restart
        infos = {**self._infos(info, reports, np.ones_like(ended)), **finals}
        if self.render_mode == "human":
            self.render()
        return self._obs(obs, reports), reward, terminated, truncated, infos

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return tuple(self._pool().call(name, *args, **kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        self._pool().set_attr(name, values)

    def render(self) -> tuple[np.ndarray, ...] | None:
        if self.render_mode is None:
            return None
        frames = self._env.render_all(None, record=self.render_mode == "rgb_array")
        return None if frames is None else tuple(frames)

    def close_extras(self, **_: Any) -> None:
        self._env.close()

    def __del__(self) -> None:
        """Dropping the adapter leaves the environment, which the caller made, open."""

    def _pool(self) -> Any:
        if not self._internals.reporter.is_pool:
            raise AttributeError(
                f"{type(self._source).__name__} is one batch: only a pool has environments to reach"
            )
        return self._source

    def _own(self, name: str) -> Any:
        """An attribute of the first Gymnasium environment, if it can be had."""
        with suppress(EnvError):  # as from another interpreter
            first = np.arange(self.num_envs) == 0
            return self._source.get_attr(name, env_mask=first)[0] if self._is_verbatim else None

    def _unaltered_space(self, name: str) -> Any:
        """The environments' own, unless a wrapper has changed it."""
        is_unaltered = getattr(self._env.info, name) is getattr(self._source.info, name)
        return self._own(name) if is_unaltered else None

    def _spread(self, seed: int, mask: torch.Tensor, choices: WholeOptions) -> list[int] | None:
        """The seeds of the rows, or `None` after restarting all of their streams."""
        if choices:  # refused options must not leave the streams restarted
            self._check_options(choices, mask)
        super().reset(seed=seed)
        if not self._internals.reporter.reseeds:
            return [(seed + env) % 2**64 for env in range(self.num_envs)]
        if mask.all():
            self._env.seed(seed)
            return None
        return np.random.SeedSequence(seed).generate_state(self.num_envs, np.uint64).tolist()

    def _check_options(self, choices: WholeOptions, mask: torch.Tensor) -> None:
        self._learner.reset(torch.zeros_like(mask), options=choices)
        if declared := self._internals.episodes.declared:
            check_options(choices, declared, mask, self._internals.batch.validates)

    def _reports(self) -> list[Report]:
        return self._internals.reporter.reports(range(self.num_envs))

    def _obs(self, obs: Tree, reports: list[Report]) -> Tree:
        arrays = to_numpy(self._env, obs if self._index is None else self._index.pick(obs))
        if self._own_space is None:
            return arrays
        return _whole(self._own_space, arrays, [report.obs for report in reports])

    def _infos(self, info: Info, reports: list[Report], rows: np.ndarray) -> Info:
        batched, own = self._learners_part(info), {}
        for env in rows.nonzero()[0].tolist() if reports else ():
            report, agent = reports[env], self._learner.agent
            if batched["failed"][env]:
                continue
            if self._own_space is not None:  # which has room for all of the observation
                report = report._replace(obs={})
            if report.verbatim:
                report = report._replace(info=report.verbatim.info, present={})
            own[env] = unbatched_info(report, self._env.info, agent)
            unreported = report.unreported(None if self._index is None else self._index.column)
            for path in report.present:
                if path in unreported:
                    continue
                value = at(batched, path)[env]
                put_at(own[env], path, bool(value) if isinstance(value, np.bool_) else value)
        learnt = {path[0] for report in reports[:1] for path in (*report.present, *report.absent)}
        common = {key: value for key, value in batched.items() if key not in learnt}
        return {**marked(common, rows), **gathered(own, self.num_envs)}

    def _learners_part(self, info: Info) -> Info:
        info = {k: v for k, v in info.items() if k not in ("truncated", "final_obs")}
        index = self._learner.index(self._env.info.action_space)
        if index is not None:
            masks = info.pop("action_mask", None)
            known, entries, info = self._env.info.metrics.learn(info), list(leaves(info)), {}
            for path, values in entries:
                is_own = known[metric_name(path)].per_agent
                put_at(info, path, values[:, index.column] if is_own else values)
            if masks is not None and (index.group is None or index.group in masks):
                info["action_mask"] = index.pick(masks)
        return to_numpy(self._env, info)

    def _finals(
        self, obs: Tree, info: Info, reports: list[Report], ended: np.ndarray, moving: np.ndarray
    ) -> Info:
        """The ends that this step's `obs` and `info` will not show."""
        hidden = ended & (self._mode == "SAME_STEP")
        finals: Info = {}
        if hidden.any():
            finals = {"final_info": self._infos(info, reports, hidden), "_final_info": hidden}
        if "final_obs" in info:  # agents end, and go straight on
            done = own_endings(info)
            obs = last_observations(self._env.info, obs, info, done)
            own = done.any(1) if self._index is None else done[:, self._index.column]
            hidden = hidden | (own.cpu().numpy() & moving)
        if hidden.any():
            last = self._obs(obs, reports)
            rows = list(iterate(self.observation_space, deepcopy(last)))
            finals["final_obs"] = objects({e: rows[e] for e in hidden.nonzero()[0]}, len(rows))
            finals["_final_obs"] = hidden.copy()
        return finals


def _whole(space: gymnasium.Space, arrays: Tree, others: list[Any]) -> Tree:
    """A batch of an environment's own space, from its numbers and each row's other parts."""

    def part(key: Any, inner: gymnasium.Space) -> Tree:
        rest = [_entry(row, key) for row in others]
        return _whole(inner, _entry(arrays, key), rest)

    if isinstance(space, gymnasium.spaces.Dict):
        return {key: part(key, inner) for key, inner in space.items()}
    if isinstance(space, gymnasium.spaces.Tuple):
        return tuple(part(key, inner) for key, inner in enumerate(space))
    if isinstance(arrays, np.ndarray):
        return arrays.astype(space.dtype, copy=False)
    return tuple(others)


def _entry(value: Any, key: Any) -> Any:
    with suppress(LookupError, TypeError):
        return value[key]
