"""Brings each module, as the worker imports it, to the state that the script gave it."""

import dataclasses
import importlib
import importlib.util
import logging
import math
import pickle
import pkgutil
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from vecmarl.pool import wire
from vecmarl.pool.members import (
    CONSTANTS,
    MAX_BYTES,
    REGISTRIES,
    Place,
    assigned_by,
    digest,
    members,
)
from vecmarl.pool.worker.connection import ParentConnection
from vecmarl.pool.worker.files import FileGuard
from vecmarl.pool.worker.generators import seed_torch
from vecmarl.pool.worker.patcher import Patcher

_IDENTITY = ("id", "namespace", "name", "version")


class ImportHook:
    """An import finder. It lets the others find, and acts once a module has run.

    The script made its changes after its imports, so they wait here until the outermost import of
    their package is over. All of the user's own modules count as one package.
    """

    def __init__(self, parent: ParentConnection, settings: wire.Settings) -> None:
        self._parent, self._settings = parent, settings
        self._calls = list(settings.calls)
        self._patcher, self._files = Patcher(), FileGuard(partial(parent.ask, "appends"))
        self._depth: Counter[str] = Counter()
        self._waiting: dict[str, list[tuple[ModuleType, dict[Place, bytes]]]] = {}
        self._registries: dict[tuple[str, str], dict[str, Any]] = {}

    def install(self) -> None:
        sys.argv[:] = self._settings.argv or sys.argv
        for module, name, kind in self._settings.shims:
            if name not in vars(sys.modules[module]):
                setattr(sys.modules[module], name, pkgutil.resolve_name(":".join(kind)))
        self._make_calls()
        sys.meta_path.insert(0, self)
        if self._settings.argv:  # another interpreter gets none, and cannot load the script's code
            vars(sys.modules["__main__"])["__getattr__"] = self._from_script

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        settings, package = self._settings, name.partition(".")[0]
        if name in settings.aliases:
            return ModuleSpec(name, _Alias(settings.aliases[name]))  # type: ignore[arg-type]
        is_own = name in settings.own_modules
        is_awaited = name == "torch" or any(name == call[0] for call in self._calls)
        is_followed = is_own or is_awaited or package in settings.packages
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None and is_own:  # the script loaded it by its path
            spec = importlib.util.spec_from_file_location(name, settings.own_modules[name])
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return spec
        since = -math.inf if is_own else settings.began
        run = partial(self._run_guarded, spec.loader.exec_module, since)
        if is_followed:
            run = partial(self._run, run, "" if is_own else package)
        spec.loader.exec_module = run  # type: ignore[method-assign]
        return spec

    def _run_guarded(self, execute: Callable[..., None], since: float, module: ModuleType) -> None:
        """An older file is not the script's, unless that has imported the module itself."""
        if not self._parent.can_ask:
            execute(module)
            return
        with self._files.guarding(since):
            execute(module)

    def _run(self, execute: Callable[[ModuleType], None], package: str, module: ModuleType) -> None:
        if not self._parent.can_ask:
            execute(module)
            return
        # Importing sets levels that the script may have changed since.
        loggers = map(logging.getLogger, () if self._depth[package] else self._settings.loggers)
        levels = [(logger, logger.level) for logger in loggers]
        self._depth[package] += 1
        try:
            execute(module)
            if module.__name__ == "torch":
                seed_torch()
            if not package or package in self._settings.packages:
                self._waiting.setdefault(package, []).append((module, self._changes(module)))
        finally:
            self._depth[package] -= 1
        if not self._depth[package]:
            self._make_calls()
            for changed, changes in self._waiting.pop(package, ()):
                for place, packed in changes.items():
                    self._assign(changed, place, packed)
            self._register()
            for logger, level in levels:
                if logger.level != level:
                    logger.setLevel(level)

    def _from_script(self, name: str) -> Any:
        """For an entry point such as "__main__:Maze"."""
        can_ask = self._parent.can_ask and not name.startswith("__")
        if (packed := self._parent.ask("variable", name) if can_ask else None) is None:
            raise AttributeError(f"the script has no {name!r} that can be sent to a worker")
        return vars(sys.modules["__main__"]).setdefault(name, pickle.loads(packed))

    def _changes(self, module: ModuleType) -> dict[Place, bytes]:
        own = dict(members(module))
        fresh = {place: digest(value) for place, value in own.items()}
        changes = self._parent.ask("changes", module.__name__, fresh)
        if lost := [place for place, packed in changes.items() if packed is None]:
            changes = self._without(lost, module, own, changes)
        for place, packed in changes.items():
            # Constants come at once, for the modules that copy them as they are imported.
            if type(own.get(place)) in CONSTANTS and len(packed) < 256:
                self._assign(module, place, packed, quietly=True)
        if module.__name__ in self._settings.own_modules:
            self._patcher.protect(own[p] for p in own if fresh[p] and p not in changes)
        return changes

    def _without(
        self,
        lost: list[Place],
        module: ModuleType,
        own: dict[Place, Any],
        changes: dict[Place, Any],
    ) -> dict[Place, Any]:
        """What a module's own function has made, it can make again here. The rest is an error."""
        made = [names for names in map(assigned_by, own.values()) if names & {p[-1] for p in lost}]
        remade = {place[-1] for place in lost}.union(*made)
        for place in lost if module.__name__ in self._settings.own_modules else ():
            is_cache = len(place) > 1 or isinstance(own.get(place), (dict, list, set))
            if not (is_cache or any(place[-1] in names for names in made)):
                raise ValueError(
                    f"the script has set {module.__name__}.{place[-1]} to what cannot be pickled "
                    f"in {MAX_BYTES >> 20} MiB, so workers would lack it: set it inside env_fn"
                )
        names = ", ".join(".".join(place) for place in lost)
        _warn(f"workers make their own {names} of {module.__name__}, which cannot be pickled")
        return {place: packed for place, packed in changes.items() if place[-1] not in remade}

    def _assign(
        self, module: ModuleType, place: Place, packed: bytes, quietly: bool = False
    ) -> None:
        try:
            self._patcher.assign(module, place, pickle.loads(packed))
        except Exception as error:
            if not quietly:
                _warn(f"workers lack the script's {module.__name__}.{'.'.join(place)}: {error!r}")

    def _make_calls(self) -> None:
        for call in list(self._calls):
            if hasattr(sys.modules.get(call[0]), call[1]) and not self._depth[call[0]]:
                self._calls.remove(call)
                arguments, keywords = pickle.loads(call[2])
                getattr(sys.modules[call[0]], call[1])(*arguments, **keywords)

    def _register(self) -> None:
        """Also after later imports, which may have registered their own entries again."""
        for registry in REGISTRIES:
            module, name = sys.modules.get(registry[0]), registry[1]
            if module is None or self._depth[registry[0].partition(".")[0]]:
                continue
            if registry not in self._registries:
                lazy = _lazy_spec(module.EnvSpec, partial(self._entry, registry))
                specs = self._registries.setdefault(registry, {})
                for key, *identity in self._parent.ask("ids", registry):
                    specs[key] = lazy.__new__(lazy)
                    for field, value in zip(_IDENTITY, identity):
                        object.__setattr__(specs[key], field, value)
            getattr(module, name).update(self._registries[registry])

    def _entry(self, registry: tuple[str, str], key: str) -> Any:
        packed = self._parent.ask("entry", (registry, key)) if self._parent.can_ask else None
        if packed is None:
            raise TypeError(
                f"the script's registration of {key!r} cannot be sent here: register it in env_fn"
            )
        return pickle.loads(packed)


def _lazy_spec(kind: Any, fetch: Callable[[str], Any]) -> Any:
    """Specs that are fetched when first used, since loading one may import a whole package."""

    class Field:
        def __set_name__(self, owner: type, name: str) -> None:
            self.name = name

        def __get__(self, spec: Any, owner: type) -> Any:
            whole = fetch(spec.id)
            for name in fields:
                vars(spec).setdefault(name, getattr(whole, name))
            if not hasattr(kind, "__slots__"):
                object.__setattr__(spec, "__class__", kind)
            return getattr(spec, self.name)

    fields = {f.name: Field() for f in dataclasses.fields(kind) if f.name not in _IDENTITY}
    return type(kind.__name__, (kind,), fields)


class _Alias:
    def __init__(self, real: str) -> None:
        self._real = real

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._real)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)
