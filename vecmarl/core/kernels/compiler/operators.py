"""Constants and operators, on whatever a value may be: a number, array, tuple, text or None."""

import functools
import operator
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np

from vecmarl.core.kernels import mistakes, reductions
from vecmarl.core.kernels.compiler import arrays, mathematics, scalars, sequences
from vecmarl.core.kernels.compiler.code import Code
from vecmarl.core.kernels.compiler.scalars import Handler
from vecmarl.core.kernels.compiler.values import (
    FLAG,
    MACHINE,
    SINGLE,
    WORD,
    Array,
    Listed,
    Maybe,
    Member,
    Mistake,
    Number,
    Text,
    Value,
    described,
    is_constant,
    is_number,
    kind_of,
    with_parts,
)
from vecmarl.core.kernels.linker import Refused

_EQUALITY = operator.eq, operator.ne
_ORDER = (*_EQUALITY, operator.lt, operator.le, operator.gt, operator.ge)


def admitted(code: Code, constant: Any) -> Value:
    """One of a rule's constants, as a value."""
    if isinstance(constant, Refused):
        raise Mistake(constant.why)
    if isinstance(constant, np.ndarray):
        return arrays.constant(code, constant)
    if isinstance(constant, (np.float32, np.uint64)):
        kind = SINGLE if isinstance(constant, np.float32) else WORD
        return Number(kind, MACHINE[kind](constant.item()))
    if isinstance(constant, Enum) and not isinstance(constant, (int, str)):
        return Member(type(constant), list(type(constant)).index(constant))
    if isinstance(constant, np.generic):
        return constant.item()
    if isinstance(constant, (list, frozenset)):
        return Listed(admitted(code, part) for part in constant)
    if isinstance(constant, tuple):
        return with_parts(constant, [admitted(code, part) for part in constant])
    if isinstance(constant, (slice, range)):
        bounds = [admitted(code, b) for b in (constant.start, constant.stop, constant.step)]
        return code.call(type(constant), *bounds)
    return constant


def present(code: Code, value: Value) -> Value:
    """Of a value that may be None, where None will not do."""
    if not isinstance(value, Maybe):
        return value
    code.require(scalars.truth(code, value.is_there), TypeError, "a value is None here")
    return value.value


def _folded(function: Any, handler: Handler) -> Handler:
    def fold(code: Code, /, *values: Value, **keywords: Value) -> Value:
        if not all(isinstance(v, (int, float, str)) for v in (*values, *keywords.values())):
            return handler(code, *values, **keywords)
        try:
            result = function(*values, **keywords)
        except (ArithmeticError, ValueError, TypeError):
            result = None
        is_plain = isinstance(result, tuple) or is_constant(result)
        return result if is_plain else handler(code, *values, **keywords)

    return fold


def _operate(symbol: Any, code: Code, *operands: Value) -> Value:
    if all(map(is_number, operands)):
        handler = scalars.OPERATORS[symbol]
        is_refused = symbol is operator.invert and isinstance(operands[0], bool)
        return (handler if is_refused else _folded(symbol, handler))(code, *operands)
    if any(isinstance(operand, Array) for operand in operands):
        return code.call(mathematics.UFUNCS[symbol], *operands)
    one, other = operands[0], operands[-1]
    are_tuples = isinstance(one, tuple) and isinstance(other, tuple) and len(operands) == 2
    if are_tuples and isinstance(one, Listed) == isinstance(other, Listed):
        if symbol in _ORDER:
            return sequences.compare(code, symbol, one, other)
        if symbol is operator.add and not isinstance(one, Listed):
            return (*one, *other)
    if symbol is operator.mul and type(one) is tuple and isinstance(other, int):
        return one * other
    if symbol is operator.add and all(isinstance(part, (str, Text)) for part in operands):
        one, other = text(code, one), text(code, other)
        return Text(one.template + other.template, one.numbers + other.numbers)
    if symbol in _EQUALITY and Text not in map(type, operands):
        if isinstance(one, Member) and isinstance(other, Member) and one.kind is other.kind:
            return code.call(symbol, one.place, other.place)
        if any(part is None or isinstance(part, (str, Member)) for part in operands):
            return symbol(one, other)
    if any(isinstance(operand, Listed) for operand in operands):
        raise Mistake(mistakes.ALLOCATES)
    raise Mistake(f"{symbol.__name__} cannot take {' and '.join(map(described, operands))}")


def _equality(symbol: Any) -> Handler:
    def handler(code: Code, one: Value, other: Value) -> Value:
        one, other = (other, one) if isinstance(other, Maybe) else (one, other)
        if not isinstance(one, Maybe):
            return _operate(symbol, code, one, other)
        choices = code.call(symbol, None, other), code.call(symbol, one.value, other)
        return code.pick(one.is_there, choices)

    return handler


def _is(code: Code, one: Value, other: Value) -> Value:
    one, other = (other, one) if one is None else (one, other)
    if other is None:
        return code.call(operator.not_, one.is_there) if isinstance(one, Maybe) else one is None
    are_flags = all(is_number(part) and kind_of(part) is FLAG for part in (one, other))
    if are_flags or Member in (type(one), type(other)):
        return code.call(operator.eq, one, other)
    if not all(isinstance(part, (Enum, type, FunctionType)) for part in (one, other)):
        raise Mistake("`is` can only test for None: use ==")
    return one is other


def truth(code: Code, value: Value) -> Value:
    if isinstance(value, Maybe):
        return code.call(operator.and_, value.is_there, truth(code, value.value))
    if isinstance(value, Array):
        raise Mistake("an array is neither true nor false: use its .any() or .all()")
    if value is None or isinstance(value, (int, float, str, tuple)):
        return bool(value)
    return Number(FLAG, scalars.truth(code, value))


def _not(code: Code, value: Value) -> Value:
    flag = truth(code, value)
    return not flag if is_constant(flag) else Number(FLAG, code.builder.not_(flag.machine))


def _contains(code: Code, container: Value, value: Value) -> Value:
    if isinstance(container := present(code, container), tuple):
        flags = [truth(code, code.call(operator.eq, item, value)) for item in container]
        return functools.reduce(functools.partial(code.call, operator.or_), flags, False)
    if isinstance(container, Array):
        return code.call(np.any, code.call(np.equal, container, value))
    return code.call(reductions.holds, container, value)


def text(code: Code, value: Value) -> Text:
    if is_number(value) and not is_constant(value):
        return Text("{}", (value,))
    if not isinstance(value, (Text, str, int, float, Enum)):
        raise Mistake(f"an error's text can hold single numbers, not {described(value)}")
    if isinstance(value, Text):
        return value
    return Text(str(value).replace("{", "{{").replace("}", "}}"))


HANDLERS: dict[Any, Handler] = {
    **{symbol: functools.partial(_operate, symbol) for symbol in scalars.OPERATORS},
    **{function: _folded(function, own) for function, own in mathematics.PYTHONS.items()},
    pow: lambda code, base, exponent: code.call(operator.pow, base, exponent),
    str: text,
}
# These judge a None themselves.
OF_ANYTHING: dict[Any, Handler] = {
    **{symbol: _equality(symbol) for symbol in _EQUALITY},
    bool: truth,
    operator.truth: truth,
    operator.not_: _not,
    operator.is_: _is,
    operator.is_not: lambda code, one, other: _not(code, _is(code, one, other)),
    operator.contains: _contains,
}
