"""Every function and attribute that a rule may use beside its own, and what to say of the rest."""

import functools
import operator
import re
from dataclasses import replace
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from vecmarl.core.kernels import mistakes, reductions
from vecmarl.core.kernels.compiler import (
    arrays,
    holders,
    mathematics,
    mixed,
    operators,
    sequences,
    stores,
    vectors,
)
from vecmarl.core.kernels.compiler.code import Code
from vecmarl.core.kernels.compiler.operators import admitted, present, text, truth
from vecmarl.core.kernels.compiler.scalars import Handler
from vecmarl.core.kernels.compiler.values import (
    Array,
    Generator,
    Holder,
    Listed,
    Member,
    Method,
    Mistake,
    Raised,
    Value,
    View,
    described,
    is_number,
    mapped,
)
from vecmarl.core.kernels.linker import Refused
from vecmarl.core.kernels.numbers import limits_of

_MAKERS = "zeros ones empty full arange linspace eye concatenate stack append argsort cumsum"
_MAKERS += " list dict set"
_ADVICE = {
    **dict.fromkeys(_MAKERS.split(), "It takes memory: declare a Scratch field, and fill that"),
    **dict.fromkeys(("sort", "sorted"), "Copy into a Scratch field, and call its .sort()"),
    **dict.fromkeys(("nonzero", "argwhere", "flatnonzero"), "To find places, use a loop"),
    "array": "Give it a tuple alone, which needs no dtype",
    "print": "Print under engine='python'",
}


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
                best = code.pick(truth(code, code.call(symbol, value, best)), (best, value))
            return best
        found = _fold(code, values, None, Method(reductions.better, (symbol, key)))
        return code.call(reductions.best_of, found, tuple(more.values()))

    return handler


def _of_arrays(function: Any, handler: Handler) -> Handler:
    """Of numbers, or of each element."""

    def broadcasting(code: Code, /, *values: Value, **keywords: Value) -> Value:
        if isinstance(function, np.ufunc) and (keywords or len(values) != function.nin):
            raise Mistake(f"np.{function.__name__} takes {function.nin} arguments, and no more")
        if function is np.where and len(values) == 1:
            raise Mistake("np.where of flags alone takes memory: to find places, use a loop")
        if not any(isinstance(value, (Array, tuple)) for value in (*values, *keywords.values())):
            return handler(code, *values, **keywords)
        if keywords or getattr(function, "nout", 1) > 1:
            raise Mistake(f"of arrays, np.{function.__name__} takes no keyword and has one result")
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


def _tuple(code: Code, values: Value) -> Value:
    if not isinstance(values, tuple):
        raise Mistake("a tuple's length must be known. Unpack the array, as in y, x = row.cell")
    return tuple(values)


def _ravel(code: Code, array: Value) -> Value:
    """NumPy's is a view if it can be, and else a copy."""
    flat = arrays.flat(code, array)
    return flat if isinstance(flat, View) and flat.is_contiguous is True else _copy(code, flat)


def _refuse_result(code: Code, rule: Value, result: Value) -> None:
    raise Mistake(*mistakes.result_of(rule))


_METHODS: dict[str, Any] = {
    **{name: getattr(np, name) for name in reductions.METHODS},
    "copy": np.array,
    **{n: getattr(np.ndarray, n) for n in ("sort", "fill", "reshape", "ravel", "flatten")},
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
    if isinstance(owner, tuple) and name == "index":
        return Method(reductions.place_in, owner)
    if isinstance(owner, Member) and name == "value":
        return code.pick(owner.place, [admitted(code, member.value) for member in owner.kind])
    if is_number(owner) and name == "value":  # of an IntEnum
        return code.index(owner)
    # The linker has put into a module only what it has hashed.
    is_member = isinstance(owner, type) and name in getattr(owner, "__members__", ())
    if isinstance(owner, ModuleType) or is_member:
        return admitted(code, getattr(owner, name, Refused(f"there is no {name!r} here")))
    if isinstance(owner, (Listed, str)):
        raise Mistake(mistakes.ALLOCATES)
    raise Mistake(f"{described(owner)} has no {name!r} that a rule can use")


HANDLERS: dict[Any, Handler] = {
    **operators.HANDLERS,
    **operators.OF_ANYTHING,
    **{f: _of_arrays(f, handler) for f, handler in mathematics.NUMPYS.items()},
    **{f: _reduction(own) for f, own in reductions.OF_NUMPY.items()},
    **mathematics.CASTS,
    **mathematics.INSTRUCTIONS,
    mistakes.refuse_result.__code__: _refuse_result,
    **vectors.HANDLERS,
    operator.getitem: sequences.get,
    operator.setitem: stores.put,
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
    tuple: _tuple,
    np.ndindex: lambda code, *sizes: sequences.iterate(
        code, sequences.Grid(sizes[0] if sizes and isinstance(sizes[0], tuple) else sizes)
    ),
    np.linalg.norm: _norm,
    np.dot: _dot,
    np.array_equal: mathematics.plain(reductions.array_equal),
    np.array: _copy,
    np.ndarray.sort: _sort,
    np.ndarray.fill: lambda code, array, value: stores.store(
        code, array, code.call(np.positive, value)
    ),
    np.ndarray.reshape: arrays.reshaped,
    np.ndarray.ravel: _ravel,
    np.ndarray.flatten: lambda code, array: _copy(code, arrays.flat(code, array)),
    np.allclose: mathematics.plain(reductions.all_close),
    np.iinfo: lambda code, kind: limits_of(np.iinfo, kind),
    np.finfo: lambda code, kind: limits_of(np.finfo, kind),
}


def handler_of(code: Code, function: Value) -> Handler | None:
    key = function.__code__ if isinstance(function, FunctionType) else function
    if handler := HANDLERS.get(key) or (code.plan.for_host and vectors.ON_HOST.get(key)):
        return handler
    if isinstance(function, type) and issubclass(function, BaseException):
        return lambda code, cause="": Raised(function, text(code, cause))
    if isinstance(function, type) and hasattr(function, "_fields"):
        return functools.partial(_record, function)
    return None


def apply(code: Code, function: Any, handler: Handler, values: Value, keywords: Any) -> Value:
    if function in (operator.getitem, operator.setitem):
        values = values[0], mapped(functools.partial(present, code), values[1]), *values[2:]
    if not (function in operators.OF_ANYTHING or hasattr(function, "_fields")):
        values = [present(code, value) for value in values]
    try:
        return mixed.applied(code, function, handler, values, keywords)
    except TypeError as error:  # of a call that does not fit the handler's own parameters
        if not re.search(r"\(\) (missing|takes|got)", str(error)):
            raise
    advice = _ADVICE.get(function.__name__, mistakes.WHAT_WORKS)
    raise Mistake(f"{function.__name__} cannot take these arguments in a rule. {advice}")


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
