"""What compiled rules need and no instruction does, as plain Python that is compiled with them."""

import math
import sys
from operator import index
from typing import Any

import numpy as np

from vecmarl.core.kernels.linker import unchecked

Real = Any
_LARGEST = sys.float_info.max
Span = tuple[int, tuple[int, ...], tuple[int, ...]]  # an array's address, shape and strides


def fused_multiply_add(x: float, y: float, z: float) -> float:
    raise NotImplementedError("the compiler has this")


def exponent_of(x: float) -> float:
    raise NotImplementedError("the compiler has this")


# Shapes


@unchecked
def span(start: Any, stop: Any, step: Any, size: int) -> tuple[int, int, int]:
    """A slice's first place, count and step."""
    step = 1 if step is None else step
    low, high = (0, size) if step > 0 else (-1, size - 1)
    first, last = (low, high) if step > 0 else (high, low)
    if start is not None:
        first = min(max(start + size if start < 0 else start, low), high)
    if stop is not None:
        last = min(max(stop + size if stop < 0 else stop, low), high)
    return first, max(count_of(first, last, step), 0), step


def count_of(start: int, stop: int, step: int) -> int:
    if step == 0:
        raise ValueError("a step cannot be 0")
    return stop - start if step == 1 else -((start - stop) // step)


def broadcast(one: int, other: int) -> int:
    if one != other and one != 1 and other != 1:
        raise ValueError(f"arrays of {one} and {other} do not fit together")
    return other if one == 1 else one


def require_fit(size: int, room: int) -> None:
    if size != room and size != 1:
        raise ValueError(f"{size} values do not fit in {room} places")


def require_shape(shape: tuple[int, ...], room: tuple[int, ...]) -> None:
    if shape != room:
        raise ValueError("the shapes differ. To fill a field, use row.NAME[:] = ...")


def require_size(size: int, shape: tuple[int, ...], n_unknown: int) -> None:
    if prod(shape) != size or min(shape) < 0 or n_unknown > 1:
        raise ValueError(f"an array of {size} cannot take that shape")


@unchecked
def lead(target: Span, source: Span, is_aligned: bool) -> int:
    """How far the source lies ahead of the target, if they overlap."""
    (first, last), (other_first, other_last) = _extent(target), _extent(source)
    if last < other_first or other_last < first or 0 in target[1]:
        return 0
    distance, strides = source[0] - target[0], target[2]
    is_ordered = strides[-1] > 0
    for axis in range(1, len(strides)):
        is_ordered &= strides[axis - 1] > strides[axis]
    if not (is_aligned and source[1:] == target[1:] and (is_ordered or distance == 0)):
        _refuse_overlap()
    return distance


def goes_backwards(leads: tuple[int, ...]) -> bool:
    if min(leads) < 0 < max(leads):
        _refuse_overlap()
    return min(leads) < 0


def _refuse_overlap() -> None:
    raise ValueError("this reads what it has already replaced: store it in a Scratch field first")


def _extent(array: Span) -> tuple[int, int]:
    first = last = array[0]
    for size, stride in zip(array[1], array[2]):
        first, last = first + min((size - 1) * stride, 0), last + max((size - 1) * stride, 0)
    return first, last


# Python's operators


def real_divmod(x: float, y: float) -> tuple[float, float]:
    """The remainder has the sign of `y`, and the quotient is the whole number that goes with it."""
    rest = math.fmod(x, y)
    quotient = (x - rest) / y
    if rest and (rest < 0) != (y < 0):
        rest, quotient = rest + y, quotient - 1
    whole = np.floor(quotient)
    whole += quotient - whole > 0.5
    if not (quotient and y):  # a zero has its sign, and NumPy divides by zero
        whole = math.copysign(0.0, x / y) if y else x / y
    return whole, rest or math.copysign(0.0, y)


def whole_power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError(f"{base} ** {exponent} is no whole number: make the base real, as in 10.0")
    result = 1
    while exponent:
        result *= base if exponent & 1 else 1
        exponent >>= 1
        base *= base if exponent else 1
    return result


def any_power(base: int, exponent: int) -> float:
    return float(base) ** exponent if exponent < 0 else whole_power(base, exponent)


def rounded(x: float, digits: int) -> float:
    if not 0 <= digits <= 22:
        raise ValueError(f"round can keep 0 to 22 digits, not {digits}")
    scale = 10.0 ** index(digits)
    if not abs(scaled := x * scale) < 2.0**53:
        return x
    nearest, error = np.rint(scaled), fused_multiply_add(x, scale, -scaled)
    if abs(scaled - nearest) == 0.5 and error:  # the tie was made by rounding
        nearest = scaled + math.copysign(0.5, error)
    return math.copysign(nearest / scale, x)


def rounded_whole(number: int, digits: int) -> int:
    if index(digits) < 0:
        raise ValueError(f"a whole number cannot be rounded to {digits} digits: use //")
    return +number


# `math`


def hypot(*numbers: float) -> float:
    squared = sum(number * number for number in numbers)
    if 1e-280 < squared < 1e280:
        return math.sqrt(squared)
    total = 0.0
    for number in numbers:  # slower, but the squares are out of range
        total = np.hypot(total, number)
    return total


def dist(p: Any, q: Any) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    squared = total = 0.0
    for one, other in zip(p, q):
        squared += (float(one) - other) * (float(one) - other)
    if 1e-280 < squared < 1e280:
        return math.sqrt(squared)
    for one, other in zip(p, q):
        total = np.hypot(total, float(one) - other)
    return total


def degrees(x: Real) -> Real:
    return x * (180 / math.pi)


def radians(x: Real) -> Real:
    return x * (math.pi / 180)


def isclose(a: Real, b: Real, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    a, b = float(a), float(b)
    is_near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return a == b or (is_near and math.isfinite(a) and math.isfinite(b))


def gcd(one: int, other: int) -> int:
    one, other = abs(index(one)), abs(index(other))
    while other:
        one, other = other, one % other
    return one


def lcm(one: int, other: int) -> int:
    return abs(one // (gcd(one, other) or 1) * other)


def isqrt(number: int) -> int:
    root = int(math.sqrt(index(number)))
    return root - (root * root > number)


def comb(n: int, k: int) -> int:
    if index(min(n, k)) < 0:
        raise ValueError("math.comb takes no negative number")
    result = int(k <= n)
    for taken in range(min(k, n - k)):
        result = result * (n - taken) // (taken + 1)
    return result


def factorial(n: int) -> int:
    if n < 0:
        raise ValueError("math.factorial takes no negative number")
    return prod(range(1, n + 1))


def prod(values: Any) -> Any:
    result = 1
    for value in values:
        result *= value
    return result


def modf(x: Real) -> tuple[float, float]:
    whole = np.trunc(float(x))
    return math.copysign(0.0 if x == whole else x - whole, x), whole


def frexp(x: Real) -> tuple[float, int]:
    exponent = int(exponent_of(float(x))) + 1 if x and math.isfinite(x) else 0
    return math.ldexp(x, -exponent), exponent


OF_MATH = ("dist", "isclose", "gcd", "lcm", "isqrt", "comb", "factorial", "prod", "modf", "frexp")

# NumPy, where each argument is of the same kind


def minimum(one: Real, other: Real) -> Real:
    return one if (one < other) | (one != one) else other


def maximum(one: Real, other: Real) -> Real:
    return one if (one > other) | (one != one) else other


def fmin(one: Real, other: Real) -> Real:
    return one if (one < other) | (other != other) else other


def fmax(one: Real, other: Real) -> Real:
    return one if (one > other) | (other != other) else other


def sign(x: Real) -> Real:
    return (x > 0) - (x < 0) if x == x else x


def square(x: Real) -> Real:
    return x * x


def conjugate(x: Real) -> Real:
    return x


def whole_fmod(one: int, other: int) -> int:
    return sign(one) * (abs(one) % abs(other))


def signbit(x: Real) -> bool:
    return math.copysign(1, x) < 0


def heaviside(x: Real, at_zero: Real) -> Real:
    return at_zero if x == 0 else float(x > 0) if x == x else x


def logaddexp(one: Real, other: Real) -> Real:
    return maximum(one, other) + np.log1p(np.exp(-abs(one - other) if one != other else 0.0))


def logaddexp2(one: Real, other: Real) -> Real:
    gap = -abs(one - other) if one != other else 0.0
    return maximum(one, other) + np.log1p(np.exp2(gap)) / math.log(2)


def sinc(x: Real) -> Real:
    return np.sin(math.pi * x) / (math.pi * x) if x else 1.0


deg2rad, rad2deg = radians, degrees
OF_NUMPY = ("minimum", "maximum", "fmin", "fmax", "sign", "square", "conjugate", "gcd", "lcm")
OF_REALS = ["signbit", "heaviside", "logaddexp", "logaddexp2", "sinc", "modf", "frexp"]
OF_REALS += ["spacing", "degrees", "radians", "deg2rad", "rad2deg"]


KEEP_FLAGS = (np.multiply, np.minimum, np.maximum, np.fmin, np.fmax, np.absolute)


def nan_to_num(x: Real) -> Real:
    return clip(x, -_LARGEST, _LARGEST) if x == x else 0.0


def spacing(x: Real) -> Real:
    return np.nextafter(x, -math.inf if x < 0 else math.inf) - x


def clip(a: Real, a_min: Real = None, a_max: Real = None) -> Real:
    a = +a if a_min is None else np.maximum(a, a_min)
    return a if a_max is None else np.minimum(a, a_max)


def is_close_in_numpy(a: Real, b: Real, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    a, b = float(a), float(b)
    return a == b or (math.isfinite(b) and abs(a - b) <= atol + rtol * abs(b))


@unchecked
def rounded_by_scaling(x: float, decimals: int) -> float:
    scale = 10.0 ** abs(index(decimals))
    return np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale
