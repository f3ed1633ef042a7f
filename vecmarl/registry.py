"""Environments by name. Factories are imported only when they are asked for."""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from vecmarl.core.errors import check_choice
from vecmarl.core.kernels.mistakes import without_our_frames

if TYPE_CHECKING:
    from vecmarl.core.environment import VectorizedEnvironment

Factory = Callable[..., "VectorizedEnvironment"]

_BUILT_IN = {
    "rideshare": "vecmarl.envs.rideshare:Rideshare",
    "urban_uav": "vecmarl.envs.urban:UrbanUAV",
    "battle": "vecmarl.envs.battle:Battle",
    "mpe": "vecmarl.envs.mpe:MPE",
    "lbf": "vecmarl.envs.lbf:Foraging",
    "rware": "vecmarl.envs.rware:Warehouse",
    "overcooked": "vecmarl.envs.overcooked:Overcooked",
    "unity": "vecmarl.pool.games.unity:unity",
    "smac": "vecmarl.pool.games.starcraft:smac",
    "smacv2": "vecmarl.pool.games.starcraft:smacv2",
    "smaclite": "vecmarl.pool.games.starcraft:smaclite",
}
# Only for `names`, which loads no simulator. `make` takes every name that `scenario=` does.
_SCENARIOS = ["uav_navigation", "coverage", "uav_mobile_ue", "uav_lidar_navigation"]
_SCENARIOS += ["uavmec_offloading", "uavmec_advanced_physics"]
_SCENARIOS += ["hotspot_coverage", "hotspot_offloading"]
_registered: dict[str, Factory | str] = {}


def register(name: str, factory: Factory | str) -> None:
    """Adds `factory(n_envs=, seed=, ...)`, or its "module:callable", to `make`.

    Registering a name of your own again replaces it, so a notebook cell can be run twice.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f"name must be a non-empty string, got {name!r}")
    if name in _BUILT_IN:
        raise ValueError(f"{name!r} is built in: register yours under another name")
    if not (callable(factory) or isinstance(factory, str)):
        raise TypeError(f"factory must be callable or 'module:callable', got {factory!r}")
    _registered[name] = factory


@without_our_frames
def make(
    name: str, n_envs: int = 1, seed: int | None = None, **options: Any
) -> "VectorizedEnvironment":
    """Builds `n_envs` of the named environment, or of an urban scenario.

    A simulator of your own needs no registering: name its "file.py", "file.py:Class" or
    "module:Class". A name that the file or module registers may stand for the class.

    `help(type(env))` lists a simulator's own options. All simulators also take these:

    Args:
        seed: `None` takes one from the operating system.
        device="cpu": where tensors live.
        engine="auto": "fused" (compiled), "python" (for a debugger) or "torch" (tensor code).
        copy=True: with `False`, results are views that are valid until the next call.
        validate=True: `False` skips the checks on values, which cost a sync on a GPU.
        first_env=0: the index of row 0, so that a batch can be part of a larger one.
        discount=None: `env.info.gamma`, if not the simulator's own.
    """
    return find_factory(name)(n_envs=n_envs, seed=seed, **options)


def names() -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, *_SCENARIOS, *_registered]))


def find_factory(name: str) -> Factory:
    if isinstance(name, str):
        if (factory := {**_BUILT_IN, **_registered}.get(name)) is not None:
            return pkgutil.resolve_name(factory) if isinstance(factory, str) else factory
        if name.endswith(".py") or ":" in name:
            return _loaded(name)
    from vecmarl.envs.urban.tasks import BUILT_IN, scenario_names

    if name not in scenario_names():
        check_choice("environment", name, [*names(), *scenario_names()[len(BUILT_IN) :]])
    return functools.partial(_of_scenario, name)


def _loaded(name: str) -> Factory:
    source, _, member = (name, "", "") if name.endswith(".py") else name.rpartition(":")
    module = _imported(Path(source)) if source.endswith(".py") else importlib.import_module(source)
    if member in _registered:
        return find_factory(member)
    if member:
        return getattr(module, check_choice("name", member, [*vars(module), *_registered]))
    own = [v for v in vars(module).values() if _is_simulator(v) and v.__module__ == module.__name__]
    if len(own) != 1:
        found = ", ".join(kind.__name__ for kind in own) or "no Simulator"
        raise ValueError(f"{source} has {found}: name what to make, as in {source}:NAME")
    return own[0]


def _imported(file: Path) -> ModuleType:
    """With its folder on the path, as a script has it, for its own imports and for workers."""
    file = file.resolve(strict=True)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    module = importlib.import_module(file.stem)
    if Path(getattr(module, "__file__", None) or "").resolve() != file:
        raise ValueError(f"{file.name} has the name of another module, {module}: rename it")
    return module


def _of_scenario(name: str, /, **options: Any) -> "VectorizedEnvironment":
    if options.setdefault("scenario", name) != name:
        raise ValueError(f"{name!r} is a scenario: leave out scenario={options['scenario']!r}")
    return find_factory("urban_uav")(**options)


def is_simulator(name: str) -> bool:
    factory = find_factory(name)
    return getattr(factory, "func", None) is _of_scenario or _is_simulator(factory)


def _is_simulator(factory: object) -> bool:
    from vecmarl.core.simulator import Simulator

    return isinstance(factory, type) and issubclass(factory, Simulator)
