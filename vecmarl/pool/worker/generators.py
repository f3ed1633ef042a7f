"""Gives each environment of a worker its own state of numpy's and Python's global generators.

Swapping those through `get_state` and `set_state` costs many times a CartPole step. So until an
environment first draws, only the words of the two Mersenne Twisters are copied into place, and
compared afterwards. From its first draw on it gets the full swap, cached normal deviates included.
"""

import ctypes
import random
import struct
import sys
from typing import Any

import numpy as np

_TWISTER_BYTES = 625 * 4  # 624 words and a position


def _numpy_twister() -> Any:
    generator = np.random.mtrand._rand._bit_generator  # type: ignore[attr-defined]
    _, words, position, *_ = np.random.get_state()
    expected = np.asarray(words).tobytes() + struct.pack("i", position)
    return _verified(generator.ctypes.state_address, expected), generator


def _python_twister() -> Any:
    if sys.implementation.name != "cpython":
        return None
    *words, position = random.getstate()[1]
    address = id(random._inst) + object.__basicsize__  # type: ignore[attr-defined]
    return _verified(address, struct.pack("i624I", position, *words))


def _verified(address: int, expected: bytes) -> Any:
    """The memory at `address`, if it holds what the public interface says the state is."""
    memory = (ctypes.c_char * _TWISTER_BYTES).from_address(address)
    return memory if memory.raw == expected else None


_NUMPY, _KEEP_ALIVE = _numpy_twister()
_PYTHON = _python_twister()


class Generators:
    """One environment's. Every call into it lies between `seed` or `enter`, and `leave`."""

    def __init__(self, shared: bool) -> None:
        self._shared = shared
        self._numpy_words = self._python_words = b""
        self._full: tuple[Any, Any] | None = None

    def seed(self, seed: int) -> None:
        np.random.seed(seed)
        random.seed(seed)
        if not self._shared:
            return
        if _NUMPY is None or _PYTHON is None:
            self._full = np.random.get_state(), random.getstate()
        else:
            self._numpy_words, self._python_words, self._full = _NUMPY.raw, _PYTHON.raw, None
            self._heads = _NUMPY[:12], _PYTHON[:12]

    def enter(self) -> None:
        if self._full is not None:
            np.random.set_state(self._full[0])
            random.setstate(self._full[1])
        elif self._shared:
            _NUMPY.raw, _PYTHON.raw = self._numpy_words, self._python_words

    def leave(self) -> None:
        # The first draw after a seed renews every word, so a few of them tell.
        if self._shared and (self._full is not None or (_NUMPY[:12], _PYTHON[:12]) != self._heads):
            self._full = numpy_state, python_state = np.random.get_state(), random.getstate()
            # A cached deviate is not in the words, and must not reach the next environment.
            if numpy_state[3]:  # type: ignore[index]
                np.random.seed(0)
            if python_state[2] is not None:
                random.seed(0)
