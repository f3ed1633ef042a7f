"""Telling a rule's author, in a few lines, what cannot be compiled and where."""

import linecache
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from vecmarl.core.kernels.linker import MISSING, Survey
from vecmarl.core.kernels.python import RANDOM_HAS, no_such_field

_ALLOCATES = (
    "a rule cannot make a list, dict, array or text, or assign an array to a slice. "
    "Use a tuple, a loop or a Scratch field"
)
_LIBRARY = re.compile(r"[/\\](numba|numpy)[/\\]|^<(?!stdin|string|ipython)|^unknown")
_PLACES = re.compile(r'File "(.+?)", line (\d+)|(?: at|Raised from) (.+) \((\d+)\)$', re.MULTILINE)


def place(file: str, line: int) -> str:
    return f'  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'


@contextmanager
def explained(found: Survey, names: list[str]) -> Iterator[None]:
    for path, value, file, line in found.reads:
        if fault := _fault(value):
            raise TypeError(f"{'.'.join(path)} {fault}\n{place(file, line)}")
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        text = re.sub(r"\x1b\[\d*m", "", str(error))
        for match in _PLACES.finditer(text):  # the innermost comes first
            file, number = filter(None, match.groups())
            if not _LIBRARY.search(file):
                where = place(os.path.abspath(file) if os.path.exists(file) else file, int(number))
                raise TypeError(f"{_cause(text, names)}\n{where}") from None
        raise


def _fault(value: object) -> str:
    if value is MISSING:
        return "is not defined"
    if isinstance(value, (list, dict, set)):
        return f"is a {type(value).__name__}: make it a tuple or an array"
    if type(getattr(value, "__self__", None)).__name__ in ("Random", "RandomState"):
        return "would not follow the seed: draw from the rule's own `random`"
    return ""


def _cause(text: str, names: list[str]) -> str:
    if field := re.search(r"attribute '(\w+)' of type (row|config)_|setattr: \(\w+\)\.(\w+)", text):
        return no_such_field(field[1] or field[3], names)
    if re.search(r"attribute '\w+' of type random_", text):
        return RANDOM_HAS
    if re.search(r"Cannot cast \w+ to array", text):
        return "a field with a shape takes an array like itself. To fill it, use row.NAME[:] = 0"
    if "yield in a closure" in text:
        return "a rule cannot use a generator expression: write a loop"
    if re.search(r"NRT|function (zeros|ones|empty|full|array|arange)|list\(", text):
        return _ALLOCATES
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    first, *rest = (line for line in lines if not line.startswith(("Failed in", "- Resolution")))
    cause = f"{first} {rest[0]}" if first.endswith(":") else first
    return f"{cause}\nRules work on single numbers, with whole numbers as indices: try a loop"
