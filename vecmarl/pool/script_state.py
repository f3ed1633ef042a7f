"""What the script has set up, for workers that are to behave as if they had been forked.

Settings go with a worker's start. The rest is asked for when a worker imports the module.
"""

import collections
import logging
import os
import re
import sys
import warnings
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np
import psutil
import torch

from vecmarl.pool import wire
from vecmarl.pool.members import REGISTRIES, Place, digest, members

_BASE_CLASSES = (
    ("gymnasium", "Env"),
    ("pettingzoo", "AECEnv"),
    ("pettingzoo", "ParallelEnv"),
    ("mushroom_rl.core", "Environment"),
)
_MUSHROOM_REGISTRY = ("Environment", "_registered_envs")


class ScriptState:
    """An answer is kept, so that a worker that is started later gets the same one."""

    def __init__(self, shares_packages: bool) -> None:
        self._answers: dict[Any, Any] = {}
        self._registries: dict[tuple[str, str], dict[str, Any]] = {}
        began = psutil.Process().create_time() - 1  # which is known to a second
        self.settings = wire.Settings(_warning_filters(), _loggers(), _plain_calls(), began)
        if not shares_packages:
            return
        modules = dict(sys.modules)
        for module, name in REGISTRIES:
            if module in modules:
                self._registries[module, name] = dict(getattr(modules[module], name))
        files = {name: wire.file_of(module) for name, module in modules.items()}
        self._own = {name: file for name, file in files.items() if wire.is_own_module(name, file)}
        self.settings = self.settings._replace(
            calls=[*self.settings.calls, *_calls()],
            argv=list(sys.argv),
            own_modules=self._own,
            packages=self._packages(),
            aliases=_aliases(modules),
            shims=_shims(),
        )

    def answer(self, question: str, about: Any, *details: Any) -> Any:
        if (question, about) not in self._answers:
            self._answers[question, about] = getattr(self, question)(about, *details)
        return self._answers[question, about]

    def changes(self, module: str, fresh: dict[Place, bytes | None]) -> dict[Place, bytes | None]:
        """The packed members that differ from a fresh import's, and `None` for the unpackable."""
        changed = {}
        settable = {"builtins", "abc", "numpy", "__main__", *self.settings.packages, *self._own}
        registries = [getattr(sys.modules.get(home), name, None) for home, name in self._registries]
        for place, value in members(sys.modules[module]) if module in sys.modules else ():
            if any(value is registry for registry in registries):
                continue
            # A library's private values, and its objects of other libraries, are its own affair.
            is_open = not place[-1].startswith("_") or place == _MUSHROOM_REGISTRY
            is_open &= type(value).__module__.partition(".")[0] in settable
            is_patch = type(value) is FunctionType and self._is_users(value)
            if module in self._own or is_open or is_patch:
                ours = digest(value)
                if ours != fresh.get(place):
                    changed[place] = ours and _packed(
                        _under_its_own_name(value) if is_patch else value
                    )
        return changed

    def ids(self, registry: tuple[str, str]) -> list[tuple[Any, ...]]:
        specs = self._registries.get(registry, {}).items()
        return [(key, spec.id, spec.namespace, spec.name, spec.version) for key, spec in specs]

    def entry(self, about: tuple[tuple[str, str], str]) -> bytes | None:
        return _packed(self._registries[about[0]][about[1]])

    def variable(self, name: str) -> bytes | None:
        script = vars(sys.modules["__main__"])
        return _packed(script[name]) if name in script else None

    def appends(self, path: str) -> None:
        """A worker is to add to this file, so the script must not write over its additions."""
        import fcntl

        for file in psutil.Process().open_files():
            if file.path != os.path.realpath(path):
                continue
            flags = fcntl.fcntl(file.fd, fcntl.F_GETFL)
            if os.lseek(file.fd, 0, os.SEEK_CUR) == os.path.getsize(path):
                fcntl.fcntl(file.fd, fcntl.F_SETFL, flags | os.O_APPEND)

    def _is_users(self, function: FunctionType) -> bool:
        home = function.__globals__.get("__name__")
        return home == "__main__" or home in self._own

    def _packages(self) -> set[str]:
        """Those that define or register environments."""
        classes = [getattr(sys.modules[m], name) for m, name in _BASE_CLASSES if m in sys.modules]
        for base in classes:
            classes += type.__subclasses__(base)
        specs = [spec for registry in self._registries.values() for spec in registry.values()]
        homes = {kind.__module__ for kind in classes}
        homes.update(spec.entry_point for spec in specs if isinstance(spec.entry_point, str))
        packages = {re.split("[.:]", home)[0] for home in homes}
        return (packages & sys.modules.keys()) - {"vecmarl", "__main__", *sys.stdlib_module_names}


def _under_its_own_name(function: FunctionType) -> FunctionType:
    """A patch made with `functools.wraps` would be pickled as the name of what it replaced."""
    if function.__module__ == function.__globals__["__name__"]:
        return function
    code, names = function.__code__, function.__globals__
    bare = FunctionType(code, names, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__
    return bare


def _packed(value: Any) -> bytes | None:
    try:
        return cloudpickle.dumps(value)
    except Exception:
        return None


def _aliases(modules: dict[str, Any]) -> dict[str, str]:
    """As after `sys.modules["gym"] = gymnasium`."""
    names = {name: m.__name__ for name, m in modules.items() if name.isalpha() and wire.file_of(m)}
    return {name: real for name, real in names.items() if name != real and real in modules}


def _shims() -> list[tuple[str, str, tuple[str, str]]]:
    """As after `np.float = float`, which old simulators need."""
    return [
        (module.__name__, name, wire.name_of(value))
        for module in (np, collections)
        for name, value in vars(module).items()
        if isinstance(value, type) and value.__module__ in ("builtins", "numpy", "collections.abc")
    ]


def _warning_filters() -> list[wire.WarningFilter]:
    def pattern(matcher: Any) -> str:
        return re.escape(matcher) + "$" if isinstance(matcher, str) else matcher.pattern

    return [
        (action, pattern(text) if text else "", wire.name_of(kind), pattern(m) if m else "", line)
        for action, text, category, m, line in warnings.filters
        for kind in (category if isinstance(category, tuple) else (category,))
    ]


def _loggers() -> dict[str, wire.LoggerSettings]:
    loggers = {"": logging.root, **logging.root.manager.loggerDict}
    return {
        name: (logger.level, logger.propagate, bool(logger.handlers))
        for name, logger in loggers.items()
        if isinstance(logger, logging.Logger)
        and (logger.level or logger.handlers or not (name and logger.propagate))
    }


def _plain_calls() -> list[wire.Call]:
    """Those that any interpreter can make."""
    errors = {kind: mode for kind, mode in np.geterr().items() if mode not in ("call", "log")}
    return [
        ("sys", "setrecursionlimit", wire.pack_plain(([sys.getrecursionlimit()], {}))),
        ("logging", "disable", wire.pack_plain(([logging.root.manager.disable], {}))),
        ("numpy", "seterr", wire.pack_plain(([], errors))),
    ]


def _calls() -> list[wire.Call]:
    printing = {k: v for k, v in np.get_printoptions().items() if isinstance(v, (int, str))}
    calls: list[Any] = [
        ("numpy", "set_printoptions", [], printing),
        ("torch", "set_default_dtype", [torch.get_default_dtype()], {}),
    ]
    if torch.are_deterministic_algorithms_enabled():
        lenient = {"warn_only": torch.is_deterministic_algorithms_warn_only_enabled()}
        calls.append(("torch", "use_deterministic_algorithms", [True], lenient))
    return [(module, name, cloudpickle.dumps(given)) for module, name, *given in calls]
