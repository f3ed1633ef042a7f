"""The networks that `mappo.py` and `qmix.py` share, and how they read an environment."""

import math
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn


def linear(inputs: int, outputs: int, gain: float = math.sqrt(2)) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def mlp(first: nn.Linear, outputs: int, gain: float = 1.0) -> nn.Sequential:
    width = first.out_features
    rest = linear(width, width), nn.ReLU(True), linear(width, outputs, gain)
    return nn.Sequential(first, nn.ReLU(True), *rest)


class Standardized(nn.Linear):
    """A first layer that standardises its input by running moments, for free: in its weights."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.load_state_dict(linear(inputs, outputs).state_dict())
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("variance", torch.ones(inputs))
        self.register_buffer("count", torch.tensor(0.0))

    def notice(self, values: Tensor) -> None:
        stride = 1 + values[..., 0].numel() // 4096  # a sample is enough
        values = values[::stride].reshape(-1, self.in_features).float()
        self.count += 1
        share, mean = 1 / self.count, values.mean(0)
        shift = mean - self.mean
        self.variance.lerp_((values - mean).square().mean(0) + (1 - share) * shift**2, share)
        self.mean += share * shift

    def forward(self, values: Tensor) -> Tensor:
        weight = self.weight * (self.variance + 0.01).rsqrt()  # a rare flag must not be huge
        return nn.functional.linear(values.float(), weight, self.bias - weight @ self.mean)


class Recurrent(nn.Module):
    """A layer, a GRU and a head, shared by a group of agents who each know their own number."""

    def __init__(self, inputs: int, n_agents: int, width: int, outputs: int, gain: float) -> None:
        super().__init__()
        self.first, self.head = Standardized(inputs, width), linear(width, outputs, gain)
        self.identity = nn.Parameter(torch.zeros(n_agents, width))
        self.from_input = linear(width, 3 * width, 1)
        self.from_memory = nn.Parameter(nn.init.orthogonal_(torch.empty(width, 3 * width)))

    def notice(self, obs: Tensor) -> None:
        self.first.notice(obs)

    def forward(
        self, obs: Tensor, who: Tensor, memory: Tensor, sizes: list[int], keeps: Any = None
    ) -> tuple[Tensor, Tensor]:
        """The outputs of many sequences, and the memory after the last step.

        Args:
            obs, who: `[S, D]` and one-hot `[S, n_agents]`, one step after another.
            sizes: how many sequences have each step. The longest come first.
            keeps: `[S, 1]`, 0 where an episode starts within a sequence.
        """
        features = self.first(obs).addmm_(who, self.identity).relu_()
        widths = [2 * memory.shape[1], memory.shape[1]]
        steps = [part.split(sizes) for part in self.from_input(features).split(widths, 1)]
        memories = []
        for gates, news, *keep in zip(*steps, *([] if keeps is None else [keeps.split(sizes)])):
            memory = memory if len(memory) == len(news) else memory[: len(news)]
            memory = memory * keep[0] if keep else memory
            own_gates, recalled = (memory @ self.from_memory).split(widths, 1)
            reset, stay = (gates + own_gates).sigmoid_().chunk(2, 1)
            # This is a tanh, which on some processors takes ten times as long as a sigmoid.
            candidate = news.addcmul(reset, recalled).sigmoid_().mul(2).sub_(1)
            memories.append(memory := candidate.lerp(memory, stay))
        return self.head(torch.cat(memories).add_(features)), memory


class Group:
    """Picks one group's part out of what an environment gives."""

    def __init__(self, mdp: Any, name: str) -> None:
        self.name, self.agents = name, [mdp.agents.index(agent) for agent in mdp.groups[name]]
        self.size, self.is_everyone = len(self.agents), len(mdp.groups) == 1
        self.eye = torch.eye(self.size, device=mdp.device)
        # Where groups differ in a space, its values are dicts by group.
        self.sees_apart, self.acts_apart = (
            isinstance(space, spaces.Dict) and space.keys() == mdp.groups.keys()
            for space in (mdp.observation_space, mdp.action_space)
        )
        seen = mdp.observation_space[name] if self.sees_apart else mdp.observation_space
        self.n_inputs = math.prod(seen.shape)
        self.action_space = mdp.action_space[name] if self.acts_apart else mdp.action_space

    def of(self, values: Any, axis: int = 1) -> Any:
        """From values of all agents, who are on that axis."""
        if self.is_everyone or values is None:
            return values
        return each(lambda part: part[(slice(None),) * axis + (self.agents,)], values)

    def obs(self, obs: Any, axis: int = 1) -> Tensor:
        return (obs[self.name] if self.sees_apart else self.of(obs, axis)).flatten(axis + 1)

    def mask(self, info: Any, axis: int = 1) -> Any:
        mask = info.get("action_mask")
        return (mask or {}).get(self.name) if self.acts_apart else self.of(mask, axis)


def join(groups: list[Group], parts: Any, by_name: bool = False) -> Any:
    """The groups' `[E, size, ...]` values as those of all agents."""
    if by_name:
        return {group.name: part for group, part in zip(groups, parts)}
    if len(groups) == 1:
        return parts[0]
    order = [agent for group in groups for agent in group.agents]
    places = sorted(range(len(order)), key=order.__getitem__)
    return each(lambda *own: torch.cat(own, 1)[:, places], *parts)


def state_size(mdp: Any, groups: list[Group]) -> int:
    if isinstance(mdp.state_space, spaces.Box):
        return spaces.flatdim(mdp.state_space)
    return sum(group.size * group.n_inputs for group in groups)


def state_of(groups: list[Group], obs: Any, info: Any, axis: int = 1) -> Tensor:
    """The global state, or else all observations."""
    if isinstance(info.get("global_state"), Tensor):
        return info["global_state"].flatten(axis)
    return torch.cat([group.obs(obs, axis).flatten(axis) for group in groups], -1)


def cancels(own: Tensor, shared: Tensor) -> Tensor:
    """For each agent, whether its `[T, E]` rewards vanish in its group's mean: a zero-sum game."""
    return shared.abs().sum((0, 1)) < 0.01 * own.abs().sum((0, 1))  # more than rounding leaves


def each(function: Any, values: Any, *others: Any) -> Any:
    """Applies it to the tensors in dicts and tuples."""
    if isinstance(values, dict):
        return {key: each(function, values[key], *[o[key] for o in others]) for key in values}
    if isinstance(values, tuple):
        return tuple(each(function, *parts) for parts in zip(values, *others))
    return function(values, *others)
