"""The masked interface."""

from collections.abc import Iterable, Mapping, Set
from copy import deepcopy
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from vecmarl.core import snapshots
from vecmarl.core.actions import Actions
from vecmarl.core.engine import Engine, HookEngine, Info, State
from vecmarl.core.episodes import Episode, Ledger
from vecmarl.core.errors import check_flag, check_integer
from vecmarl.core.masks import as_mask, as_seeds, as_tensor, assign
from vecmarl.core.mdp_info import MDPInfo
from vecmarl.core.memory import Recycler, check_fits
from vecmarl.core.options import Option, check_options
from vecmarl.core.reports import Report
from vecmarl.core.spaces import observation_bytes
from vecmarl.core.trees import Path, Tree, map_leaves
from vecmarl.core.viewer import Viewer

Self = TypeVar("Self", bound="VectorizedEnvironment")
_LEDGER_BYTES = 128


class VectorizedEnvironment:
    """`E` environments of `A` agents each, stepped and reset by boolean masks.

    The base checks input, freezes finished rows, keeps clocks and random streams, copies results
    and takes snapshots. A subclass fills in the hooks `_reset`, `_step` and `_observe`, which work
    on all rows and never see a mask.

    Args:
        seed: `None` takes one from the operating system.
        copy: with `False`, results are views that are valid until the next call.
        validate: `False` skips the checks on values, which cost a sync on a GPU.
        first_env: the index of row 0, so that a batch can be part of a larger one.
        options: what `reset_all(options=...)` accepts.
    """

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
        self._copies = check_flag("copy", copy)
        self._validates = check_flag("validate", validate)
        first_env = check_integer("first_env", first_env, 0, 2**62)
        device = mdp_info.device
        check_fits(n_envs, _LEDGER_BYTES + observation_bytes(mdp_info), device)
        with torch.inference_mode(False):  # these outlive any such block around the caller
            self._ledger = Ledger(n_envs, first_env, mdp_info.horizon, options or {}, device)
            self._actions = Actions(mdp_info, n_envs)
            self._all_rows = as_mask(None, n_envs, device)
            self._all_agents = self._all_rows.new_ones(n_envs, len(mdp_info.agents))
        self._ledger.seed(seed)
        self._made_engine: Engine | None = None
        self._stamp: int | None = None
        self._recycler = Recycler()
        self._frame_viewer = Viewer()
        self._default_env = 0
        self._is_closed = False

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
        engine, ledger, mask = self._live_engine(), self._ledger, self._checked_mask(env_mask)
        if seeds is not None:
            seeds = as_seeds(seeds, self._n_envs, mask.device)
        chosen = {}
        if options is not None:
            chosen = check_options(options, ledger.declared, mask, self._validates)
        if state is None:
            ledger.begin(mask)
        else:
            self._restore_rows(mask, state)
        if seeds is not None:
            ledger.reseed(mask, seeds)
        for name, values in chosen.items():
            assign(ledger.options[name], mask, values)
        if state is None:
            engine.reset(mask)
        else:
            engine.restored(mask, redraw=seeds is not None)
        return self._hand_over((engine.obs, self._full_info(engine)))

    def step_all(self, env_mask: Any, action: Any) -> tuple[Tree, Tensor, Tensor, Info]:
        """Advances the masked rows, and returns `(obs, reward, absorbing, info)` of all rows.

        A finished row stays as it is, and pays 0, until it is reset.
        """
        engine = self._live_engine()
        active = self._ledger.active(self._checked_mask(env_mask), self._validates)
        reward = engine.step(active, self._actions.check(action, active, self._validates))
        absorbing = self._ledger.rows.absorbing
        return self._hand_over((engine.obs, reward, absorbing, self._full_info(engine)))

    def render_all(self, env_mask: Any = None, record: bool = False) -> np.ndarray | None:
        """Shows the masked rows, or with `record` returns them as uint8 `[selected, H, W, 3]`."""
        self._check_open()
        frames = self._render_rows(self._checked_mask(env_mask).nonzero()[:, 0].tolist())
        if record:
            return frames
        self._frame_viewer.show(frames)
        return None

    def sample_actions(self) -> Tree:
        """Uniform legal actions for all rows, from a stream that episodes do not use."""
        return self._live_engine().sample()

    def seed(self, seed: int | None) -> None:
        """Restarts the random streams: the next resets play episode 0."""
        self._ledger.seed(seed)

    def snapshot(self) -> dict[str, Tensor]:
        """The whole state as a flat dict of `[E, ...]` tensors, for `reset_all(state=...)`."""
        return snapshots.write(self._live_tensors(), self._fingerprint())

    def set_default_env(self, id: int) -> None:
        """Picks the environment that `reset`, `step` and `render` serve."""
        self._default_env = check_integer("the default environment", id, 0, self._n_envs - 1)

    def reset(self, state: Any = None) -> tuple[Tree, Info]:
        """`reset_all` for the default environment, without the `E` axis."""
        batch = None if state is None else self._to_batch("state", state)
        return self._to_default_row(self.reset_all(self._default_mask(), batch))

    def step(self, action: Any) -> tuple[Tree, Tensor, Tensor, Info]:
        """`step_all` for the default environment, without the `E` axis."""
        batch = self._to_batch("action", action, self._actions.tree)
        return self._to_default_row(self.step_all(self._default_mask(), batch))

    def render(self, record: bool = False) -> np.ndarray | None:
        """`render_all` for the default environment, without the `E` axis."""
        frames = self.render_all(self._default_mask(), record)
        return None if frames is None else frames[0]

    def stop(self) -> None:
        """Closes viewers. The environment stays usable."""
        self._frame_viewer.close()

    def close(self) -> None:
        """Frees everything. It may be called twice."""
        self._frame_viewer.close()
        self._is_closed, self._made_engine, self._recycler = True, None, Recycler()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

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

    # Internals. The package's own environments may override the first three.

    def _make_engine(self) -> Engine:
        return HookEngine(self)

    def _sound_state(self, state: State, episode: Episode) -> dict[str, Tensor]:
        """Name to `[E, ...]` conditions that a restored state must meet for memory to stay safe."""
        return {}

    def _render_rows(self, rows: list[int]) -> np.ndarray:
        state = self._live_engine().state

        def draw(env: int) -> np.ndarray:
            row = {name: tensor[env].to("cpu", copy=True) for name, tensor in state.items()}
            return self._picture(row, self._ledger.episode_of(env))

        first = draw(rows[0] if rows else 0)
        check_fits(len(rows), first.nbytes, torch.device("cpu"))
        frames = np.empty((len(rows), *first.shape), np.uint8)
        for position, env in enumerate(rows):
            frames[position] = draw(env) if position else first
        return frames

    # For adapters, which ask the innermost environment. Only a pool has anything to say.

    def _start_reports(self) -> bool:
        """Makes later calls keep `_reports`, and returns whether those have a `verbatim`."""
        return False

    def _reports(self, rows: Iterable[int]) -> list[Report]:
        return []

    def _shared_entries(self) -> Set[Path]:
        """The hosted environments' entries of `info` that have no agent axis."""
        return frozenset()

    def _has_unbatched(self) -> bool:
        return False

    def _survey(self) -> None:
        """Makes `info` show from now on the entries that would otherwise appear later."""

    def _check_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("the environment is closed")

    def _live_engine(self) -> Engine:
        if self._made_engine is None:
            self._check_open()
            with torch.inference_mode(False):
                self._made_engine = self._make_engine()
        return self._made_engine

    def _checked_mask(self, env_mask: Any) -> Tensor:
        if env_mask is None:
            return self._all_rows
        # A copy: with copy=False the mask may be a flag that this very call changes.
        return as_mask(env_mask, self._n_envs, self._mdp_info.device).clone()

    def _full_info(self, engine: Engine) -> Info:
        truncated = self._ledger.rows.truncated
        return {"agent_mask": self._all_agents, **engine.info, "truncated": truncated}

    def _hand_over(self, results: Tree) -> Tree:
        return self._recycler.hand_over(results, self._copies)

    def _fingerprint(self) -> int:
        if self._stamp is None:
            self._stamp = snapshots.fingerprint(self._configuration())
        return self._stamp

    def _live_tensors(self) -> dict[str, Tensor]:
        state = {f"state.{name}": tensor for name, tensor in self._live_engine().state.items()}
        return {**self._ledger.tensors(), **state}

    def _restore_rows(self, mask: Tensor, snapshot: Any) -> None:
        live = self._live_tensors()
        saved = snapshots.read(snapshot, live, self._fingerprint(), mask)
        episode = self._ledger.saved_episode(saved, mask)
        state = {name: saved[f"state.{name}"] for name in self._live_engine().state}
        for name, sound in self._sound_state(state, episode).items():
            snapshots.require(name, sound, mask)
        for name, tensor in saved.items():
            assign(live[name], mask, tensor)

    def _default_mask(self) -> Tensor:
        return torch.arange(self._n_envs, device=self._mdp_info.device) == self._default_env

    def _to_batch(self, name: str, value: Any, like: Tree = None) -> Tree:
        if isinstance(value, Mapping):
            parts = like if isinstance(like, dict) else {}
            return {key: self._to_batch(name, part, parts.get(key)) for key, part in value.items()}
        if isinstance(like, tuple) and isinstance(value, (tuple, list)) and len(value) == len(like):
            return tuple(self._to_batch(name, *pair) for pair in zip(value, like))
        row = as_tensor(name, value)
        return row.expand(self._n_envs, *row.shape)

    def _to_default_row(self, results: Tree) -> Tree:
        def pick(batch: Any) -> Any:
            row = batch[self._default_env]
            return row.clone() if self._copies and isinstance(row, Tensor) else row

        return map_leaves(pick, tuple(results))


def check_env_type(env: Any) -> VectorizedEnvironment:
    if not isinstance(env, VectorizedEnvironment):
        raise TypeError(f"expected a vecmarl environment, got {type(env).__name__}")
    return env
