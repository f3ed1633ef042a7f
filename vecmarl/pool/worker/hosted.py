"""One hosted environment, in a worker or in the caller's own process."""

import pkgutil
import traceback
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from vecmarl.backends.adapt import adapt
from vecmarl.backends.base import Backend, Start, TimeLimit
from vecmarl.backends.row import Row
from vecmarl.backends.spec import Spec
from vecmarl.backends.table import Tables
from vecmarl.pool import wire
from vecmarl.pool.worker.generators import Generators

_HOSTED: set[int] = set()  # the ids of this process's environments


class Hosting(NamedTuple):
    """What differs between a worker and the caller's process.

    pack, unpack: how the user's values travel.
    """

    pack: Callable[[Any], wire.Packed]
    unpack: Callable[[wire.Packed], Any]
    time_limit: TimeLimit


class HostedEnv:
    """The parent calls its methods by name, and gets whatever they return but `None`."""

    def __init__(self, recipe: wire.Packed, generators: Generators, hosting: Hosting) -> None:
        self._recipe, self._generators, self._hosting = recipe, generators, hosting
        self._env: object = None  # as the factory made it
        self._backend: Backend
        self._is_usable = False

    def attach(self, spec: Spec, row: Row, record: np.ndarray, blank: np.ndarray) -> None:
        self._spec, self._row, self._record, self._blank = spec, row, record, blank

    def build(self, first_seed: int, seed: int) -> Spec:
        """The factory always meets `first_seed`, so a rebuilt environment is the same one."""
        self.close()
        self._generators.seed(first_seed)
        with self._generators:
            factory, keywords, multi_agent = self._hosting.unpack(self._recipe)
            make = pkgutil.resolve_name(factory) if isinstance(factory, str) else factory
            env = make(**keywords)
            if id(env) in _HOSTED:
                raise ValueError("env_fn must make a new environment each time it is called")
            self._backend, self._env = adapt(env, multi_agent), env
            _HOSTED.add(id(env))
            self._backend.time_limit = self._hosting.time_limit
            spec = self._backend.launch(seed)
        self._horizon, self._is_usable = spec.horizon, True
        return spec

    def reset(
        self,
        first_seed: int,
        seed: int,
        reseeds: bool,
        restarts: bool,
        choices: wire.Packed,
        settings: Mapping[str, wire.Packed] | None,
        sends_reports: bool,
    ) -> wire.Outcome:
        """`settings` are the values of `set_attr`, for an environment that has to be rebuilt."""
        reseeds |= restarts or not self._is_usable
        if not self._is_usable:
            self._rebuild(first_seed, seed, settings or {})
        self._is_usable, row = False, self._row
        options, state = self._hosting.unpack(choices) if choices else ({}, None)
        self._record[:] = self._blank
        row.extras, row.owners, row.other_obs, row.other_info = {}, {}, {}, {}
        if reseeds:
            self._generators.seed(seed)
        with self._generators:
            self._backend.reset(row, Start(seed if reseeds else None, restarts, options, state))
        self._steps, self._is_usable = 0, True
        return self._outcome(wire.RUNNING, sends_reports)

    def step(self, sends_reports: bool = False) -> wire.Outcome | None:
        self._is_usable, row = False, self._row
        row.other_info = {}
        with self._generators:
            terminal, cut = self._backend.step(row)
        self._steps += 1
        if self._steps >= self._horizon:
            self._horizon = self._backend.current_horizon() or self._horizon
            cut = cut or self._steps >= self._horizon
        self._is_usable = True
        if terminal or cut:
            return self._outcome(wire.ABSORBING if terminal else wire.TRUNCATED, sends_reports)
        if sends_reports or row.extras or row.has_masks or row.other_info or row.other_obs:
            return self._outcome(wire.RUNNING, sends_reports)
        return None

    def call(self, name: str, packed: wire.Packed) -> wire.Packed:
        with self._own_generators():
            member, (arguments, keywords) = self._backend.member(name), self._hosting.unpack(packed)
            is_called = arguments or keywords or callable(member)
            return self._hosting.pack(member(*arguments, **keywords) if is_called else member)

    def inspect(self, question: str, *about: str) -> wire.Packed:
        with self._own_generators():
            return self._hosting.pack(getattr(self._backend, question)(*about))

    def assign(self, name: str, packed: wire.Packed) -> None:
        with self._own_generators():
            self._backend.assign(name, self._hosting.unpack(packed))

    def render(self) -> wire.Packed:
        with self._own_generators():
            frame = np.asarray(self._backend.render())
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] not in (3, 4):
            raise ValueError(f"a frame must be uint8 [H, W, 3], got {frame.dtype} {frame.shape}")
        return self._hosting.pack(frame[..., :3])

    def report(self, is_verbatim: bool = False) -> wire.PackedReport:
        """Of the latest step or reset, as `Extras` keeps it."""
        row, pack = self._row, self._hosting.pack
        has_more, obs = bool(row.other_obs or row.other_info), row.other_obs
        if self._spec.is_verbatim:
            obs = obs.get(self._spec.agents[0], {})
        result, info = None, {}
        if is_verbatim and self._spec.is_verbatim:
            result, info = row.verbatim[:2], row.verbatim[2]
        if not (has_more or info):
            return False, result, None
        try:
            packed = pack((obs, row.other_info, info))
        except Exception:
            packed = pack(tuple(_sendable(part, pack) for part in (obs, row.other_info, info)))
        return has_more, result, packed

    def close_if_failed(self) -> None:
        if not self._is_usable:
            self.close()

    def close(self) -> None:
        if self._env is None:
            return
        _HOSTED.discard(id(self._env))
        backend, self._env, self._is_usable = self._backend, None, False
        del self._backend
        try:
            backend.close()
        except Exception:
            traceback.print_exc()

    def _rebuild(self, first_seed: int, seed: int, settings: Mapping[str, wire.Packed]) -> None:
        spec, self._is_usable = self.build(first_seed, seed), False
        if spec != self._spec:
            raise ValueError("the rebuilt environment has other agents or spaces than the first")
        for name, packed in settings.items():
            self._backend.assign(name, self._hosting.unpack(packed))

    def _own_generators(self) -> Generators:
        """For a call between steps, which an environment that has failed cannot take."""
        if not self._is_usable:
            raise RuntimeError("it has failed, and is rebuilt by its next reset")
        return self._generators

    def _outcome(self, ending: int, sends_reports: bool) -> wire.Outcome:
        row = self._row
        extras = {p: (wire.to_raw(array), row.owners.get(p)) for p, array in row.extras.items()}
        row.extras, row.owners = {}, {}
        has_more = bool(row.other_obs or row.other_info)
        report = self.report(is_verbatim=True) if sends_reports else has_more
        return ending, row.has_masks, extras, report


def attach(hosted: Mapping[int, HostedEnv], spec: Spec, n_envs: int, memory: memoryview) -> None:
    """Gives each environment its row of the tables in `memory`."""
    tables = Tables(spec, n_envs)
    records, actions = tables.split(memory)
    arrays = tables.results.arrays(records), tables.actions.arrays(actions)
    (blank,) = tables.results.blank()
    for env, each in hosted.items():
        each.attach(spec, Row(spec, *arrays, env), records[env], blank)


def fault(method: str) -> str:
    """Describes the exception that is being handled."""
    return f"{method} raised:\n{traceback.format_exc()}"


def _sendable(value: Any, pack: Callable[[Any], Any]) -> Any:
    """`value`, with text in place of the parts that cannot leave this process."""
    try:
        pack(value)
    except Exception as error:
        if isinstance(value, Mapping):
            return {_sendable(key, pack): _sendable(part, pack) for key, part in value.items()}
        warnings.warn(f"a {type(value).__name__} is reported as its repr: {error}", stacklevel=1)
        return repr(value)
    return value
