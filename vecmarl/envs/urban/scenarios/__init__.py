"""Scenarios by name."""

import inspect
from collections.abc import Iterable
from typing import Any

from vecmarl.core.errors import check_choice, check_keywords
from vecmarl.envs.urban.scenarios.base import Scenario
from vecmarl.envs.urban.scenarios.goals import LidarNavigation
from vecmarl.envs.urban.scenarios.hotspots import HotspotCoverage, HotspotOffloading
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
    "hotspot_coverage": HotspotCoverage,
    "hotspot_offloading": HotspotOffloading,
}
# A program may have registered these names before they were built in.
_YIELDING = ("hotspot_coverage", "hotspot_offloading")
_registered: dict[str, type[Scenario]] = {}


def register_scenario(name: str, scenario: type[Scenario]) -> None:
    """Makes a subclass of `Scenario` known to `make("urban_uav", scenario=name)`.

    Registering a name of your own again replaces it, so a notebook cell can be run twice.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f"name must be a non-empty string, got {name!r}")
    if name in BUILT_IN and name not in _YIELDING:
        raise ValueError(f"scenario {name!r} is built in: register yours under another name")
    if not _is_scenario_class(scenario):
        raise TypeError(f"scenario must be a subclass of Scenario, got {scenario!r:.80}")
    _registered[name] = scenario


def scenario_names() -> list[str]:
    """The names that `scenario=` takes: those built in, then those registered."""
    return list({**BUILT_IN, **_registered})


def find_scenario(scenario: Any) -> type[Scenario]:
    """The class of a name, a class or an instance."""
    if isinstance(scenario, str):
        return {**BUILT_IN, **_registered}[check_choice("scenario", scenario, scenario_names())]
    if not (isinstance(scenario, Scenario) or _is_scenario_class(scenario)):
        raise TypeError(f"scenario must be a name or a Scenario, got {scenario!r:.80}")
    return scenario if isinstance(scenario, type) else type(scenario)


def own_options(scenario: Any) -> list[str]:
    """The keywords of `make` that go to the scenario."""
    return (
        []
        if isinstance(scenario, Scenario)
        else [*inspect.signature(find_scenario(scenario)).parameters]
    )


def make_scenario(scenario: Any, options: dict[str, Any], shared: Iterable[str]) -> Scenario:
    """From those `options` that are its own. The rest must be among `shared`."""
    own = own_options(scenario)
    check_keywords(options, [*shared, *own])
    if isinstance(scenario, Scenario):
        return scenario
    return find_scenario(scenario)(**{name: options[name] for name in own if name in options})


def _is_scenario_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Scenario)
