"""Copying a call's results in one go, with each thread on the rows that it has just written."""

import functools
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from vecmarl.core.kernels import threads
from vecmarl.core.kernels.compiler import LOOP

_GRAIN_BYTES = 1 << 18


@intrinsic
def _word(_: Any, address: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = builder.inttoptr(values[0], values[0].type.as_pointer())
        return builder.load(builder.gep(words, values[1:]))

    return types.int64(types.int64, types.int64), generate


@intrinsic
def _move(_: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, source = (builder.inttoptr(value, cgutils.voidptr_t) for value in values[:2])
        cgutils.raw_memcpy(builder, target, source, values[2], 1)

    return types.none(*[types.int64] * 3), generate


def _copy(plan: int, n_words: int, start: int, stop: int) -> None:
    for entry in range(0, n_words, 3):
        target, source, size = _word(plan, entry), _word(plan, entry + 1), _word(plan, entry + 2)
        _move(target + start * size, source + start * size, (stop - start) * size)


@functools.cache
def _loop() -> threads.Loop:
    return threads.Loop(threads.compiled(_copy, LOOP))


def copy_rows(plan: list[int], n_rows: int) -> None:
    """For each array, `plan` has the target's address, the source's, and the bytes of a row."""
    words = np.array(plan, np.int64)
    grain = -(-_GRAIN_BYTES // sum(plan[2::3]))
    threads.spread(_loop(), grain, words.ctypes.data, len(plan), n_rows)
