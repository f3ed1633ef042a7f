"""The masked interface. `step_all` tells a step's whole story."""

import functools
import inspect
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from types import MappingProxyType
from typing import Any, NoReturn, TypeVar

import numpy as np
import torch
from torch import Tensor

from vecmarl.core import forks
from vecmarl.core.batch import Batch
from vecmarl.core.engine import Engine
from vecmarl.core.episodes import Episode, EpisodeTable
from vecmarl.core.errors import check_integer
from vecmarl.core.fields import Tensors
from vecmarl.core.masks import EnvMask, Seeds, as_seeds, assign
from vecmarl.core.mdp_info import MDPInfo
from vecmarl.core.memory import check_fits
from vecmarl.core.options import Option, check_options
from vecmarl.core.policies import Policy
from vecmarl.core.reports import Reporter
from vecmarl.core.settings import COMMON
from vecmarl.core.snapshots import Format, Stamps
from vecmarl.core.spaces import observation_bytes
from vecmarl.core.tensor_engine import Hooks, TensorEngine
from vecmarl.core.trees import Info, Tree
from vecmarl.core.viewer import Viewer

Self = TypeVar("Self", bound="VectorizedEnvironment")
_EPISODE_BYTES = 128
forks.watch()


class VectorizedEnvironment:
    """`E` environments of `A` agents each, stepped and reset by boolean masks.

    A subclass fills in the hooks `_reset`, `_step` and `_observe`, which work on all rows and never
    see a mask. An engine then runs them. Pools, shards and wrappers answer the calls themselves.

    Args:
        seed: `None` takes one from the operating system.
        copy: with `False`, results are views that are valid until the next call.
        validate: `False` skips the checks on values, which cost a sync on a GPU.
        first_env: the index of row 0, so that a batch can be part of a larger one.
        options: what `reset_all(options=...)` accepts.
    """

    _repr_options: Mapping[str, object] = MappingProxyType({})  # the few that `repr` shows
    _loses_steps = False  # whether `info["failed"]` is ours, and not a metric of the task

    def __init__(
        self,
        mdp_info: MDPInfo,
        n_envs: int,
        *,
        seed: int | None = None,
        copy: bool = True,
        validate: bool = True,
        first_env: int = 0,
        options: Mapping[str, Option] | None = None,
    ) -> None:
        self._mdp_info = mdp_info
        self._n_envs = n_envs = check_integer("n_envs", n_envs, 1)
        first_env = check_integer("first_env", first_env, 0, 2**62)
        check_fits(n_envs, _EPISODE_BYTES + observation_bytes(mdp_info), mdp_info.device)
        with torch.inference_mode(False):  # these outlive any such block around the caller
            self._batch = Batch(mdp_info, n_envs, copy, validate)
            self._episodes = self._make_episodes(seed, first_env, options or {})
        self._made_engine: Engine | None = None
        self._made_format: Format | None = None
        self._frame_viewer = Viewer()
        if self._has_hooks():
            mdp_info.metrics.probe = weakref.WeakMethod(self._engine)

    def step_all(self, env_mask: EnvMask, action: Tree) -> tuple[Tree, Tensor, Tensor, Info]:
        """Advances the masked rows, and returns `(obs, reward, absorbing, info)` of all rows.

        A finished row stays as it is, and pays 0, until it is reset.
        """
        engine = self._engine()
        if torch.compiler.is_dynamo_compiling() and engine.writes_in_place:
            return torch.compiler.disable(VectorizedEnvironment.step_all)(self, env_mask, action)
        # Rule 1: the rows outside this mask are untouched, and their actions are never read.
        mask = self._batch.mask(env_mask, engine.reads_mask_first)
        # Rule 2: a finished row is not reset. It is left out too.
        moving = engine.running_rows(mask)
        # Rule 5: bad input is refused here, before any row has moved.
        action = engine.checked(action, moving)
        # Rule 3: each row draws from streams of its own, which follow its episode and clock.
        # Rule 6: only `engine.state` and `self._episodes` change, and a snapshot holds both.
        reward = engine.step(moving, action)
        # Rule 4: the caller gets tensors of its own.
        return engine.results(reward)

    def reset_all(
        self,
        env_mask: EnvMask = None,
        state: Tree = None,
        *,
        seeds: Seeds | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> tuple[Tree, Info]:
        """Starts an episode in the masked rows, and returns `(obs, info)` of all rows.

        Args:
            state: a snapshot to restore those rows from.
            seeds: `E` integers. Each masked row gets a stream that depends on its seed alone.
                With `state`, the past is kept and the future drawn anew.
            options: name to one value or `E` of them, held from this episode on.
        """
        engine, episodes = self._engine(), self._episodes
        if torch.compiler.is_dynamo_compiling() and engine.writes_in_place:
            untraced = torch.compiler.disable(VectorizedEnvironment.reset_all)
            return untraced(self, env_mask, state, seeds=seeds, options=options)
        mask = self._batch.mask(env_mask, engine.reads_mask_first and state is None)
        seeds = None if seeds is None else as_seeds(seeds, len(mask), mask.device)
        chosen = check_options(options, episodes.declared, mask, self._batch.validates)
        episodes.part_from_copies()
        saved = [] if state is None else self._format().read(state, episodes, engine.state, mask)
        try:
            for tensor, values in saved:
                assign(tensor, mask, values)
            if seeds is not None:
                episodes.reseed(mask, seeds, episode=-1 if state is None else 0)
            for name, values in chosen.items():
                assign(episodes.options[name], mask, values)
            if state is None:
                engine.reset(mask)
            else:
                engine.restored(mask, redraw=seeds is not None)
        except KeyboardInterrupt:
            episodes.fail(mask)
            raise
        return engine.results(None)

    def render_all(self, env_mask: EnvMask = None, record: bool = False) -> np.ndarray | None:
        """Shows the masked rows, or with `record` returns them as uint8 `[selected, H, W, 3]`."""
        self._batch.check_open()
        frames = self._render_rows(self._batch.mask(env_mask).nonzero()[:, 0].tolist())
        if record:
            return frames
        self._frame_viewer.show(frames)
        return None

    def sample_actions(self) -> Tree:
        """Uniform legal actions for all rows, from a stream that episodes do not use."""
        return self._engine().sample()

    def seed(self, seed: int | None) -> None:
        """Restarts the random streams: the next resets play episode 0."""
        self._episodes.seed(seed)

    def snapshot(self) -> Tensors:
        """The whole state as a flat dict of `[E, ...]` tensors, for `reset_all(state=...)`."""
        state = self._engine().state
        return self._format().write(self._episodes, state)

    def baselines(self) -> dict[str, Policy]:
        """Scripted `policy(obs, info)` by name."""
        return {}

    def set_default_env(self, id: int) -> None:
        """Picks the environment that `reset`, `step` and `render` serve."""
        self._batch.default_env = check_integer("the default environment", id, 0, self._n_envs - 1)

    def reset(self, state: Tree = None) -> tuple[Tree, Info]:
        """`reset_all` for the default environment, without the `E` axis."""
        batch = self._batch
        states = None if state is None else batch.in_every_row("state", state)
        return _Start(batch.default_row(self.reset_all(batch.default_mask(), states)))

    def step(self, action: Tree) -> tuple[Tree, Tensor, Tensor, Info]:
        """`step_all` for the default environment, without the `E` axis."""
        batch = self._batch
        actions = batch.in_every_row("action", action, batch.actions.tree)
        return batch.default_row(self.step_all(batch.default_mask(), actions))

    def render(self, record: bool = False) -> np.ndarray | None:
        """`render_all` for the default environment, without the `E` axis."""
        frames = self.render_all(self._batch.default_mask(), record)
        return None if frames is None else frames[0]

    def stop(self) -> None:
        """Closes viewers. The environment stays usable."""
        self._frame_viewer.close()

    def close(self) -> None:
        """Frees everything. It may be called twice."""
        self._frame_viewer.close()
        self._batch.close()
        self._made_engine = None

    @property
    def number(self) -> int:
        """`E`, the number of environments."""
        return self._n_envs

    @property
    def info(self) -> MDPInfo:
        return self._mdp_info

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """By name, the options that the innermost environment was made with, defaults too."""
        return {} if self.unwrapped is self else self.unwrapped.config

    @property
    def unwrapped(self) -> "VectorizedEnvironment":
        """The innermost environment."""
        return self

    @property
    def unbatched(self) -> list[dict[str, Any]]:
        """For each row, what its latest `obs` and `info` held that is no tensor."""
        return [{"obs": {}, "info": {}} for _ in range(self._n_envs)]

    def __repr__(self) -> str:
        shown = {"n_envs": getattr(self, "_n_envs", None), **self._repr_options}
        parts = [f"{name}={_short(value)}" for name, value in shown.items() if value is not None]
        return f"{type(self).__name__}({', '.join(parts)})"

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __setattr__(self, name: str, value: object) -> None:
        """A new attribute that only looks like a setting is refused, unless a method makes it."""
        is_new = name[0] != "_" and "_episodes" in vars(self) and not hasattr(self, name)
        is_foreign = is_new and sys._getframe(1).f_locals.get("self") is not self
        if is_foreign and (advice := self._how_to_set(name)):
            raise AttributeError(f"setting {name!r} here would change nothing: {advice}")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        # multiprocessing would move our very tensors to shared memory, from under their views.
        return deepcopy(self.__dict__, {id(self): self})

    # The hooks of a subclass in tensor code. A state is a dict of tensors with a leading E.

    def _reset(self, episode: Episode) -> Tensors:
        """The first state of a new episode."""
        raise NotImplementedError(f"{type(self).__name__} must define _reset")

    def _step(
        self, state: Tensors, action: Tree, episode: Episode
    ) -> tuple[Tensors, Tensor, Tensor]:
        """The next state (entries left out stay), the reward `[E, A]` and absorbing `[E]`."""
        raise NotImplementedError(f"{type(self).__name__} must define _step")

    def _observe(self, state: Tensors, episode: Episode) -> tuple[Tree, Info]:
        """`(obs, info)` of a state. `info` may hold `action_mask`, `agent_mask` and metrics."""
        raise NotImplementedError(f"{type(self).__name__} must define _observe")

    def _picture(self, state: Tensors, episode: Episode) -> np.ndarray:
        """uint8 `[H, W, 3]` of one row, which comes on the CPU without its `E` axis."""
        raise NotImplementedError(f"{type(self).__name__} has no picture: define _picture")

    def _redraw(self, state: Tensors, episode: Episode) -> Tensors:
        """New values for what `_reset` drew ahead and has not been revealed."""
        return {}

    def _configuration(self) -> object:
        """Numbers, text and arrays, in dicts and lists, that a snapshot's maker must share."""
        return [type(self).__name__, self.info.horizon, self.info.agents]

    # What simulators, pools, shards and wrappers do in their own way. `Internals` explains most.

    def _make_episodes(
        self, seed: int | None, first_env: int, options: Mapping[str, Option]
    ) -> EpisodeTable:
        info = self.info
        return EpisodeTable(self._n_envs, seed, first_env, info.horizon, options, info.device)

    def _make_engine(self) -> Engine:
        hooks = Hooks(self._reset, self._step, self._observe, self._redraw)
        return TensorEngine(hooks, self._batch, self._episodes, bool(self.info.metrics.declared))

    def _make_format(self) -> Format:
        return Format(Stamps(self._configuration()))

    def _reporter(self) -> Reporter:
        return Reporter()

    def _how_to_set(self, name: str) -> str:
        if name in self._episodes.declared:
            return f"pass options={{{name!r}: ...}} to reset_all"
        fixed = [*COMMON, *(self.config if isinstance(self.config, Mapping) else ())]
        fixed += inspect.signature(type(self).__init__).parameters
        return f"pass {name}=... when the environment is made" if name in fixed else ""

    def _unscaled(self, reward: Tensor) -> Tensor:
        return reward

    def _abandon(self, rows: Tensor) -> None:
        self._episodes.fail(rows)

    @contextmanager
    def _scoring(self, rows: Tensor) -> Iterator[None]:
        if self._made_engine or self._has_hooks():
            with self._engine().put_back():
                yield
        elif type(self).snapshot is not VectorizedEnvironment.snapshot:
            before = self.snapshot()
            try:
                yield
            finally:
                self.reset_all(None, before)
        else:  # a subclass in MushroomRL's style, which keeps its state in its attributes
            with _on_a_copy(self, self._batch, self._episodes, self._mdp_info, self._frame_viewer):
                yield

    def _render_rows(self, rows: list[int]) -> np.ndarray:
        first = self._picture(*self._engine().row(rows[0] if rows else 0))
        check_fits(len(rows), first.nbytes, torch.device("cpu"), f"drawing {len(rows):,} rows")
        frames = np.empty((len(rows), *first.shape), np.uint8)
        for position, env in enumerate(rows):
            frames[position] = self._picture(*self._engine().row(env)) if position else first
        return frames

    def _has_hooks(self) -> bool:
        return type(self)._observe is not VectorizedEnvironment._observe

    def _engine(self) -> Engine:
        """Made at first use, when a subclass has finished its own `__init__`."""
        if self._made_engine is None:
            self._batch.check_open()
            with torch.inference_mode(False):
                engine = self._make_engine()
            self.info.metrics.learn(engine.full_info())
            self._made_engine = engine
        return self._made_engine

    def _format(self) -> Format:
        self._made_format = self._made_format or self._make_format()
        return self._made_format


class _Start(tuple[Tree, Info]):
    def copy(self) -> NoReturn:  # the first thing that MushroomRL's Core asks of a state
        raise TypeError("MushroomRL's Core needs vecmarl.adapters.mushroom.to_mushroom(env)")


@contextmanager
def _on_a_copy(env: object, *shared: object) -> Iterator[None]:
    """The block works on copies of all attributes but the `shared`."""
    before = dict(vars(env))
    try:
        vars(env).update(deepcopy(before, {id(each): each for each in (env, *shared)}))
    except TypeError as error:
        raise TypeError(
            f"evaluate could not put {type(env).__name__} back, as it has no snapshot() and "
            f"cannot be copied ({error}): define snapshot, or host it in a Pool"
        ) from error
    try:
        yield
    finally:
        vars(env).update(before)


def _short(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 48 and "\n" not in text else f"<{type(value).__name__}>"
