"""The random streams for rules, bit for bit those of `core/streams.py`."""

import math
from operator import index
from typing import Any, Protocol

import numpy as np

from vecmarl.core.episodes import RESET
from vecmarl.core.kernels.linker import unchecked
from vecmarl.core.streams import GOLDEN, MIX_1, MIX_2

# A row's `_stream`. The key is derived at the first draw, so a rule that makes none pays nothing.
PURPOSE, DRAWS, KEY = range(3)
GIVEN = -1  # the purpose of a stream whose key is given
_MOST = 2**63 - 1


class Random(Protocol):
    """One row's stream, as a rule gets it. Each call is the next draw."""

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float: ...

    def integers(self, low: int, high: int | None = None) -> int: ...

    def normal(self, mean: float = 0.0, deviation: float = 1.0) -> float: ...

    def choice(self, values: Any) -> Any:
        """One item of an array, a tuple or a range, each as likely."""

    def shuffle(self, values: np.ndarray) -> None:
        """Puts an array's first axis in a random order, in place."""

    def bits(self) -> int:
        """64 bits. Element `i` of the same draw in tensor code is `derive(bits, i)`."""

    def fork(self) -> None:
        """Later draws of this call come from the streams of `RandomStreams.fork`."""


@unchecked
def derive(key: int, number: int) -> Any:
    """`streams.derive`. Unsigned, because signed overflow is undefined in compiled code."""
    bits = np.uint64(key) + np.uint64(np.int64(number) + 1) * np.uint64(np.int64(GOLDEN))
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(np.int64(MIX_1))
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(np.int64(MIX_2))
    return np.int64(bits ^ (bits >> np.uint64(31)))


def to_uniform(bits: Any, low: float, high: float) -> np.float32:
    """`RandomStreams.uniform`, in float32."""
    share = np.float32(np.int32(np.uint64(bits) >> np.uint64(40))) * np.float32(2.0**-24)
    return share * np.float32(high - low) + np.float32(low)


def to_normal(bits: int) -> np.float32:
    """`RandomStreams.normal`."""
    radius = np.sqrt(np.float32(-2) * np.log1p(-to_uniform(bits, 0, 1)))
    turn = to_uniform(np.int64(np.uint64(bits) << np.uint64(24)), 0, 1)
    return radius * np.cos(np.float32(2 * math.pi) * turn)


def to_integer(bits: int, count: int) -> Any:
    return (np.int64(np.uint64(bits) >> np.uint64(32)) * count) >> 32


def any_legal(bits: int, allowed: np.ndarray) -> int:
    """The place of one of the true flags, each as likely."""
    count = 0
    for choice in range(len(allowed)):
        count += allowed[choice]
    left, choice = to_integer(bits, count), 0
    for is_allowed in allowed[:-1]:  # with no branch, which would be mispredicted
        left -= is_allowed
        choice += left >= 0
    return choice


def open_stream(row: Any, purpose: int) -> None:
    row._stream[PURPOSE], row._stream[DRAWS] = purpose, 0


def _key(random: Any) -> int:
    """That of `episode.random` in the hook of the same name."""
    purpose = random._stream[PURPOSE]
    if purpose == GIVEN:
        return random._stream[KEY]
    key = derive(derive(random._key, random._episode), purpose)
    return key if purpose == RESET else derive(key, random.clock)


@unchecked
def bits(random: Any) -> int:
    """The next draw: 64 bits."""
    stream = random._stream
    if stream[DRAWS] == 0:
        stream[KEY] = _key(random)
    stream[DRAWS] += 1
    return derive(stream[KEY], stream[DRAWS] - 1)


def fork(random: Any) -> None:
    random._stream[KEY] = bits(random)
    open_stream(random, GIVEN)


def uniform(random: Any, low: float = 0.0, high: float = 1.0) -> float:
    return low + (high - low) * (np.int64(np.uint64(bits(random)) >> np.uint64(11)) * 2.0**-53)


def integers(random: Any, low: int, high: int | None = None) -> int:
    first, count = (0, low) if high is None else (low, high - low)
    if count < 1:
        raise ValueError(f"random.integers needs a high that is above low, got {first + count}")
    return first + _below(random, count)


@unchecked
def _below(random: Any, count: int) -> int:
    if index(count) <= 2**31:
        return to_integer(bits(random), count)
    while True:  # the last, short run of 63 bits would favour small numbers
        drawn = bits(random) & _MOST
        if drawn - drawn % count <= _MOST - (count - 1):
            return drawn % count


def choice(random: Any, values: Any) -> Any:
    if not len(values):
        raise ValueError("random.choice has nothing to choose from")
    return values[_below(random, len(values))]


def shuffle(random: Any, values: np.ndarray) -> None:
    for last in range(len(values) - 1, 0, -1):
        other = _below(random, last + 1)
        for part in np.ndindex(values.shape[1:]):
            one, two = (last,) + part, (other,) + part  # noqa: RUF005
            values[one], values[two] = values[two], values[one]


def normal(random: Any, mean: float = 0.0, deviation: float = 1.0) -> float:
    radius = math.sqrt(-2.0 * math.log1p(-uniform(random, 0.0, 1.0)))
    return mean + deviation * radius * math.cos(uniform(random, 0.0, 2.0 * math.pi))


METHODS: dict[str, Any] = {
    f.__name__: f for f in (bits, fork, uniform, integers, normal, choice, shuffle)
}
METHODS["random"] = uniform
