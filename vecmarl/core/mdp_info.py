"""What an environment says about itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from gymnasium import spaces

from vecmarl.core.errors import check_choice, check_integer, check_number
from vecmarl.core.fields import Metric
from vecmarl.core.metrics import Metrics


@dataclass(init=False, repr=False)
class MDPInfo:
    """Spaces are those of one agent. Where groups differ in them, they are a `Dict` by group.

    `horizon` is `math.inf` where there is no time limit. `state_space` describes
    `info["global_state"]`, and `metrics` each entry of `info`. One that is not declared is taken to
    be by agent if it has `A` values on its second axis.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    gamma: float
    horizon: float
    dt: float
    backend: str
    device: torch.device
    agents: list[str]
    groups: dict[str, list[str]]
    state_space: spaces.Space | None
    metrics: Metrics = field(compare=False)

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        gamma: float = 0.99,
        horizon: float | None = math.inf,
        dt: float = 1.0,
        backend: str = "torch",
        device: torch.device | str = "cpu",
        agents: Sequence[str] = ("agent_0",),
        groups: Mapping[str, Sequence[str]] | None = None,
        state_space: spaces.Space | None = None,
        *,
        metrics: Mapping[str, Metric] | None = None,
    ) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.gamma = check_number("gamma", gamma, 0, 1)
        endless = horizon is None or horizon == math.inf
        self.horizon = math.inf if endless else check_integer("horizon", horizon, 1)
        self.dt = check_number("dt", dt, 0)
        self.backend = check_choice("backend", backend, ["torch"])
        self.device = check_device(device)
        self.agents = list(agents)
        self.groups = check_groups(self.agents, groups)
        self.state_space = state_space
        self.metrics = Metrics({} if metrics is None else metrics, len(self.agents))

    def __repr__(self) -> str:
        spaces = {"obs": self.observation_space, "action": self.action_space}
        if self.state_space is not None:
            spaces["state"] = self.state_space
        team = ", ".join(f"{len(agents)} {group}" for group, agents in self.groups.items())
        parts = [f"{name}={_brief(space)}" for name, space in spaces.items()]
        parts += [f"horizon={self.horizon}", f"gamma={self.gamma}", f"device={self.device}"]
        return f"MDPInfo(agents=[{team}], {', '.join(parts)})"


def _brief(space: spaces.Space) -> str:
    """Without the bounds, which may be thousands."""
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {_brief(part)}" for key, part in space.items()) + "}"
    if isinstance(space, spaces.Tuple):
        return f"({', '.join(map(_brief, space))})"
    if isinstance(space, spaces.Box):
        return f"{space.dtype}{list(space.shape)}"
    return text if len(text := repr(space)) < 50 else f"{type(space).__name__}{space.shape}"


def check_groups(
    agents: list[str], groups: Mapping[str, Sequence[str]] | None
) -> dict[str, list[str]]:
    if not agents or len(set(agents)) < len(agents):
        raise ValueError(f"agents must be one or more distinct names, got {agents}")
    teams = {name: list(team) for name, team in (groups or {"agent": agents}).items()}
    if sorted(agent for team in teams.values() for agent in team) != sorted(agents):
        raise ValueError(f"groups must hold each of {agents} once, got {teams}")
    return teams


def check_discount(discount: float | None) -> dict[str, float]:
    """The keyword of `MDPInfo`, if one is given."""
    return {} if discount is None else {"gamma": check_number("discount", discount, 0, 1)}


def check_device(device: torch.device | str) -> torch.device:
    """The device as tensors report it: "cuda" becomes "cuda:0"."""
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"device {device!r} cannot be used: {error}") from None
