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
from vecmarl.core.memory import zeros
from vecmarl.core.options import Option
from vecmarl.core.reports import ALTERED, check_not_ours
from vecmarl.core.trees import Tree

Role = TypeVar("Role", bound=Field)
_GIVEN = ("clock", "index", "reward", "absorbing")


@dataclass(frozen=True, eq=False, kw_only=True)
class Choice(Field):
    """An `Option`, as the rules read it."""

    option: Option


class Declaration:
    """`fields` has each under its name in the rules, and with its `key` filled in."""

    def __init__(self, declared: Mapping[str, Field | Option]) -> None:
        self.fields: dict[str, Field] = {}
        for name, field in declared.items():
            if isinstance(field, Option):
                field = Choice((), field._dtype, key=field.key, when=field.when, option=field)
            self._add(name, field)
        actions, observations = self.of(Action), self.of(Observation)
        if not (actions and observations) or len(self.of(GlobalState)) > 1:
            raise ValueError("fields needs an Action, an Observation, and one GlobalState at most")
        self.n_agents = [*next(iter(actions.values())).shape, 0][0]
        by_agent = {name: f for name, f in self.of(Metric).items() if f.per_agent}
        for name, field in {**actions, **observations, **by_agent}.items():
            if field.shape[:1] != (max(self.n_agents, 1),):
                raise ValueError(
                    f"the first axis of {name!r} must have a place for each agent, and the first "
                    f"action has {self.n_agents}: got shape {field.shape}"
                )
        self.masks = {name: action.mask for name, action in actions.items() if action.mask}
        for name, mask in self.masks.items():
            space: Any = actions[name]._space()
            if isinstance(space, spaces.Box):
                raise ValueError(f"{name!r} is continuous, so it can have no mask")
            choices = space.n if isinstance(space, spaces.Discrete) else space.nvec.sum()
            self._add(mask, Scratch((self.n_agents, choices), bool, kept=True))
        if self.masks:
            self._add("invalid_action", Metric(self.n_agents, bool, per_agent=True))
        self._check_keys()

    def _check_keys(self) -> None:
        """Of two fields with one key, the second would hide the first."""
        supplied = ["action_mask"] * bool(self.masks) + ["global_state"] * len(self.of(GlobalState))
        check_not_ours((field.key for field in self.of(Metric).values()), ALTERED, *supplied)
        for fields in (self.saved, *map(self.of, (Metric, Observation, Action, Choice))):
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
        try:
            field._bounds(
                field.shape[1:] if isinstance(field, (Action, Observation)) else field.shape
            )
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
        return {name: field for name, field in self.of(Result).items() if not field.kept}

    @property
    def options(self) -> dict[str, Option]:
        return {str(field.key): field.option for field in self.of(Choice).values()}

    def described(self) -> dict[str, Any]:
        """For `MDPInfo`."""

        def space(role: type[Field]) -> Any:
            parts = self.tree(role, {name: f._space() for name, f in self.of(role).items()})
            return spaces.Dict(list(parts.items())) if isinstance(parts, dict) else parts

        metrics = {field.key: field for field in self.of(Metric).values()}
        return {
            "observation_space": space(Observation),
            "action_space": space(Action),
            "state_space": space(GlobalState) if self.of(GlobalState) else None,
            "agents": [f"agent_{number}" for number in range(self.n_agents)],
            "metrics": metrics,
        }

    def tree(self, role: type[Field], values: Mapping[str, Any]) -> Tree:
        """The value of a role's only field, or else a dict by key."""
        fields = self.of(role)
        parts = {field.key: values[name] for name, field in fields.items() if name in values}
        return parts if len(fields) > 1 else next(iter(parts.values()))

    def info(self, values: Mapping[str, Tensor]) -> dict[str, Tree]:
        info = {str(f.key): values[name] for name, f in self.of(Metric).items()}
        if self.masks:
            info["action_mask"] = self.tree(Action, {a: values[m] for a, m in self.masks.items()})
        if self.of(GlobalState):
            info["global_state"] = self.tree(GlobalState, values)
        return info

    def allocate(
        self, n_envs: int, device: torch.device, unkept: Container[str]
    ) -> dict[str, Tensor]:
        """All but the options, which `episodes` has. The rows of an `unkept` share one memory."""
        tensors = {}
        for name, field in self.fields.items():
            if name not in self.of(Choice):
                shape = field.shape if field.when else [0] * len(field.shape)
                tensor = zeros((1 if name in unkept else n_envs, *shape), field.dtype, device)
                tensors[name] = (tensor.fill_(field.fill) if field.fill else tensor).expand(
                    n_envs, *shape
                )
        return tensors

    def check_bounds(self, tensors: Mapping[str, Tensor], rows: Tensor | np.ndarray) -> None:
        """What rules have left in the rows with these numbers."""
        for mask in self.masks.values():
            if not tensors[mask][rows].any(-1).all():
                raise ValueError(f"observe must leave each agent a legal choice in row.{mask}")
        for name, field in self.of(Field).items():
            if not isinstance(field, (Action, Choice, Scratch)):
                values = tensors[name][rows]
                for place, *index in (~field._allows(values)).nonzero()[:1].tolist():
                    raise ValueError(
                        f"in environment {rows[place]}, the rules left {name}{index or ''} at "
                        f"{values[(place, *index)].item()}, outside its bounds"
                    )

    def bytes_per_env(self, role: type[Field] = Field) -> int:
        return sum(math.prod(f.shape) * f.dtype.itemsize for f in self.of(role).values())
