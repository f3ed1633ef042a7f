"""A function that calls itself cannot be inlined for ever, so it gets an LLVM function."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from llvmlite import ir

from vecmarl.core.kernels.compiler import joins
from vecmarl.core.kernels.compiler.code import I32, I64, PARAMETERS, Code
from vecmarl.core.kernels.compiler.values import (
    MACHINE,
    UNKNOWN,
    Mistake,
    Unreachable,
    Value,
    mapped,
)
from vecmarl.core.kernels.linker import Refused

_DEEPEST = 900  # Python's own limit is 1,000, with the caller's frames


class Outlined:
    """`key` is the same each time that the rule is followed."""

    def __init__(self, code: Code, key: Any) -> None:
        self._code, self._key = code, key
        self._function: Any = None
        self._passed: dict[FunctionType, str] = {}  # a label for each, as they are made anew

    def call(self, given: Value, follow: Callable[[Value], Value]) -> Value:
        """`follow` compiles the body, for values like those `given`."""
        code, given = self._code, mapped(self._labelled, given)
        takes, gives = self._guess("takes", given), code.guesses.get((self._key, "gives"), UNKNOWN)
        parts = [MACHINE[kind] for kind, _ in joins.holes(gives, UNKNOWN)]
        result = code.variable(ir.LiteralStructType(parts))
        arguments = [result]
        arguments += [code.exactly(value, kind) for kind, value in joins.holes(takes, given)]
        builder = code.builder
        if self._function is None:
            self._function = code.begin("recursive", *[argument.type for argument in arguments])
            try:
                self._write(takes, gives, follow)
            except Unreachable:
                pass
            finally:
                code.builder = builder
        if code.is_settled:
            *usual, depth = builder.function.args[: len(PARAMETERS)]
            with code.rarely(builder.icmp_signed(">", depth, I64(_DEEPEST))):
                code.fail(RecursionError, f"this has called itself {_DEEPEST} times over")
            status = builder.call(self._function, [*usual, builder.add(depth, I64(1)), *arguments])
            with code.rarely(builder.icmp_signed("!=", status, I64(0))):
                builder.ret(status)
        places = iter(range(len(parts)))
        return joins.filled(
            gives, lambda _: builder.load(builder.gep(result, [I32(0), I32(next(places))]))
        )

    def _write(self, takes: Value, gives: Value, follow: Callable[[Value], Value]) -> None:
        code, functions = self._code, {label: each for each, label in self._passed.items()}
        result, *parameters = self._function.args[len(PARAMETERS) :]
        values = joins.filled(takes, lambda _: parameters.pop(0))
        returned = follow(mapped(lambda v: functions.get(v, v) if type(v) is str else v, values))
        if self._guess("gives", returned) is gives:
            for place, (kind, value) in enumerate(joins.holes(gives, returned)):
                machine = code.exactly(value, kind)
                code.builder.store(machine, code.builder.gep(result, [I32(0), I32(place)]))
        code.builder.ret(I64(0))

    def _labelled(self, value: Value) -> Value:
        if not isinstance(value, FunctionType):
            return value
        return self._passed.setdefault(value, f"<function {len(self._passed)}>")

    def _guess(self, what: str, value: Value) -> Value:
        code, key = self._code, (self._key, what)
        guess = code.guesses.get(key, UNKNOWN)
        wider = joins.widened(guess, value)
        if isinstance(wider, (Refused, FunctionType)):
            raise Mistake(
                "a function that calls itself must take and return the same kinds each time"
            )
        if wider is not guess:
            code.widen(key, wider)
        return code.guesses.get(key, UNKNOWN)
