"""Scenarios by name."""

import inspect
from collections.abc import Iterable
from typing import Any

from vecmarl.core.errors import check_choice, check_keywords
from vecmarl.envs.urban.scenarios.base import Scenario
from vecmarl.envs.urban.scenarios.goals import LidarNavigation
from vecmarl.envs.urban.scenarios.mobile import MobileUsers
from vecmarl.envs.urban.scenarios.offloading import AdvancedPhysics, Offloading
from vecmarl.envs.urban.scenarios.sight import Coverage, Navigation

BUILT_IN: dict[str, type[Scenario]] = {
    "uav_navigation": Navigation,
    "uav_ue_los": Navigation,
    "default": Navigation,
    "coverage": Coverage,
    "uav_mobile_ue": MobileUsers,
    "uav_lidar_navigation": LidarNavigation,
    "uavmec_offloading": Offloading,
    "mec_offloading": Offloading,
    "uavmec_advanced_physics": AdvancedPhysics,
}
_registered: dict[str, type[Scenario]] = {}


def register_scenario(name: str, scenario: type[Scenario]) -> None:
    """Makes a subclass of `Scenario` known to `make("urban_uav", scenario=name)`.

    Registering a name of your own again replaces it, so a notebook cell can be run twice.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f"name must be a non-empty string, got {name!r}")
    if name in BUILT_IN:
        raise ValueError(f"scenario {name!r} is built in: register yours under another name")
    if not _is_scenario_class(scenario):
        raise TypeError(f"scenario must be a subclass of Scenario, got {scenario!r:.80}")
    _registered[name] = scenario


def scenario_names() -> list[str]:
    """The names that `scenario=` takes: those built in, then those registered."""
    return [*BUILT_IN, *_registered]


def make_scenario(scenario: Any, options: dict[str, Any], shared: Iterable[str]) -> Scenario:
    """From a name, a class or an instance, and those `options` that are not among `shared`."""
    shared = set(shared)
    if isinstance(scenario, Scenario):
        check_keywords(options, shared)
        return scenario
    if isinstance(scenario, str):
        scenario = {**BUILT_IN, **_registered}[check_choice("scenario", scenario, scenario_names())]
    if not _is_scenario_class(scenario):
        raise TypeError(f"scenario must be a name or a Scenario, got {scenario!r:.80}")
    own = inspect.signature(scenario).parameters
    check_keywords(options, [*shared, *own])
    return scenario(**{name: value for name, value in options.items() if name in own})


def _is_scenario_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Scenario)
