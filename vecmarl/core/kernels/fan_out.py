"""Calling a compiled kernel on several threads, by its address.

A `prange` loop that named the kernel would make numba optimise all of its code three more times,
which doubles the wait of a first run.
"""

import zlib
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD = ir.IntType(64)
_TASK = ir.FunctionType(ir.VoidType(), [_WORD] * 3)  # (frame, thread, n_threads)


def types_code(kinds: Any) -> int:
    return zlib.crc32(repr([str(kind) for kind in kinds]).encode())


def fan_out(address: int, code: int, n_threads: int, rows: np.ndarray, *arguments: Any) -> bool:
    """Compiled once for each kernel. Does nothing unless `code` is that of the arguments' types."""
    if _types_code(rows, arguments) != code:
        return False
    task, frame = _prepare(address, rows, arguments)
    _each_thread(task, frame, n_threads)
    return True


@numba.njit(parallel=True, no_cpython_wrapper=True)
def _each_thread(task: int, frame: int, n_threads: int) -> None:
    for thread in prange(n_threads):
        _call(task, frame, np.int64(thread), n_threads)


@intrinsic
def _types_code(typing_context: Any, rows: Any, arguments: Any) -> Any:
    code = types_code([rows, *arguments])
    return types.int64(rows, arguments), lambda *_: _WORD(code)


@intrinsic
def _call(typing_context: Any, task: Any, frame: Any, thread: Any, n_threads: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.call(builder.inttoptr(values[0], _TASK.as_pointer()), values[1:])

    return types.void(*[types.int64] * 4), generate


@intrinsic
def _prepare(typing_context: Any, address: Any, rows: Any, arguments: Any) -> Any:
    """The addresses of a task that runs one thread's share of `rows`, and of its arguments."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        frame = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, values))
        task = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
        task.linkage = "internal"
        body = ir.IRBuilder(task.append_basic_block())
        frame_address, thread, n_threads = task.args
        saved = body.load(body.inttoptr(frame_address, frame.type))
        kernel, all_rows, rest = (body.extract_value(saved, i) for i in range(3))

        share = context.make_array(rows)(context, body, all_rows)
        start, stop = (
            body.sdiv(body.mul(part, share.nitems), n_threads)
            for part in (thread, body.add(thread, _WORD(1)))
        )
        share.data, share.nitems = body.gep(share.data, [start]), body.sub(stop, start)
        share.shape = cgutils.pack_array(body, [share.nitems])

        kinds = [rows, *arguments]
        pointer = context.call_conv.get_function_type(types.none, kinds).as_pointer()
        given = [share._getvalue(), *cgutils.unpack_tuple(body, rest, len(arguments))]
        context.call_conv.call_function(
            body, body.inttoptr(kernel, pointer), types.none, kinds, given
        )
        body.ret_void()
        return cgutils.pack_array(builder, [builder.ptrtoint(p, _WORD) for p in (task, frame)])

    if rows.ndim == 1 and rows.layout == "C":
        return types.UniTuple(types.int64, 2)(types.int64, rows, arguments), generate
    return None
