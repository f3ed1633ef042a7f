"""What passes between the parent and a worker, which may run under different interpreters.

A message is `(kind, content)`. A worker's is an answer `(envs, answers, faults)`, a question for
`ScriptState`, or a call of a function in `pool.output`. Messages hold only built-in values and our
own classes. Whatever comes from the user travels inside them as `Packed`.
"""

import io
import logging
import mmap
import os
import pickle
import struct
from collections.abc import Mapping, Sequence, Set
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from vecmarl.core.trees import Path

CHUNK = 1 << 16
NO_ENV = -1
PROGRESS_BYTES = 64
_PROTOCOL = 5
_LENGTH = struct.Struct("<Q")

ENV, BEGAN, ALLOWED = range(3)
RUNNING, ABSORBING, TRUNCATED = range(3)

Packed = Any  # a user's value: pickled for a worker, and copied for this process
Arguments = Mapping[int, tuple[Any, ...]]  # of a method of `HostedEnv`, for the rows that have any
RawArray = tuple[str, tuple[int, ...], bytes]
# A number of `info`, and the agents that reported it if it has an agent axis.
Entry = tuple[RawArray, list[int] | None]
# Whether anything is no tensor, the `reward` and `truncated` of a `Verbatim`, and the packed rest.
PackedReport = tuple[bool, tuple[float, bool] | None, Packed]
# What a reset or step says beside its record: the ending, whether there are masks, numeric info,
# and its report if that was asked for, or else whether there is one to be had.
Outcome = tuple[int, bool, dict[Path, Entry], PackedReport | bool]
WarningFilter = tuple[Any, str, tuple[str, str], str, int]  # as `warnings.filterwarnings` takes it
LoggerSettings = tuple[int, bool, bool]  # level, whether it propagates, whether it has handlers
Call = tuple[str, str, bytes]  # a module, its function, and the packed arguments and keywords


class Settings(NamedTuple):
    """What a worker learns of the script at its start.

    calls: to be made once their module has been imported.
    own_modules, packages: whose state to ask for. The first has the user's files by module.
    aliases: modules that the script put under another name.
    began: when the script started.
    shims: `(module, name, class)` for classes that it may have added to a module.
    """

    warning_filters: list[WarningFilter]
    loggers: dict[str, LoggerSettings]
    calls: list[Call]
    began: float
    argv: Sequence[str] = ()
    own_modules: Mapping[str, str] = {}
    packages: Set[str] = frozenset()
    aliases: Mapping[str, str] = {}
    shims: Sequence[tuple[str, str, tuple[str, str]]] = ()


def name_of(kind: type) -> tuple[str, str]:
    return kind.__module__, kind.__qualname__


def file_of(module: object) -> str:
    """Read past `__getattribute__`, which would load a lazy module."""
    is_module = issubclass(type(module), ModuleType)
    return (is_module and object.__getattribute__(module, "__dict__").get("__file__")) or ""


def is_own_code(path: str) -> bool:
    return bool(path) and not {"site-packages", "dist-packages"} & set(path.split(os.sep))


def is_own_module(name: str, file: str) -> bool:
    """Whether it is the user's, and no library's."""
    is_foreign = name.partition(".")[0] in ("vecmarl", "__main__", "__mp_main__")
    is_foreign |= file.startswith(os.path.dirname(os.__file__) + os.sep)
    return file.endswith(".py") and not is_foreign and is_own_code(file)


def handlers_of(name: str) -> list[logging.Handler]:
    """Those that a logger's records reach."""
    logger: Any = logging.getLogger(name)
    handlers = []
    while logger:
        handlers += logger.handlers
        logger = logger.propagate and logger.parent
    return handlers


def frame(message: tuple[str, Any]) -> bytes:
    body = pickle.dumps(message, _PROTOCOL)
    return _LENGTH.pack(len(body)) + body


def take_messages(received: bytearray) -> list[tuple[str, Any]]:
    """Removes the complete messages from the front of `received`."""
    messages = []
    while len(received) >= 8 and len(received) >= (end := 8 + _LENGTH.unpack_from(received)[0]):
        messages.append(pickle.loads(received[8:end]))
        del received[:end]
    return messages


def to_raw(array: np.ndarray) -> RawArray:
    return array.dtype.str, array.shape, array.tobytes()


def from_raw(dtype: str, shape: tuple[int, ...], content: bytes) -> np.ndarray:
    return np.frombuffer(content, dtype).reshape(shape).copy()


def _scalar(*raw: Any) -> Any:
    return from_raw(*raw)[()]


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Called for everything but exact built-in values."""
        if any(value is maker for maker in (from_raw, _scalar, dict, list, tuple, str)):
            return NotImplemented
        if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufcSU":
            return from_raw if isinstance(value, np.ndarray) else _scalar, to_raw(np.asarray(value))
        if isinstance(value, os.PathLike):
            return str, (os.fsdecode(value),)
        if isinstance(value, Mapping):
            return dict, (list(value.items()),)
        if isinstance(value, (list, tuple)):
            return list if isinstance(value, list) else tuple, (list(value),)
        raise TypeError(
            f"a {type(value).__name__} cannot pass to or from another interpreter: "
            "use numbers, text and numpy arrays, in lists, tuples and dicts"
        )


def pack_plain(value: Any) -> bytes:
    """A pickle that does not depend on the version of Python, numpy or anything else."""
    packed = io.BytesIO()
    _PlainPickler(packed, _PROTOCOL).dump(value)
    return packed.getvalue()


def progress_of(header: mmap.mmap, worker: int) -> "memoryview[float]":
    """Floats: the `ENV` that a worker is busy with, when it `BEGAN`, and any seconds `ALLOWED`."""
    return memoryview(header)[worker * PROGRESS_BYTES :][:24].cast("d")
