"""Counter-based random numbers: each value is a hash of where it is drawn, so rows never interact.

The hash is SplitMix64 (Steele, Lea and Flood, 2014) on int64 with wrap-around.
`kernels/random.py` computes the same values in compiled code.
"""

import math
import secrets
from collections.abc import Sequence

import torch
from torch import Tensor

from vecmarl.core.errors import check_integer

GOLDEN = 0x9E3779B97F4A7C15 - 2**64
MIX_1 = 0xBF58476D1CE4E5B9 - 2**64
MIX_2 = 0x94D049BB133111EB - 2**64

Shape = int | Sequence[int]


def derive(key: Tensor, number: Tensor | int) -> Tensor:
    """The key of child `number` of `key`, which also serves as 64 random bits."""
    if not isinstance(number, int):
        return _opaque_child(key, number) if torch.compiler.is_compiling() else _child(key, number)
    if torch.compiler.is_compiling():
        return _opaque_child(key, key.new_full((), number))
    return _mixed(key + _wrapped((number + 1) * GOLDEN))


def _child(key: Tensor, number: Tensor) -> Tensor:
    return _mixed(key + (number + 1) * GOLDEN).contiguous()


def _mixed(bits: Tensor) -> Tensor:
    bits = (bits ^ _shifted(bits, 30)) * MIX_1
    bits = (bits ^ _shifted(bits, 27)) * MIX_2
    return bits ^ _shifted(bits, 31)


# Inductor must not see the hash. It folds constants and indices without wrapping, and its time
# grows eightfold with each hash that is applied to another.
_opaque_child = torch.library.custom_op("vecmarl::derive", _child, mutates_args=())
_opaque_child.register_fake(lambda key, number: (key + number).contiguous())


def to_uniform(bits: Tensor) -> Tensor:
    """float32 in [0, 1)."""
    return _shifted(bits, 40).to(torch.float32) * 2.0**-24


def to_integer(bits: Tensor, count: Tensor | int) -> Tensor:
    """int64 in `0..count-1`, for a count up to 2**31."""
    return (_shifted(bits, 32) * count) >> 32


def row_keys(seed: int | None, index: Tensor) -> Tensor:
    """The key of each environment. The seed is hashed first, so nearby seeds share nothing."""
    if seed is None:
        seed = secrets.randbits(64)
    seed = _wrapped(check_integer("seed", seed, -(2**63), 2**64 - 1))
    return derive(derive(torch.full_like(index, seed), 0), index)


def keys_of_seeds(seeds: Tensor) -> Tensor:
    """Keys that depend on each row's seed alone, and differ from all of `row_keys`."""
    return derive(derive(seeds, 0), -1)


def _shifted(bits: Tensor, count: int) -> Tensor:
    return (bits >> count) & ((1 << (64 - count)) - 1)


def _wrapped(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


class RandomStreams:
    """One independent stream for each environment. Every draw has the shape `[E, *shape]`.

    A row's values depend on its key and on how many draws came before, never on `E` or the device.
    Element `i` of draw `d` is `derive(derive(key, d), i)`.
    """

    def __init__(
        self,
        seed: int | None = None,
        n_envs: int = 1,
        first_env: int = 0,
        device: torch.device | str = "cpu",
    ) -> None:
        first_env = check_integer("first_env", first_env, 0, 2**62)
        index = torch.arange(check_integer("n_envs", n_envs, 1), device=device) + first_env
        self._keys = row_keys(seed, index)
        self._draws = 0

    def fork(self) -> "RandomStreams":
        """New streams for the price of one draw. Give them to a loop whose length varies."""
        return streams_of(self._next_keys())

    def uniform(
        self, shape: Shape = (), low: Tensor | float = 0.0, high: Tensor | float = 1.0
    ) -> Tensor:
        """float32 between `low` and `high`."""
        return to_uniform(self.bits(shape)) * (high - low) + low

    def integers(self, shape: Shape = (), low: Tensor | int = 0, high: Tensor | int = 2) -> Tensor:
        """int64 in `low..high-1`, a range of at most 2**31 values."""
        count = high - low
        if isinstance(count, int):
            check_integer("high - low", count, 1, 2**31)
        return to_integer(self.bits(shape), count) + low

    def normal(self, shape: Shape = ()) -> Tensor:
        """Standard normal float32, by Box and Muller's method on two parts of one hash."""
        bits = self.bits(shape)
        radius = torch.sqrt(-2.0 * torch.log1p(-to_uniform(bits)))
        return radius * torch.cos(2.0 * math.pi * to_uniform(bits << 24))

    def bits(self, shape: Shape = ()) -> Tensor:
        """int64, with all 64 bits random."""
        shape = (shape,) if isinstance(shape, int) else tuple(shape)
        keys = self._next_keys()
        elements = torch.arange(math.prod(shape), device=keys.device)
        return derive(keys[:, None], elements).reshape(len(keys), *shape)

    def _next_keys(self) -> Tensor:
        self._draws += 1
        return derive(self._keys, self._draws - 1)


def streams_of(keys: Tensor) -> RandomStreams:
    streams = RandomStreams.__new__(RandomStreams)
    streams._keys, streams._draws = keys, 0
    return streams
