"""All that follows from a `Simulator`'s fields: spaces, `info`, buffers, bounds and memory."""

import keyword
import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.fields import Action, Field, GlobalState, Metric, Observation, Result, Scratch
from vecmarl.core.kernels.mistakes import in_row
from vecmarl.core.mdp_info import check_groups
from vecmarl.core.memory import zeros
from vecmarl.core.options import Option
from vecmarl.core.ports import Groups, Port, Ports, check_by_agent, nested
from vecmarl.core.reports import ALTERED, check_not_ours
from vecmarl.core.spaces import space_of
from vecmarl.core.trees import Info, Tree

Role = TypeVar("Role", bound=Field)
_GIVEN = ("clock", "index", "reward", "absorbing")


@dataclass(frozen=True, eq=False, kw_only=True)
class Choice(Field):
    """An `Option`, as the rules read it."""

    option: Option


class Declaration:
    """`fields` has each under its name in the rules, and with its `key` filled in.

    Args:
        mdp: the keywords of `MDPInfo` that the simulator gives.
    """

    def __init__(self, declared: Mapping[str, Field | Option], mdp: Mapping[str, Any]) -> None:
        self.fields: dict[str, Field] = {}
        for name, field in declared.items():
            if isinstance(field, Option):
                field = Choice(
                    field.shape, field._dtype, key=field.key, when=field.when, option=field
                )
            self._add(name, field)
        actions, observations = self.of(Action), self.of(Observation)
        if not (actions and observations) or len(self.of(GlobalState)) > 1:
            raise ValueError("fields needs an Action, an Observation, and one GlobalState at most")
        self.agents, self._groups = _teams(mdp, next(iter(actions.values())))
        self.ports = Ports(observations, actions, self.agents, self._groups)
        for name, metric in self.of(Metric).items():
            if metric.per_agent:
                check_by_agent(name, metric, self.agents)
        self.masks = {name: action.mask for name, action in actions.items() if action.mask}
        for name, action in list(self.fields.items()):
            if isinstance(action, Action) and action.mask:
                if action.when and not action._n_choices:
                    raise ValueError(f"{name!r} is continuous, so it can have no mask")
                shape = action.shape[0], action._n_choices
                if action.when or action.mask not in self.masks.values():
                    self._add(action.mask, Scratch(shape, bool, kept=True, when=action.when))
        if self.masks:
            self._add("invalid_action", Metric(len(self.agents), bool, per_agent=True))
        self._check_keys()

    def _check_keys(self) -> None:
        """Of two fields with one key, the second would hide the first."""
        supplied = ["action_mask"] * bool(self.masks) + ["global_state"] * len(self.of(GlobalState))
        check_not_ours((field.key for field in self.of(Metric).values()), ALTERED, *supplied)
        for fields in (self.saved, *map(self.of, (Metric, Choice))):
            keys = [field.key for field in fields.values()]
            for key in keys:
                if keys.count(key) > 1:
                    raise ValueError(f"two fields have the key {key!r}")

    def _add(self, name: str, field: object) -> None:
        if not isinstance(field, Field):
            raise TypeError(
                f"field {name!r} must be a State, Observation or the like: {field!r:.80}"
            )
        if not name.isidentifier() or keyword.iskeyword(name):
            raise ValueError(f"a field's name must be one that Python allows, got {name!r}")
        if name in (*self.fields, *_GIVEN) or name.startswith("_"):
            raise ValueError(f"the name {name!r} is taken: call that field something else")
        if str(field.dtype) in ("torch.uint16", "torch.uint32", "torch.uint64"):
            raise ValueError(f"torch cannot compute with {name!r}, a {field.dtype}: make it signed")
        is_by_agent = isinstance(field, (Action, Observation))
        try:
            field._bounds(field.shape[1:] if is_by_agent else field.shape)
        except ValueError as error:
            raise ValueError(f"the bounds of {name!r}, of shape {field.shape}: {error}") from None
        if isinstance(field, Action) and not field.dtype.is_floating_point:
            field = replace(field, dtype=torch.int64)
        self.fields[name] = replace(field, key=field.key or name)

    def of(self, role: type[Role]) -> dict[str, Role]:
        return {name: f for name, f in self.fields.items() if isinstance(f, role) and f.when}

    @property
    def saved(self) -> dict[str, Field]:
        return {name: field for name, field in self.of(Field).items() if field.saved}

    @property
    def unkept(self) -> dict[str, Result]:
        """The results that may be written straight into the caller's tensors."""
        copied = {name for port in self.ports.copied for name in port.sources}
        return {n: f for n, f in self.of(Result).items() if not (f.kept or n in copied)}

    @property
    def options(self) -> dict[str, Option]:
        return {str(field.key): field.option for field in self.of(Choice).values()}

    def described(self) -> dict[str, Any]:
        """For `MDPInfo`."""

        def space(ports: list[Port]) -> spaces.Space:
            return space_of(nested(ports, lambda port: port.field._space()))

        states = [field._space() for field in self.of(GlobalState).values()]
        return {
            "observation_space": space(self.ports.observations),
            "action_space": space(self.ports.actions),
            "state_space": states[0] if states else None,
            "agents": self.agents,
            "groups": self._groups,
            "metrics": {field.key: field for field in self.of(Metric).values()},
        }

    def results(self, tensors: Mapping[str, Tensor]) -> tuple[Tree, Info]:
        """`obs` and `info`."""
        info = {str(f.key): tensors[name] for name, f in self.of(Metric).items()}
        if self.masks:
            info["action_mask"] = nested(self.ports.masks, lambda port: tensors[port.name])
        for name in self.of(GlobalState):
            info["global_state"] = tensors[name]
        return nested(self.ports.observations, lambda port: tensors[port.name]), info

    def allocate(
        self, n_envs: int, device: torch.device, unkept: Container[str]
    ) -> dict[str, Tensor]:
        """All but the options, which `episodes` has. The rows of an `unkept` share one memory."""
        tensors = {}
        for name, field in {**self.fields, **{p.name: p.field for p in self.ports.copied}}.items():
            if name not in self.of(Choice):
                shape = field.shape if field.when else [0] * len(field.shape)
                tensor = zeros((1 if name in unkept else n_envs, *shape), field.dtype, device)
                if field.fill:
                    tensor.fill_(field.fill)
                tensors[name] = tensor.expand(n_envs, *shape)
        return tensors

    def check_bounds(self, tensors: Mapping[str, Tensor], rows: Tensor | np.ndarray) -> None:
        """What rules have left in the rows with these numbers."""
        for mask in self.masks.values():
            for place, agent in (~tensors[mask][rows].any(-1)).nonzero()[:1].tolist():
                cause = f"observe left no legal choice in row.{mask}[{agent}]: each agent needs one"
                raise in_row(ValueError(cause), int(rows[place]))
        for name, field in self.of(Field).items():
            if not isinstance(field, (Action, Choice, Scratch)):
                values = tensors[name][rows]
                for place, *index in (~field._allows(values)).nonzero()[:1].tolist():
                    value = values[(place, *index)].item()
                    cause = f"the rules left {name}{index or ''} at {value}, outside its bounds"
                    raise in_row(ValueError(cause), int(rows[place]))

    def bytes_per_env(self, role: type[Field] = Field) -> int:
        copies = [port.field for port in self.ports.copied] if role is Field else []
        return sum(
            math.prod(f.shape) * f.dtype.itemsize for f in (*self.of(role).values(), *copies)
        )


def _teams(mdp: Mapping[str, Any], action: Action) -> tuple[list[str], Groups]:
    """Agents that are not named are those of the groups, or as many as the first action has."""
    groups = mdp.get("groups") or {}
    grouped = [agent for team in groups.values() for agent in team]
    numbered = [f"agent_{number}" for number in range(len(grouped) or max([1, *action.shape[:1]]))]
    agents = list(mdp.get("agents", grouped if set(grouped) - set(numbered) else numbered))
    return agents, check_groups(agents, groups)
