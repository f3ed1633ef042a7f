"""Puts a value of the script's where a worker's module has another."""

from collections.abc import Iterable
from types import ModuleType, SimpleNamespace
from typing import Any

from vecmarl.pool.members import DEFAULTS, Place


class Patcher:
    """Containers and plain objects are changed in place, since other modules may hold them too.

    But if one is also held where the script shows no change, then the script did not change it. It
    gave the name to another, as in `CONFIG = HARD` after `CONFIG = EASY`.
    """

    def __init__(self) -> None:
        self._protected: dict[int, Any] = {}

    def protect(self, unchanged: Iterable[Any]) -> None:
        """Also what these hold directly, as a table of presets does."""
        for value in unchanged:
            content = value if type(value) is tuple else _content(value) or ()
            for part in (value, *(content.values() if type(content) is dict else content)):
                if _content(part) is not None:
                    self._protected[id(part)] = part

    def assign(self, module: ModuleType, place: Place, new: Any) -> None:
        holder: Any = module
        for name in place[:-1]:
            holder = vars(holder)[name]
        if place[-1] == DEFAULTS:
            _set_defaults(holder, new)
            return
        old = vars(holder).get(place[-1])
        content = _content(old)
        if content is None or type(old) is not type(new) or id(old) in self._protected:
            setattr(holder, place[-1], new)
        elif old is not new:
            content.clear()
            (content.extend if type(content) is list else content.update)(_content(new))


def _content(value: Any) -> Any:
    """The container that is all of a value's state. One with a hash of its own is not to change."""
    kind = type(value)
    if kind in (dict, list, set):
        return value
    is_plain = kind is SimpleNamespace or kind.__new__ is object.__new__
    if is_plain and kind.__hash__ in (None, object.__hash__) and not getattr(kind, "__slots__", ()):
        return object.__getattribute__(value, "__dict__") if kind.__dictoffset__ else None
    return None


def _set_defaults(function: Any, constants: dict[Any, Any]) -> None:
    positional, named = function.__defaults__ or (), function.__kwdefaults__ or {}
    function.__defaults__ = tuple(constants.get(*each) for each in enumerate(positional)) or None
    function.__kwdefaults__ = {key: constants.get(key, v) for key, v in named.items()} or None
