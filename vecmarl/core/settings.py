"""The options of `make`: dataclass fields that carry their ranges, and the one check of them."""

import dataclasses
import functools
import inspect
import math
import textwrap
import typing
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Literal

import numpy as np

from vecmarl.core.errors import check_choice, check_flag, check_integer, check_number

COMMON = ("n_envs", "seed", "device", "engine", "copy", "validate", "first_env", "discount")
_hints = functools.lru_cache(256)(typing.get_type_hints)


def setting(
    default: Any, low: float = -math.inf, high: float = math.inf, *, cosmetic: bool = False
) -> Any:
    """A field of a `Config` whose value must lie in `low..high`.

    Args:
        cosmetic: it changes no episode, so a snapshot opens under any value of it.
    """
    return dataclasses.field(default=default, metadata={"range": (low, high), "cosmetic": cosmetic})


def cosmetic_of(config: Any) -> tuple[str, ...]:
    return tuple(f.name for f in dataclasses.fields(config) if f.metadata.get("cosmetic"))


def checked_options(kind: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those given of a dataclass's fields that are `int`, `float`, `bool` or `Literal`, as such."""
    values: dict[str, Any] = {}
    for field in dataclasses.fields(kind):
        if field.name in given:
            value, hint = given[field.name], _hints(kind)[field.name]
            if typing.get_args(hint)[1:] == (type(None),):
                hint = None if value is None else typing.get_args(hint)[0]
            low, high = field.metadata.get("range", (-math.inf, math.inf))
            if hint is int:
                limits = max(low, -(2**63)), min(high, 2**63 - 1)
                values[field.name] = check_integer(field.name, value, *limits)
            elif hint is float:
                values[field.name] = check_number(field.name, value, low, high)
            elif hint is bool:
                values[field.name] = check_flag(field.name, value)
            elif typing.get_origin(hint) is Literal and isinstance(typing.get_args(hint)[0], str):
                values[field.name] = check_choice(field.name, value, typing.get_args(hint))
    return values


def check_overrides(kind: type) -> None:
    """A dataclass passes over a subclass's new default unless that is declared in full."""
    for field in dataclasses.fields(kind):
        name, value = field.name, getattr(kind, field.name, field.default)
        if value is not field.default and not inspect.isdatadescriptor(value):  # such as a slot
            raise TypeError(
                f"{kind.__name__}.{name} would keep its old default: give it a type, as in "
                f"`{name}: float = ...`, in a class that has @dataclass"
            )


def configure(kind: type, given: Mapping[str, Any]) -> Any:
    """The dataclass of these options."""
    check_overrides(kind)
    usual = defaults_of(kind)
    reals = {
        f.name: usual[f.name]
        for f in dataclasses.fields(kind)
        if f.init and type(usual[f.name]) is float
    }
    # The caller may change its own afterwards, as a sweep does.
    kept = {n: deepcopy(v) for n, v in given.items() if isinstance(v, (dict, list, np.ndarray))}
    return kind(**{**reals, **given, **kept, **checked_options(kind, given)})


def defaults_of(config: Any) -> dict[str, Any]:
    """`dataclasses.MISSING` for a field that has none. A `float` of 1 is 1.0, as when given."""
    found: dict[str, Any] = {}
    for field in dataclasses.fields(config):
        value: Any = field.default_factory() if callable(field.default_factory) else field.default
        is_real = field.type in (float, "float") and type(value) is int
        found[field.name] = float(value) if is_real else value
    return found


def fill_unset(config: Any, values: Mapping[str, Any]) -> None:
    """For a `__post_init__`: the options that are `None` take these values, as a task sets them."""
    for name, value in values.items():
        if getattr(config, name) is None:
            setattr(config, name, deepcopy(value))


def listing(title: str, kind: type) -> str:
    """For `help`: the keywords that make a `kind`, each with its default and what it may be."""
    lines = []
    fields = {f.name: f for f in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else {}
    for name, keyword in inspect.signature(kind).parameters.items():
        line = name if keyword.default is keyword.empty else f"{name}={keyword.default!r}"
        if field := fields.get(name):
            if typing.get_origin(field.type) is Literal:
                line += f"  ({', '.join(map(repr, typing.get_args(field.type)))})"
            elif math.isfinite(min(limits := field.metadata.get("range", (math.inf,)))):
                line += "  ({:.10g} to {:.10g})".format(*limits)
        lines.append(textwrap.fill(line, 92, initial_indent=" " * 4, subsequent_indent=" " * 8))
    return "\n".join([f"{title}:", *lines, "\n"]) if lines else ""


def values(config: Any) -> dict[str, Any]:
    return {name: getattr(config, name) for name in defaults_of(config)}
