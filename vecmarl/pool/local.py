"""Environments in the caller's own process, behind the requests that workers take."""

import os
from bdb import BdbQuit
from collections import deque
from contextlib import nullcontext
from copy import deepcopy
from typing import Any

from vecmarl.backends.spec import Spec
from vecmarl.core.errors import Cause
from vecmarl.pool.interrupts import DeferredInterrupts
from vecmarl.pool.worker.generators import CallersGenerators, shared_generators
from vecmarl.pool.worker.hosted import HostedEnv, Hosting, attach, fault


def copied(value: Any) -> Any:
    """A copy, as a worker would get, or else the thing itself."""
    try:
        return deepcopy(value)
    except Exception:
        return value


class LocalRunner:
    """As `WorkerRunner`. Requests are carried out while the caller listens."""

    def __init__(self, recipes: list[Any]) -> None:
        self.interrupts = DeferredInterrupts()
        self.pending: set[int] = set()
        self.notes: dict[int, Any] = {}
        self.faults: dict[int, str] = {}
        self.lost: dict[int, str] = {}
        hosting = Hosting(copied, copied, lambda seconds: nullcontext())
        self._hosted = [HostedEnv(recipe, shared_generators(), hosting) for recipe in recipes]
        self._callers = CallersGenerators()
        self._requests: deque[tuple[str, list[int], Any]] = deque()
        self._owner = os.getpid()

    def share(self, spec: Spec, size: int) -> memoryview:
        memory = memoryview(bytearray(size))
        attach(dict(enumerate(self._hosted)), spec, len(self._hosted), memory)
        return memory

    def request(
        self, verb: str, envs: list[int], arguments: Any = None, one_by_one: bool = False
    ) -> None:
        if envs:
            self.pending.update(envs)
            self._requests.append((verb, envs, arguments))

    def listen(self, block: bool = True) -> bool:
        if not self._requests:
            return False
        self.interrupts.deliver()
        callers = self._callers
        callers.set_aside()
        try:
            self._serve(*self._requests.popleft())
        finally:
            callers.put_back()
        return True

    def close(self) -> None:
        hosted, self._hosted = self._hosted, []
        for env in hosted if os.getpid() == self._owner else ():
            env.close()

    def _serve(self, verb: str, envs: list[int], arguments: Any) -> None:
        method, hosted, interrupts, served = (
            getattr(HostedEnv, verb),
            self._hosted,
            self.interrupts,
            0,
        )
        try:
            for env in envs:
                served += 1
                try:
                    interrupts.is_working = True
                    note = (
                        method(hosted[env], *arguments[env]) if arguments else method(hosted[env])
                    )
                    interrupts.is_working = False
                except BaseException as error:
                    interrupts.is_working = False
                    self.faults[env] = cause = Cause(fault(verb))
                    cause.error = error
                    hosted[env].close_if_failed()
                    if isinstance(error, (KeyboardInterrupt, BdbQuit)):
                        raise
                    if verb == "build":
                        return
                else:
                    if note is not None:
                        self.notes[env] = note
                if interrupts.is_pending:
                    return
        finally:
            self.pending.difference_update(envs[:served])
            if served < len(envs):
                self._requests.appendleft((verb, envs[served:], arguments))
