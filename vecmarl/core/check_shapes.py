"""For `check_env`: whether one result has the promised form, and where two results differ."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.spaces import bounds, layout, torch_dtype
from vecmarl.core.trees import Info, Tree, at, label, leaves


def require(condition: object, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)


def difference(first: Tree, second: Tree, grows: bool = False) -> str:
    """The name of the first tensor that differs in any bit of value, or "" if none does.

    Where `info` `grows`, an entry counts as zero until it appears, and its type may widen.
    """
    ours, theirs = dict(leaves(first)), dict(leaves(second))
    for path in [*ours, *theirs]:
        a: Any = ours.get(path)
        b: Any = theirs.get(path)
        if grows and "info" in path:
            a = torch.zeros_like(theirs[path]) if a is None else a
            b = torch.zeros_like(a) if b is None else b
            a, b = (part.to(torch.promote_types(a.dtype, b.dtype)) for part in (a, b))
        alike = a is not None and b is not None and (a.shape, a.dtype) == (b.shape, b.dtype)
        if not alike or not ((a == b) | ((a != a) & (b != b))).all():
            return label("result", path)
    return ""


def check_result(
    env: VectorizedEnvironment,
    obs: Tree,
    info: Info,
    reward: Tensor | None = None,
    absorbing: Tensor | None = None,
) -> None:
    rows, team = (env.number,), (env.number, len(env.info.agents))
    for path, leaf in leaves(layout(env.info.observation_space, env.info)):
        _check_member(label("obs", path), at(obs, path), (*rows, *leaf.shape), leaf.space)
    for path, tensor in leaves(info):
        has_rows = isinstance(tensor, Tensor) and tensor.shape[:1] == rows
        require(has_rows, f"{label('info', path)} is not a tensor with a leading E")
    _check_tensor("info['truncated']", info.get("truncated"), rows, torch.bool)
    _check_tensor("info['agent_mask']", info.get("agent_mask"), team, torch.bool)
    for _, legal in leaves(info.get("action_mask", {})):
        require(legal.dtype == torch.bool, "action_mask is not boolean")
        require(legal.any(-1).all(), "an agent's action_mask is all false")
    space = env.info.state_space
    if space is not None and space.shape is not None:
        _check_member("global_state", info.get("global_state"), (*rows, *space.shape), space)
    if reward is not None and absorbing is not None:
        _check_tensor("reward", reward, team, torch.float32)
        require(reward.isfinite().all(), "a reward is not finite")
        _check_tensor("absorbing", absorbing, rows, torch.bool)
        require(not (absorbing & info["truncated"]).any(), "a row is absorbing and truncated")


def _check_tensor(name: str, tensor: Any, shape: tuple[int, ...], dtype: torch.dtype) -> None:
    require(isinstance(tensor, Tensor), f"{name} is {type(tensor).__name__}, not a tensor")
    require(
        tensor.shape == shape and tensor.dtype == dtype,
        f"{name} must be {dtype} {shape}, got {tensor.dtype} {tuple(tensor.shape)}",
    )


def _check_member(name: str, tensor: Any, shape: tuple[int, ...], space: Any) -> None:
    _check_tensor(name, tensor, shape, torch_dtype(space))
    low, high = bounds(space)
    values = tensor.cpu().numpy()
    outside = np.argwhere(~((values >= low) & (values <= high)))
    if len(outside):
        place = tuple(outside[0].tolist())
        raise AssertionError(f"{name}{list(place)} is {values[place]}, outside its space")
