"""What a row of urban holds, whatever its task."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int64

from vecmarl import Action, GlobalState, Metric, Observation, Option, Scratch, State
from vecmarl.envs.urban.cities import itu
from vecmarl.envs.urban.config import TRAIL, UrbanConfig
from vecmarl.envs.urban.rules.views import CITY_WIDTH
from vecmarl.envs.urban.task import FINITE
from vecmarl.toolkit import Field

# The lower bounds of position, velocity, battery and, where there are users, the share in sight.
_SELF_LOW = (-1, -1, 0, -1, -1, -1, 0, 0)


def declare(
    config: UrbanConfig, of_task: Mapping[str, Field | Option]
) -> dict[str, Field | Option]:
    team, users, beams = config.n_uavs, config.n_users, config.num_lidar_beams
    added: dict[str, Any] = {
        "features": Scratch((team, 0)),
        "global_features": Scratch(0),
        **of_task,
    }
    _check_features(added["features"], added["global_features"], team)
    least = [*_SELF_LOW[: 7 + (users > 0)], *[-1] * added["features"].shape[1]]
    whole = CITY_WIDTH + team * len(least) + 3 * users + added["global_features"].shape[0]
    limits = np.array([config.max_horizontal_speed, math.pi, config.max_vertical_speed])
    low, high = [*-limits, *[0] * config.n_shares], [*limits, *[1] * config.n_shares]
    flight = (team, len(low)), float32, low, high
    volume = float32, config.volume_low, config.volume_high
    # A reset writes all of these, so they need no `fill`.
    state, by_uav = partial(State, fill=None), partial(Metric, fill=None, per_agent=True)
    fields: dict[str, Field | Option] = {
        "position": by_uav((team, 3), *volume),
        "velocity": by_uav((team, 3), *FINITE),
        "battery": by_uav(team, *FINITE),
        "power": by_uav(team, *FINITE),
        "collided": by_uav(team, bool),
        "trail": state((TRAIL, team, 3), *FINITE),
        "users": state((users, 3), *volume),
        "los": (by_uav if users else state)((team, users), bool),
        "lidar": state((team, beams), float32, 0, 1),
        **_of_city(config),
        "action": Scratch(*flight) if config.is_discrete else Action(*flight),
        "move": Action(team, int64, 0, len(config.moves) - 1, when=config.is_discrete),
        "seen_lidar": Observation((team, beams), float32, 0, 1, key="lidar"),
        "others": Observation((team, team - 1, 3), float32, -1, 1),
        "own": Observation((team, len(least)), float32, least, 1, key="self"),
        "seen_users": Observation(
            (team, users, 4), float32, [-1, -1, -1, 0], 1, key="users", when=users > 0
        ),
        "whole": GlobalState(whole, float32, -1, 1),
        "user_position": Metric((users, 3), saved=False, when=users > 0),
        "volume_size": Metric(3, saved=False),
        "open_rays": Scratch((2, team * users + 1), np.int32, when=not config.given_cities),
    }
    for name in fields.keys() & added:
        raise ValueError(f"the simulation has a field {name!r}: call the task's something else")
    return {**fields, **added}


def _of_city(config: UrbanConfig) -> dict[str, Field | Option]:
    """A drawn city lies in the row. Of a given one, the row has the number."""
    last, positive = len(config.given_cities) - 1, (float32, 0, FINITE[2])
    drawn: dict[str, Any] = {"fill": None, "when": last < 0}
    plots = [itu.most_buildings(side) for side in config.volume_size[:2]]
    return {
        "built_share": Metric((), float32, 0, 1),
        "mean_height": Metric((), *positive),
        "n_buildings": Metric((), int64, 0, **drawn),
        "urban_params": Metric(3, *positive, **drawn),
        "lattice": State(4, int64, 0, **drawn),
        "heights": State(plots, *positive, **drawn),
        "max_height": State((), *positive, **drawn),
        "city": Metric((), int64, 0, max(last, 0), when=last >= 0),
        "chosen_city": Option(-1, 0, last, key="city", when=last >= 0),
        **{
            f"chosen_{name}": Option(
                getattr(config, name) or -1.0, *limits, key=name, when=last < 0
            )
            for name, limits in itu.RANGES.items()
        },
    }


def _check_features(own: object, shared: object, team: int) -> None:
    if not (isinstance(own, Scratch) and len(own.shape) == 2 and own.shape[0] == team):
        raise ValueError("features must be Scratch((config.n_uavs, F)), with a row for each UAV")
    if not (isinstance(shared, Scratch) and len(shared.shape) == 1):
        raise ValueError("global_features must be Scratch(G), with one axis")
