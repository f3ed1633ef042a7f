"""Telling a rule's author what is wrong and where, in a few lines that are all about the rule."""

import builtins
import dis
import functools
import itertools
import linecache
import os
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import TracebackType
from typing import Any, NamedTuple, TypeVar, cast

from vecmarl.core.errors import unknown_name

RECORD = 6  # the words in which a row notes a fault: its number, and the numbers in its text
ALLOCATES = (
    "a rule cannot make an array, dict or set, or change a list. "
    "Use a tuple, a generator, a loop or a Scratch field"
)
WHAT_WORKS = "The manual's rules.md lists what works"
RANDOM_HAS = "random has uniform, integers, normal, choice and shuffle"
SUM_OF_FLAGS = "in NumPy, the sum of two flags is a flag: use |, or to count them, 1 * a + b"
SWAPPED = (
    "this array has been overwritten since it was taken, as happens in a swap: "
    "swap single numbers, or go through a Scratch field"
)
_PACKAGE = __file__.removesuffix(os.path.join("core", "kernels", "mistakes.py"))
GENERATED = "<vecmarl>"  # the file of functions that we write
Place = tuple[str, int]
Function = TypeVar("Function", bound=Callable[..., Any])


class Fault(NamedTuple):
    """What compiled code may raise. `text` has a `{}` for each number, and `formats` its type."""

    kind: str
    text: str
    formats: str
    place: Place | None


def is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE) or file == GENERATED


def users_place(places: Sequence[Place]) -> Place | None:
    """The innermost line of the user's, or else of one of our simulators."""
    simulators = [place for place in places if place[0].startswith(_PACKAGE + "envs")]
    return [None, *simulators, *[place for place in places if not is_ours(place[0])]][-1]


def _shown(cause: str, place: Place | None) -> str:
    if place is None:
        return cause
    return f'{cause}\n  File "{place[0]}", line {place[1]}\n    {linecache.getline(*place).strip()}'


def refusal(causes: Mapping[Place | None, str]) -> Exception:
    """Of rules that cannot be compiled."""
    places = sorted(causes, key=lambda place: place or ("", 0))
    return of_a_rule(TypeError("\n".join(_shown(causes[place], place) for place in places)))


def raised(faults: Sequence[Fault], record: Sequence[int], known: Iterable[Any]) -> Exception:
    """The exception of a row's record. Its class is built in, or one of the `known` values."""
    name, text, formats, place = faults[record[0] - 1]
    words = [struct.pack("<q", word) for word in record[1:]]
    numbers = [struct.unpack_from(f"<{each}", word)[0] for each, word in zip(formats, words)]
    classes = {kind.__qualname__: kind for kind in known if isinstance(kind, type)}
    kind: Any = classes.get(name) or getattr(builtins, name)
    return kind.__new__(kind, _shown(text.format(*numbers), place))


def of_a_rule(error: Exception) -> Exception:
    """Marks it for `without_our_frames`."""
    vars(error)["is_of_a_rule"] = True
    return error


def in_row(error: Exception, row: int) -> Exception:
    """Notes where a rule has raised it, for the engine to say."""
    vars(error)["raised_in_row"] = row
    return of_a_rule(error)


def without_our_frames(function: Function) -> Function:
    """A rule's error leaves it with only the user's frames in its traceback."""

    @functools.wraps(function)
    def outermost(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            if hasattr(error, "is_of_a_rule"):
                error.__traceback__ = _users_frames(error.__traceback__)
            raise

    return cast(Function, outermost)


def _users_frames(trace: TracebackType | None) -> TracebackType | None:
    if trace is None:
        return None
    rest, file = _users_frames(trace.tb_next), trace.tb_frame.f_code.co_filename
    if is_ours(file) and not file.startswith(_PACKAGE + "envs"):
        return rest
    trace.tb_next = rest
    return trace


def call_rule(rule: Any, config: Any, row: Any, random: Any) -> None:
    """Runs a rule, and refuses what it returns, which would be lost."""
    if (result := rule(config, row, random)) is not None:
        refuse_result(rule, result)


def refuse_result(rule: Any, result: Any) -> None:
    raise TypeError(_shown(*result_of(rule)))


def result_of(rule: Any) -> tuple[str, Place]:
    """The cause, and the place of the first `return` with a value."""
    code = rule.__code__
    lines, line = dict(dis.findlinestarts(code)), code.co_firstlineno
    for last, step in itertools.pairwise(dis.get_instructions(code)):
        line = lines.get(step.offset) or line
        source = last if step.opname == "RETURN_VALUE" else step
        if step.opname in ("RETURN_VALUE", "RETURN_CONST") and source.argrepr != "None":
            break
    cause = "a rule returns nothing: it writes into row, as in row.reward[0] = 1"
    return cause, (code.co_filename, line)


def no_such_field(name: str, names: Sequence[str]) -> str:
    known = [name for name in names if not name.startswith("_")]
    if name in known:
        return f"{name!r} is not here: fields are in row, and the options of Config in config"
    advice = "Of config, rules see only numbers and arrays: turn text into a flag in a property"
    return f"{unknown_name('field', name, known)}. {advice}"
