"""Names that load on first use."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_first_use(package: str, *submodules: str, **homes: str) -> Callable[[str], Any]:
    """The `__getattr__` of a package. `homes` has the submodule that defines each other name."""

    def load(name: str) -> Any:
        if name in submodules:
            return import_module(f"{package}.{name}")
        if name in homes:
            return getattr(import_module(f"{package}.{homes[name]}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load
