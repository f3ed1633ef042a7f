"""A member of the base class that gives way to any other of its name."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any


class Fallback:
    """A program may have its own `config`, from a mixin, `__getattr__` or a dataclass."""

    def __init__(self, default: Callable[[Any], Any]) -> None:
        self._default = default

    def __set_name__(self, owner: Any, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, instance: Any, kind: Any = None) -> Any:
        if instance is None:
            raise AttributeError(self._name)
        with suppress(AttributeError):
            return getattr(super(self._owner, instance), self._name)
        with suppress(AttributeError):
            return type(instance).__getattr__(instance, self._name)
        return self._default(instance)
