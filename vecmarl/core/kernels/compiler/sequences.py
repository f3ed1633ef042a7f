"""What can be looped over. Each has a length, and an item at any place."""

import functools
import operator
from dataclasses import dataclass

from vecmarl.core.kernels import formulas
from vecmarl.core.kernels.compiler import arrays
from vecmarl.core.kernels.compiler.code import I64, Code
from vecmarl.core.kernels.compiler.values import (
    ADDRESS,
    MACHINE,
    UNKNOWN,
    WHOLE,
    Array,
    Composite,
    Generator,
    Listed,
    Mistake,
    Number,
    Slice,
    Value,
    described,
    is_constant,
    is_number,
    parts_of,
)


@dataclass(frozen=True, eq=False)
class Range(Composite):
    start: Value
    step: Value
    count: Value


@dataclass(frozen=True, eq=False)
class Zipped(Composite):
    """Each iterator of it gives one part of an item."""

    parts: tuple["Iterator", ...]


@dataclass(frozen=True, eq=False)
class Reversed(Composite):
    sequence: Value


@dataclass(frozen=True, eq=False)
class Grid(Composite):
    """`np.ndindex`."""

    shape: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Iterator(Composite):
    """`counter` is the address of the next place."""

    sequence: Value
    counter: Number


def make_range(code: Code, *bounds: Value) -> Range:
    if not 1 <= len(bounds) <= 3:
        raise Mistake("range takes one to three whole numbers")
    wholes = [code.index(bound) for bound in bounds]
    start, stop, step = (0, *wholes, 1) if len(wholes) == 1 else (*wholes, 1)[:3]
    count = stop if (start, step) == (0, 1) else code.call(formulas.count_of, start, stop, step)
    return Range(start, step, count)


def make_slice(code: Code, *bounds: Value) -> Slice:
    wholes = [None if bound is None else code.index(bound) for bound in bounds]
    return Slice(None, *wholes) if len(wholes) == 1 else Slice(*wholes)


def _length(code: Code, sequence: Value) -> Value:
    """That of a range may be negative."""
    if isinstance(sequence, (tuple, Array)):
        return len(sequence) if isinstance(sequence, tuple) else sequence.shape[0]
    if isinstance(sequence, (Range, Reversed)):
        return sequence.count if isinstance(sequence, Range) else _length(code, sequence.sequence)
    if isinstance(sequence, Grid):
        return functools.reduce(code.times, [code.call(max, n, 0) for n in sequence.shape], 1)
    if isinstance(sequence, Generator):
        raise Mistake("a generator can only be given to sum, min, max, any or all: write a loop")
    advice = ": give range(n)" if is_number(sequence) else ""
    raise Mistake(f"{described(sequence)} has no length and no items{advice}")


def length(code: Code, sequence: Value) -> Value:
    count = _length(code, sequence)
    return code.call(max, count, 0) if isinstance(sequence, Range) else count


def _item(code: Code, sequence: Value, place: Value) -> Value:
    if isinstance(sequence, tuple):
        return code.pick(place, sequence) if sequence else UNKNOWN
    if isinstance(sequence, Range):
        return code.add(sequence.start, code.times(place, sequence.step))
    if isinstance(sequence, Reversed):
        inner = sequence.sequence
        return _item(code, inner, code.from_the_end(place, _length(code, inner)))
    if isinstance(sequence, Grid):
        return arrays.places_of(code, place, sequence.shape)
    return arrays.item(code, sequence, place)


def get(code: Code, sequence: Value, index: Value) -> Value:
    if isinstance(sequence, Array):
        return arrays.get(code, sequence, index)
    if isinstance(sequence, tuple) and isinstance(index, Slice):
        if not all(bound is None or isinstance(bound, int) for bound in parts_of(index)):
            raise Mistake("a slice of a tuple needs constant bounds: use an array")
        return (Listed if type(sequence) is Listed else tuple)(sequence[slice(*parts_of(index))])
    if not isinstance(sequence, (tuple, Range)):
        raise Mistake(f"{described(sequence)} cannot be indexed")
    place = arrays.position(code, index, length(code, sequence), described(sequence))
    if is_constant(place) and isinstance(sequence, tuple) and not 0 <= place < len(sequence):
        code.fail(IndexError, f"index {index} is out of bounds for {described(sequence)}")
    return _item(code, sequence, place)


def iterate(code: Code, sequence: Value) -> Value:
    if isinstance(sequence, (Iterator, Zipped)):
        return sequence
    _length(code, sequence)
    code.builder.store(I64(0), counter := code.variable(I64))
    return Iterator(sequence, Number(ADDRESS, code.builder.bitcast(counter, MACHINE[ADDRESS])))


def advance(code: Code, iterator: Value, end: Value) -> Value:
    """The next item. Where there is none, the code goes to the block `end`."""
    if isinstance(iterator, Zipped):
        return tuple(advance(code, part, end) for part in iterator.parts)
    builder, count = code.builder, code.whole(_length(code, iterator.sequence))
    counter = builder.bitcast(iterator.counter.machine, I64.as_pointer())
    place, more = builder.load(counter), builder.append_basic_block()
    builder.cbranch(builder.icmp_signed("<", place, count), more, end)
    builder.position_at_end(more)
    builder.store(builder.add(place, I64(1), flags=["nuw", "nsw"]), counter)
    return _item(code, iterator.sequence, Number(WHOLE, place))


def zipped(code: Code, first: Value, *rest: Value) -> Zipped:
    return Zipped(tuple(iterate(code, sequence) for sequence in (first, *rest)))


def enumerated(code: Code, sequence: Value, start: Value = 0) -> Zipped:
    return zipped(code, Range(code.index(start), 1, 2**63 - 1), sequence)


def unpack(code: Code, sequence: Value, count: int) -> tuple[Value, ...]:
    size = length(code, sequence)
    if is_constant(size) and size != count:
        raise Mistake(f"{size} values cannot be unpacked into {count}")
    if not is_constant(size):
        fits = code.call(operator.eq, size, count).machine
        code.require(fits, ValueError, f"{{}} values cannot be unpacked into {count}", size)
    return tuple(_item(code, sequence, place) for place in range(count))


def compare(code: Code, symbol: Value, one: tuple[Value, ...], other: tuple[Value, ...]) -> Value:
    """Of tuples: the first items that differ decide, or else the lengths."""
    verdict = symbol(len(one), len(other))
    if symbol in (operator.eq, operator.ne) and len(one) != len(other):
        return verdict
    for left, right in reversed([*zip(one, other)]):
        differs = code.call(bool, code.call(operator.ne, left, right))
        verdict = code.pick(differs, (verdict, code.call(symbol, left, right)))
    return verdict
