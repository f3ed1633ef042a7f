"""`Flatten`'s scaling as compiled code, from `source` `[E, A, N]` into `flat` `[E, A, D]`."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from vecmarl.core.kernels.cache_lines import prefetch
from vecmarl.core.kernels.compiler import inline, kernel, row_at
from vecmarl.core.kernels.vectors import as_floats, filled, vector_operation

_FIRST_ROWS = 2**12 - 1  # of a table, which are prefetched: the processor guesses a longer run


def _scaled(builder: Any, values: Any, centre: Any, span: Any) -> Any:
    return builder.fdiv(builder.fsub(as_floats(builder, values), centre), span)


def _scaled_or_absent(builder: Any, values: Any, centre: Any, span: Any) -> Any:
    scaled = _scaled(builder, values, centre, span)
    absent = builder.fcmp_ordered("<", scaled, filled(scaled, 0.0))
    return builder.select(absent, filled(scaled, -1.0), scaled)


_scale_8, _scale_4, _scale_1 = (vector_operation(width, _scaled) for width in (8, 4, 1))
_table_8, _table_1 = (vector_operation(width, _scaled_or_absent) for width in (8, 1))


@kernel
def scale(
    rows: np.ndarray,
    source: np.ndarray,
    centre: np.ndarray,
    span: np.ndarray,
    flat: np.ndarray,
    start: int,
) -> None:
    size = source.shape[2]
    for position in range(len(rows)):
        env, later = row_at(rows, position), _later(rows, position)
        for agent in range(source.shape[1]):
            prefetch(flat[later, agent], start)
            values, target = source[env, agent], flat[env, agent, start:]
            i = 0
            while i + 8 <= size:
                _scale_8(i, target, values, centre, span)
                i += 8
            if i + 4 <= size:
                _scale_4(i, target, values, centre, span)
                i += 4
            while i < size:
                _scale_1(i, target, values, centre, span)
                i += 1


@kernel
def scale_table(
    rows: np.ndarray,
    source: np.ndarray,
    centre: np.ndarray,
    span: np.ndarray,
    flat: np.ndarray,
    start: int,
    row_size: int,
    padding: int,
    changed: np.ndarray,
) -> None:
    """`changed` is as `FusedEngine.changed_rows` has it."""
    for position in range(len(rows)):
        env, later = row_at(rows, position), _later(rows, position)
        for agent in range(source.shape[1]):
            bits = changed[later, agent] & _FIRST_ROWS
            while bits:
                i = trailing_zeros(bits) * row_size
                prefetch(source[later, agent], i)
                prefetch(flat[later, agent], start + i)
                bits &= bits - 1
            values, target, bits = source[env, agent], flat[env, agent, start:], changed[env, agent]
            while bits > 0:
                _scale_row(trailing_zeros(bits) * row_size, row_size, target, values, centre, span)
                bits &= bits - 1
            if bits == 0:
                continue
            i = 0
            while i < len(values) and values[i] != padding:
                _scale_row(i, row_size, target, values, centre, span)
                i += row_size
            while i < len(values) and target[i] != -1:  # until a row that was padding before
                for column in range(row_size):
                    target[i + column] = -1
                i += row_size


@inline
def _scale_row(i: int, row_size: int, target: Any, values: Any, centre: Any, span: Any) -> None:
    if row_size == 8:
        _table_8(i, target, values, centre, span)
    else:
        for column in range(row_size):
            _table_1(i + column, target, values, centre, span)


@inline
def _later(rows: np.ndarray, position: int) -> Any:
    """The environment whose memory to ask for now."""
    return row_at(rows, min(position + 4, len(rows) - 1))
