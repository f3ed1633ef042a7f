"""Following what a plain function reads, so that rules need no decorator and no cache goes stale.

`survey` hashes every function and constant that can be reached, and `link` makes a copy of each
function in which a target has replaced them.
"""

import builtins
import dis
import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from enum import Enum
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vecmarl.core.trees import put_at

_DATA = (int, float, str, bytes, tuple, list, dict, set, np.ndarray, np.generic, Enum, type(None))
_LIBRARIES = {"numpy", "numba", "torch", *sys.stdlib_module_names}
MISSING = object()
Function = TypeVar("Function", bound=Callable[..., Any])


class Read(NamedTuple):
    """A global or enclosed name, with the attributes that lead from it to `value`."""

    path: tuple[str, ...]
    value: Any
    file: str
    line: int


class Survey(NamedTuple):
    digest: str
    attributes: set[str]
    reads: list[Read]


def unchecked(function: Function) -> Function:
    """Marks a function that is known to be right: it, and all that it calls, check no index."""
    vars(function)["is_unchecked"] = True
    return function


def survey(*functions: Callable[..., Any]) -> Survey:
    digest, attributes, reads = hashlib.sha256(), set[str](), []
    numbers: dict[Any, int] = {}

    def visit(value: Any) -> None:
        if (function := _own_function(value)) is None:
            digest.update(_describe(value))
            return
        is_new = function not in numbers
        digest.update(b"function %d" % numbers.setdefault(function, len(numbers)))
        if is_new:
            digest.update(
                _describe((function.__code__, function.__defaults__, _is_unchecked(function)))
            )
            attributes.update(name for code in _codes(function.__code__) for name in code.co_names)
            for read in _reads(function):
                reads.append(read)
                visit(read.value)

    for function in functions:
        visit(function)
    return Survey(digest.hexdigest(), attributes, reads)


def names_in(*rules: Any) -> set[str]:
    """The attributes and globals that these functions name, or any that they call."""
    return survey(*rules).attributes


def link(
    root: Callable[..., Any],
    prepare: Callable[[FunctionType, bool], Any],
    replace: Callable[[Any], Any],
) -> Any:
    """Copies of functions pass through `prepare`, unless `replace` has another value for them.

    `prepare` is also told whether the copy is to be `unchecked`.
    """
    linked: dict[tuple[FunctionType, bool], Any] = {}

    def convert(is_unchecked: bool, value: Any) -> Any:
        value = _clip if value is np.clip else value
        if (other := replace(value)) is not value or (function := _own_function(value)) is None:
            return other
        is_unchecked |= _is_unchecked(function)
        if (function, is_unchecked) not in linked:
            code, names = function.__code__, dict(function.__globals__)
            cells = {name: CellType() for name in code.co_freevars}
            copy = FunctionType(code, names, None, function.__defaults__, tuple(cells.values()))
            copy.__kwdefaults__ = function.__kwdefaults__
            linked[function, is_unchecked] = prepare(copy, is_unchecked)
            for name, part in _converted(
                function, functools.partial(convert, is_unchecked)
            ).items():
                if name in cells:
                    cells[name].cell_contents = part
                else:
                    names[name] = part
        return linked[function, is_unchecked]

    return convert(False, root)


@functools.cache
def written(helpers: tuple[Callable[..., Any], ...], *lines: str) -> Any:
    """A rule of these lines. Compiled code cannot loop over fields, as their types differ."""
    names = {"__name__": __name__, "inf": np.inf, "nan": np.nan}
    names.update({helper.__name__: helper for helper in helpers})
    exec("\n    ".join(["def for_each_field(config, row, random):", *lines, "pass"]), names)
    return names["for_each_field"]


def _clip(value: Any, low: Any, high: Any) -> Any:
    return min(max(value, low), high)


def _converted(function: FunctionType, convert: Callable[[Any], Any]) -> dict[str, Any]:
    """By name. A module, class or object that is only read from becomes a module of those parts."""
    tree: dict[str, Any] = {}
    for read in sorted(_reads(function), key=lambda read: -len(read.path)):
        if read.value is not MISSING:
            put_at(tree, read.path, [convert(read.value)])

    def build(name: str, node: Any) -> Any:
        if isinstance(node, list):
            return node[0]
        module = ModuleType(name)
        vars(module).update({key: build(key, part) for key, part in node.items()})
        return module

    return {name: build(name, node) for name, node in tree.items()}


def _is_unchecked(function: FunctionType) -> bool:
    return "is_unchecked" in vars(function)


def _own_function(value: Any) -> FunctionType | None:
    """Anything but a library's. One that numba has been given counts as the plain function."""
    function = getattr(value, "py_func", value) if callable(value) else None
    if not isinstance(function, FunctionType):
        return None
    home = str(function.__globals__.get("__name__")).partition(".")[0]
    return None if home in _LIBRARIES else function


def _reads(function: FunctionType) -> Iterator[Read]:
    code = function.__code__
    enclosed = dict(zip(code.co_freevars, function.__closure__ or ()))
    for (name, *attributes), is_global, line in _paths(code):
        if is_global:
            value = function.__globals__.get(name, getattr(builtins, name, MISSING))
        elif name in enclosed:
            value = enclosed[name].cell_contents
        else:
            continue
        path = [name]
        while attributes and value is not MISSING and not isinstance(value, _DATA):
            path.append(attributes.pop(0))
            value = getattr(value, path[-1], MISSING)
        yield Read(tuple(path), value, code.co_filename, line)


@functools.lru_cache(4096)
def _paths(outer: CodeType) -> list[tuple[list[str], bool, int]]:
    """Each dotted name that the code loads, whether it starts at a global, and its line."""
    paths: list[tuple[list[str], bool, int]] = []
    for code in _codes(outer):
        lines, line, path = dict(dis.findlinestarts(code)), code.co_firstlineno, []
        for step in dis.get_instructions(code):
            line = lines.get(step.offset) or line
            if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                path = [step.argval]
                paths.append((path, step.opname == "LOAD_GLOBAL", line))
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and not step.is_jump_target:
                path.append(step.argval)
            elif step.opname != "EXTENDED_ARG":
                path = []
    return paths


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _describe(value: Any) -> bytes:
    """The same in every process, and different if compiled code could tell the difference."""
    if isinstance(value, CodeType):  # the lines are in the errors that compiled code raises
        names = value.co_names, value.co_varnames, value.co_filename, list(value.co_lines())
        return value.co_code + repr(names).encode() + _describe(value.co_consts)
    if isinstance(value, tuple):
        return _describe(type(value)) + b"(%b)" % b",".join(map(_describe, value))
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}".encode() + value.tobytes()
    if isinstance(value, type) and issubclass(value, Enum):
        return repr(list(value)).encode()
    if isinstance(value, (*_DATA, frozenset)):
        return f"{type(value).__name__}:{value!r}".encode()
    parts = ("__module__", "__name__", "_fields", "_field_defaults")
    return repr([getattr(value, part, None) for part in parts]).encode()
