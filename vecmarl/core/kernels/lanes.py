"""Optional helpers for speed, in their scalar forms. Compiled, `compiler/vectors.py` has them.

`Lanes` are `WIDTH` float32 values that act as one number. Arithmetic, `<`, `>`, `>=`, `&` and `|`
work lane by lane, and a plain number stands for that value in every lane. Arrays are contiguous,
and are indexed as if flat. Compiled code checks no bounds here.
"""

from typing import Any

import numpy as np

from vecmarl.core.kernels.numbers import Lane

Lanes = Any
Flags = Any
Array = np.ndarray


class _Width(int):
    """Unlike a plain 1, a target can tell it from other constants."""


WIDTH = _Width(1)


def broadcast(number: Any) -> Lanes:
    return Lane(number)


def ramp() -> Lanes:
    """0, 1, 2 and so on."""
    return Lane(0)


def floor(value: Lanes) -> Lanes:
    return Lane(np.floor(value))


def absolute(value: Lanes) -> Lanes:
    return abs(value)


def square_root(value: Lanes) -> Lanes:
    return Lane(np.sqrt(value))


def where(flags: Flags, chosen: Lanes, other: Lanes) -> Lanes:
    return Lane(chosen if flags else other)


def bits_of(flags: Flags) -> int:
    """Bit `k` is set if lane `k` is true."""
    return int(flags)


def lane_of(vector: Lanes, lane: int) -> Any:
    return np.float32(vector)


def gather(array: Array, start: int, offsets: Lanes) -> Lanes:
    return Lane(array.flat[start + int(offsets)])


def store(array: Array, start: int, count: int, columns: tuple[Any, ...]) -> None:
    """Writes `count` rows of one, two or four `Lanes` to float32, or of `Flags` to bool."""
    for place, value in enumerate(columns):
        array.flat[start + place] = value


def copy_values(target: Array, source: Array, count: int) -> None:
    """For arrays of one type. With a constant `count` it is a few instructions."""
    for index in range(count):
        target.flat[index] = source.flat[index]


def prefetch(array: Array, index: int) -> None:
    """Starts to fetch memory that will be needed. Out of bounds, it does no harm."""


def prefetch_range(array: Array, stop: int) -> None:
    """`prefetch` of the entries below `stop`."""


def upcoming(row: Any, distance: int) -> Any:
    """The row so many numbers later. There may be none, so it serves only to prefetch from."""
    return row


def trailing_zeros(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def count_ones(bits: int) -> int:
    return bits.bit_count()


# The rest are written once for any width.


def minimum(left: Lanes, right: Lanes) -> Lanes:
    """`right` where either is NaN."""
    return where(broadcast(left) < right, left, right)


def total_of(vector: Lanes) -> Any:
    total = lane_of(vector, 0)
    for lane in range(1, WIDTH):
        total += lane_of(vector, lane)
    return total


def load(array: Array, start: int, stride: int, count: int) -> Lanes:
    """`count` entries from `start` on. The last one fills any spare lanes."""
    if count == WIDTH:  # constant offsets compile to plain loads
        return gather(array, start, ramp() * stride)
    return gather(array, start, minimum(ramp(), count - 1) * stride)


def count_true(flags: Array) -> int:
    total = 0
    for first in range(0, len(flags), WIDTH):
        count = min(WIDTH, len(flags) - first)
        total += count_ones(bits_of(load(flags, first, 1, count) > 0) & ((1 << count) - 1))
    return total


def count_up_to(values: Array, first: int, count: int, limit: Any) -> int:
    """How many of the sorted `values[first : first + count]` are at most `limit`."""
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        if values[first + middle] <= limit:
            low = middle + 1
        else:
            high = middle
    return low
