"""Every registered simulator, in each of its scenarios and with its other code paths."""

import functools
from typing import NamedTuple

import predator_prey  # noqa: F401
import pytest

import vecmarl
from tests.envs.urban.support import SIZE, scattered_city, turned_blocks
from vecmarl import registry
from vecmarl.envs.mpe.tasks import TASKS as PARTICLES
from vecmarl.envs.urban import City, tasks

DAYS = [[[0, -1, day, 0, 1, 1, 5], [1, 1, 2, 2, 3, 3, 9]] for day in range(3)]
GIVEN = {"cities": [scattered_city(seed, 6) for seed in range(2)]}
_SCENARIOS = {kind: name for name, kind in reversed(tasks.BUILT_IN.items())}.values()
_SIMULATORS = [
    name
    for name in registry.names()
    if registry.is_simulator(name) and name not in tasks.scenario_names()
]

# A simulator that is not named in these is tested with its defaults.
_SMALL = {
    "rideshare": {"max_steps": 25},
    "urban_uav": {"max_steps": 12, "n_users": 11},
    "battle": {"episode_limit": 25},
    "mpe": {"max_cycles": 12},
    "lbf": {"max_episode_steps": 25},
    "rware": {"max_steps": 25},
    "overcooked": {"horizon": 25},
    "predator_prey": {"max_steps": 25, "side": 5},
}
_VARIANTS = {
    "rideshare": {
        "standard": {},
        "crowded": {"copy": False, "validate": False, "n_drivers": 6, "max_tasks": 3},
        "pairs": {"action_format": "pair", "rules": "free_range_zoo", "n_drivers": 1},
        "schedules": {"schedules": DAYS},
        "empty": {"schedule": []},
    },
    "battle": {
        "drawn": {"map_name": "terran_5_vs_5"},
        "both": {"map_name": "zerg_3_vs_2", "control": "both", "prob_obs_enemy": 0.5},
        "own": {
            "allies": [({"colossus": 1, "baneling": 2, "medivac": 1}, (19, 16))],
            "enemies": [({"zergling": 2, "medivac": 1}, (23, 10))],
            "field": "ravine",
            "copy": False,
        },
    },
    "mpe": {
        "simple_speaker_listener": {"task": "simple_speaker_listener"},
        **{task: {"task": task} for task in PARTICLES if task != "simple_speaker_listener"},
        "continuous": {"task": "simple_world_comm", "continuous_actions": True, "radius": 1.0},
        "staged": {"task": "simple_tag", "curriculum": True, "benchmark_data": True},
    },
    "lbf": {"listed": {}, "grid": {"task": "Foraging-grid-2s-6x6-4p-2f-pen-v3"}},
    "rware": {"flat": {}, "talking": {"task": "rware-tiny-19ag-v2", "msg_bits": 2}},
    "overcooked": {"cramped": {}, "mixed": {"task": "counter_circuit"}},
    "urban_uav": {
        **{name: {"scenario": name, "volume_size": (200, 150, 100)} for name in _SCENARIOS},
        **{
            model: {"scenario": "uav_mobile_ue", "mobility_model": model, **GIVEN}
            for model in ("gauss_markov", "hotspot", "rwp")
        },
        "given": {"scenario": "uavmec_advanced_physics", **GIVEN},
        "discrete": {
            "scenario": "hotspot_offloading",
            "action_format": "discrete",
            "city": City.from_polygons(*turned_blocks(0, 8), SIZE),
        },
        "alone": {"scenario": "mec_offloading", "n_uavs": 1, "n_users": 1, "copy": False, **GIVEN},
    },
}
# All but the first variant of a standard family, and most of urban's, which are slow to compile.
_LEFT_TO_SLOW = {
    f"{name}-{label}"
    for name in ("mpe", "lbf", "rware", "overcooked", "urban_uav")
    for label in list(_VARIANTS[name])[1:]
} - {"urban_uav-given", "urban_uav-alone"}


class Case(NamedTuple):
    name: str
    label: str
    options: dict

    def make(self, n_envs=1, seed=0, **options):
        return vecmarl.make(self.name, n_envs, seed, **{**self.options, **options})

    def on(self, engine):
        return functools.partial(self.make, engine=engine)

    @property
    def engines(self):
        has_twin = self.name in ("rideshare", "urban_uav")
        has_twin &= not self.options.get("scenario", "").startswith("hotspot")
        return ["fused", "python", "torch"][: 2 + has_twin]


CASES = [
    Case(name, f"{name}-{label}", {**_SMALL.get(name, {}), **options})
    for name in _SIMULATORS
    for label, options in _VARIANTS.get(name, {"defaults": {}}).items()
]


def sweep(*engines, quick=None):
    """Gives a test each `case`, on each `engine` that it has of these. Some may be the `quick`."""

    def slow(case):
        is_quick = case.label.endswith(quick) if quick else case.label not in _LEFT_TO_SLOW
        return () if is_quick else pytest.mark.slow

    pairs = [
        pytest.param(case, engine, id=f"{case.label}-{engine}", marks=slow(case))
        for case in CASES
        for engine in case.engines
        if engine in engines
    ]
    return pytest.mark.parametrize(("case", "engine"), pairs)
