"""`Flatten`'s scaling as compiled code, from `source` `[E, A, N]` into `flat` `[E, A, D]`."""

from typing import Any

import numpy as np

from vecmarl.core.kernels.compiler import kernel, row_at
from vecmarl.core.kernels.vectors import as_floats, filled, vector_operation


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
        env = row_at(rows, position)
        for agent in range(source.shape[1]):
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
) -> None:
    """Stops at the first row that was padding and still is."""
    for position in range(len(rows)):
        env = row_at(rows, position)
        for agent in range(source.shape[1]):
            values, target = source[env, agent], flat[env, agent, start:]
            i = 0
            while i < len(values) and values[i] != padding:
                if row_size == 8:
                    _table_8(i, target, values, centre, span)
                else:
                    for column in range(row_size):
                        _table_1(i + column, target, values, centre, span)
                i += row_size
            while i < len(values) and target[i] != -1:
                for column in range(row_size):
                    target[i + column] = -1
                i += row_size
