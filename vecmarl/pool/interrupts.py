"""Ctrl-C, held back except while waiting, so that it never tears the book-keeping."""

# `signal` wraps these in enum conversions that would cost a tenth of a fast step.
from _signal import SIGINT, getsignal, signal  # type: ignore[import-not-found]
from collections.abc import Callable
from types import FrameType
from typing import Any


class Shield:
    """Inside `with`, SIGINT reaches its handler only during `wait`, or at the end."""

    def __init__(self) -> None:
        self._handler: Any = None
        self._is_waiting = self._is_pending = False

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
            signal(SIGINT, handler)
            self._handler = None
            if self._is_pending:
                self._is_pending = False
                handler(SIGINT, None)

    def wait(self, function: Callable[[float], Any], timeout: float) -> Any:
        """Calls a function that may be abandoned at any point."""
        try:
            self._is_waiting = True
            if self._is_pending:
                self._receive(SIGINT, None)
            return function(timeout)
        finally:
            self._is_waiting = False

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self._is_pending = not self._is_waiting
        if self._is_waiting:
            self._handler(number, frame)
