"""Arithmetic on a number that is whole on one path and real on another.

It is held as a real one. Where all operands may be whole, both forms of the operation are compiled.
"""

import contextlib
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from vecmarl.core.kernels.compiler import mathematics, scalars
from vecmarl.core.kernels.compiler.code import I64, Code
from vecmarl.core.kernels.compiler.scalars import Handler
from vecmarl.core.kernels.compiler.values import (
    WHOLE,
    Number,
    Unreachable,
    Value,
    is_mixed,
    is_number,
    mapped,
    unmixed,
    wholeness,
)

# Python's functions that give a whole number for whole ones, and else a real one.
_KEEP_WHOLE = {getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod", "pow")}
_KEEP_WHOLE |= {operator.neg, operator.pos, abs, divmod, round}


def applied(
    code: Code, function: Any, handler: Handler, values: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    is_numpys = function in mathematics.NUMPYS
    if not ((is_numpys or function in _KEEP_WHOLE) and values and all(map(is_number, values))):
        return handler(code, *values, **keywords)
    if function is np.where:
        values = code.call(bool, values[0]), *values[1:]

    def computed(operands: Sequence[Value]) -> Value:
        result = handler(code, *operands, **keywords)
        return mapped(unmixed, result) if is_numpys else result

    flags = [wholeness(value) for value in values]
    if not any(map(is_mixed, values)) or any(flag is False for flag in flags):
        return computed([*map(unmixed, values)])
    are_whole = functools.reduce(functools.partial(code.call, operator.and_), flags)
    blocks, edges = code.fork(scalars.truth(code, are_whole)), []
    for block, is_whole in zip(blocks, (True, False)):
        code.builder.position_at_end(block)
        with contextlib.suppress(Unreachable):
            result = computed([_as_whole(code, v) if is_whole else unmixed(v) for v in values])
            edges.append((code.builder.block, [result]))
    if not edges:
        raise Unreachable
    return code.join(edges)[0]


def _as_whole(code: Code, number: Value) -> Value:
    return Number(WHOLE, code.builder.fptosi(number.machine, I64)) if is_mixed(number) else number
