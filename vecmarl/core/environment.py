"""The masked interface."""

import inspect
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import deepcopy
from types import MappingProxyType
from typing import Any, NoReturn, TypeVar

import numpy as np
import torch
from torch import Tensor

from vecmarl.core import forks
from vecmarl.core.batch import Batch
from vecmarl.core.engine import Engine, HookEngine, Info, State
from vecmarl.core.episodes import Episode, Ledger
from vecmarl.core.errors import check_integer
from vecmarl.core.fallback import Fallback
from vecmarl.core.gate import Gate
from vecmarl.core.mdp_info import MDPInfo
from vecmarl.core.memory import check_fits
from vecmarl.core.options import Option
from vecmarl.core.reports import Reporter
from vecmarl.core.settings import COMMON
from vecmarl.core.snapshots import Format, Stamps
from vecmarl.core.spaces import observation_bytes
from vecmarl.core.trees import Tree
from vecmarl.core.viewer import Viewer

Self = TypeVar("Self", bound="VectorizedEnvironment")
_LEDGER_BYTES = 128
forks.watch()


class VectorizedEnvironment:
    """`E` environments of `A` agents each, stepped and reset by boolean masks.

    A subclass fills in the hooks `_reset`, `_step` and `_observe`, which work on all rows and never
    see a mask. A `Batch` then runs them. Pools, shards and wrappers answer the calls themselves.

    Args:
        seed: `None` takes one from the operating system.
        copy: with `False`, results are views that are valid until the next call.
        validate: `False` skips the checks on values, which cost a sync on a GPU.
        first_env: the index of row 0, so that a batch can be part of a larger one.
        options: what `reset_all(options=...)` accepts.

    Attributes:
        config: by name, the options that the innermost environment was made with, defaults too.
        baselines: a method that gives scripted `policy(obs, info)` by name.
    """

    config: Any = Fallback(lambda env: {} if env.unwrapped is env else env.unwrapped.config)
    baselines: Any = Fallback(lambda env: dict)
    _repr_options: Mapping[str, Any] = MappingProxyType({})  # the few that `repr` shows
    _resets_any_rows = False  # whether `_reset` may be given some of the rows alone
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
        check_fits(n_envs, _LEDGER_BYTES + observation_bytes(mdp_info), mdp_info.device)
        with torch.inference_mode(False):  # these outlive any such block around the caller
            self._gate = Gate(mdp_info, n_envs, copy, validate)
            self._ledger = self._make_ledger(seed, first_env, options or {})
        self._made_batch: Batch | None = None
        self._made_format: Format | None = None
        self._frame_viewer = Viewer()
        if type(self)._observe is not VectorizedEnvironment._observe:
            mdp_info.metrics.probe = weakref.WeakMethod(self._batch)

    @property
    def number(self) -> int:
        """`E`, the number of environments."""
        return self._n_envs

    @property
    def info(self) -> MDPInfo:
        return self._mdp_info

    @property
    def unwrapped(self) -> "VectorizedEnvironment":
        """The innermost environment."""
        return self

    @property
    def unbatched(self) -> list[dict[str, Any]]:
        """For each row, what its latest `obs` and `info` held that is no tensor."""
        return [{"obs": {}, "info": {}} for _ in range(self._n_envs)]

    def reset_all(
        self,
        env_mask: Any = None,
        state: Any = None,
        *,
        seeds: Any = None,
        options: Mapping[str, Any] | None = None,
    ) -> tuple[Tree, Info]:
        """Starts an episode in the masked rows, and returns `(obs, info)` of all rows.

        Args:
            state: a snapshot to restore those rows from.
            seeds: `E` integers. Each masked row gets a stream that depends on its seed alone.
                With `state`, the past is kept and the future drawn anew.
            options: name to one value or `E` of them, held from this episode on.
        """
        batch = self._batch()
        return batch.reset(
            env_mask, None if state is None else (state, self._format()), seeds, options
        )

    def step_all(self, env_mask: Any, action: Any) -> tuple[Tree, Tensor, Tensor, Info]:
        """Advances the masked rows, and returns `(obs, reward, absorbing, info)` of all rows.

        A finished row stays as it is, and pays 0, until it is reset.
        """
        return self._batch().step(env_mask, action)

    def render_all(self, env_mask: Any = None, record: bool = False) -> np.ndarray | None:
        """Shows the masked rows, or with `record` returns them as uint8 `[selected, H, W, 3]`."""
        self._gate.check_open()
        frames = self._render_rows(self._gate.mask(env_mask).nonzero()[:, 0].tolist())
        if record:
            return frames
        self._frame_viewer.show(frames)
        return None

    def sample_actions(self) -> Tree:
        """Uniform legal actions for all rows, from a stream that episodes do not use."""
        return self._batch().engine.sample()

    def seed(self, seed: int | None) -> None:
        """Restarts the random streams: the next resets play episode 0."""
        self._ledger.seed(seed)

    def snapshot(self) -> dict[str, Tensor]:
        """The whole state as a flat dict of `[E, ...]` tensors, for `reset_all(state=...)`."""
        state = self._batch().engine.state
        return self._format().write(self._ledger.tensors(), state)

    def set_default_env(self, id: int) -> None:
        """Picks the environment that `reset`, `step` and `render` serve."""
        self._gate.default_env = check_integer("the default environment", id, 0, self._n_envs - 1)

    def reset(self, state: Any = None) -> tuple[Tree, Info]:
        """`reset_all` for the default environment, without the `E` axis."""
        gate = self._gate
        batch = None if state is None else gate.to_batch("state", state)
        return _Start(gate.to_default_row(self.reset_all(gate.default_mask(), batch)))

    def step(self, action: Any) -> tuple[Tree, Tensor, Tensor, Info]:
        """`step_all` for the default environment, without the `E` axis."""
        gate = self._gate
        batch = gate.to_batch("action", action, gate.actions.tree)
        return gate.to_default_row(self.step_all(gate.default_mask(), batch))

    def render(self, record: bool = False) -> np.ndarray | None:
        """`render_all` for the default environment, without the `E` axis."""
        frames = self.render_all(self._gate.default_mask(), record)
        return None if frames is None else frames[0]

    def stop(self) -> None:
        """Closes viewers. The environment stays usable."""
        self._frame_viewer.close()

    def close(self) -> None:
        """Frees everything. It may be called twice."""
        self._frame_viewer.close()
        self._gate.close()
        self._made_batch = None

    def __repr__(self) -> str:
        shown = {"n_envs": getattr(self, "_n_envs", None), **self._repr_options}
        parts = [f"{name}={_short(value)}" for name, value in shown.items() if value is not None]
        return f"{type(self).__name__}({', '.join(parts)})"

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __setattr__(self, name: str, value: Any) -> None:
        """A new attribute that only looks like a setting is refused, unless a method makes it."""
        is_new = name[0] != "_" and "_ledger" in vars(self) and not hasattr(self, name)
        is_foreign = is_new and sys._getframe(1).f_locals.get("self") is not self
        if is_foreign and (advice := self._how_to_set(name)):
            raise AttributeError(f"setting {name!r} here would change nothing: {advice}")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        # multiprocessing would move our very tensors to shared memory, from under their views.
        return deepcopy(self.__dict__, {id(self): self})

    # Hooks. A state is a dict of tensors with a leading E.

    def _reset(self, episode: Episode) -> State:
        """The first state of a new episode."""
        raise NotImplementedError(f"{type(self).__name__} must define _reset")

    def _step(self, state: State, action: Tree, episode: Episode) -> tuple[State, Tensor, Tensor]:
        """The next state (entries left out stay), the reward `[E, A]` and absorbing `[E]`."""
        raise NotImplementedError(f"{type(self).__name__} must define _step")

    def _observe(self, state: State, episode: Episode) -> tuple[Tree, Info]:
        """`(obs, info)` of a state. `info` may hold `action_mask`, `agent_mask` and metrics."""
        raise NotImplementedError(f"{type(self).__name__} must define _observe")

    def _picture(self, state: State, episode: Episode) -> np.ndarray:
        """uint8 `[H, W, 3]` of one row, which comes on the CPU without its `E` axis."""
        raise NotImplementedError(f"{type(self).__name__} has no picture: define _picture")

    def _redraw(self, state: State, episode: Episode) -> State:
        """New values for what `_reset` drew ahead and has not been revealed."""
        return {}

    def _configuration(self) -> Any:
        """Numbers, text and arrays, in dicts and lists, that a snapshot's maker must share."""
        return [type(self).__name__, self.info.horizon, self.info.agents]

    # What the package's own environments replace.

    def _make_ledger(self, seed: int | None, first: int, options: Mapping[str, Option]) -> Ledger:
        return Ledger(self._n_envs, seed, first, self.info.horizon, options, self.info.device)

    def _make_engine(self) -> Engine:
        return HookEngine(self, self._ledger, self._gate)

    def _make_format(self) -> Format:
        return Format(Stamps(self._configuration(), {}))

    def _reporter(self) -> Reporter:
        return Reporter()

    def _revision(self) -> int | None:
        """A count of calls, if it is known that each has changed its masked rows alone."""
        return None

    def _how_to_set(self, name: str) -> str:
        if name in self._ledger.declared:
            return f"pass options={{{name!r}: ...}} to reset_all"
        config = getattr(self, "config", None)
        fixed = [*COMMON, *(config if isinstance(config, Mapping) else ())]
        fixed += inspect.signature(type(self).__init__).parameters
        return f"pass {name}=... when the environment is made" if name in fixed else ""

    def _unscaled(self, reward: Tensor) -> Tensor:
        """The latest step's `reward`, as it was before any scaling for a learner."""
        return reward

    def _abandon(self, rows: Tensor) -> None:
        """Truncates rows whose episodes cannot go on."""
        self._ledger.fail(rows)

    @contextmanager
    def _scoring(self, rows: Tensor) -> Iterator[None]:
        """The block plays other episodes in `rows`, which must leave no trace on later ones."""
        if self._made_batch or type(self)._observe is not VectorizedEnvironment._observe:
            with self._batch().put_back():
                yield
            return
        with ExitStack() as after:  # a subclass in MushroomRL's style, which keeps its own books
            if type(self).snapshot is not VectorizedEnvironment.snapshot:
                after.callback(self.reset_all, None, self.snapshot())
            else:
                after.callback(vars(self).update, dict(vars(self)))
                vars(self).update(self._copied_attributes())
            yield

    def _copied_attributes(self) -> dict[str, Any]:
        ours = self, self._gate, self._ledger, self._mdp_info, self._frame_viewer
        try:
            return deepcopy(vars(self), {id(each): each for each in ours})
        except TypeError as error:
            raise TypeError(
                f"evaluate could not put {type(self).__name__} back, as it has no snapshot() and "
                f"cannot be copied ({error}): define snapshot, or host it in a Pool"
            ) from error

    def _render_rows(self, rows: list[int]) -> np.ndarray:
        state = self._batch().engine.state

        def draw(env: int) -> np.ndarray:
            row = {name: tensor[env].to("cpu", copy=True) for name, tensor in state.items()}
            return self._picture(row, self._ledger.episode_of(env))

        first = draw(rows[0] if rows else 0)
        check_fits(len(rows), first.nbytes, torch.device("cpu"), f"drawing {len(rows):,} rows")
        frames = np.empty((len(rows), *first.shape), np.uint8)
        for position, env in enumerate(rows):
            frames[position] = draw(env) if position else first
        return frames

    def _batch(self) -> Batch:
        if self._made_batch is None:
            self._gate.check_open()
            with torch.inference_mode(False):
                batch = Batch(self._make_engine(), self._gate, len(self.info.agents))
            self.info.metrics.learn(batch.info())
            self._made_batch = batch
        return self._made_batch

    def _format(self) -> Format:
        self._made_format = self._made_format or self._make_format()
        return self._made_format


class _Start(tuple[Tree, Info]):
    def copy(self) -> NoReturn:  # the first thing that MushroomRL's Core asks of a state
        raise TypeError("MushroomRL's Core needs vecmarl.adapters.mushroom.to_mushroom(env)")


def _short(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 48 and "\n" not in text else f"<{type(value).__name__}>"


# What the rest of the package may know of an environment, beside its public members.


def gate_of(env: object) -> Gate:
    if not isinstance(env, VectorizedEnvironment):
        raise TypeError(f"expected a vecmarl environment, got {type(env).__name__}")
    return env._gate


def ledger_of(env: VectorizedEnvironment) -> Ledger:
    return env._ledger


def reporter_of(env: VectorizedEnvironment) -> Reporter:
    return env.unwrapped._reporter()


def failures(env: VectorizedEnvironment, info: Info) -> Tensor:
    """`[E]` flags of the rows whose latest step or reset was lost, as with a dead worker."""
    return info["failed"] if env.unwrapped._loses_steps else info["truncated"] & False


def scoring(env: VectorizedEnvironment, rows: Tensor) -> AbstractContextManager[None]:
    return env._scoring(rows)


def abandon(env: VectorizedEnvironment, rows: Tensor) -> None:
    env._abandon(rows)


def unscaled(env: VectorizedEnvironment, reward: Tensor) -> Tensor:
    return env._unscaled(reward)


def how_to_set(env: VectorizedEnvironment, name: str) -> str:
    return env._how_to_set(name)


def revision_of(env: VectorizedEnvironment) -> int | None:
    return env._revision()
