"""The functions of numbers in `math` and NumPy. Those of NumPy take arrays too, and give NaN."""

import math
import operator
from typing import Any

import numpy as np

from vecmarl.core.kernels import formulas, mistakes
from vecmarl.core.kernels.compiler import scalars
from vecmarl.core.kernels.compiler.code import Code
from vecmarl.core.kernels.compiler.scalars import OPERATORS, Handler, common_kind, to_real
from vecmarl.core.kernels.compiler.values import FLAG, FLOATS, Mistake, Number, Value, kind_of

# The C library's names. NumPy has `arcsin` for `asin`, and so on.
_SHARED = "sin cos tan sinh cosh tanh asin acos atan atan2 asinh acosh atanh exp exp2 expm1 log2"
_SHARED += " log10 log1p sqrt cbrt fabs copysign nextafter"
UFUNCS: dict[Any, Any] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    abs: np.absolute,
}


def plain(function: Any) -> Handler:
    """One that is written in Python."""
    return lambda code, /, *values, **keywords: code.call(function, *values, **keywords)


def _of_math(name: str) -> Handler:
    def handler(code: Code, *numbers: Value) -> Value:
        if len(numbers) != 1 + (name in ("atan2", "copysign", "nextafter", "pow", "fmod")):
            raise Mistake(f"math.{name} cannot take {len(numbers)} numbers")
        return scalars.function(code, name, *[to_real(code, number) for number in numbers])

    return handler


def _of_reals(function: Any) -> Handler:
    return lambda code, *numbers: code.call(function, *[to_real(code, n) for n in numbers])


def _rounding(name: str, is_whole: bool) -> Handler:
    def handler(code: Code, number: Value) -> Value:
        if kind_of(number) not in FLOATS:
            return scalars.positive(code, number)
        with code.unchecked():
            rounded = scalars.function(code, name, number)
        return scalars.to_whole(code, rounded) if is_whole else rounded

    return handler


def _log(code: Code, number: Value, base: Value = None) -> Value:
    natural = _of_math("log")(code, number)
    return natural if base is None else scalars.divide(code, natural, _log(code, base))


def _round(code: Code, number: Value, ndigits: Value = None) -> Value:
    if ndigits is None:
        return _rounding("rint", is_whole=True)(code, number)
    if kind_of(number) not in FLOATS:
        return code.call(formulas.rounded_whole, number, ndigits)
    return code.call(formulas.rounded, to_real(code, number), ndigits)


def _is_infinite(code: Code, number: Value) -> Value:
    return OPERATORS[operator.eq](code, scalars.absolute(code, to_real(code, number)), math.inf)


_TESTS: dict[str, Handler] = {
    "isnan": lambda code, number: Number(FLAG, scalars.is_nan(code, number)),
    "isfinite": lambda code, number: Number(FLAG, scalars.is_finite(code, number)),
    "isinf": _is_infinite,
}
_MATH: dict[str, Handler] = {
    **{name: _of_math(name) for name in f"{_SHARED} pow fmod erf erfc lgamma".split()},
    **{name: _rounding(name, is_whole=True) for name in ("floor", "ceil", "trunc")},
    **_TESTS,
    "log": _log,
    "ldexp": scalars.ldexp,
    "gamma": _of_math("tgamma"),
    "hypot": _of_reals(formulas.hypot),
    "degrees": _of_reals(formulas.degrees),
    "radians": _of_reals(formulas.radians),
    **{name: plain(getattr(formulas, name)) for name in formulas.OF_MATH},
}
# Each gives what Python's does, so with constants Python's own is called.
PYTHONS: dict[Any, Handler] = {
    **{getattr(math, name): handler for name, handler in _MATH.items() if hasattr(math, name)},
    round: _round,
    divmod: scalars.divide_whole,
    int: scalars.to_whole,
    float: to_real,
}


def _quietly(handler: Handler, is_real: bool = False) -> Handler:
    """NumPy's form of it: where real numbers go wrong, it gives NaN or infinity."""

    def quiet(code: Code, /, *numbers: Value, **keywords: Value) -> Value:
        if is_real:
            kind = scalars.real_kind(*numbers)
            numbers = tuple(Number(kind, code.machine(number, kind)) for number in numbers)
        if (kind := common_kind(*numbers)) not in FLOATS:
            return handler(code, *[scalars.positive(code, n) for n in numbers], **keywords)
        with code.unchecked():
            result = handler(code, *[Number(kind, code.machine(n, kind)) for n in numbers])
        is_plain = isinstance(result, tuple) or kind_of(result) is FLAG
        return result if is_plain else Number(kind, code.machine(result, kind))

    return quiet


def _of_library(name: str) -> Handler:
    return _quietly(lambda code, *numbers: scalars.function(code, name, *numbers), is_real=True)


def _invert(code: Code, number: Value) -> Value:
    return code.call(operator.not_ if kind_of(number) is FLAG else operator.invert, number)


def _power(code: Code, base: Value, exponent: Value) -> Value:
    if common_kind(base, exponent) not in FLOATS:
        return code.call(formulas.whole_power, base, exponent)
    return _of_library("pow")(code, base, exponent)


def _float_power(code: Code, base: Value, exponent: Value) -> Value:
    return _power(code, to_real(code, base), exponent)


def _fmod(code: Code, one: Value, other: Value) -> Value:
    if common_kind(one, other) not in FLOATS:
        return code.call(formulas.whole_fmod, one, other)
    return _of_library("fmod")(code, one, other)


def _ldexp_quietly(code: Code, number: Value, exponent: Value) -> Value:
    with code.unchecked():
        return scalars.ldexp(code, number, exponent)


def _reciprocal(code: Code, number: Value) -> Value:
    if kind_of(number) not in FLOATS:
        raise Mistake("np.reciprocal of a whole number is 0: write 1 / x")
    return code.call(np.divide, True, number)


def _nan_to_num(code: Code, number: Value) -> Value:
    is_real = kind_of(number) in FLOATS
    return code.call(formulas.nan_to_num if is_real else operator.pos, number)


def _logical(symbol: Any) -> Handler:
    return lambda code, *numbers: code.call(symbol, *[code.call(bool, n) for n in numbers])


def _where(code: Code, condition: Value, chosen: Value, other: Value) -> Value:
    return code.pick(code.call(bool, condition), (other, chosen))


def _round_as_numpy(code: Code, number: Value, decimals: Value = 0) -> Value:
    if kind_of(number) not in FLOATS:
        return code.call(formulas.rounded_whole, number, decimals)
    if decimals == 0:
        return code.call(np.rint, number)
    return code.call(formulas.rounded_by_scaling, to_real(code, number), decimals)


def _of_flags(ufunc: Any, handler: Handler) -> Handler:
    """NumPy makes a flag of flags alone."""

    def logic(code: Code, *numbers: Value) -> Value:
        result = handler(code, *numbers)
        if any(kind_of(number) is not FLAG for number in numbers):
            return result
        if ufunc is np.add:
            raise Mistake(mistakes.SUM_OF_FLAGS)
        return code.call(bool, result)

    return logic


def _numpy_name(name: str) -> str:
    return "arc" + name[1:] if name[0] == "a" else name


NUMPYS: dict[Any, Handler] = {
    **{getattr(np, _numpy_name(name)): _of_library(name) for name in _SHARED.split()},
    **{getattr(np, name): _of_library(name) for name in ("log", "hypot", "rint")},
    **{getattr(np, n): _rounding(n, is_whole=False) for n in ("floor", "ceil", "trunc")},
    **{getattr(np, name): handler for name, handler in _TESTS.items()},
    **{ufunc: _quietly(OPERATORS[symbol]) for symbol, ufunc in UFUNCS.items()},
    **{UFUNCS[symbol]: OPERATORS[symbol] for symbol in (operator.and_, operator.or_, operator.xor)},
    **{getattr(np, n): _quietly(plain(getattr(formulas, n))) for n in formulas.OF_NUMPY},
    **{getattr(np, n): _quietly(plain(getattr(formulas, n)), True) for n in formulas.OF_REALS},
    np.divide: _quietly(scalars.divide, is_real=True),
    np.divmod: _quietly(scalars.divide_whole),
    np.power: _power,
    np.float_power: _float_power,
    np.fmod: _fmod,
    np.ldexp: _ldexp_quietly,
    np.reciprocal: _reciprocal,
    np.invert: _invert,
    np.logical_not: _logical(operator.not_),
    np.logical_and: _logical(operator.and_),
    np.logical_or: _logical(operator.or_),
    np.logical_xor: _logical(operator.xor),
    np.where: _where,
    np.clip: plain(formulas.clip),
    np.nan_to_num: _nan_to_num,
    np.isclose: plain(formulas.is_close_in_numpy),
    np.round: _round_as_numpy,
    np.around: _round_as_numpy,
}
NUMPYS.update({ufunc: _of_flags(ufunc, NUMPYS[ufunc]) for ufunc in (np.add, *formulas.KEEP_FLAGS)})
CASTS: dict[Any, Handler] = {
    kind: scalars.cast(np.dtype(kind).name)
    for kind in [np.dtype(letter).type for letter in "?bBhHiIlLqQfd"]
}
INSTRUCTIONS = {
    formulas.fused_multiply_add.__code__: _of_library("fma"),
    formulas.exponent_of.__code__: _of_library("logb"),
}
