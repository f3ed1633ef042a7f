"""Our tasks, one to a file, and all tasks by name."""

import inspect
from typing import Any

from vecmarl.core import settings
from vecmarl.core.errors import check_choice
from vecmarl.envs.urban.config import OPTIONS
from vecmarl.envs.urban.task import Task, check_task
from vecmarl.envs.urban.tasks.coverage import Coverage
from vecmarl.envs.urban.tasks.hotspot_coverage import HotspotCoverage
from vecmarl.envs.urban.tasks.hotspot_offloading import HotspotOffloading
from vecmarl.envs.urban.tasks.lidar_navigation import LidarNavigation
from vecmarl.envs.urban.tasks.mobile_users import MobileUsers
from vecmarl.envs.urban.tasks.navigation import Navigation
from vecmarl.envs.urban.tasks.offloading import AdvancedPhysics, Offloading

BUILT_IN: dict[str, type[Task]] = {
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
# These have a twin in `tensor/`. No new task gets one.
WITH_TENSOR_CODE = Navigation, Coverage, MobileUsers, LidarNavigation, Offloading, AdvancedPhysics
_registered: dict[str, type] = {}


def register_scenario(name: str, scenario: type) -> None:
    """Makes a subclass of `Task` or `Scenario` known to `make`.

    Registering a name of your own again replaces it, so a notebook cell can be run twice.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f"name must be a non-empty string, got {name!r}")
    if name in BUILT_IN:
        raise ValueError(f"scenario {name!r} is built in: register yours under another name")
    if not (isinstance(scenario, type) and _is_task(scenario)):
        raise TypeError(f"scenario must be a subclass of Task or Scenario, got {scenario!r:.80}")
    _registered[name] = scenario


def scenario_names() -> list[str]:
    """The names that `scenario=` takes: those built in, then those registered."""
    return [*BUILT_IN, *_registered]


def make_task(scenario: object, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The task of a name, a class or an instance, and the `options` that are the simulation's."""
    if isinstance(scenario, str):
        scenario = {**BUILT_IN, **_registered}[check_choice("scenario", scenario, scenario_names())]
    kind = scenario if isinstance(scenario, type) else type(scenario)
    if not _is_task(kind):
        raise TypeError(f"scenario must be a name, a Task or a Scenario, got {scenario!r:.80}")
    if issubclass(kind, Task):
        check_task(kind)
        settings.check_overrides(kind)
    task, own = scenario, []
    if kind is scenario:
        own = [*inspect.signature(kind).parameters]
        task = kind(**{name: options[name] for name in own if name in options})
    if isinstance(task, Task):
        Task.__post_init__(task)  # which a subclass may have replaced
    shared = {*OPTIONS, *settings.COMMON} - {"discount"}  # which a task may mean otherwise
    return task, {name: options[name] for name in options if name in shared or name not in own}


def options_help() -> str:
    names = {kind: name for name, kind in reversed(BUILT_IN.items())}
    return "".join(settings.listing(f"Options of {names[k]!r}", k) for k in reversed(names))


def _is_task(kind: type) -> bool:
    if issubclass(kind, Task):
        return True
    from vecmarl.envs.urban.tensor.scenario import Scenario

    return issubclass(kind, Scenario)
