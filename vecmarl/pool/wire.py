"""What passes between the parent and a worker, which may run under different interpreters.

A request is `(verb, arguments)`, and an answer `(envs, notes, faults)`. Both hold only built-in
values and our own classes. Whatever comes from the user travels inside them as packed bytes.
"""

import io
import mmap
import os
import pickle
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

CHUNK = 1 << 16
NO_ENV = -1
_PROTOCOL = 5
_LENGTH = struct.Struct("<Q")
_PROGRESS_BYTES = 64

ENV, BEGAN, ASKED, ALLOWED = range(4)
RUNNING, ABSORBING, TRUNCATED = range(3)

RawArray = tuple[str, tuple[int, ...], bytes]
# What a reset or step says beside its record: the ending, whether there are masks, extra info.
Note = tuple[int, bool, dict[Any, RawArray]]


def frame(message: Any) -> bytes:
    body = pickle.dumps(message, _PROTOCOL)
    return _LENGTH.pack(len(body)) + body


def take_messages(received: bytearray) -> list[Any]:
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


def header_size(n_workers: int) -> int:
    """The bytes of shared memory that come before the tables."""
    return (
        -(-n_workers * _PROGRESS_BYTES // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY
    )


def progress_of(header: mmap.mmap, worker: int) -> Any:
    """Floats: the `ENV` that a worker is busy with, when it `BEGAN`, and when it was `ASKED`."""
    return memoryview(header)[worker * _PROGRESS_BYTES :][:32].cast("d")
