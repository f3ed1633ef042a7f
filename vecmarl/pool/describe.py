"""From what the workers say about their environments to an `MDPInfo`."""

import dataclasses
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from vecmarl.backends.spec import Space, Spec
from vecmarl.core.mdp_info import MDPInfo
from vecmarl.core.spaces import space_of
from vecmarl.core.trees import Tree, map_leaves


def common_spec(specs: list[Spec]) -> Spec:
    """The one spec that all share. The horizon is the longest: each keeps its own limit."""
    first = specs[0]
    for env, spec in enumerate(specs):
        for field in dataclasses.fields(Spec):
            ours, theirs = getattr(first, field.name), getattr(spec, field.name)
            if field.compare and ours != theirs:
                if field.name in ("observation", "action"):
                    ours, theirs = _gymnasium_space(ours), _gymnasium_space(theirs)
                raise ValueError(
                    f"the environments of a pool must be alike, but 0 and {env} differ in "
                    f"{field.name}: {ours} and {theirs}"
                )
    return dataclasses.replace(first, horizon=max(spec.horizon for spec in specs))


def mdp_info(spec: Spec, device: torch.device) -> MDPInfo:
    def space(tree: Tree) -> spaces.Space:
        return _gymnasium_space(tree if _has_float64(device) else map_leaves(_narrowed, tree))

    state = spec.info.get("global_state")
    return MDPInfo(
        space(spec.observation),
        space(spec.action),
        spec.gamma,
        spec.horizon,
        spec.dt,
        device=device,
        agents=spec.agents,
        groups=spec.groups,
        state_space=None if state is None else space(state),
    )


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    if tensor.dtype == torch.float64 and not _has_float64(device):
        tensor = tensor.float()
    return tensor.to(device)


def _has_float64(device: torch.device) -> bool:
    return device.type != "mps"


def _narrowed(space: Space) -> Space:
    if space.dtype != "float64":
        return space
    with np.errstate(over="ignore"):
        return Space.of(space.kind, space.shape, np.float32, *space.bounds)


def _gymnasium_space(tree: Tree) -> spaces.Space:
    return space_of(map_leaves(_gymnasium_leaf, tree))


def _gymnasium_leaf(space: Any) -> spaces.Space:
    low, high = space.bounds
    if space.kind == "Box":
        return spaces.Box(low, high, space.shape, space.dtype)
    if space.kind == "MultiBinary":
        return spaces.MultiBinary(space.shape[0] if len(space.shape) == 1 else space.shape)
    counts = high.astype(np.int64) - low + 1
    if space.kind == "Discrete":
        return spaces.Discrete(int(counts), start=int(low))
    return spaces.MultiDiscrete(counts, space.dtype, start=low)
