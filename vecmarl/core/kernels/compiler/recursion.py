"""A function that calls itself cannot be inlined for ever, so it gets an LLVM function."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from llvmlite import ir

from vecmarl.core.kernels.compiler import joins
from vecmarl.core.kernels.compiler.code import I32, I64, PARAMETERS, Code
from vecmarl.core.kernels.compiler.values import MACHINE, UNKNOWN, Mistake, Unreachable, Value
from vecmarl.core.kernels.linker import Refused

_DEEPEST = 900  # Python's own limit is 1,000, with the caller's frames
Inline = Callable[[FunctionType, dict[str, Value]], Value]


def call_outlined(
    code: Code, function: FunctionType, variables: dict[str, Value], inline: Inline
) -> Value:
    key, given = (function.__code__, code.checks), tuple(variables.values())
    takes, gives = _guess(code, (key, "takes"), given), code.guesses.get((key, "gives"), UNKNOWN)
    arguments = [code.exactly(value, kind) for kind, value in joins.holes(takes, given)]
    kinds = [MACHINE[kind] for kind, _ in joins.holes(gives, UNKNOWN)]
    builder, result = code.builder, code.variable(ir.LiteralStructType(kinds))
    if key not in code.outlined:
        types = [each.type for each in (result, *arguments)]
        code.outlined[key] = own = code.begin(function.__name__, *types)
        result_at, *parameters = own.args[len(PARAMETERS) :]
        try:
            values = joins.filled(takes, lambda _: parameters.pop(0))
            returned = inline(function, dict(zip(variables, values)))
            if _guess(code, (key, "gives"), returned) is gives:
                for place, (kind, value) in enumerate(joins.holes(gives, returned)):
                    code.builder.store(code.exactly(value, kind), _part(code, result_at, place))
            code.builder.ret(I64(0))
        except Unreachable:
            pass
        finally:
            code.builder = builder
    if not code.is_settled:
        return (
            UNKNOWN if gives is UNKNOWN else joins.filled(gives, lambda kind: MACHINE[kind](None))
        )
    *usual, depth = builder.function.args[: len(PARAMETERS)]
    with code.rarely(builder.icmp_signed(">", depth, I64(_DEEPEST))):
        code.fail(RecursionError, f"{function.__name__} has called itself {_DEEPEST} times over")
    status = builder.call(
        code.outlined[key], [*usual, builder.add(depth, I64(1)), result, *arguments]
    )
    with code.rarely(builder.trunc(status, ir.IntType(1))):
        builder.ret(status)
    places = iter(range(len(kinds)))
    return joins.filled(gives, lambda _: builder.load(_part(code, result, next(places))))


def _guess(code: Code, key: Any, value: Value) -> Value:
    guess = code.guesses.get(key, UNKNOWN)
    if (wider := joins.widened(guess, value)) is not guess:
        code.widen(key, wider)
    if isinstance(wider, Refused):
        raise Mistake("a function that calls itself must take and return the same kinds each time")
    return code.guesses.get(key, UNKNOWN)


def _part(code: Code, record: Any, place: int) -> Any:
    return code.builder.gep(record, [I32(0), I32(place)])
