"""Running a compiled loop on as many threads as torch uses.

One `prange` serves every loop, by its address. Naming the loop there would make numba optimise all
of its code three more times, and lose its exceptions.
"""

import functools
import os
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numba
import numpy as np
import torch
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from vecmarl.core.kernels.table import Table

LOOP = types.none(*[types.int64] * 4)  # (words, rows, start, stop)


def cached(function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    try:
        dispatcher = numba.njit(function, cache=True, **options)
    except RuntimeError:  # no folder is writable, not even the user's cache
        dispatcher = numba.njit(function, **options)
    dispatcher.compile(signature)
    return dispatcher.overloads[signature.args]


class Loop:
    def __init__(self, code: Any) -> None:
        self.code, self.call = code, code.entry_point
        self.address = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)


@intrinsic
def _attempt(_: Any, address: Any, words: Any, rows: Any, start: Any, stop: Any) -> Any:
    """Calls a loop, and gives the address of what it raised, or 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.call_conv.get_function_type(LOOP.return_type, LOOP.args).as_pointer()
        loop, word = builder.inttoptr(values[0], kind), values[0].type
        status, _ = context.call_conv.call_function(
            builder, loop, LOOP.return_type, LOOP.args, values[1:]
        )
        return builder.select(
            status.is_user_exc, builder.ptrtoint(status.excinfoptr, word), word(0)
        )

    return types.int64(*[types.int64] * 5), generate


@intrinsic
def _raise(_: Any, raised: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, values[0])):
            slot = builder.function.args[1]  # where numba's functions leave their exception
            builder.store(builder.inttoptr(values[0], slot.type.pointee), slot)
            builder.ret(numba.core.callconv.RETCODE_USEREXC)

    return types.none(types.int64), generate


def _fan_out(address: int, words: int, rows: int, count: int, n_threads: int) -> None:
    raised = 0
    for thread in prange(n_threads):
        start, stop = count * thread // n_threads, count * (thread + 1) // n_threads
        raised = max(raised, _attempt(address, words, rows, np.int64(start), np.int64(stop)))
    _raise(raised)


class _Pool:
    """Numba's thread pool. With the OpenMP layer these are the very threads that torch uses."""

    is_usable = True
    lock = threading.Lock()

    @functools.cached_property
    def fan_out(self) -> Any:
        with self.lock:
            torch_threads = torch.get_num_threads()
            numba.get_num_threads()  # starts the pool, which overwrites OpenMP's count
            torch.set_num_threads(torch_threads)
            signature = types.none(*[types.int64] * 5)
            return cached(_fan_out, signature, parallel=True, nogil=True).entry_point

    def run(self, *arguments: int, n_threads: int) -> None:
        fan_out, before = self.fan_out, numba.get_num_threads()
        if before != n_threads:
            numba.set_num_threads(n_threads)
        try:
            # That layer aborts the process if two threads enter.
            with self.lock if numba.threading_layer() == "workqueue" else nullcontext():
                fan_out(*arguments, n_threads)
        finally:
            if before != n_threads:
                numba.set_num_threads(before)


_pool = _Pool()
if hasattr(os, "register_at_fork"):  # GNU OpenMP does not survive a fork
    os.register_at_fork(after_in_child=lambda: setattr(_pool, "is_usable", False))


def spread(loop: Loop, grain: int, table: Table, rows: np.ndarray) -> None:
    """On threads, if each of two would get `grain` of the contiguous int64 `rows`."""
    first, count = rows.ctypes.data, len(rows)
    if count >= 2 * grain and _pool.is_usable:
        n_threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
        if n_threads > 1:
            return _pool.run(loop.address, table.address, first, count, n_threads=n_threads)
    return loop.call(table.address, first, 0, count)
