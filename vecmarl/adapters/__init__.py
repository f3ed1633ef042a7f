"""A vecmarl environment as other libraries see it. Each module loads on first use."""

from importlib import import_module
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name in ("gymnasium", "mushroom", "pettingzoo", "sb3", "smac", "torchrl"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
