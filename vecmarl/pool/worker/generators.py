"""Gives each environment its own state of numpy's and Python's global generators.

numpy's `get_state` and `set_state` are slow enough to matter at 100 µs a step
(`benchmarks/pool_tricks.py`). So the words of its Mersenne Twister are copied into place, at the
address that it publishes, if they lie there as expected.
"""

import ctypes
import random
import struct
from typing import Any

import numpy as np

_TWISTER_BYTES = 625 * 4  # 624 words and a position
_NUMPY_GLOBAL: Any = np.random.mtrand._rand
_TWISTER = _NUMPY_GLOBAL._bit_generator
if not isinstance(_TWISTER, np.random.MT19937):
    _TWISTER = np.random.MT19937()


def _numpy_words() -> Any:
    """The twister's memory, if it holds what `state` says."""
    state = _TWISTER.state["state"]
    memory = (ctypes.c_char * _TWISTER_BYTES).from_address(_TWISTER.ctypes.state_address)
    return memory if memory.raw == state["key"].tobytes() + struct.pack("i", state["pos"]) else None


_NUMPY = _numpy_words()


class Generators:
    """Those of a worker's only environment, which need no swapping.

    Every call into an environment lies between `seed` or `enter`, and `leave`.
    """

    def seed(self, seed: int) -> None:
        np.random.seed(seed)
        random.seed(seed)

    def enter(self) -> None:
        pass

    def leave(self) -> None:
        pass


class SwappedGenerators(Generators):
    """Through the public interface."""

    def enter(self) -> None:
        np.random.set_state(self._numpy)
        random.setstate(self._python)

    def leave(self) -> None:
        self._numpy, self._python = np.random.get_state(legacy=False), random.getstate()


class CopiedGenerators(Generators):
    """numpy may also hold back the second of a pair of normal deviates."""

    def __init__(self) -> None:
        self._numpy_words = b""
        self._normal: float | None = None

    def seed(self, seed: int) -> None:
        super().seed(seed)
        self._numpy_words, self._normal = _NUMPY.raw, None

    def enter(self) -> None:
        random.setstate(self._python)
        if self._normal is None:
            _NUMPY.raw = self._numpy_words
        else:
            *words, position = struct.unpack("624Ii", self._numpy_words)
            _NUMPY_GLOBAL.set_state(("MT19937", words, position, 1, self._normal))

    def leave(self) -> None:
        self._python = random.getstate()
        words = _NUMPY.raw
        if words != self._numpy_words or self._normal is not None:
            # Takes out a deviate that is held back: it alone comes without moving the words.
            self._numpy_words, self._normal = words, np.random.standard_normal()
            if _NUMPY.raw != words:
                self._normal = None
                np.random.standard_normal()


def shared_generators() -> Generators:
    """For one of several users of this process's generators."""
    return CopiedGenerators() if _NUMPY else SwappedGenerators()


class CallersGenerators:
    """Those of the script, whose numpy may have been given another kind than environments get."""

    def __init__(self) -> None:
        self._state = shared_generators()
        self._other: Any = None

    def set_aside(self) -> None:
        if _NUMPY_GLOBAL._bit_generator is not _TWISTER:
            self._other = _NUMPY_GLOBAL._bit_generator, np.random.get_state(legacy=False)
            np.random.mtrand.set_bit_generator(_TWISTER)
        self._state.leave()

    def put_back(self) -> None:
        self._state.enter()
        if self._other is not None:
            (kind, state), self._other = self._other, None
            np.random.mtrand.set_bit_generator(kind)
            np.random.set_state(state)
