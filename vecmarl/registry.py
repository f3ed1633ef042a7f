"""Environments by name. Factories are imported only when they are asked for."""

import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vecmarl.core.errors import check_choice

if TYPE_CHECKING:
    from vecmarl.core.environment import VectorizedEnvironment

Factory = Callable[..., "VectorizedEnvironment"]

_BUILT_IN = {
    "rideshare": "vecmarl.envs.rideshare:Rideshare",
    "urban_uav": "vecmarl.envs.urban:UrbanUAV",
    "battle": "vecmarl.envs.battle:Battle",
    "unity": "vecmarl.pool.games.unity:unity",
    "smac": "vecmarl.pool.games.starcraft:smac",
    "smacv2": "vecmarl.pool.games.starcraft:smacv2",
    "smaclite": "vecmarl.pool.games.starcraft:smaclite",
}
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


def make(
    name: str, n_envs: int = 1, seed: int | None = None, **options: Any
) -> "VectorizedEnvironment":
    """Builds `n_envs` of the named environment. `options` go to its factory.

    Simulators take `device`, `engine`, `copy`, `validate` and `first_env` beside their own.
    """
    return find_factory(name)(n_envs=n_envs, seed=seed, **options)


def names() -> list[str]:
    return [*_BUILT_IN, *_registered]


def find_factory(name: str) -> Factory:
    factory = {**_BUILT_IN, **_registered}[check_choice("environment", name, names())]
    return pkgutil.resolve_name(factory) if isinstance(factory, str) else factory


def is_simulator(name: str) -> bool:
    from vecmarl.core.simulator import Simulator

    return isinstance(factory := find_factory(name), type) and issubclass(factory, Simulator)
