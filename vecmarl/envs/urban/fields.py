"""What a row of urban holds."""

from typing import Any

import numpy as np
import torch
from numpy import float32, int64

from vecmarl.core.declaration import Choice
from vecmarl.core.engine import Info
from vecmarl.core.fields import Action, Field, GlobalState, Metric, Observation, Scratch, State
from vecmarl.core.options import Option
from vecmarl.envs.urban import actions
from vecmarl.envs.urban.cities import itu
from vecmarl.envs.urban.cities.sources import DrawnCities
from vecmarl.envs.urban.config import TRAIL
from vecmarl.envs.urban.observation import SHOWN, Observer
from vecmarl.envs.urban.scenarios import BUILT_IN
from vecmarl.envs.urban.scenarios.base import CompiledScenario

FINITE = (float32, np.finfo(float32).min, np.finfo(float32).max)
# The lower bounds of position, velocity, battery and, where there are users, the share in sight.
_SELF_LOW = (-1, -1, 0, -1, -1, -1, 0, 0)
_BY_UAV = (*SHOWN, "los", "lidar")


def declare(observer: Observer, state: Info, obs: Info, info: Info) -> dict[str, Field]:
    """The shapes of what a scenario adds follow from the `state`, `obs` and `info` of one row."""
    rules, config, cities = observer.rules, observer.rules.config, observer.rules.cities
    team, users, beams = config.n_uavs, config.n_users, config.num_lidar_beams
    are_drawn, scenario = isinstance(cities, DrawnCities), rules.scenario
    x, y, z = config.volume_size
    volume = float32, [-x / 2, -y / 2, 0], [x / 2, y / 2, z]
    saved: dict[str, tuple[Any, ...]] = {
        "position": ((team, 3), *volume),
        "velocity": ((team, 3), *FINITE),
        "battery": (team, *FINITE),
        "power": (team, *FINITE),
        "collided": (team, bool),
        "trail": ((TRAIL, team, 3), *FINITE),
        "users": ((users, 3), *volume),
        "los": ((team, users), bool),
        "lidar": ((team, beams), float32, 0, 1),
        "built_share": ((), float32, 0, 1),
        "mean_height": ((), float32, 0, FINITE[2]),
        "n_buildings": ((), int64, 0),
        "urban_params": (3, float32, 0, FINITE[2]),
        "lattice": (4, int64, 0),
        "heights": ((itu.most_buildings(x), itu.most_buildings(y)), float32, 0, FINITE[2]),
        "max_height": ((), float32, 0, FINITE[2]),
        "city": ((), int64, 0, cities.options.get("city", Option(0, 0, 0)).high),
    }

    def entry(key: str, form: tuple[Any, ...], per_uav: bool, when: bool = True) -> Field:
        if key in info:
            return Metric(*form, key=key, fill=None, when=when, per_agent=per_uav)
        return State(*form, key=key, fill=None, when=when)

    ours = state.keys() - rules.own
    fields = {key: entry(key, form, key in _BY_UAV, key in ours) for key, form in saved.items()}
    for key in rules.own:
        shape = state[key].shape[1:]
        per_uav = shape[:1] == (team,) and key not in scenario.shared_metrics
        # A user's own scenario may have a use for infinity.
        is_finite = state[key].dtype == torch.float32 and type(scenario) in BUILT_IN.values()
        form = FINITE if is_finite else (state[key].dtype,)
        fields[f"task_{key}"] = entry(key, (shape, *form), per_uav)
    unseen = scenario.n_features if isinstance(scenario, CompiledScenario) else 0
    width = obs["self"].shape[-1] + unseen
    least = [*_SELF_LOW[: observer.shared_width], *[-1] * (width - observer.shared_width)]
    low, high = actions.bounds(config, scenario)
    flight = (team, len(low)), float32, low, high
    options = {name: cities.options.get(name, Option(0.0)) for name in itu.RANGES}
    return {
        **fields,
        **{name: Choice.of(option, when=are_drawn) for name, option in options.items()},
        "chosen_city": Choice.of(
            cities.options.get("city", Option(0)), key="city", when=not are_drawn
        ),
        "action": Scratch(*flight) if rules.is_discrete else Action(*flight),
        "move": Action(team, int64, 0, len(rules.moves) - 1, when=rules.is_discrete),
        "seen_lidar": Observation((team, beams), float32, 0, 1, key="lidar"),
        "others": Observation((team, team - 1, 3), float32, -1, 1),
        "own": Observation((team, width), float32, least, 1, key="self"),
        "seen_users": Observation(
            (team, users, 4), float32, [-1, -1, -1, 0], 1, key="users", when=users > 0
        ),
        "whole": GlobalState(info["global_state"].shape[1] + team * unseen, float32, -1, 1),
        "user_position": Metric((users, 3), saved=False, when=users > 0),
        "volume_size": Metric(3, saved=False),
        "open_rays": Scratch((2, team * users + 1), np.int32, when=are_drawn),
        "key": Scratch((), int64, kept=True),  # of the streams of the scenario's hooks
    }
