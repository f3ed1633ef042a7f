"""Shows in the parent what a worker has printed, warned of or logged."""

import logging
import pkgutil
import sys
import warnings
from contextlib import suppress
from typing import Any

from vecmarl.pool import wire

_shown: dict[str, dict[Any, Any]] = {}  # by module: the warnings that need not be shown again


def output(stream: str, text: str) -> None:
    """To whatever `sys.stdout` is now, such as a notebook's running cell."""
    with suppress(OSError, ValueError, AttributeError):  # closed or absent: no reason to fail a row
        getattr(sys, stream).write(text)
        getattr(sys, stream).flush()


def warning(text: str, kinds: list[tuple[str, str]], filename: str, line: int, module: str) -> None:
    category = next(filter(None, map(_loaded_category, kinds)), Warning)
    try:
        warnings.warn_explicit(
            text, category, filename, line, module, _shown.setdefault(module, {})
        )
    except Warning:  # it is too late to stop the environment, and its result must not be lost
        warnings.showwarning(text, category, filename, line)


def log(fields: dict[str, Any], served: list[str]) -> None:
    """`served` names the handlers that the worker has too, as a library adds them on import."""
    record = logging.makeLogRecord(fields)
    logger, handlers = logging.getLogger(record.name), wire.handlers_of(record.name)
    if not (handlers or served) and logging.lastResort:
        handlers = [logging.lastResort]
    if not logger.disabled and logger.filter(record):
        for handler in handlers:
            if record.levelno >= handler.level and repr(handler) not in served:
                handler.handle(record)


def _loaded_category(kind: tuple[str, str]) -> Any:
    with suppress(AttributeError, ValueError):
        category = pkgutil.resolve_name(":".join(kind)) if kind[0] in sys.modules else object
        return category if issubclass(category, Warning) else None
