"""Operators and conversions of single numbers. Each gives what Python's does, or raises."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from vecmarl.core.kernels import formulas
from vecmarl.core.kernels.compiler.code import I32, I64, Code
from vecmarl.core.kernels.compiler.values import (
    FLAG,
    FLOATS,
    LANES,
    MACHINE,
    MASK,
    REAL,
    SINGLE,
    WHOLE,
    WIDTH,
    WORD,
    Kind,
    Mistake,
    Number,
    Value,
    is_constant,
    kind_of,
)

Handler = Callable[..., Value]  # takes the `Code`, and then the function's own arguments
_SUFFIXES = {REAL: "f64", SINGLE: "f32", LANES: f"v{WIDTH}f32"}
_INSTRUCTIONS = ("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign", "fma")
_OVERFLOWS = ("exp", "exp2", "expm1", "sinh", "cosh", "pow", "ldexp", "lgamma")
_TOO_LARGE = "the result does not fit in 64 bits"


def common_kind(*numbers: Value) -> Kind:
    """That of arithmetic on them."""
    kinds = {*map(kind_of, numbers)} - {FLAG}
    if LANES in kinds or kinds == {SINGLE}:
        return LANES if LANES in kinds else SINGLE
    return REAL if kinds & {REAL, SINGLE} else WORD if WORD in kinds else WHOLE


def real_kind(*numbers: Value) -> Kind:
    return kind if (kind := common_kind(*numbers)) in FLOATS else REAL


def truth(code: Code, number: Value) -> Any:
    if (kind := kind_of(number)) is FLAG or is_constant(number):
        return code.machine(bool(number) if is_constant(number) else number, FLAG)
    if kind in (REAL, SINGLE):
        return code.builder.fcmp_unordered("!=", number.machine, MACHINE[kind](0))
    return code.builder.icmp_signed(
        "!=", code.machine(number, WORD if kind is WORD else WHOLE), I64(0)
    )


def _arithmetic(name: str, sign: str) -> Handler:
    def handler(code: Code, one: Value, other: Value) -> Value:
        kind, builder = common_kind(one, other), code.builder
        operands = code.machine(one, kind), code.machine(other, kind)
        if kind in FLOATS:
            return Number(kind, getattr(builder, f"f{name}")(*operands))
        if kind is WHOLE and code.checks:
            both = getattr(builder, f"s{name}_with_overflow")(*operands)
            fits = builder.not_(builder.extract_value(both, 1))
            code.require(
                fits, OverflowError, f"{{}} {sign} {{}} does not fit in 64 bits", one, other
            )
            return Number(kind, builder.extract_value(both, 0))
        return Number(kind, getattr(builder, name)(*operands, flags=["nsw"] * (kind is WHOLE)))

    return handler


add, subtract, multiply = _arithmetic("add", "+"), _arithmetic("sub", "-"), _arithmetic("mul", "*")


def _require_divisor(code: Code, divisor: Value) -> None:
    if code.checks:
        code.require(truth(code, divisor), ZeroDivisionError, "division by zero")


def divide(code: Code, one: Value, other: Value) -> Value:
    kind = real_kind(one, other)
    if kind is not LANES:
        _require_divisor(code, other)
    convert = code.machine if common_kind(one, other) in FLOATS else code.exactly
    return Number(kind, code.builder.fdiv(convert(one, kind), convert(other, kind)))


def divide_whole(code: Code, one: Value, other: Value) -> tuple[Value, Value]:
    """`divmod`."""
    kind, builder = common_kind(one, other), code.builder
    _require_divisor(code, other)
    if kind in FLOATS:
        with code.unchecked():
            parts = code.call(formulas.real_divmod, to_real(code, one), to_real(code, other))
        quotient, rest = (code.machine(part, kind) for part in parts)
        return Number(kind, quotient), Number(kind, rest)
    x, y = code.machine(one, kind), code.machine(other, kind)
    # The processor would end the process at these two.
    is_trap = builder.icmp_signed("==", y, I64(0))
    if kind is WORD:
        y = builder.select(is_trap, I64(1), y)
        return Number(kind, builder.udiv(x, y)), Number(kind, builder.urem(x, y))
    is_least = builder.icmp_signed("==", x, I64(-(2**63)))
    overflows = builder.and_(is_least, builder.icmp_signed("==", y, I64(-1)))
    code.require(builder.not_(overflows), OverflowError, _TOO_LARGE)
    y = builder.select(builder.or_(is_trap, overflows), I64(1), y)
    quotient, rest = builder.sdiv(x, y), builder.srem(x, y)
    signs_differ = builder.icmp_signed("<", builder.xor(rest, y), I64(0))
    is_over = builder.and_(signs_differ, builder.icmp_signed("!=", rest, I64(0)))
    quotient = builder.sub(quotient, builder.zext(is_over, I64))
    return Number(kind, quotient), Number(kind, builder.select(is_over, builder.add(rest, y), rest))


def power(code: Code, base: Value, exponent: Value) -> Value:
    kind = common_kind(base, exponent)
    if kind is WORD:
        raise Mistake("a np.uint64 has no powers: convert it with int()")
    if is_constant(exponent) and exponent == 2:
        base = to_real(code, base) if isinstance(exponent, float) else base
        square = multiply(code, base, base)
        return square if kind is WHOLE else _finite(code, "pow", square, base)
    if kind is WHOLE:
        is_negative = exponent < 0 if is_constant(exponent) else exponent.is_negated
        return code.call(
            formulas.any_power if is_negative else formulas.whole_power, base, exponent
        )
    result = function(code, "pow", to_real(code, base), to_real(code, exponent))
    is_single = kind_of(base) is SINGLE and kind_of(exponent) is not REAL
    return Number(SINGLE, code.machine(result, SINGLE)) if is_single else result


def function(code: Code, name: str, *numbers: Value) -> Number:
    """One of the C library's. It raises where `math` does, if checks are on."""
    kind = real_kind(*numbers)
    own = (
        f"llvm.{name}.{_SUFFIXES[kind]}" if name in _INSTRUCTIONS else name + "f" * (kind is SINGLE)
    )
    result = code.outside(own, MACHINE[kind], *[code.machine(number, kind) for number in numbers])
    return _finite(code, name, Number(kind, result), *numbers)


def ldexp(code: Code, number: Value, exponent: Value) -> Number:
    places = code.whole(code.call(min, code.call(max, exponent, -5000), 5000))
    arguments = code.machine(number, REAL), code.builder.trunc(places, I32)
    result = Number(REAL, code.outside("ldexp", MACHINE[REAL], *arguments))
    return _finite(code, "ldexp", result, number, exponent)


def _finite(code: Code, name: str, result: Number, *numbers: Value) -> Number:
    """A result may be NaN or infinite only if a number that went in was."""
    builder = code.builder
    if code.checks and result.kind is not LANES:
        with code.rarely(builder.not_(is_finite(code, result))):
            was_nan = was_infinite = MACHINE[FLAG](0)
            for number in numbers:
                was_nan = builder.or_(was_nan, is_nan(code, number))
                was_infinite = builder.or_(was_infinite, builder.not_(is_finite(code, number)))
            call = f"{name}({', '.join(['{}'] * len(numbers))})"
            holds = builder.or_(builder.not_(is_nan(code, result)), was_nan)
            text = f"math domain error: {call} is no real number"
            code.require(holds, ValueError, text, *numbers)
            kind = OverflowError if name in _OVERFLOWS else ValueError
            code.require(was_infinite, kind, f"math range error: {call} is infinite", *numbers)
    return result


def is_nan(code: Code, number: Value) -> Any:
    machine = code.machine(number, real_kind(number))
    return code.builder.fcmp_unordered("uno", machine, machine)


def is_finite(code: Code, number: Value) -> Any:
    kind = real_kind(number)
    size = code.outside(f"llvm.fabs.{_SUFFIXES[kind]}", MACHINE[kind], code.machine(number, kind))
    return code.builder.fcmp_ordered("<", size, MACHINE[kind](math.inf))


def negate(code: Code, number: Value) -> Value:
    if (kind := common_kind(number)) in FLOATS:
        return Number(kind, code.builder.fneg(code.machine(number, kind)))
    return Number(kind, subtract(code, 0, number).machine, is_negated=True)


def positive(code: Code, number: Value) -> Value:
    return Number(kind := common_kind(number), code.machine(number, kind))


def absolute(code: Code, number: Value) -> Value:
    if (kind := common_kind(number)) in FLOATS:
        with code.unchecked():
            return function(code, "fabs", number)
    if kind is WORD:
        return number
    machine = code.whole(number)
    code.require(code.builder.icmp_signed("!=", machine, I64(-(2**63))), OverflowError, _TOO_LARGE)
    return Number(kind, code.outside("llvm.abs.i64", I64, machine, MACHINE[FLAG](0)))


def _bits_kind(*numbers: Value) -> Kind:
    return WORD if WORD in map(kind_of, numbers) else WHOLE


def _bitwise(name: str) -> Handler:
    def handler(code: Code, one: Value, other: Value) -> Value:
        kind = kind_of(one)
        kind = kind if kind is kind_of(other) and kind in (FLAG, MASK) else _bits_kind(one, other)
        operands = code.machine(one, kind), code.machine(other, kind)
        return Number(kind, getattr(code.builder, name)(*operands))

    return handler


def invert(code: Code, number: Value) -> Value:
    if kind_of(number) is FLAG:
        raise Mistake("~ of a flag is -1 or -2 in Python: use `not`")
    return Number(kind := _bits_kind(number), code.builder.not_(code.machine(number, kind)))


def _shift(is_left: bool) -> Handler:
    def handler(code: Code, one: Value, other: Value) -> Value:
        kind, builder = _bits_kind(one, other), code.builder
        bits, count = code.machine(one, kind), code.machine(other, kind)
        if kind is WHOLE:
            code.require(
                builder.icmp_signed(">=", count, I64(0)), ValueError, "negative shift count"
            )
        is_near = builder.icmp_unsigned("<", count, I64(64))
        count = builder.select(is_near, count, I64(63))
        if kind is WHOLE and not is_left:
            return Number(kind, builder.ashr(bits, count))
        moved = builder.select(
            is_near, (builder.shl if is_left else builder.lshr)(bits, count), I64(0)
        )
        if kind is WHOLE:
            fits = builder.icmp_signed("==", builder.ashr(moved, count), bits)
            code.require(fits, OverflowError, "{} << {} does not fit in 64 bits", one, other)
        return Number(kind, moved)

    return handler


def _comparison(sign: str) -> Handler:
    def handler(code: Code, one: Value, other: Value) -> Value:
        kind, builder = common_kind(one, other), code.builder
        x, y = code.machine(one, kind), code.machine(other, kind)
        if kind not in FLOATS:
            compare = builder.icmp_unsigned if kind is WORD else builder.icmp_signed
            return Number(FLAG, compare(sign, x, y))
        for number in (one, other) if code.checks and kind is REAL else ():
            if kind_of(number) in (WHOLE, WORD) and not (
                is_constant(number) and abs(number) < 2**53
            ):
                with code.rarely(builder.fcmp_ordered("==", x, y)):  # rounding may have made a tie
                    code.exactly(number, REAL)
        compare = builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered
        return Number(MASK if kind is LANES else FLAG, compare(sign, x, y))

    return handler


def to_real(code: Code, number: Value) -> Number:
    return Number(REAL, code.machine(number, REAL))


def to_whole(code: Code, number: Value) -> Number:
    return Number(WHOLE, packed(code, number, "int64", "a whole number of 64 bits"))


def element_type(dtype: str) -> Any:
    if dtype in ("float32", "float64"):
        return MACHINE[SINGLE if dtype == "float32" else REAL]
    if dtype != "bool" and "int" not in dtype:
        raise Mistake(f"rules cannot compute with {dtype}: use float32")
    return ir.IntType(8 * np.dtype(dtype).itemsize)


def packed(code: Code, number: Value, dtype: str, owner: str) -> Any:
    """A number as an element. A real one loses its fraction in an integer, as in NumPy."""
    target, kind, builder = element_type(dtype), kind_of(number), code.builder
    if dtype == "bool":
        return builder.zext(truth(code, number), target)
    if "float" in dtype:
        return code.machine(number, SINGLE if dtype == "float32" else REAL)
    limits, text = np.iinfo(dtype), f"{{}} does not fit in {owner}"
    if kind in FLOATS:
        real = code.machine(number, REAL)
        if code.checks:
            code.require(builder.not_(is_nan(code, number)), ValueError, text, number)
            above = builder.fcmp_ordered(
                ">", real, real.type(min(limits.min - 1.0, math.nextafter(limits.min, -math.inf)))
            )
            below = builder.fcmp_ordered("<", real, real.type(limits.max + 1.0))
            code.require(builder.and_(above, below), OverflowError, text, number)
        return (builder.fptosi if limits.min else builder.fptoui)(real, target)
    is_word = kind is WORD or dtype == "uint64"
    machine = code.machine(number, WORD if is_word else WHOLE)
    if code.checks and kind is not FLAG and (target.width < 64 or is_word):
        least = 0 if is_word else int(limits.min)
        fits = builder.icmp_unsigned(
            "<=", builder.sub(machine, I64(least)), I64(limits.max - least)
        )
        code.require(fits, OverflowError, text, number)
    return builder.trunc(machine, target)


def unpacked(code: Code, element: Any, dtype: str, keeps_float32: bool) -> Number:
    """An element as a number, in which nothing shows of how it was stored."""
    builder = code.builder
    if dtype == "bool":
        return Number(FLAG, builder.trunc(element, MACHINE[FLAG]))
    if dtype == "float32":
        return Number(SINGLE, element) if keeps_float32 else to_real(code, Number(SINGLE, element))
    if dtype in ("float64", "uint64"):
        return Number(REAL if dtype == "float64" else WORD, element)
    return Number(WHOLE, (builder.zext if dtype[0] == "u" else builder.sext)(element, I64))


def cast(dtype: str) -> Handler:
    """`np.int16` and the like. Only between the two of 64 bits does a number wrap round."""

    def handler(code: Code, number: Value) -> Value:
        kind = kind_of(number)
        if (dtype, kind) in (("uint64", WHOLE), ("int64", WORD)):
            bits = I64(number % 2**64) if is_constant(number) else number.machine
            return Number(WORD if kind is WHOLE else WHOLE, bits)
        return unpacked(code, packed(code, number, dtype, f"np.{dtype}"), dtype, True)

    return handler


OPERATORS: dict[Any, Handler] = {
    operator.add: add,
    operator.sub: subtract,
    operator.mul: multiply,
    operator.truediv: divide,
    operator.floordiv: lambda code, one, other: divide_whole(code, one, other)[0],
    operator.mod: lambda code, one, other: divide_whole(code, one, other)[1],
    operator.pow: power,
    operator.neg: negate,
    operator.pos: positive,
    operator.invert: invert,
    operator.and_: _bitwise("and_"),
    operator.or_: _bitwise("or_"),
    operator.xor: _bitwise("xor"),
    operator.lshift: _shift(is_left=True),
    operator.rshift: _shift(is_left=False),
    operator.lt: _comparison("<"),
    operator.le: _comparison("<="),
    operator.gt: _comparison(">"),
    operator.ge: _comparison(">="),
    operator.eq: _comparison("=="),
    operator.ne: _comparison("!="),
    abs: absolute,
}
