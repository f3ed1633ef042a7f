"""Ctrl-C, held back except while waiting, so that it never tears the book-keeping."""

import _signal
import threading

# `signal` wraps these in enum conversions that would cost a tenth of a step of cheap environments.
from _signal import SIGINT, getsignal, signal  # type: ignore[import-not-found]
from collections.abc import Callable
from types import FrameType
from typing import Any

_GRACE_SECONDS = 0.5


class DeferredInterrupts:
    """Inside `with`, SIGINT reaches its handler only during `wait`, at `deliver` or at the end.

    is_working: an environment of this process has its turn. It gets a moment to finish, and is
        then interrupted where it stands.
    """

    def __init__(self) -> None:
        self.is_pending = self.is_working = False
        self._handler: Any = None
        self._is_waiting = False
        self._reminder: threading.Timer | None = None

    def __enter__(self) -> None:
        handler = getsignal(SIGINT)
        if callable(handler):
            try:
                self._handler = handler
                signal(SIGINT, self._receive)
            except ValueError:  # not the main thread, which alone is interrupted
                self._handler = None

    def __exit__(self, *exception: object) -> None:
        handler = self._handler
        if handler is not None:
            if self._reminder is not None:
                self._forget_reminder()
            signal(SIGINT, handler)
            self._handler = None
            if self.is_pending:
                self.is_pending = False
                handler(SIGINT, None)

    def deliver(self) -> None:
        """Lets through what has been held back."""
        if self.is_pending:
            self._forget_reminder()
            self.is_pending = False
            self._handler(SIGINT, None)

    def wait(self, function: Callable[[float], Any], timeout: float) -> Any:
        """Calls a function that may be abandoned at any point."""
        try:
            self._is_waiting = True
            self.deliver()
            return function(timeout)
        finally:
            self._is_waiting = False

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self._is_waiting or (self.is_working and self.is_pending):
            self.is_pending = False
            self._handler(number, frame)
            return
        self.is_pending = True
        if self.is_working:
            self._reminder = threading.Timer(_GRACE_SECONDS, self._remind, (threading.get_ident(),))
            self._reminder.start()

    def _remind(self, thread: int) -> None:
        if self.is_working and self.is_pending:
            # Windows has only the second, which cannot wake a thread that sleeps.
            send = getattr(_signal, "pthread_kill", lambda _, number: _signal.raise_signal(number))
            send(thread, SIGINT)

    def _forget_reminder(self) -> None:
        reminder, self._reminder = self._reminder, None
        if reminder is not None:
            reminder.cancel()
