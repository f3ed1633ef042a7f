"""From a scene's behaviours to agents, groups and spaces."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from vecmarl.backends.spec import Space, Spec, flags, reals
from vecmarl.backends.unity.client import CHANNELS_LAST, BehaviorSpec
from vecmarl.core.errors import unknown_name
from vecmarl.core.reports import OWN_ENDINGS

Behaviours = Mapping[str, BehaviorSpec]


def agent_name(behaviour: str, slot: int) -> str:
    return f"{behaviour}_{slot}"


def sensor_names(behaviour_spec: BehaviorSpec) -> list[str]:
    given = [sensor.name for sensor in behaviour_spec.observation_specs]
    names = list(given)
    for place, name in enumerate(given):
        if not name or given.count(name) > 1:
            name = f"{name or 'observation'}_{place}"
            while name in names:
                name += "_"
            names[place] = name
    return names


def cameras(behaviours: Behaviours) -> list[str]:
    """The sensors that may need rendering. Only its name tells a grid from a camera."""
    return [
        f"{name!r} of {behaviour!r}"
        for behaviour, spec in behaviours.items()
        for name, sensor in zip(sensor_names(spec), spec.observation_specs)
        if len(sensor.shape) == 3 and not re.search("grid ?sensor|match3", name, re.IGNORECASE)
    ]


def scene_spec(
    behaviours: Behaviours,
    counts: Mapping[str, int],
    group_map: Mapping[str, Sequence[str]],
    *,
    categorical: bool,
    final_obs: bool,
    horizon: int | None,
) -> Spec:
    owners = {agent_name(name, slot): name for name in counts for slot in range(counts[name])}
    spaces = {name: _spaces(behaviours[name], categorical) for name in counts}
    groups = _groups(owners, group_map)
    for group, team in groups.items():
        if any(spaces[owners[agent]] != spaces[owners[team[0]]] for agent in team):
            raise ValueError(f"group_map puts agents with different spaces in {group!r}: {team}")
    shared = {group: spaces[owners[team[0]]] for group, team in groups.items()}
    action = {group: pair[1] for group, pair in shared.items()}
    team_size = len(owners)
    return Spec(
        {group: pair[0] for group, pair in shared.items()},
        action,
        masks={g: flags(sum(a["discrete"].branches)) for g, a in action.items() if "discrete" in a},
        agents=tuple(owners),
        groups=groups,
        by_group=True,
        info={
            "group_id": Space.of("Box", (team_size,), np.int64, 0, 2**31 - 1),
            "group_reward": reals(team_size),
            **dict.fromkeys(OWN_ENDINGS, flags(team_size)),
        },
        final_obs=final_obs,
        options="numbers",
        horizon=horizon or math.inf,
    )


def _spaces(spec: BehaviorSpec, categorical: bool) -> tuple[dict[str, Space], dict[str, Space]]:
    observation, action = {}, {}
    for name, sensor in zip(sensor_names(spec), spec.observation_specs):
        shape = sensor.shape
        is_turned = CHANNELS_LAST and len(shape) == 3
        observation[name] = reals(shape[2], *shape[:2]) if is_turned else reals(*shape)
    size, branches = spec.action_spec.continuous_size, tuple(spec.action_spec.discrete_branches)
    if size:
        action["continuous"] = Space.of("Box", (size,), np.float32, -1, 1)
    if branches and categorical:
        last = np.array(branches) - 1
        action["discrete"] = Space.of("MultiDiscrete", last.shape, np.int64, 0, last)
    elif branches:
        switches = Space.of("MultiBinary", (sum(branches),), np.int8, 0, 1)
        action["discrete"] = replace(switches, one_hot=branches)
    return observation, action


def _groups(
    owners: Mapping[str, str], group_map: Mapping[str, Sequence[str]]
) -> dict[str, tuple[str, ...]]:
    """An agent that `group_map` does not name stays with its behaviour."""
    moved: dict[str, str] = {}
    for group, members in group_map.items():
        for member in members:
            agents = [agent for agent, owner in owners.items() if member in (agent, owner)]
            if not agents:
                known = {*owners, *owners.values()}
                raise ValueError(unknown_name("behaviour or agent in group_map", member, known))
            if not moved.keys().isdisjoint(agents):
                raise ValueError(f"group_map names {member!r} more than once")
            moved.update(dict.fromkeys(agents, group))
    groups: dict[str, tuple[str, ...]] = {}
    for agent, owner in owners.items():
        group = moved.get(agent, owner)
        groups[group] = (*groups.get(group, ()), agent)
    return groups
