"""What a variable holds where paths meet: a template, with a hole for each number that differs."""

from collections.abc import Callable, Iterator
from typing import Any

from vecmarl.core.kernels.compiler.values import (
    FLAG,
    LANES,
    REAL,
    SINGLE,
    UNKNOWN,
    UNSET,
    WHOLE,
    Each,
    Kind,
    Maybe,
    Number,
    Value,
    described,
    is_mixed,
    is_number,
    kind_of,
    mapped,
    parts_of,
    wholeness,
    with_parts,
)
from vecmarl.core.kernels.linker import Refused


def widened(one: Value, other: Value) -> Value:
    """A template for both. It is `one` itself, if that will do."""
    if one is other:
        return one
    if one is UNKNOWN or other is UNKNOWN:
        return loosened(other if one is UNKNOWN else one)
    if isinstance(one, Refused) or isinstance(other, Refused):
        return one if isinstance(one, Refused) else other
    for absent in (UNSET, None):
        if any(v is absent or (isinstance(v, Maybe) and v.absent is absent) for v in (one, other)):
            one, other = _as_maybe(one, absent), _as_maybe(other, absent)
            break
    is_alike = type(one) is type(other)
    if is_alike and isinstance(one, (int, float, str, tuple)) and _is_same(one, other):
        return one
    if is_alike and isinstance(one, frozenset):
        return one if other <= one else one | other
    if is_number(one) and is_number(other):
        if kind := _joined_kind(kind_of(one), kind_of(other)):
            mixes = kind is REAL and any(wholeness(each) is not False for each in (one, other))
            fits = _is_hole(one) and one.kind is kind and is_mixed(one) == mixes
            return one if fits else Number(kind, is_whole=mixes)
    elif is_alike and len(parts_of(one)) == len(parts_of(other)) > 0:
        parts = [*map(widened, parts_of(one), parts_of(other))]
        if not any(isinstance(part, Refused) for part in parts):
            return with_parts(one, parts)
    why = f"a variable holds {described(one)} on one path, and {described(other)} on another"
    is_lazy = isinstance(one, Each) or isinstance(other, Each)
    return Refused(f"{why}: {'store it in a Scratch field' if is_lazy else 'keep to one kind'}")


def loosened(value: Value, constants: bool = False) -> Value:
    """With a hole for each number that is known only when the code runs, or for all."""

    def loosen(part: Value) -> Value:
        is_loose = is_number(part) if constants else isinstance(part, Number)
        if not is_loose or _is_hole(part):
            return part
        return Number(kind_of(part), is_whole=is_mixed(part))

    return mapped(loosen, value)


def holes(template: Value, value: Value) -> Iterator[tuple[Kind, Value]]:
    """The kind of each hole, and the part of `value` that goes into it."""
    if _is_hole(template):
        yield template.kind, value
        if is_mixed(template):
            yield FLAG, value if value is UNKNOWN else wholeness(value)
    elif template is not value and parts_of(template):
        value = _as_maybe(value, template.absent) if isinstance(template, Maybe) else value
        for place, part in enumerate(parts_of(template)):
            yield from holes(part, value if value is UNKNOWN else parts_of(value)[place])


def filled(template: Value, make: Callable[[Kind], Any]) -> Value:
    """`make` gives a machine value for each hole, in the order of `holes`."""

    def fill(part: Value) -> Value:
        if not _is_hole(part):
            return part
        return Number(
            part.kind, make(part.kind), is_whole=is_mixed(part) and Number(FLAG, make(FLAG))
        )

    return mapped(fill, template)


def _is_hole(value: Value) -> bool:
    return isinstance(value, Number) and value.machine is None


def _is_same(one: Value, other: Value) -> bool:
    return not parts_of(one) and repr(one) == repr(other)  # which tells 0.0 from -0.0


def _as_maybe(value: Value, absent: Value) -> Value:
    if value is UNKNOWN or (isinstance(value, Maybe) and value.absent is absent):
        return value
    return Maybe(False, UNKNOWN, absent) if value is absent else Maybe(True, value, absent)


def _joined_kind(*kinds: Kind) -> Kind | None:
    if kinds[0] is kinds[1]:
        return kinds[0]
    for kind, taken in (WHOLE, ()), (SINGLE, ()), (REAL, (WHOLE, SINGLE)), (LANES, ()):
        if {*kinds} <= {kind, FLAG, *taken}:
            return kind
    return None
