"""A worker: it hosts some environments, and answers the parent's requests about them."""

import faulthandler
import mmap
import os
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

from vecmarl.backends.spec import Spec
from vecmarl.pool import wire
from vecmarl.pool.worker import output
from vecmarl.pool.worker.connection import ParentConnection
from vecmarl.pool.worker.generators import new_generators
from vecmarl.pool.worker.hosted import HostedEnv, Hosting, attach, fault
from vecmarl.pool.worker.import_hook import ImportHook

_EXIT_SECONDS = 1.0


class Worker:
    """Each public method is a request of the parent's."""

    def __init__(self, parent: ParentConnection, memory: int) -> None:
        self._parent, self._memory = parent, memory
        self.hosted: dict[int, HostedEnv] = {}

    def set_up(
        self,
        worker: int,
        path: list[str | None],
        settings: wire.Settings,
        packer: bytes,
        recipes: dict[int, bytes],
    ) -> None:
        sys.path[:] = dict.fromkeys(
            entry for given in path for entry in (sys.path if given is None else [given])
        )
        self._progress = wire.progress_of(mmap.mmap(self._memory, 0), worker)
        output.relay_output(self._parent)
        output.relay_warnings(self._parent, settings.warning_filters)
        output.relay_logs(self._parent, settings.loggers)
        hosting = Hosting(pickle.loads(packer), pickle.loads, self._time_limit)
        self.hosted = {env: HostedEnv(r, new_generators(), hosting) for env, r in recipes.items()}
        ImportHook(self._parent, settings).install()

    def attach(self, spec: Spec, n_envs: int, offset: int) -> None:
        # Mapped from its start, since the two sides may differ in their size of page.
        attach(self.hosted, spec, n_envs, memoryview(mmap.mmap(self._memory, 0))[offset:])

    def run(self, method: str, envs: list[int], arguments: wire.Arguments, relays: bool) -> None:
        """Calls a method of each `HostedEnv` in `envs`. `relays`: the parent shows the output."""
        function, progress = getattr(HostedEnv, method), self._progress
        answers, faults = {}, {}
        self._parent.relays_output = relays
        for env in envs:
            progress[wire.BEGAN], progress[wire.ENV] = monotonic(), env
            try:
                answer = function(self.hosted[env], *arguments.get(env, ()))
            except BaseException:
                faults[env] = fault(method)
            else:
                if answer is not None:
                    answers[env] = answer
        _flush()
        self._parent.relays_output = False
        progress[wire.ENV] = wire.NO_ENV
        self._parent.send("answer", envs, answers, faults)
        for env in faults:  # at once, since its game may be frozen until then
            progress[wire.BEGAN], progress[wire.ENV] = monotonic(), env
            self.hosted[env].close_if_failed()
            progress[wire.ENV] = wire.NO_ENV

    def run_each(self, method: str, envs: list[int], *rest: Any) -> None:
        """As `run`, with an answer for each environment."""
        for env in envs:
            self.run(method, [env], *rest)

    @contextmanager
    def _time_limit(self, seconds: float) -> Iterator[None]:
        progress, before = self._progress, self._progress[wire.ALLOWED]
        progress[wire.BEGAN], progress[wire.ALLOWED] = monotonic(), seconds
        try:
            yield
        finally:
            progress[wire.BEGAN], progress[wire.ALLOWED] = monotonic(), before


def serve(channel_fd: int, memory_fd: int) -> None:
    """Answers until the parent closes the channel."""
    faulthandler.enable()
    for descriptor in (channel_fd, memory_fd):
        os.set_inheritable(descriptor, False)
    parent = ParentConnection(channel_fd)
    worker = Worker(parent, memory_fd)
    with suppress(ConnectionError):
        while True:
            request, arguments = parent.next_request()
            getattr(worker, request)(*arguments)
    parent.relays_output = True
    for env in worker.hosted.values():
        env.close()
    _flush()
    # Exit handlers get their turn, but a thread or child that never ends holds nobody up.
    last_resort = threading.Timer(_EXIT_SECONDS, os._exit, (0,))
    last_resort.daemon = True
    last_resort.start()


def _flush() -> None:
    with suppress(OSError, ValueError, AttributeError):  # an environment has closed or removed it
        sys.stdout.flush()
        sys.stderr.flush()
