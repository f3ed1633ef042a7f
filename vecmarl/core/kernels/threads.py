"""Running a compiled loop on as many threads as torch uses, and as pay.

One `prange` serves every loop, by its address. Naming the loop there would make numba optimise all
of its code three more times, and lose its exceptions.
"""

import functools
import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numba
import numpy as np
import torch
from llvmlite.ir import IRBuilder, Value
from numba import prange, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from vecmarl.core import forks
from vecmarl.core.kernels import cache
from vecmarl.core.kernels.compiler import LOOP, OWN_SOURCE
from vecmarl.core.kernels.pacing import Pacer
from vecmarl.core.kernels.vector_lanes import call_outside

_THREAD_CLOCK = getattr(time, "CLOCK_THREAD_CPUTIME_ID", None)  # Windows has none
_IS_MAC = sys.platform == "darwin"


def compiled(function: Any, signature: Signature, **options: Any) -> Any:
    """A function of this folder."""
    compile_it = numba.njit(signature, nogil=True, no_cfunc_wrapper=True, **options)
    key = OWN_SOURCE, function.__name__, np.__version__
    return cache.kept_code(key, lambda: compile_it(function).overloads[signature.args])


class Loop:
    def __init__(self, code: Any) -> None:
        self.code, self.call = code, code.entry_point
        self.address = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)


@intrinsic
def _attempt(_: Any, address: Any, words: Any, rows: Any, start: Any, stop: Any) -> Any:
    """Calls a loop, and gives the address of what it raised, or 0."""

    def generate(
        context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
    ) -> Any:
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
    def generate(
        context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
    ) -> None:
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, values[0])):
            slot = builder.function.args[1]  # where numba's functions leave their exception
            builder.store(builder.inttoptr(values[0], slot.type.pointee), slot)
            builder.ret(numba.core.callconv.RETCODE_USEREXC)

    return types.none(types.int64), generate


@intrinsic
def _thread_nanoseconds(_: Any) -> Any:
    def generate(
        context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
    ) -> Any:
        word = context.get_value_type(types.int64)
        if _THREAD_CLOCK is None:
            return word(0)
        clock, time = cgutils.int32_t(_THREAD_CLOCK), cgutils.alloca_once(builder, word, 2)
        call_outside(builder, "clock_gettime", cgutils.int32_t, clock, time)
        seconds, rest = (builder.load(builder.gep(time, [word(part)])) for part in range(2))
        return builder.add(builder.mul(seconds, word(10**9)), rest)

    return types.int64(), generate


def _fan_out(address: int, words: int, rows: int, count: int, n_threads: int) -> int:
    """Returns the nanoseconds of work."""
    raised = work = 0
    for thread in prange(n_threads):
        start, stop = count * thread // n_threads, count * (thread + 1) // n_threads
        began = _thread_nanoseconds()
        raised = max(raised, _attempt(address, words, rows, np.int64(start), np.int64(stop)))
        work += _thread_nanoseconds() - began
    _raise(raised)
    return work


class _Pool:
    """Numba's thread pool. With the OpenMP layer these are the very threads that torch uses."""

    lock = threading.Lock()
    pacer = Pacer()

    @functools.cached_property
    def fan_out(self) -> Any:
        with self.lock:
            is_chosen = any(name.startswith("NUMBA_THREADING_LAYER") for name in os.environ)
            if _IS_MAC and not is_chosen and numba.config.THREADING_LAYER == "default":
                numba.config.THREADING_LAYER = "workqueue"  # its libomp and torch's can collide
            torch_threads = torch.get_num_threads()
            numba.get_num_threads()  # starts the pool, which overwrites OpenMP's count
            torch.set_num_threads(torch_threads)
            # That layer aborts the process if two threads enter.
            self.guard = self.lock if numba.threading_layer() == "workqueue" else nullcontext()
            return compiled(_fan_out, types.int64(*[types.int64] * 5), parallel=True).entry_point

    def run(self, *arguments: int, n_threads: int) -> None:
        fan_out, before = self.fan_out, numba.get_num_threads()
        if before != n_threads:
            numba.set_num_threads(n_threads)
        try:
            with self.guard:
                began = time.perf_counter()
                if work := fan_out(*arguments, n_threads):
                    self.pacer.record(n_threads, work * 1e-9, began, time.perf_counter())
        finally:
            if before != n_threads:
                numba.set_num_threads(before)


_pool = _Pool()


def spread(loop: Loop, grain: int, words: int, rows: int, count: int) -> None:
    """On threads, if each of two would get `grain` of the `count` places."""
    if count >= 2 * grain and not forks.is_child:
        n_threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
        if (n_threads := _pool.pacer.allowed(n_threads, time.perf_counter())) > 1:
            return _pool.run(loop.address, words, rows, count, n_threads=n_threads)
    return loop.call(words, rows, 0, count)
