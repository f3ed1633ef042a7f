"""Sends what a worker prints, warns of and logs to the parent, under the script's own settings."""

import io
import logging
import sys
import warnings
from typing import Any

from vecmarl.pool import wire
from vecmarl.pool.worker.connection import ParentConnection


def relay_output(parent: ParentConnection) -> None:
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        stream = _Stream(parent, descriptor, name)
        setattr(sys, name, io.TextIOWrapper(stream, "utf-8", "backslashreplace", None, True))


def relay_warnings(parent: ParentConnection, filters: list[wire.WarningFilter]) -> None:
    show_here = warnings.showwarning

    def show(message: Any, category: type, filename: str, line: int, *rest: Any) -> None:
        modules = (n for n, m in list(sys.modules.items()) if wire.file_of(m) == filename)
        kinds = list(map(wire.name_of, category.__mro__))
        if not parent.try_send(
            "warning", str(message), kinds, filename, line, next(modules, "__main__")
        ):
            show_here(message, category, filename, line, *rest)

    warnings.resetwarnings()
    # Importing a package registers its environments again, over those inherited from the script.
    warnings.filterwarnings("ignore", ".*Overriding environment")
    for action, message, kind, module, line in filters:
        category: Any = _Category("Named", (Warning,), {"kind": kind, "raises": action == "error"})
        warnings.filterwarnings(action, message, category, module, line, append=True)
    warnings.showwarning = show  # type: ignore[assignment]


def relay_logs(parent: ParentConnection, loggers: dict[str, wire.LoggerSettings]) -> None:
    logging.lastResort = relay = _LogRelay(parent)
    for name, (level, propagates, has_handlers) in loggers.items():
        logger = logging.getLogger(name)
        logger.setLevel(level)
        logger.propagate = propagates
        if has_handlers:
            logger.addHandler(relay)


class _Stream(io.FileIO):
    def __init__(self, parent: ParentConnection, descriptor: int, name: str) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._parent, self._target, self.name = parent, name, f"<{name}>"

    def write(self, content: Any) -> int:
        text = bytes(content).decode(errors="replace")
        if self._parent.relays_output and self._parent.try_send("output", self._target, text):
            return len(content)
        return super().write(content)


class _Category(type):
    """Matches a class of warning by its name, so that its package need not be imported."""

    kind: tuple[str, str]
    raises: bool

    def __subclasscheck__(cls, category: type) -> bool:
        # After a fork nothing would be imported again, so an import's warnings are no errors.
        is_kind = cls.kind in map(wire.name_of, category.__mro__)
        return is_kind and not (cls.raises and _is_importing())


def _is_importing() -> bool:
    frame: Any = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


class _LogRelay(logging.Handler):
    def __init__(self, parent: ParentConnection) -> None:
        super().__init__()
        self._parent = parent
        self._latest: logging.LogRecord | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record is self._latest:  # we stand in for the handlers of several loggers
            return
        self._latest = record
        try:
            text = self.format(record)  # which also fills in `message` and `exc_text`
        except Exception:
            self.handleError(record)
            return
        fields = {**vars(record), "msg": record.message, "args": None, "exc_info": None}
        for name, value in fields.items():
            if value is not None and type(value) not in (str, int, float, bool):
                fields[name] = str(value)
        served = [repr(handler) for handler in wire.handlers_of(record.name) if handler is not self]
        if not self._parent.try_send("log", fields, served):
            print(text, file=sys.__stderr__)
