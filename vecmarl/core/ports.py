"""How a simulator's fields become `obs`, actions and masks: by group if groups differ in a space.

A port is one tensor of those. Most are a field as it is, and the rest are copied to or from fields.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gymnasium import spaces

from vecmarl.core.fields import Action, Field, Observation, Scratch
from vecmarl.core.spaces import space_of
from vecmarl.core.trees import Path, Tree, put_at

Groups = Mapping[str, Sequence[str]]
Own = Mapping[str, Action | Observation]  # by name


class Port(NamedTuple):
    """`sources` has, for each field that shares agents with it, their places here and there."""

    name: str
    path: Path
    field: Field
    sources: dict[str, tuple[tuple[int, int], ...]]

    @property
    def is_a_field(self) -> bool:
        return self.name in self.sources


def nested(ports: Iterable[Port], value_of: Callable[[Port], Any]) -> Tree:
    tree: dict[Any, Any] = {}
    for port in ports:
        put_at(tree, ("root", *port.path), value_of(port))
    return tree["root"]


def check_by_agent(name: str, field: Field, team: Sequence[str]) -> None:
    if field.shape[:1] != (len(team),):
        raise ValueError(
            f"the first axis of {name!r} must have a place for each agent of {list(team)}: "
            f"got shape {field.shape}"
        )


class Ports:
    def __init__(
        self, observations: Own, actions: Own, agents: Sequence[str], groups: Groups
    ) -> None:
        self._agents, self._groups = agents, groups
        for name, field in {**actions, **observations}.items():
            self._check(name, field)
        own = [(self._space(observations, g), self._space(actions, g)) for g in groups]
        # A dict whose keys happen to be the groups' names would be taken for a dict by group.
        is_ambiguous = any(isinstance(s, spaces.Dict) and s.keys() == groups.keys() for s in own[0])
        self._by_group = is_ambiguous or any(pair != own[0] for pair in own)
        self.observations, self.actions = self._ports(observations), self._ports(actions)
        self.masks = self._masks(actions)

    @property
    def copied(self) -> list[Port]:
        return [p for p in (*self.observations, *self.actions, *self.masks) if not p.is_a_field]

    def team_of(self, field: Action | Observation) -> Sequence[str]:
        return self._agents if field.group is None else self._groups[field.group]

    def _check(self, name: str, field: Action | Observation) -> None:
        if field.group not in (None, *self._groups):
            raise ValueError(
                f"{name!r} belongs to the group {field.group!r}, and the groups that mdp gives "
                f"are {list(self._groups)}"
            )
        check_by_agent(name, field, self.team_of(field))

    def _paths(self, fields: Own, group: str) -> dict[Path, str]:
        """Where each of a group's fields lies in what one of its agents sees or does."""
        names = [name for name, field in fields.items() if field.group in (None, group)]
        paths: dict[Path, str] = {
            (str(fields[name].key),) * (len(names) > 1): name for name in names
        }
        if not names:
            raise ValueError(f"the group {group!r} needs an Action and an Observation")
        if len(paths) < len(names):
            raise ValueError(f"two of the fields {names} have the same key")
        return paths

    def _space(self, fields: Own, group: str) -> spaces.Space:
        parts = {path: fields[name]._space() for path, name in self._paths(fields, group).items()}
        return parts[()] if () in parts else space_of({path[0]: s for path, s in parts.items()})

    def _ports(self, fields: Own) -> list[Port]:
        sources: dict[Path, list[str]] = {}
        for group in self._groups:
            for path, name in self._paths(fields, group).items():
                sources.setdefault((group, *path) if self._by_group else path, []).append(name)
        return [self._port(path, {n: fields[n] for n in names}) for path, names in sources.items()]

    def _port(self, path: Path, fields: Own) -> Port:
        team = list(self._groups[str(path[0])] if self._by_group else self._agents)
        sources = {}
        for name, field in fields.items():
            own = list(self.team_of(field))
            sources[name] = tuple((team.index(a), own.index(a)) for a in team if a in own)
            if own == team:
                return Port(name, path, field, sources)
        whole = replace(field, shape=(len(team), *field.shape[1:]))
        return Port(f"_{name}_{self._agents.index(team[0])}", path, whole, sources)

    def _masks(self, actions: Any) -> list[Port]:
        """Where groups come into it, an action with no mask has one that allows everything."""
        if not any(action.mask for action in actions.values()):
            return []
        masks = []
        for port in self.actions:
            sources = {
                actions[n].mask: places for n, places in port.sources.items() if actions[n].mask
            }
            if (n_choices := port.field._n_choices) and (sources or self._by_group):  # type: ignore[attr-defined]
                name = next(iter(sources)) if port.is_a_field and sources else f"_mask_{port.name}"
                field = Scratch((port.field.shape[0], n_choices), bool, kept=True, fill=True)
                masks.append(Port(name, port.path, field, sources))
        return masks
