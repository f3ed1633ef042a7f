"""Environments of other libraries behind the masked interface, in workers or in this process."""

import dataclasses
import logging
import os
import pickle
import secrets
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from vecmarl.backends.spec import Spec
from vecmarl.backends.table import Tables
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.episodes import EpisodeTable
from vecmarl.core.errors import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    failure,
    report,
    stated,
)
from vecmarl.core.masks import EnvMask, Seeds, as_mask, as_seeds
from vecmarl.core.mdp_info import check_device, check_discount
from vecmarl.core.memory import check_fits
from vecmarl.core.streams import row_keys
from vecmarl.core.trees import Info, Tree, map_leaves
from vecmarl.pool import wire
from vecmarl.pool.actions import PoolActions
from vecmarl.pool.describe import common_spec, mdp_info, to_device
from vecmarl.pool.dispatch import Dispatch, Runner
from vecmarl.pool.extras import Extras
from vecmarl.pool.interpreter import Interpreter
from vecmarl.pool.latest import LatestResults
from vecmarl.pool.local import LocalRunner, copied
from vecmarl.pool.recipes import EnvFactory, name_of, recipes
from vecmarl.pool.reporter import PoolReporter
from vecmarl.pool.resets import ResetOptions, episode_seed
from vecmarl.pool.workers import WorkerRunner

_MAX_ENVS = 1 << 16
_MAX_WORKERS = 1024
_WORKER_BYTES = 20 << 20
_CPU = torch.device("cpu")
_log = logging.getLogger("vecmarl.pool")


class Pool(VectorizedEnvironment):
    """Gymnasium, PettingZoo or MushroomRL environments, several to a worker process.

    Args:
        env_fn: makes one environment: a callable or "module:callable", or a list of `n_envs`.
        n_workers: by default one for each core, and never more than `n_envs`. With 0 the
            environments live in this process, and there is no timeout.
        timeout: the seconds that one environment may take to be built, reset or stepped.
        on_failure: "raise" an `EnvError` once the others have completed the call, or "truncate":
            log a warning. Either way a failed row is truncated, and its next reset rebuilds it.
        python: another interpreter for the workers. `env_fn` must then be a string.
        env_kwargs: keywords for `env_fn`.
        multi_agent: a Gymnasium environment's `Tuple` spaces hold one entry for each agent.
        reseed: with `False`, only a row's first reset, and one with `seeds=`, passes a seed.
        discount: `info.gamma`, if not the environment's own or 0.99.
    """

    _loses_steps = True

    def __init__(
        self,
        env_fn: EnvFactory | Sequence[EnvFactory],
        n_envs: int,
        n_workers: int | None = None,
        seed: int | None = None,
        timeout: float = 60.0,
        on_failure: Literal["raise", "truncate"] = "raise",
        python: str | os.PathLike[str] | None = None,
        env_kwargs: Mapping[str, Any] | None = None,
        device: torch.device | str = "cpu",
        copy: bool = True,
        *,
        multi_agent: bool = False,
        reseed: bool = True,
        discount: float | None = None,
    ) -> None:
        n_envs = check_integer("n_envs", n_envs, 1, _MAX_ENVS)
        n_workers = _count_workers(n_workers, n_envs)
        if n_workers and os.name != "posix":
            raise NotImplementedError("workers need Linux or macOS: pass n_workers=0, or use WSL")
        timeout = check_number("timeout", timeout, 0.001)
        self._raises = check_choice("on_failure", on_failure, ("raise", "truncate")) == "raise"
        device, copy = check_device(device), check_flag("copy", copy)
        gamma: dict[str, Any] = check_discount(discount)
        seed = secrets.randbits(64) if seed is None else seed
        keys = row_keys(seed, torch.arange(n_envs, device=_CPU)).tolist()
        self._first_seeds = [episode_seed(key, 0) for key in keys]
        self._reseeds = check_flag("reseed", reseed)
        if n_workers:
            interpreter = Interpreter(python)
            self._pack, self._unpack = interpreter.pack, pickle.loads
        elif python is None:
            self._pack = self._unpack = copied  # type: ignore[assignment]
        else:
            raise ValueError("python= is for workers, and with n_workers=0 there are none")
        packed = recipes(env_fn, n_envs, env_kwargs, multi_agent, self._pack, python is None)
        self._runner: Runner = (
            WorkerRunner(interpreter, packed, n_workers, timeout)
            if n_workers
            else LocalRunner(packed)
        )
        self._close_runner = weakref.finalize(self, self._runner.close)
        try:
            spec = common_spec(self._build())
            tables = Tables(spec, n_envs)
            check_fits(n_envs, 3 * tables.size // n_envs, _CPU)  # shared, shown and handed out
            info = mdp_info(dataclasses.replace(spec, **gamma), device)
            super().__init__(info, n_envs, seed=seed, copy=copy)
            with torch.inference_mode(False):
                self._dispatch: Dispatch | None = self._make_dispatch(spec, tables)
            self._reset_options = ResetOptions(spec, n_envs, self._pack)
        except BaseException:
            self._close_runner()
            raise
        options: Any = {"env_fn": name_of(env_fn), "env_kwargs": dict(env_kwargs or {})}
        options.update(n_workers=n_workers, timeout=timeout, on_failure=on_failure)
        options.update(python=python and os.fspath(python), multi_agent=multi_agent, reseed=reseed)
        vars(self).setdefault("config", {**options, **stated(discount=discount)})
        self._repr_options = {"env_fn": options["env_fn"], "n_workers": n_workers}
        self._settings: dict[int, dict[str, wire.Packed]] = {}  # by row, what `set_attr` has sent
        self._scored: set[int] = set()  # the rows whose generators last followed a score's seed
        self._frame_shape: tuple[int, ...] = (0, 0, 3)
        self._is_verbatim = spec.is_verbatim
        self._make_spares: Callable[[], Pool] | None = None
        if spec.open_info:
            listed = env_fn if isinstance(env_fn, (list, tuple)) else [env_fn]
            kinds: Any = list({id(factory): factory for factory in listed}.values())
            self._make_spares = partial(
                Pool,
                *(kinds, len(kinds), n_workers, seed, timeout, "raise", python, env_kwargs),
                multi_agent=multi_agent,
            )

    @property
    def unbatched(self) -> list[dict[str, Any]]:
        reports = map(self._fetched().read, range(self._n_envs))
        return [{"obs": each.obs, "info": each.info} for each in reports]

    def reset_all(
        self,
        env_mask: EnvMask = None,
        state: Any = None,
        *,
        seeds: Seeds | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> tuple[Tree, Info]:
        """Starts an episode in the masked rows, and returns `(obs, info)` of all rows.

        Args:
            state: `[E, ...]` initial states, for MushroomRL environments.
            seeds: `E` integers. One in `0..2**31-1` reaches the environment's `reset` as it is.
            options: name to one value or `E` of them, handed to `reset` from this episode on.
        """
        with self._runner.interrupts:
            dispatch, mask, episodes = self._settled(), self._host_mask(env_mask), self._episodes
            envs = dispatch.idle(mask)
            given = None if seeds is None else as_seeds(seeds, self._n_envs, _CPU)
            choices = self._reset_options.update(envs, options, state)
            episodes.begin(mask)
            if given is not None:
                episodes.reseed(torch.from_numpy(mask), given)
            rows, arguments = episodes.views, {}
            for env in envs:
                episode = rows.episode.item(env)
                seed = -1 if given is None else int(given[env])
                if not 0 <= seed < 2**31:
                    seed = episode_seed(rows.key.item(env), episode)
                restarts = episode == 0 or env in self._scored
                is_lost = env in dispatch.broken or env in self._runner.lost
                settings = self._settings.get(env) if is_lost else None
                how = (self._reseeds, restarts, choices.get(env), settings, dispatch.sends_reports)
                arguments[env] = (self._first_seeds[env], seed, *how)
            self._scored.difference_update(envs)
            dispatch.reset(envs, arguments)
            return self._report(dispatch, dispatch.latest.of_reset())

    def step_all(self, env_mask: EnvMask, action: Tree) -> tuple[Tree, Tensor, Tensor, Info]:
        with self._runner.interrupts:
            dispatch = self._settled()
            dispatch.step(self._host_mask(env_mask), action)
            return self._report(dispatch, dispatch.latest.of_step())

    def send(self, env_mask: EnvMask, action: Tree) -> None:
        """Starts a step in the masked rows, which are out of reach until `recv` returns them."""
        with self._runner.interrupts:
            self._settled().send(self._host_mask(env_mask), action)

    def recv(self, min_ready: int = 1) -> tuple[Tensor, Tree, Tensor, Tensor, Info]:
        """Waits for `min_ready` of the sent rows, or for all if fewer are under way.

        Returns `(ready_mask, obs, reward, absorbing, info)`. The other rows are as if masked out.
        """
        min_ready = check_integer("min_ready", min_ready, 0, self._n_envs)
        with self._runner.interrupts:
            dispatch = self._settled()
            ready = torch.from_numpy(dispatch.receive(min_ready)).to(self.info.device)
            return self._report(dispatch, (ready, *dispatch.latest.of_step()))

    def call(
        self, name: str | None = None, /, *args: Any, env_mask: EnvMask = None, **kwargs: Any
    ) -> list:
        """Calls a method, or reads an attribute, of each masked environment.

        An exception there raises `EnvError` here, and leaves the episodes running.
        """
        name = _checked_name(kwargs.pop("name", None) if name is None else name)
        arguments = dict.fromkeys(range(self._n_envs), (name, self._pack((args, kwargs))))
        self._fetched()  # which the method may change
        return self._ask("call", self._host_mask(env_mask), arguments)

    def get_attr(self, name: str, *, env_mask: EnvMask = None) -> list[Any]:
        """`call` without arguments."""
        return self.call(name, env_mask=env_mask)

    def set_attr(self, name: str, values: Any, *, env_mask: EnvMask = None) -> None:
        """A list or tuple has a value for each of the `E` rows. Anything else is one for all."""
        if not isinstance(values, (list, tuple)):
            packed = [self._pack(values)] * self._n_envs
        elif len(values) == self._n_envs:
            packed = list(map(self._pack, values))
        else:
            raise ValueError(
                f"a list or tuple needs a value for each of {self._n_envs} environments, "
                f"got {len(values)}"
            )
        arguments = {env: (_checked_name(name), value) for env, value in enumerate(packed)}
        mask = self._host_mask(env_mask)
        self._ask("assign", mask, arguments)
        for env in mask.nonzero()[0].tolist():
            self._settings.setdefault(env, {})[name] = packed[env]

    def sample_actions(self) -> Tree:
        with self._runner.interrupts:
            dispatch, streams = self._settled(), self._episodes.sample_streams()
            action = dispatch.actions.sample(streams, dispatch.latest.action_mask)
        return map_leaves(lambda tensor: to_device(tensor, self.info.device), action)

    def snapshot(self) -> dict[str, Tensor]:
        raise NotImplementedError("a pool has no snapshots: repeat an episode with seeds=")

    def close(self) -> None:
        super().close()
        self._dispatch = None
        self._close_runner()

    def __reduce__(self) -> Any:
        raise TypeError("a pool owns processes, so it cannot be pickled or copied: make another")

    def _make_episodes(self, seed: int | None, *_: Any) -> EpisodeTable:
        # The book-keeping stays on the host, where the workers are.
        return EpisodeTable(self._n_envs, seed, 0, self.info.horizon, {}, _CPU)

    def _reporter(self) -> PoolReporter:
        how = self._inspect, self._make_spares, self._reseeds, self._is_verbatim
        return PoolReporter(self._settled(), *how)

    def _how_to_set(self, name: str) -> str:
        with suppress(RuntimeError):  # that row is out of reach
            if self._inspect("has", [0], name)[0]:
                return f"call set_attr({name!r}, ...)"
        return super()._how_to_set(name)

    def _abandon(self, rows: Tensor) -> None:
        if self._dispatch is not None:
            self._dispatch.abandon(self._host_mask(rows).nonzero()[0].tolist())

    @contextmanager
    def _scoring(self, rows: Tensor) -> Iterator[None]:
        """Hosted environments cannot be put back, so their episodes under way are lost."""
        with self._runner.interrupts:
            played = self._settled().idle(mask := self._host_mask(rows))
        running = self._episodes.views.running
        was_running, latest = running.copy(), self._settled().latest
        before = latest.records.copy()
        try:
            with self._episodes.keeping_streams():
                yield
        finally:
            self._scored.update(played)
            self._abandon(torch.from_numpy(mask & (was_running | running)))
            lost = mask & was_running
            latest.records[lost] = before[lost]  # as any failed row shows its last

    def _fetched(self) -> Extras:
        """With all that the environments have reported but not sent."""
        with self._runner.interrupts:
            dispatch = self._settled()
            extras = dispatch.latest.extras
            envs = sorted(extras.unfetched - dispatch.sent.keys())
            reports, faults = dispatch.ask("report", envs, {})
            extras.reports.update(reports)
            extras.unfetched.difference_update(envs)
        report(faults, None, self._raises, _log)
        return extras

    def _inspect(self, question: str, rows: Sequence[int], *about: str) -> list[Any]:
        mask = np.isin(np.arange(self._n_envs), rows)
        return self._ask("inspect", mask, dict.fromkeys(rows, (question, *about)))

    def _render_rows(self, rows: list[int]) -> np.ndarray:
        mask = np.isin(np.arange(self._n_envs), rows)
        frames = self._ask("render", mask, {})
        shapes = sorted({frame.shape for frame in frames})
        if len(shapes) > 1:
            raise ValueError(f"the frames differ in size, {shapes}: render them one at a time")
        self._frame_shape = shapes[0] if shapes else self._frame_shape
        return np.array(frames, np.uint8).reshape(len(rows), *self._frame_shape)

    def _build(self) -> list[Spec]:
        runner, envs = self._runner, list(range(len(self._first_seeds)))
        runner.request("build", envs, {env: (s, s) for env, s in enumerate(self._first_seeds)})
        while runner.pending and not (runner.faults or runner.lost):
            runner.listen()
        if runner.faults or runner.lost:
            raise failure({**runner.lost, **runner.faults})
        return [runner.answers.pop(env) for env in envs]

    def _make_dispatch(self, spec: Spec, tables: Tables) -> Dispatch:
        """It alone holds the shared memory, which goes with it."""
        results, actions = tables.split(self._runner.share(spec, tables.size))
        invalid = tables.results.arrays(results)["info"].get("invalid_action")
        writer = PoolActions(spec, self._n_envs, tables.actions.arrays(actions), invalid)
        rows, metrics = self._episodes.views, self.info.metrics
        extras = Extras(self._n_envs, self._unpack)
        latest = LatestResults(tables.results, results, rows, self._batch, metrics, extras)
        if spec.masks and not spec.open_info:
            latest.show_masks()
        return Dispatch(self._runner, latest, writer, self._episodes)

    def _settled(self) -> Dispatch:
        """The dispatch, after it has completed any call that was interrupted."""
        dispatch = self._dispatch
        if dispatch is None:
            raise RuntimeError("the environment is closed")
        dispatch.settle()
        return dispatch

    def _host_mask(self, env_mask: EnvMask) -> np.ndarray:
        if env_mask is None:
            return np.ones(self._n_envs, bool)
        return as_mask(env_mask, self._n_envs, _CPU).numpy().copy()

    def _ask(self, method: str, mask: np.ndarray, arguments: wire.Arguments) -> list[Any]:
        with self._runner.interrupts:
            dispatch = self._settled()
            envs = dispatch.idle(mask)
            answers, faults = dispatch.ask(method, envs, arguments)
        results = [self._unpack(answers[env]) if env in answers else None for env in envs]
        if faults:
            raise failure(faults, results)
        return results

    def _report(self, dispatch: Dispatch, results: Tree) -> Tree:
        causes, dispatch.unreported = dispatch.unreported, {}
        return report(causes, results, self._raises, _log)


def _checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r:.80}")
    return name


def _count_workers(n_workers: int | None, n_envs: int) -> int:
    if n_workers is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        n_workers = min(cores or 1, _MAX_WORKERS)
    n_workers = min(check_integer("n_workers", n_workers), n_envs)
    check_integer("n_workers", n_workers, 0, _MAX_WORKERS)
    check_fits(n_envs, n_workers * _WORKER_BYTES // n_envs, _CPU)
    return n_workers
