"""Running a compiled loop on as many threads as torch uses, and as pay.

One `prange` of numba's serves every loop, by its address.
"""

import ctypes
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import prange, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from vecmarl.core import forks
from vecmarl.core.kernels import cache
from vecmarl.core.kernels.compiler.code import I64, Code
from vecmarl.core.kernels.compiler.source import OWN_SOURCE
from vecmarl.core.kernels.compiler.values import ADDRESS, MACHINE
from vecmarl.core.kernels.mistakes import Fault
from vecmarl.core.kernels.pacing import Pacer

_THREAD_CLOCK = getattr(time, "CLOCK_THREAD_CPUTIME_ID", None)  # Windows has none
_IS_MAC = sys.platform == "darwin"
_LOOP = ir.FunctionType(I64, [MACHINE[ADDRESS], MACHINE[ADDRESS], I64, I64])


class Loop:
    """`loop(words, rows, start, stop)` in machine code. It returns whether a row has raised."""

    def __init__(self, key: str, write: Callable[[], Code]) -> None:
        self._library, self.faults = cache.kept_library(key, lambda: _named(write(), key))
        self.address = self._library.get_pointer_to_function(f"loop_{key}")
        self.call = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(self.address)


def _named(code: Code, key: str) -> tuple[Any, list[Fault]]:
    """All loops share one table of symbols."""
    code.builder.function.name = f"loop_{key}"
    return code.module, list(code.faults)


def begin_loop(code: Code) -> Sequence[Any]:
    """Goes on in the function of a `Loop`, and returns its arguments."""
    function = ir.Function(code.module, _LOOP, "loop")
    code.builder = ir.IRBuilder(function.append_basic_block())
    return function.args


@intrinsic
def _call(_: Any, address: Any, words: Any, rows: Any, start: Any, stop: Any) -> Any:
    def generate(
        context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
    ) -> Any:
        loop, *tables = map(builder.inttoptr, values, [_LOOP.as_pointer(), *_LOOP.args[:2]])
        return builder.call(loop, [*tables, *values[3:]])

    return types.int64(*[types.int64] * 5), generate


@intrinsic
def _thread_nanoseconds(_: Any) -> Any:
    def generate(
        context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
    ) -> Any:
        if _THREAD_CLOCK is None:
            return I64(0)
        clock, time = cgutils.int32_t(_THREAD_CLOCK), cgutils.alloca_once(builder, I64, 2)
        kind = ir.FunctionType(cgutils.int32_t, [clock.type, time.type])
        get_time = cgutils.get_or_insert_function(builder.module, kind, "clock_gettime")
        builder.call(get_time, [clock, time])
        seconds, rest = (builder.load(builder.gep(time, [I64(part)])) for part in range(2))
        return builder.add(builder.mul(seconds, I64(10**9)), rest)

    return types.int64(), generate


def _fan_out(address: int, words: int, rows: int, count: int, n_threads: int) -> int:
    """Returns the nanoseconds of work, or -1 if a row has raised."""
    raised = work = 0
    for thread in prange(n_threads):
        start, stop = count * thread // n_threads, count * (thread + 1) // n_threads
        began = _thread_nanoseconds()
        raised += _call(address, words, rows, np.int64(start), np.int64(stop))
        work += _thread_nanoseconds() - began
    return -1 if raised else work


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
            signature = types.int64(*[types.int64] * 5)
            compile_it = numba.njit(signature, nogil=True, no_cfunc_wrapper=True, parallel=True)
            made = cache.kept_code(
                OWN_SOURCE, lambda: compile_it(_fan_out).overloads[signature.args]
            )
            return made.entry_point

    def run(self, *arguments: int, n_threads: int) -> bool:
        fan_out, before = self.fan_out, numba.get_num_threads()
        if before != n_threads:
            numba.set_num_threads(n_threads)
        try:
            with self.guard:
                began = time.perf_counter()
                if (work := fan_out(*arguments, n_threads)) > 0:
                    self.pacer.record(n_threads, work * 1e-9, began, time.perf_counter())
                return work < 0
        finally:
            if before != n_threads:
                numba.set_num_threads(before)


_pool = _Pool()


def spread(loop: Loop, grain: int, words: int, rows: int, count: int) -> bool:
    """On threads, if each of two would get `grain` of the `count` places. As `Loop` returns."""
    if count >= 2 * grain and not forks.is_child:
        n_threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
        if (n_threads := _pool.pacer.allowed(n_threads, time.perf_counter())) > 1:
            return _pool.run(loop.address, words, rows, count, n_threads=n_threads)
    return loop.call(words, rows, 0, count)
