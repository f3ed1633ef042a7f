"""Gives each environment its own state of numpy's, Python's and torch's global generators.

The public interfaces are slow enough to matter at 100 µs a step (`benchmarks/pool_tricks.py`). So
the words of the two Mersenne Twisters are copied into place, where they lie as expected.
"""

import ctypes
import random
import struct
import sys
from typing import Any

import numpy as np

_TWISTER_BYTES = 625 * 4  # 624 words and a position
_NUMPY_GLOBAL: Any = np.random.mtrand._rand
_PYTHON_GLOBAL: Any = random._inst  # type: ignore[attr-defined]
_TWISTER = _NUMPY_GLOBAL._bit_generator
if not isinstance(_TWISTER, np.random.MT19937):
    _TWISTER = np.random.MT19937()


def _numpy_words() -> Any:
    state = _TWISTER.state["state"]
    expected = state["key"].tobytes() + struct.pack("i", state["pos"])
    return _verified(_TWISTER.ctypes.state_address, expected)


def _python_words() -> Any:
    if sys.implementation.name != "cpython":
        return None
    *words, position = random.getstate()[1]
    address = id(_PYTHON_GLOBAL) + object.__basicsize__
    return _verified(address, struct.pack("i624I", position, *words))


def _verified(address: int, expected: bytes) -> Any:
    """The memory at `address`, if it holds what the public interface says the state is."""
    memory = (ctypes.c_char * _TWISTER_BYTES).from_address(address)
    return memory if memory.raw == expected else None


_NUMPY, _PYTHON = _numpy_words(), _python_words()


def _torch_generator() -> Any:
    """`None` until something has imported torch, which a worker never does itself."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


def seed_torch() -> None:
    if (generator := _torch_generator()) is not None:
        generator.manual_seed(Generators.latest_seed)


class Generators:
    """Inside `with`, the global generators have this state. It goes through public interfaces."""

    latest_seed = 0  # of the environment that has its turn, for a torch that it imports
    _torch: Any = None
    _is_new = False

    def seed(self, seed: int) -> None:
        """The next `with` starts from this seed."""
        self._seed, self._is_new, self._torch = seed, True, None

    def restore(self) -> None:
        if self._is_new:
            np.random.seed(self._seed)
            random.seed(self._seed)
        else:
            self._restore_twisters()
        if self._torch is None:
            Generators.latest_seed = self._seed
            seed_torch()
        else:
            self._generator.set_state(self._torch)

    def save(self, *exception: object) -> None:
        if (generator := _torch_generator()) is not None:
            self._generator, self._torch = generator, generator.get_state()
        self._save_twisters()
        self._is_new = False

    __enter__, __exit__ = restore, save

    def _restore_twisters(self) -> None:
        np.random.set_state(self._numpy)
        random.setstate(self._python)

    def _save_twisters(self) -> None:
        self._numpy, self._python = np.random.get_state(legacy=False), random.getstate()


class CopiedGenerators(Generators):
    """Copies the words. Each generator may also hold back the second of a pair of deviates."""

    _numpy_words = b""
    _normal: float | None = None

    def _restore_twisters(self) -> None:
        _PYTHON.raw, _PYTHON_GLOBAL.gauss_next = self._python_words, self._gauss
        if self._normal is None:
            _NUMPY.raw = self._numpy_words
        else:
            *words, position = struct.unpack("624Ii", self._numpy_words)
            _NUMPY_GLOBAL.set_state(("MT19937", words, position, 1, self._normal))

    def _save_twisters(self) -> None:
        self._python_words, self._gauss = _PYTHON.raw, _PYTHON_GLOBAL.gauss_next
        words = _NUMPY.raw
        if self._is_new or words != self._numpy_words or self._normal is not None:
            # Takes out a deviate that is held back: it alone comes without moving the words.
            self._numpy_words, self._normal = words, np.random.standard_normal()
            if _NUMPY.raw != words or _NUMPY_GLOBAL._bit_generator is not _TWISTER:
                self._normal = None
                np.random.standard_normal()


def new_generators() -> Generators:
    return CopiedGenerators() if _NUMPY and _PYTHON else Generators()


class CallersGenerators:
    """Inside `with`, the script's state is set aside. Its numpy may be of another kind."""

    def __init__(self, kept: Generators) -> None:
        self._kept = kept

    def __enter__(self) -> None:
        self._kind = _NUMPY_GLOBAL._bit_generator
        if self._kind is not _TWISTER:
            self._state = np.random.get_state(legacy=False)
            np.random.mtrand.set_bit_generator(_TWISTER)
        self._kept.save()

    def __exit__(self, *exception: object) -> None:
        self._kept.restore()
        if self._kind is not _TWISTER:
            np.random.mtrand.set_bit_generator(self._kind)
            np.random.set_state(self._state)
