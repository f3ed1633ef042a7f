"""Environments in the caller's own process, behind the requests that workers take."""

import os
from bdb import BdbQuit
from collections import deque
from contextlib import nullcontext
from copy import deepcopy
from typing import Any

from vecmarl.backends.spec import Spec
from vecmarl.core.errors import Cause
from vecmarl.pool import wire
from vecmarl.pool.dispatch import Runner
from vecmarl.pool.worker.generators import CallersGenerators, new_generators
from vecmarl.pool.worker.hosted import HostedEnv, Hosting, attach, fault


def copied(value: Any) -> Any:
    """A copy, as a worker would get, or else the thing itself."""
    try:
        return deepcopy(value)
    except Exception:
        return value


class LocalRunner(Runner):
    """Requests are carried out while the caller listens."""

    def __init__(self, recipes: list[wire.Packed]) -> None:
        super().__init__()
        hosting = Hosting(copied, copied, lambda seconds: nullcontext())
        self._hosted = [HostedEnv(recipe, new_generators(), hosting) for recipe in recipes]
        self._callers = CallersGenerators(new_generators())
        self._requests: deque[tuple[str, list[int], wire.Arguments]] = deque()
        self._owner = os.getpid()

    def share(self, spec: Spec, size: int) -> memoryview:
        memory = memoryview(bytearray(size))
        attach(dict(enumerate(self._hosted)), spec, len(self._hosted), memory)
        return memory

    def request(
        self, method: str, envs: list[int], arguments: wire.Arguments, one_by_one: bool = False
    ) -> None:
        if envs:
            self.pending.update(envs)
            self._requests.append((method, envs, arguments))

    def listen(self, block: bool = True) -> bool:
        if not self._requests:
            return False
        self.interrupts.deliver()
        with self._callers:
            self._serve(*self._requests.popleft())
        return True

    def close(self) -> None:
        hosted, self._hosted = self._hosted, []
        for env in hosted if os.getpid() == self._owner else ():
            env.close()

    def _serve(self, method: str, envs: list[int], arguments: wire.Arguments) -> None:
        hosted, interrupts = self._hosted, self.interrupts
        function, served = getattr(HostedEnv, method), 0
        try:
            for env in envs:
                served += 1
                try:
                    interrupts.is_working = True
                    answer = (
                        function(hosted[env], *arguments[env])
                        if arguments
                        else function(hosted[env])
                    )
                    interrupts.is_working = False
                except BaseException as error:
                    interrupts.is_working = False
                    self.faults[env] = cause = Cause(fault(method))
                    cause.error = error
                    hosted[env].close_if_failed()
                    if isinstance(error, (KeyboardInterrupt, BdbQuit)):
                        raise
                    if method == "build":
                        return
                else:
                    if answer is not None:
                        self.answers[env] = answer
                if interrupts.is_pending:
                    return
        finally:
            self.pending.difference_update(envs[:served])
            if served < len(envs):
                self._requests.appendleft((method, envs[served:], arguments))
