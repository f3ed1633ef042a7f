"""The pool's timeout, kept by the backend so that it can say why a player may be silent."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TypeVar

from vecmarl.backends.base import TimeLimit

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 10.0

T = TypeVar("T")


class Deadline:
    """`timeout` is `None` for no limit, and `time_limit` is the backend's."""

    def __init__(self, timeout: float | None, time_limit: TimeLimit) -> None:
        self.timeout = math.inf if timeout is None else timeout
        self._time_limit = time_limit
        self.start()

    def start(self) -> None:
        self._began = monotonic()

    @contextmanager
    def paused(self, seconds: float) -> Iterator[None]:
        """Allows `seconds` for work that is not the player's, and starts anew after it."""
        with self._time_limit(seconds):
            yield
        self.start()

    def wait(self, attempt: Callable[[float], T | None]) -> T | None:
        """Repeats `attempt(seconds)` until it has a result. `None` once the time is up."""
        end = self._began + self.timeout
        result = _repeat(attempt, self._began + self.timeout / 2)
        if result is not None:
            return result
        # The pool would kill the worker at the same moment, before it has named the cause.
        with self._time_limit(max(end - monotonic(), 0) + _GRACE_SECONDS):
            return _repeat(attempt, end)


def _repeat(attempt: Callable[[float], T | None], end: float) -> T | None:
    while (left := end - monotonic()) > 0:
        if (result := attempt(min(left, _POLL_SECONDS))) is not None:
            return result
    return None
