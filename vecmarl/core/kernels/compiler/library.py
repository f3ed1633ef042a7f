"""Every function and attribute that a rule may use beside its own, and what to say of the rest."""

import functools
import operator
from dataclasses import replace
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from vecmarl.core.kernels import mistakes, reductions
from vecmarl.core.kernels.compiler import arrays, holders, mathematics, scalars, sequences, vectors
from vecmarl.core.kernels.compiler.code import Code
from vecmarl.core.kernels.compiler.scalars import Handler
from vecmarl.core.kernels.compiler.values import (
    FLAG,
    MACHINE,
    SINGLE,
    WORD,
    Array,
    Generator,
    Holder,
    Listed,
    Maybe,
    Method,
    Mistake,
    Number,
    Raised,
    Text,
    Value,
    View,
    described,
    is_constant,
    is_number,
    with_parts,
)
from vecmarl.core.kernels.linker import Refused

_EQUALITY = operator.eq, operator.ne
_ORDER = (*_EQUALITY, operator.lt, operator.le, operator.gt, operator.ge)
_MAKERS = "zeros ones empty full arange eye concatenate stack append list dict set argsort cumsum"
_ADVICE = {
    **dict.fromkeys(_MAKERS.split(), "It takes memory: declare a Scratch field, and fill that"),
    **dict.fromkeys(("sort", "sorted"), "Copy into a Scratch field, and call its .sort()"),
    "tuple": "Unpack the array, as in y, x = row.cell",
    "print": "Print under engine='python'",
}


def admitted(code: Code, constant: Any) -> Value:
    """One of a rule's constants, as a value."""
    if isinstance(constant, Refused):
        raise Mistake(constant.why)
    if isinstance(constant, np.ndarray):
        view = arrays.laid_out(code, code.table(constant), constant.shape, constant.dtype.name)
        return arrays.read(code, view, code.keeps_float32)
    if isinstance(constant, (np.float32, np.uint64)):
        kind = SINGLE if isinstance(constant, np.float32) else WORD
        return Number(kind, MACHINE[kind](constant.item()))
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
        if not all(map(is_constant, (*values, *keywords.values()))):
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
        one, other = _text(code, one), _text(code, other)
        return Text(one.template + other.template, one.numbers + other.numbers)
    is_label = [part is None or isinstance(part, (str, Enum)) for part in operands]
    if symbol in _EQUALITY and any(is_label) and Text not in map(type, operands):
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
    if not all(isinstance(part, (bool, Enum, type, FunctionType)) for part in (one, other)):
        raise Mistake("`is` can only test for None: use ==")
    return one is other


def _truth(code: Code, value: Value) -> Value:
    if isinstance(value, Maybe):
        return code.call(operator.and_, value.is_there, _truth(code, value.value))
    if isinstance(value, Array):
        raise Mistake("an array is neither true nor false: use its .any() or .all()")
    if value is None or isinstance(value, (int, float, str, tuple)):
        return bool(value)
    return Number(FLAG, scalars.truth(code, value))


def _not(code: Code, value: Value) -> Value:
    flag = _truth(code, value)
    return not flag if is_constant(flag) else Number(FLAG, code.builder.not_(flag.machine))


def _contains(code: Code, container: Value, value: Value) -> Value:
    if isinstance(container, tuple):
        flags = [_truth(code, code.call(operator.eq, item, value)) for item in container]
        return functools.reduce(functools.partial(code.call, operator.or_), flags, False)
    if isinstance(container, Array):
        return code.call(np.any, code.call(np.equal, container, value))
    return code.call(reductions.holds, container, value)


def _text(code: Code, value: Value) -> Text:
    if is_number(value) and not is_constant(value):
        return Text("{}", (value,))
    if not isinstance(value, (Text, str, int, float, Enum)):
        raise Mistake(f"an error's text can hold single numbers, not {described(value)}")
    return (
        value if isinstance(value, Text) else Text(str(value).replace("{", "{{").replace("}", "}}"))
    )


def _fold(code: Code, values: Value, total: Value, step: Value, until: Value = None) -> Value:
    if isinstance(values, tuple):  # item by item, as they may be of different kinds
        return functools.reduce(functools.partial(code.call, step), values, total)
    if not isinstance(values, Generator):
        values = Generator(reductions.items, values)
    return code.fold(values, total, step, until)


def _extreme(symbol: Any) -> Handler:
    """`min` or `max`."""

    def handler(code: Code, first: Value, *rest: Value, key: Value = None, **more: Value) -> Value:
        values = (first, *rest) if rest else first
        if more.keys() - {"default"}:
            raise Mistake("min and max take only the keywords key and default")
        if isinstance(values, tuple) and values and key is None:
            best = values[0]
            for value in values[1:]:
                best = code.pick(_truth(code, code.call(symbol, value, best)), (best, value))
            return best
        found = _fold(code, values, None, Method(reductions.better, (symbol, key)))
        return code.call(reductions.best_of, found, tuple(more.values()))

    return handler


def _of_arrays(function: Any, handler: Handler) -> Handler:
    """Of numbers, or of each element."""

    def broadcasting(code: Code, /, *values: Value, **keywords: Value) -> Value:
        if isinstance(function, np.ufunc) and (keywords or len(values) != function.nin):
            raise Mistake(
                f"np.{function.__name__} takes {function.nin} numbers or arrays, and no more"
            )
        if not any(isinstance(value, (Array, tuple)) for value in (*values, *keywords.values())):
            return handler(code, *values, **keywords)
        if keywords or getattr(function, "nout", 1) > 1 or any(value is None for value in values):
            raise Mistake(f"of arrays, np.{function.__name__} takes no keyword or None: use a loop")
        return arrays.each(code, function, *values)

    return broadcasting


def _reduction(function: Any) -> Handler:
    def handler(code: Code, values: Value, *more: Value, **keywords: Value) -> Value:
        if more or keywords:
            raise Mistake("a reduction takes a whole array, and no axis: loop over the rows")
        return code.call(function, arrays.flat(code, values))

    return handler


def _norm(code: Code, values: Value, ord: Value = None, **keywords: Value) -> Value:
    if keywords or (len(arrays.shape_of(values)) != 1 and ord is not None):
        raise Mistake("np.linalg.norm takes one vector, and no axis: loop over the rows")
    return code.call(reductions.norm, arrays.flat(code, values), ord)


def _dot(code: Code, one: Value, other: Value) -> Value:
    if {len(arrays.shape_of(one)), len(arrays.shape_of(other))} != {1}:
        raise Mistake("a product takes two vectors: loop over a matrix's rows")
    return code.call(reductions.dot, one, other)


def _sort(code: Code, values: Value) -> None:
    if not (isinstance(values, View) and len(values.shape) == 1):
        raise Mistake("sort takes one axis of a field: loop over the rows")
    code.call(reductions.sort, values)


def _copy(code: Code, values: Value) -> Value:
    if not arrays.shape_of(values):
        raise Mistake(mistakes.ALLOCATES)
    return arrays.each(code, reductions.same, values)


def _refuse_result(code: Code, rule: Value) -> None:
    raise Mistake(*mistakes.result_of(rule))


_METHODS: dict[str, Any] = {
    **{name: getattr(np, name) for name in reductions.METHODS},
    "copy": np.array,
    "sort": np.ndarray.sort,
    "fill": np.ndarray.fill,
    "reshape": np.ndarray.reshape,
    "ravel": np.ndarray.ravel,
}


def attribute(code: Code, owner: Value, name: str) -> Value:
    owner = present(code, owner)
    if isinstance(owner, Holder):
        return holders.get(code, owner, name)
    if isinstance(owner, Array):
        if name in _METHODS:
            return Method(_METHODS[name], owner)
        if name in ("shape", "ndim"):
            return owner.shape if name == "shape" else len(owner.shape)
        if name in ("size", "flat"):
            return (arrays.size_of if name == "size" else arrays.flat)(code, owner)
        if name == "itemsize" and isinstance(owner, View):
            return np.dtype(owner.dtype).itemsize
        if name == "T" and isinstance(owner, View):
            turned = owner.shape[::-1], owner.strides[::-1]
            return replace(owner, shape=turned[0], strides=turned[1], is_contiguous=False)
        raise Mistake(f"an array's {name} cannot be used in a rule. {mistakes.WHAT_WORKS}")
    if name in getattr(owner, "_fields", ()) and isinstance(owner, tuple):
        return getattr(owner, name)
    # The linker has put into a module only what it has hashed.
    is_member = isinstance(owner, type) and name in getattr(owner, "__members__", ())
    if isinstance(owner, ModuleType) or is_member or (isinstance(owner, Enum) and name == "value"):
        return admitted(code, getattr(owner, name))
    if isinstance(owner, (Listed, str)):
        raise Mistake(mistakes.ALLOCATES)
    raise Mistake(f"{described(owner)} has no {name!r} that a rule can use")


HANDLERS: dict[Any, Handler] = {
    **{symbol: functools.partial(_operate, symbol) for symbol in scalars.OPERATORS},
    **{symbol: _equality(symbol) for symbol in _EQUALITY},
    **{f: _folded(f, handler) for f, handler in mathematics.PYTHONS.items()},
    **{f: _of_arrays(f, handler) for f, handler in mathematics.NUMPYS.items()},
    **{f: _reduction(own) for f, own in reductions.OF_NUMPY.items()},
    **mathematics.CASTS,
    **mathematics.INSTRUCTIONS,
    mistakes.refuse_result.__code__: _refuse_result,
    **vectors.HANDLERS,
    pow: lambda code, base, exponent: code.call(operator.pow, base, exponent),
    bool: _truth,
    operator.truth: _truth,
    operator.not_: _not,
    operator.is_: _is,
    operator.is_not: lambda code, one, other: _not(code, _is(code, one, other)),
    operator.contains: _contains,
    operator.getitem: sequences.get,
    operator.setitem: arrays.put,
    operator.matmul: _dot,
    min: _extreme(operator.lt),
    max: _extreme(operator.gt),
    sum: lambda code, values, start=0: _fold(code, values, start, operator.add),
    any: lambda code, values: _fold(code, values, False, reductions.either, until=True),
    all: lambda code, values: _fold(code, values, True, reductions.both, until=False),
    len: sequences.length,
    range: sequences.make_range,
    iter: sequences.iterate,
    zip: sequences.zipped,
    enumerate: sequences.enumerated,
    reversed: lambda code, values: sequences.iterate(code, sequences.Reversed(values)),
    slice: sequences.make_slice,
    operator.index: Code.index,
    str: _text,
    np.ndindex: lambda code, *sizes: sequences.iterate(
        code, sequences.Grid(sizes[0] if sizes and isinstance(sizes[0], tuple) else sizes)
    ),
    np.linalg.norm: _norm,
    np.dot: _dot,
    np.array_equal: mathematics.plain(reductions.array_equal),
    np.array: _copy,
    np.ndarray.sort: _sort,
    np.ndarray.fill: lambda code, array, value: arrays.store(
        code, array, code.call(np.positive, value)
    ),
    np.ndarray.reshape: arrays.reshaped,
    np.ndarray.ravel: lambda code, array: arrays.reshaped(code, array, arrays.size_of(code, array)),
}
TAKE_NONE = (*_EQUALITY, operator.is_, operator.is_not, operator.not_, operator.truth, bool)


def handler_of(code: Code, function: Value) -> Handler | None:
    key = function.__code__ if isinstance(function, FunctionType) else function
    if handler := HANDLERS.get(key) or (code.plan.for_host and vectors.ON_HOST.get(key)):
        return handler
    if isinstance(function, type) and issubclass(function, BaseException):
        return lambda code, text="": Raised(function, _text(code, text))
    if isinstance(function, type) and hasattr(function, "_fields"):
        return functools.partial(_record, function)
    return None


def cannot_call(function: Value) -> str:
    if not callable(function):
        return f"{described(function)} cannot be called"
    name = function.__name__
    title = f"np.{name}" if getattr(np, name, None) is function else name
    advice = _ADVICE.get(name.removesuffix("_like"), mistakes.WHAT_WORKS)
    return f"{title} cannot be used in a rule. {advice}"


def _record(kind: Any, code: Code, /, *values: Value, **keywords: Value) -> Value:
    try:
        return admitted(code, kind(*values, **keywords))
    except TypeError as error:
        raise Mistake(str(error)) from None
