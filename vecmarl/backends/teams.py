"""From each agent's own spaces to groups."""

import re
from collections.abc import Mapping
from typing import Any

from vecmarl.backends.spec import Spec, describe, describe_tensors, flags, mask_spaces
from vecmarl.core.reports import OWN_ENDINGS
from vecmarl.core.trees import Tree


def team_spec(
    own_spaces: Mapping[str, tuple[Any, Any]], info: Mapping[str, Tree], horizon: float
) -> Spec:
    """`own_spaces` has each agent's Gymnasium spaces, of observation and action."""
    spaces = {
        agent: (describe_tensors(observation), describe(action))
        for agent, (observation, action) in own_spaces.items()
    }
    groups = _groups(spaces)
    observation, action = first = next(iter(spaces.values()))
    # A dict whose keys happen to be the groups' names would be taken for a dict by group.
    ambiguous = any(isinstance(part, dict) and set(part) == set(groups) for part in first)
    by_group = ambiguous or any(pair != first for pair in spaces.values())
    if by_group:
        observation = {group: spaces[team[0]][0] for group, team in groups.items()}
        action = {group: spaces[team[0]][1] for group, team in groups.items()}
    return Spec(
        observation,
        action,
        mask_spaces(action),
        agents=tuple(spaces),
        groups=groups,
        by_group=by_group,
        info={**dict.fromkeys(OWN_ENDINGS, flags(len(spaces))), **info},
        open_info=True,
        options="any",
        horizon=horizon,
    )


def _groups(spaces: dict[str, Tree]) -> dict[str, tuple[str, ...]]:
    """Agents by name without its number. Where these differ in their spaces, each is alone."""
    teams: dict[str, list[str]] = {}
    for agent in spaces:
        teams.setdefault(re.sub(r"[_\- ]?\d+$", "", agent) or "agent", []).append(agent)
    groups = {}
    for name, team in teams.items():
        if all(spaces[agent] == spaces[team[0]] for agent in team):
            groups[name] = tuple(team)
        else:
            groups.update({agent: (agent,) for agent in team})
    covered = sum(map(len, groups.values())) == len(spaces)  # false if two groups took one name
    return groups if covered else {agent: (agent,) for agent in spaces}
