"""What the compiler knows of a value. Constants, tuples and functions stand for themselves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from llvmlite import ir

from vecmarl.core.kernels.table import Slot

WIDTH = 8  # of lanes
Value = Any


class Kind(Enum):
    """In a join, each of FLAG, WHOLE and REAL takes in those before it."""

    FLAG = "a flag"
    WHOLE = "a whole number"
    REAL = "a real number"
    SINGLE = "a np.float32"
    WORD = "a np.uint64"
    LANES = "lanes"
    MASK = "lanes of flags"
    ADDRESS = "an address"


FLAG, WHOLE, REAL, SINGLE, WORD, LANES, MASK, ADDRESS = Kind
FLOATS = (REAL, SINGLE, LANES)
MACHINE: dict[Kind, Any] = {
    FLAG: ir.IntType(1),
    WHOLE: ir.IntType(64),
    REAL: ir.DoubleType(),
    SINGLE: ir.FloatType(),
    WORD: ir.IntType(64),
    LANES: ir.VectorType(ir.FloatType(), WIDTH),
    MASK: ir.VectorType(ir.IntType(1), WIDTH),
    ADDRESS: ir.IntType(8).as_pointer(),
}


class Mistake(Exception):
    """A line cannot be compiled. The arguments are the cause, and its place if that is another."""


class Unreachable(Exception):
    """The code so far always raises, so none follows it."""


class Blank(Enum):
    UNSET = "a variable that has no value yet"
    UNKNOWN = "what a mistake has left, or what no path gives"


UNSET, UNKNOWN = Blank


@dataclass(eq=False)
class Number:
    """Known only when the code runs. With no `machine` value, it is a hole that a join fills."""

    kind: Kind
    machine: Any = None
    is_negated: bool = field(default=False, kw_only=True)  # as in `10 ** -digits`
    # Of a real number that is whole on some paths, as `max(0, x)` is: the flag that says so.
    is_whole: Value = field(default=False, kw_only=True)


class Listed(tuple[Value, ...]):
    """A list, which nothing may change."""


class Composite:
    """A dataclass of values, which is joined part by part."""


@dataclass(frozen=True, eq=False)
class Maybe(Composite):
    """`value` if `is_there`, and else `absent`, which is `None` or `UNSET`."""

    is_there: Value
    value: Value
    absent: Value


@dataclass(frozen=True, eq=False)
class Holder(Composite):
    """`config`, `row` or `random`, of the row that is `ahead` numbers later."""

    label: str
    ahead: Value = 0


@dataclass(frozen=True, eq=False)
class Method(Composite):
    function: Value
    owner: Value


@dataclass(frozen=True, eq=False)
class Member(Composite):
    """Of an enum whose members are no numbers."""

    kind: Any
    place: Value


@dataclass(frozen=True, eq=False)
class Slice(Composite):
    start: Value = None
    stop: Value = None
    step: Value = None


@dataclass(frozen=True, eq=False)
class Text(Composite):
    """For a `raise`: a template with a `{}` for each number."""

    template: str
    numbers: tuple[Value, ...] = ()


@dataclass(frozen=True, eq=False)
class Raised(Composite):
    kind: type
    text: Text


@dataclass(frozen=True, eq=False)
class Generator(Composite):
    function: Value
    source: Value


@dataclass(frozen=True, eq=False)
class Array(Composite):
    shape: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class View(Array):
    """Part of a field or a constant. The offset and the strides count elements.

    slots: the fields that it may be part of.
    is_overwritten: whether another array has been copied over it since it was taken.
    """

    strides: tuple[Value, ...]
    base: Number
    offset: Value
    dtype: str
    slots: frozenset[Slot]
    is_contiguous: Value = True
    is_overwritten: Value = False


@dataclass(frozen=True, eq=False)
class Each(Array):
    """A function of arrays. It takes no memory: an element is computed where it is read."""

    function: Value
    operands: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Flat(Array):
    """All the elements of an array, on one axis."""

    array: Value


def is_constant(value: Value) -> bool:
    return isinstance(value, (int, float))


def is_number(value: Value) -> bool:
    return isinstance(value, (int, float, Number))


def kind_of(value: Value) -> Kind:
    if isinstance(value, Number):
        return value.kind
    if not is_constant(value):
        raise Mistake(f"a single number is needed here, not {described(value)}")
    return FLAG if isinstance(value, bool) else WHOLE if isinstance(value, int) else REAL


def wholeness(number: Value) -> Value:
    """Whether Python would hold it as an `int` or a `bool`."""
    return kind_of(number) in (FLAG, WHOLE) or (isinstance(number, Number) and number.is_whole)


def is_mixed(value: Value) -> bool:
    return isinstance(value, Number) and value.is_whole is not False


def unmixed(value: Value) -> Value:
    """Real on every path, if it is on any: so NumPy has it."""
    return Number(REAL, value.machine) if is_mixed(value) else value


def described(value: Value) -> str:
    if is_number(value):
        return kind_of(value).value
    if isinstance(value, View):
        return f"an array of {value.dtype} with {len(value.shape)} axes".replace("1 axes", "1 axis")
    if isinstance(value, Array):
        return "an expression of arrays"
    if isinstance(value, tuple):
        return f"a {'list' if isinstance(value, Listed) else 'tuple'} of {len(value)}"
    if isinstance(value, (str, Text)):
        return "text"
    if isinstance(value, Holder):
        return value.label
    if isinstance(value, Maybe):
        return "a value that may be None"
    return "None" if value is None else f"a {type(value).__name__.lower()}"


def parts_of(value: Value) -> Sequence[Value]:
    if isinstance(value, Composite):
        return tuple(vars(value).values())
    return value if isinstance(value, tuple) else ()


def with_parts(like: Value, parts: Sequence[Value]) -> Value:
    """`like` itself, if no part has changed."""
    if all(new is old for new, old in zip(parts, parts_of(like))):
        return like
    return type(like)(parts) if type(like) in (tuple, Listed) else type(like)(*parts)


def mapped(change: Callable[[Value], Value], value: Value) -> Value:
    """With `change` applied to each part of it, from the inside out."""
    return change(with_parts(value, [mapped(change, part) for part in parts_of(value)]))


def inside(value: Value) -> Iterator[Value]:
    yield value
    for part in parts_of(value):
        yield from inside(part)
