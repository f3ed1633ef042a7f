"""Functions of whole arrays, as plain Python. Both engines run these, so that they sum alike."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

Values = Any  # one axis of numbers
METHODS = "sum prod mean var std min max argmin argmax any all dot clip".split()  # noqa: SIM905


def total(values: Values) -> Any:
    result = 0
    for value in values:
        result += value
    return result


def mean(values: Values) -> float:
    result = 0.0
    for value in values:
        result += value
    return result / len(values)


def variance(values: Values) -> float:
    centre, result = mean(values), 0.0
    for value in values:
        result += (value - centre) * (value - centre)
    return result / len(values)


def _place_of_extreme(values: Values, is_least: bool) -> int:
    """The first, or as in NumPy the first NaN."""
    if not len(values):
        raise ValueError("an empty array has no least or greatest value")
    found, best = 0, values[0]
    for place in range(1, len(values)):
        value = values[place]
        if best == best and not (value >= best if is_least else value <= best):
            found, best = place, value
    return found


def count_nonzero(values: Values) -> int:
    count = 0
    for value in values:
        count += value != 0
    return count


def norm(values: Values, order: Any) -> float:
    if order is not None and order not in (1, 2, math.inf):
        raise ValueError("in a rule, a norm's ord is 1, 2 or inf")
    result = 0.0
    for value in values:
        size = abs(float(value))
        if order == math.inf:
            result = np.maximum(result, size)
        else:
            result += size if order == 1 else size * size
    return np.sqrt(result) if order is None or order == 2 else result


def dot(one: Values, other: Values) -> Any:
    if len(one) != len(other):
        raise ValueError(f"vectors of {len(one)} and {len(other)} have no product")
    result = 0
    for left, right in zip(one, other):
        result += left * right
    return result


def array_equal(one: Any, other: Any) -> Any:
    return np.array(one).shape == np.array(other).shape and np.all(np.equal(one, other))


def all_close(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return np.all(np.isclose(a, b, rtol, atol))


def sort(values: Values) -> None:
    """Shell's method, with NaN last."""
    gap = len(values)
    while gap > 1:
        gap = gap // 3 + 1
        for last in range(gap, len(values)):
            value, place = values[last], last
            while place >= gap and value == value and not values[place - gap] <= value:
                values[place], place = values[place - gap], place - gap
            values[place] = value


OF_NUMPY: dict[Any, Any] = {
    np.sum: total,
    np.prod: math.prod,
    np.mean: mean,
    np.var: variance,
    np.std: lambda values: np.sqrt(variance(values)),
    np.argmin: lambda values: _place_of_extreme(values, True),
    np.argmax: lambda values: _place_of_extreme(values, False),
    **dict.fromkeys((np.min, np.amin), lambda values: values[_place_of_extreme(values, True)]),
    **dict.fromkeys((np.max, np.amax), lambda values: values[_place_of_extreme(values, False)]),
    np.any: lambda values: count_nonzero(values) > 0,
    np.all: lambda values: count_nonzero(values) == len(values),
    np.count_nonzero: count_nonzero,
}

# The steps of Python's own reductions, for the compiler.


def items(values: Any) -> Iterator[Any]:
    for value in values:  # noqa: UP028
        yield value


def same(value: Any) -> Any:
    return value


def either(found: bool, value: Any) -> bool:
    return found or bool(value)


def both(found: bool, value: Any) -> bool:
    return found and bool(value)


def holds(values: Any, wanted: Any) -> bool:
    return any(value == wanted for value in values)


def place_in(values: Any, wanted: Any) -> int:
    for place, value in enumerate(values):
        if value == wanted:
            return place
    raise ValueError("the value is not in the tuple")


def better(manner: tuple[Any, Any], best: Any, value: Any) -> tuple[Any, Any]:
    """The rank and the value of the better one, by a comparison and a key."""
    is_before, key = manner
    rank = value if key is None else key(value)
    if best is None or is_before(rank, best[0]):
        return rank, value
    return best[0], best[1]


def best_of(best: Any, default: tuple[Any, ...]) -> Any:
    if best is not None:
        return best[1]
    if not default:
        raise ValueError("there is no least or greatest of no values: give default=")
    return default[0]
