"""Asking for memory before it is needed. Rows lie too far apart for the processor to guess."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from vecmarl.core.kernels.compiler import inline

_LINE_BYTES = 64
_INT = ir.IntType(32)
_BYTES = ir.IntType(8).as_pointer()


@intrinsic
def prefetch(typing_context: Any, row: Any, index: Any) -> Any:
    """Starts to fetch value `index` of a contiguous array. Out of bounds, it does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(row)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), _BYTES)
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_writing, keep_close, as_data = _INT(1), _INT(3), _INT(1)
        builder.call(function, [address, for_writing, keep_close, as_data])

    return types.void(row, types.int64), generate


@inline
def prefetch_range(row: Any, start: int, stop: int) -> None:
    for index in range(start, stop, _LINE_BYTES // row.itemsize):
        prefetch(row, index)
    prefetch(row, stop - 1)
