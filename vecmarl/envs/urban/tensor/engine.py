"""The tensor code, put together."""

import torch

from vecmarl import Metric, Option, RandomStreams, Scratch, State
from vecmarl.envs.urban.cities.itu import RANGES
from vecmarl.envs.urban.config import UrbanConfig
from vecmarl.envs.urban.picture import DRAWN_ENTRIES
from vecmarl.envs.urban.task import Task
from vecmarl.envs.urban.tensor import goals, mobile, offloading, sight
from vecmarl.envs.urban.tensor.dynamics import Dynamics
from vecmarl.envs.urban.tensor.observations import Observer
from vecmarl.toolkit import Field, Hooks

# By the name of the task. They read its options from `world.config`.
_TWINS = {
    "Navigation": sight.Navigation,
    "Coverage": sight.Coverage,
    "MobileUsers": mobile.MobileUsers,
    "LidarNavigation": goals.LidarNavigation,
    "Offloading": offloading.EdgeComputing,
    "AdvancedPhysics": offloading.EdgeComputing,
}


def hooks(config: UrbanConfig, device: torch.device) -> Hooks:
    task = config.scenario
    scenario = _TWINS[type(task).__name__]() if isinstance(task, Task) else task
    dynamics = Dynamics(config, scenario, device)
    return Hooks(dynamics.reset, dynamics.step, Observer(dynamics).observe, resets_any_rows=True)


def fields_of_scenario(config: UrbanConfig, device: torch.device) -> dict[str, Field | Option]:
    """A `Scenario` declares nothing, so its shapes are those that it gives for one row."""
    scenario, dynamics = config.scenario, Dynamics(config, config.scenario, device)
    chosen = {name: torch.tensor([getattr(config, name) or -1], device=device) for name in RANGES}
    chosen["city"] = torch.tensor([-1], device=device)
    state = dynamics.begin(RandomStreams(0, device=device), chosen)
    for key in set(scenario.metrics) - state.keys():
        raise ValueError(f"the scenario's metric {key!r} is not an entry of its state")
    fields: dict[str, Field | Option] = {}
    for number, key in enumerate(dynamics.own):
        shape, name = state[key].shape[1:], key if key in DRAWN_ENTRIES else f"entry_{number}"
        fields[name] = State(shape, state[key].dtype, key=key)
        if key in scenario.metrics:
            per_uav = shape[:1] == (config.n_uavs,) and key not in scenario.shared_metrics
            fields[name] = Metric(shape, state[key].dtype, key=key, per_agent=per_uav)
    both = zip(("features", "global_features"), Observer(dynamics).features(state))
    return {**fields, **{name: Scratch(part.shape[1:]) for name, part in both if part is not None}}
