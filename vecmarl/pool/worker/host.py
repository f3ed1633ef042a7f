"""A worker: it hosts some environments, and answers the parent's requests about them."""

import faulthandler
import mmap
import os
import pickle
import pkgutil
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

import numpy as np

from vecmarl.backends.adapt import adapt
from vecmarl.backends.base import Backend, Start
from vecmarl.backends.row import Row
from vecmarl.backends.spec import Spec
from vecmarl.backends.table import Tables
from vecmarl.pool import wire
from vecmarl.pool.worker.generators import Generators

_EXIT_SECONDS = 1.0
_LATE_SECONDS = 0.001
_CONTESTED_SECONDS = 0.1


class Slot:
    """One environment. A method that is a verb returns a note for the parent, or `None`."""

    row: Row

    def __init__(
        self, recipe: bytes, shared: bool, pack: Callable[[Any], bytes], time_limit: Any
    ) -> None:
        self._recipe, self._pack, self._time_limit = recipe, pack, time_limit
        self._generators = Generators(shared)
        self._backend: Any = None
        self._is_sound = False

    def attach(self, spec: Spec, row: Row, record: memoryview, blank: bytearray) -> None:
        self._spec, self.row, self._record, self._blank = spec, row, record, blank

    def build(self, first_seed: int, seed: int) -> Spec:
        """The factory always meets `first_seed`, so a rebuilt environment is the same one."""
        self.close()
        self._generators.seed(first_seed)
        try:
            factory, keywords = pickle.loads(self._recipe)
            factory = pkgutil.resolve_name(factory) if isinstance(factory, str) else factory
            self._backend = adapt(factory(**keywords))
            self._backend.time_limit = self._time_limit
            spec = self._backend.launch(seed)
        finally:
            self._generators.leave()
        self._horizon, self._is_sound = spec.horizon, True
        return spec

    def reset(self, first_seed: int, seed: int, restarts: bool, choices: bytes | None) -> Any:
        is_same = self._is_sound or self.build(first_seed, seed) == self._spec
        self._is_sound = False
        if not is_same:
            raise ValueError("the rebuilt environment has other agents or spaces than the first")
        options, state = pickle.loads(choices) if choices else ({}, None)
        self._record[:] = self._blank
        self.row.extras.clear()
        self._generators.seed(seed)
        try:
            self._backend.reset(self.row, Start(seed, restarts, options, state))
        finally:
            self._generators.leave()
        self._steps_left, self._is_sound = self._horizon, True
        return self._note(wire.RUNNING)

    def step(self) -> Any:
        row, generators = self.row, self._generators
        self._is_sound = False
        generators.enter()
        try:
            terminal, cut = self._backend.step(row)
        finally:
            generators.leave()
        self._steps_left -= 1
        ending = wire.ABSORBING if terminal else wire.RUNNING
        if not terminal and (cut or self._steps_left <= 0):
            ending = wire.TRUNCATED
        self._is_sound = True
        return self._note(ending) if ending or row.extras or row.has_masks else None

    def call(self, name: str, arguments: bytes) -> bytes:
        def reach(backend: Backend) -> Any:
            member, given = backend.member(name), pickle.loads(arguments)
            return member(*given) if given or callable(member) else member

        return self._pack(self._visit(reach))

    def render(self) -> wire.RawArray:
        frame = np.asarray(self._visit(lambda backend: backend.render()))
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] not in (3, 4):
            raise ValueError(f"a frame must be uint8 [H, W, 3], got {frame.dtype} {frame.shape}")
        return wire.to_raw(frame[..., :3])

    def close(self) -> None:
        backend, self._backend, self._is_sound = self._backend, None, False
        try:
            if backend is not None:
                backend.close()
        except Exception:
            traceback.print_exc()

    def _visit(self, function: Callable[[Backend], Any]) -> Any:
        if not self._is_sound:
            raise RuntimeError("it has failed, and is rebuilt by its next reset")
        self._generators.enter()
        try:
            return function(self._backend)
        finally:
            self._generators.leave()

    def _note(self, ending: int) -> wire.Note:
        row = self.row
        extras = {path: wire.to_raw(array) for path, array in row.extras.items()}
        row.extras.clear()
        return ending, row.has_masks, extras


class Host:
    def __init__(self, channel: socket.socket, memory: int) -> None:
        self._channel, self._memory = channel, memory
        self.slots: dict[int, Slot] = {}
        self._core: int | None = None
        self._contested_until = 0.0

    def set_up(
        self, worker: int, n_workers: int, path: list[Any], packer: bytes, recipes: dict[int, bytes]
    ) -> None:
        sys.path[:] = dict.fromkeys(
            entry for given in path for entry in (sys.path if given is None else [given])
        )
        self._header = header = wire.header_size(n_workers)
        cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        if 1 < len(cores) == n_workers:
            self._core = cores[worker]
        self._progress = wire.progress_of(mmap.mmap(self._memory, header), worker)
        pack = pickle.loads(packer)
        self.slots = {
            env: Slot(recipe, len(recipes) > 1, pack, self.time_limit)
            for env, recipe in recipes.items()
        }

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        self._progress[wire.ALLOWED], self._progress[wire.BEGAN] = seconds, monotonic()
        try:
            yield
        finally:
            self._progress[wire.BEGAN], self._progress[wire.ALLOWED] = monotonic(), 0

    def receive(self) -> bytes:
        """Sleeps until the parent sends something.

        Linux tends to wake all workers on the parent's core, where short steps then run one after
        another. So with a worker for each core, each sleeps on its own, and works on any. If it
        wakes late, something else has that core, and for a while the scheduler knows better.
        """
        wants_core = self._core is not None and monotonic() > self._contested_until
        cores = os.sched_getaffinity(0) if wants_core else ()
        if self._core is None or self._core not in cores:
            return self._channel.recv(wire.CHUNK)
        os.sched_setaffinity(0, (self._core,))
        try:
            return self._channel.recv(wire.CHUNK)
        finally:
            os.sched_setaffinity(0, cores)
            if (now := monotonic()) - self._progress[wire.ASKED] > _LATE_SECONDS:
                self._contested_until = now + _CONTESTED_SECONDS

    def attach(self, spec: Spec, n_envs: int) -> None:
        tables = Tables(spec, n_envs)
        memory = mmap.mmap(self._memory, tables.size, offset=self._header)
        records, actions = tables.split(memoryview(memory))
        arrays = tables.results.arrays(records), tables.actions.arrays(actions)
        size, blank = tables.results.size, tables.results.blank()
        for env, slot in self.slots.items():
            slot.attach(spec, Row(spec, *arrays, env), records[env * size :][:size], blank)

    def run(self, verb: str, envs: list[int], arguments: Any, one_by_one: bool = False) -> None:
        """Applies a verb of `Slot` to each of `envs`, with `arguments[env]` if there are any."""
        if one_by_one:
            for env in envs:
                self.run(verb, [env], arguments)
            return
        method, slots, progress = getattr(Slot, verb), self.slots, self._progress
        notes, faults = {}, {}
        for env in envs:
            progress[wire.ENV], progress[wire.BEGAN] = env, monotonic()
            try:
                note = method(slots[env], *arguments[env]) if arguments else method(slots[env])
            except BaseException:
                faults[env] = f"{verb} raised:\n{traceback.format_exc()}"
            else:
                if note is not None:
                    notes[env] = note
        progress[wire.ENV] = wire.NO_ENV
        self._channel.sendall(wire.frame((envs, notes, faults)))


def serve(channel_fd: int, memory_fd: int) -> None:
    """Answers until the parent closes the channel."""
    faulthandler.enable()
    for descriptor in (channel_fd, memory_fd):
        os.set_inheritable(descriptor, False)
    channel = socket.socket(fileno=channel_fd)
    channel.setblocking(True)
    host, received = Host(channel, memory_fd), bytearray()
    with suppress(ConnectionError):
        while chunk := host.receive():
            received += chunk
            for request, arguments in wire.take_messages(received):
                getattr(host, request)(*arguments)
    for slot in host.slots.values():
        slot.close()
    # Exit handlers get their turn, but a thread or child that never ends holds nobody up.
    last_resort = threading.Timer(_EXIT_SECONDS, os._exit, (0,))
    last_resort.daemon = True
    last_resort.start()
