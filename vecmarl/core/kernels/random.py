"""The random streams for rules, bit for bit those of `core/streams.py`."""

import math
from typing import Any

import numpy as np

from vecmarl.core.episodes import RESET
from vecmarl.core.streams import GOLDEN, MIX_1, MIX_2

# A row's `_stream`. The key is derived at the first draw, so a rule that makes none pays nothing.
PURPOSE, DRAWS, KEY = range(3)
REPEAT = -1  # the purpose of a stream whose key is given


def derive(key: int, number: int) -> Any:
    """`streams.derive`. Unsigned, because signed overflow is undefined in compiled code."""
    bits = np.uint64(key) + np.uint64(np.int64(number) + 1) * np.uint64(np.int64(GOLDEN))
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(np.int64(MIX_1))
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(np.int64(MIX_2))
    return np.int64(bits ^ (bits >> np.uint64(31)))


def to_uniform(bits: Any, low: Any, high: Any) -> Any:
    """`RandomStreams.uniform`, in float32."""
    share = np.float32(np.int32(np.uint64(bits) >> np.uint64(40))) * np.float32(2.0**-24)
    return share * np.float32(high - low) + np.float32(low)


def to_normal(bits: int) -> Any:
    """`RandomStreams.normal`."""
    radius = np.sqrt(np.float32(-2) * np.log1p(-to_uniform(bits, 0, 1)))
    turn = to_uniform(np.int64(np.uint64(bits) << np.uint64(24)), 0, 1)
    return radius * np.cos(np.float32(2 * math.pi) * turn)


def to_integer(bits: int, count: Any) -> Any:
    return (np.int64(np.uint64(bits) >> np.uint64(32)) * count) >> 32


def key(random: Any) -> Any:
    """That of `episode.random` in the hook of the same name."""
    purpose = random._stream[PURPOSE]
    if purpose == REPEAT:
        return random._stream[KEY]
    key = derive(derive(random._key, random._episode), purpose)
    return key if purpose == RESET else derive(key, random.clock)


def bits(random: Any) -> Any:
    """The next draw: 64 bits."""
    stream = random._stream
    if stream[DRAWS] == 0:
        stream[KEY] = key(random)
    stream[DRAWS] += 1
    return derive(stream[KEY], stream[DRAWS] - 1)


def uniform(random: Any, low: float = 0.0, high: float = 1.0) -> Any:
    return low + (high - low) * (np.int64(np.uint64(bits(random)) >> np.uint64(11)) * 2.0**-53)


def integers(random: Any, low: int, high: Any = None) -> Any:
    first, count = (0, low) if high is None else (low, high - low)
    if count < 1:
        raise ValueError("random.integers needs a high that is above low")
    return first + to_integer(bits(random), count)


def normal(random: Any, mean: float = 0.0, deviation: float = 1.0) -> Any:
    radius = math.sqrt(-2.0 * math.log1p(-uniform(random, 0.0, 1.0)))
    return mean + deviation * radius * math.cos(uniform(random, 0.0, 2.0 * math.pi))


METHODS: dict[str, Any] = {f.__name__: f for f in (key, bits, uniform, integers, normal)}
METHODS["random"] = uniform
