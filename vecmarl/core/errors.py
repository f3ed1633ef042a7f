"""Errors, and the argument checks that raise them. Standard library only, so workers can use it."""

import difflib
import logging
import math
import numbers
import operator
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any


class EnvError(RuntimeError):
    """Some environments failed. The others completed the call, whose result is in `result`."""

    def __init__(self, message: str, env_ids: Sequence[int] = (), result: Any = None) -> None:
        super().__init__(message)
        self.env_ids = list(env_ids)
        self.result = result


class Cause(str):
    """Why a row failed, with the exception where that was raised in this process."""

    error: BaseException | None = None


def failure(causes: dict[int, str], result: Any = None) -> EnvError:
    """One error for all of `causes`, which tells each distinct cause once."""
    by_cause: dict[str, list[str]] = {}
    for env in sorted(causes):
        by_cause.setdefault(causes[env], []).append(str(env))
    lines = []
    for cause, envs in by_cause.items():
        named = ", ".join(envs[:16]) + (f" and {len(envs) - 16} more" if len(envs) > 16 else "")
        lines.append(f"environment{'s' * (len(envs) > 1)} {named} failed: {cause.rstrip()}")
    error = EnvError("\n".join(lines), sorted(causes), result)
    error.__cause__ = getattr(causes[min(causes)], "error", None)
    return error


def report(causes: dict[int, str], result: Any, raises: bool, log: logging.Logger) -> Any:
    """`result`, after a warning or else an error if anything has failed."""
    if causes and raises:
        raise failure(causes, result)
    if causes:
        log.warning("%s", failure(causes))
    return result


class BatchWarning(UserWarning):
    """About the batch as a whole, which a shard of it cannot judge."""


class NotResetError(RuntimeError, ValueError):
    """The mask selects an environment that has no episode yet."""


# What other libraries call the same thing.
_SYNONYMS = (
    ("n_drivers", "n_uavs", "allies", "n_agents", "num_agents", "agents"),
    ("discount", "gamma", "discount_factor"),
    ("max_steps", "episode_limit", "horizon", "max_cycles", "max_episode_steps", "time_limit"),
    ("n_envs", "batch_size"),
    ("map_name", "map"),
)
_ADVICE = {"render_mode": "none is needed, since render_all(record=True) returns frames"}


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """A message for a wrong name, with the one that was meant if that is plain."""
    known, given = sorted(known), str(name).lower()
    if not known:
        return f"unknown {kind} {name!r}: there are none"
    lowered = {each.lower(): each for each in known}
    meant = [given] if given in lowered else []
    meant += [each for words in _SYNONYMS if given in words for each in words if each in lowered]
    # One slip is a quarter of a short word.
    meant += difflib.get_close_matches(given, lowered, 1, 0.8 if len(given) > 5 else 0.75)
    hint = f": did you mean {lowered[meant[0]]!r}?" if meant else "."
    if given in _ADVICE and kind == "option":
        hint = f": {_ADVICE[given]}."
    return f"unknown {kind} {name!r}{hint} Known: {', '.join(known)}"


def check_sizes(name: str, shape: Any) -> tuple[int, ...]:
    """A shape, which may be given as one number."""
    sizes = shape if isinstance(shape, (tuple, list)) else [shape]
    return tuple(check_integer(name, size, 0) for size in sizes)


def check_keywords(given: Iterable[str], known: Iterable[str]) -> None:
    known = set(known)
    for name in given:
        if name not in known:
            raise TypeError(unknown_name("option", name, known))


def check_choice(name: str, value: object, known: Iterable[str]) -> str:
    known = list(known)
    if not isinstance(value, str) or value not in known:
        raise ValueError(unknown_name(name, value, known))
    return value


def check_integer(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> int:
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None
    _check_range(name, number, low, high)
    return number


def check_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not abs(value) <= sys.float_info.max:  # type: ignore[operator]
        raise ValueError(f"{name} must be finite, got {value!r:.40}")
    _check_range(name, float(value), low, high)
    return float(value)


def check_flag(name: str, value: object) -> bool:
    if isinstance(value, str) or getattr(value, "shape", ()) != () or value not in (True, False):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_shape(name: str, tensor: Any, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape:
        raise ValueError(f"{name} must have shape {tuple(shape)}, got {tuple(tensor.shape)}")


def _check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        limits = f"at least {low}" if high == math.inf else f"in {low}..{high}"
        raise ValueError(f"{name} must be {limits}, got {value!s:.40}")


def stated(**keywords: Any) -> dict[str, Any]:
    """Those that are not `None`, for a subclass in MushroomRL's style that may not know them."""
    return {name: value for name, value in keywords.items() if value is not None}


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional package, or says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(f"{module} could not be imported ({error})", extra) from error


def missing_extra(fault: str, extra: str) -> ImportError:
    return ImportError(
        f"{fault}. Install it with: "
        f"pip install 'vecmarl[{extra}]' (in a clone: pip install '.[{extra}]')"
    )
