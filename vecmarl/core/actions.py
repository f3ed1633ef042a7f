"""Checking, taming and sampling batched actions."""

from collections.abc import Mapping

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.masks import as_tensor, is_integer, on_host, select
from vecmarl.core.mdp_info import MDPInfo
from vecmarl.core.spaces import UNBOUNDED, Leaf, bounds, layout, torch_dtype
from vecmarl.core.streams import RandomStreams, to_integer
from vecmarl.core.trees import Path, Tree, label, leaves, map_leaves


class ActionLeaf:
    """One action tensor. Whole-number actions are int64 whatever their space's dtype."""

    def __init__(self, leaf: Leaf, n_envs: int, device: torch.device) -> None:
        self.leaf = leaf
        self.name = label("action", leaf.path)
        self.shape = (n_envs, *leaf.shape)
        self.continuous = np.issubdtype(leaf.space.dtype, np.floating)
        self.dtype = torch_dtype(leaf.space) if self.continuous else torch.int64
        self.device = device
        low, high = bounds(leaf.space)
        self.low, self.high = (torch.tensor(b).to(device, self.dtype) for b in (low, high))
        self.idle = torch.zeros_like(self.low).clamp(self.low, self.high)
        self.surely_inside = (low.max().item(), high.min().item()) if low.size else (0, 0)
        widths = high.astype(np.float64) - low
        self.is_narrow = bool((widths < (UNBOUNDED if self.continuous else 2**31)).all())
        # The sizes of the choices that lie side by side in an action mask.
        self.branches: list[int] = []
        if isinstance(leaf.space, (spaces.Discrete, spaces.MultiDiscrete)):
            self.branches = (high - low + 1).reshape(-1).tolist()

    def convert(self, value: object) -> Tensor:
        tensor = as_tensor(self.name, value)
        if tensor.shape != self.shape:
            raise ValueError(
                f"{self.name} must have shape {self.shape} (environments, agents, ...), "
                f"got {tuple(tensor.shape)}"
            )
        if tensor.dtype == self.dtype and tensor.device == self.device:
            return tensor
        self.check_type(tensor)
        if not tensor.is_cpu:  # the type is changed on the CPU if either side is, for MPS's sake
            tensor = tensor.to(self.device)
        return tensor.to(self.dtype).to(self.device)

    def check_type(self, tensor: Tensor) -> None:
        switches = tensor.dtype == torch.bool and isinstance(self.leaf.space, spaces.MultiBinary)
        if not (is_integer(tensor) or switches or (self.continuous and tensor.is_floating_point())):
            kind = "real numbers" if self.continuous else "integers"
            raise TypeError(f"{self.name} must be {kind} of {self.leaf.space}, got {tensor.dtype}")

    def check_values(self, tensor: Tensor, active: Tensor) -> None:
        if tensor.is_meta or tensor.numel() == 0 or (on_host(tensor) and self._all_good(tensor)):
            return
        bad = tensor.isnan() if self.continuous else (tensor < self.low) | (tensor > self.high)
        bad = bad.reshape(*self.shape[:2], -1).any(-1) & active[:, None]
        if bad.any():
            env, agent = bad.nonzero()[0].tolist()
            raise ValueError(
                f"{self.name} of environment {env}, agent {agent} ({self.leaf.agents[agent]}) is "
                f"{tensor[env, agent].tolist()}: expected a value of {self.leaf.space}"
                + (", not NaN" if self.continuous else "")
            )

    def _all_good(self, tensor: Tensor) -> bool:
        values = tensor.numpy()
        if values.size <= 64 and not self.continuous:  # a numpy reduction costs more to start
            few = values.ravel().tolist()
            return self.surely_inside[0] <= min(few) and max(few) <= self.surely_inside[1]
        least = values.min()
        if self.continuous:
            return not np.isnan(least)
        return bool(least >= self.surely_inside[0] and values.max() <= self.surely_inside[1])

    def clip(self, tensor: Tensor) -> Tensor:
        """The nearest action inside the space. NaN counts as 0."""
        return (tensor.nan_to_num() if self.continuous else tensor).clamp(self.low, self.high)

    def mask_in(self, action_mask: Tree) -> Tensor | None:
        """This leaf's part of `info["action_mask"]`, which may stop short of the leaf's depth."""
        for key in self.leaf.path:
            if isinstance(action_mask, Mapping):
                action_mask = action_mask.get(key)
            elif isinstance(action_mask, tuple):
                action_mask = action_mask[int(key)]
        return action_mask if isinstance(action_mask, Tensor) and self.branches else None

    def legal_in(self, action_mask: Tree) -> Tensor | None:
        """`mask_in`, if it has an entry for each choice."""
        legal = self.mask_in(action_mask)
        return legal if legal is not None and legal.shape[-1] == sum(self.branches) else None

    def replace_forbidden(self, tensor: Tensor, legal: Tensor) -> tuple[Tensor, Tensor]:
        """The first legal choice in place of each forbidden one, and `[E, A]` flags of those."""
        choices = (tensor - self.low).reshape(*self.shape[:2], -1)
        kept = []
        for choice, allowed in zip(choices.unbind(-1), legal.split(self.branches, -1)):
            fine = allowed.gather(-1, choice[..., None])[..., 0]
            kept.append(torch.where(fine, choice, allowed.to(torch.uint8).argmax(-1)))
        replaced = torch.stack(kept, -1)
        return replaced.reshape(self.shape) + self.low, (replaced != choices).any(-1)

    def sample(self, random: RandomStreams, legal: Tensor | None) -> Tensor:
        shape = self.shape[1:]
        if legal is not None:
            bits = random.bits((shape[0], len(self.branches))).unbind(-1)
            parts = map(sample_legal, bits, legal.split(self.branches, -1))
            return torch.stack(list(parts), -1).reshape(self.shape) + self.low
        if self.continuous:
            inside = random.uniform(shape, self.low, self.high).to(self.dtype)
            if not self.is_narrow:  # there is no uniform law on an unbounded range
                bounded = self.high - self.low < UNBOUNDED
                inside = torch.where(bounded, inside, random.normal(shape) + self.idle)
        elif self.is_narrow:
            return random.integers(shape, self.low, self.high + 1)
        else:  # the bounds are halved, because their difference may overflow
            half_width = ((self.high >> 1) - (self.low >> 1)).clamp(min=1)
            half = (random.bits(shape) & (2**63 - 1)) % half_width
            inside = self.low + half + half + random.integers(shape)
        return inside.clamp(self.low, self.high)


def sample_legal(bits: Tensor, legal: Tensor) -> Tensor:
    """The position of a uniformly chosen true entry along the last axis of `legal`."""
    seen = legal.cumsum(-1, dtype=torch.int32)
    return (seen <= to_integer(bits, seen[..., -1])[..., None]).sum(-1)


def _checked(node: Tree, value: object, path: Path, judged: Tensor | None) -> Tree:
    if isinstance(node, ActionLeaf):
        tensor = node.convert(value)
        if judged is not None:
            node.check_values(tensor, judged)
        return tensor
    name = label("action", path)
    if isinstance(node, tuple):
        if not isinstance(value, (tuple, list)) or len(value) != len(node):
            raise TypeError(f"{name} must be a tuple of {len(node)} parts")
        return tuple(_checked(part, value[i], (*path, i), judged) for i, part in enumerate(node))
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dict of {list(node)}, got {type(value).__name__}")
    if set(value.keys()) != set(node):
        raise ValueError(f"{name} must have the keys {list(node)}, got {list(value.keys())}")
    return {key: _checked(part, value[key], (*path, key), judged) for key, part in node.items()}


class Actions:
    """The action space of an environment, batched."""

    def __init__(self, info: MDPInfo, n_envs: int) -> None:
        self.tree = map_leaves(
            lambda leaf: ActionLeaf(leaf, n_envs, info.device), layout(info.action_space, info)
        )
        self.leaves: list[ActionLeaf] = [leaf for _, leaf in leaves(self.tree)]
        self._team = (n_envs, len(info.agents))

    def check(self, action: Tree, active: Tensor, validate: bool) -> Tree:
        """Tensors of the right shape, type and device. Only active rows' values are judged."""
        return _checked(self.tree, action, (), active if validate else None)

    def idle(self) -> Tree:
        """Some action inside the space, for rows whose action does not matter."""
        return map_leaves(lambda leaf: leaf.idle.expand(leaf.shape).clone(), self.tree)

    def tame(self, action: Tree, active: Tensor, clip_integers: bool = True) -> Tree:
        """Actions inside the space, with nothing left of the rows that do not move."""

        def tame_leaf(leaf: ActionLeaf, tensor: Tensor) -> Tensor:
            tensor = select(active, tensor, leaf.idle)
            return leaf.clip(tensor) if leaf.continuous or clip_integers else tensor

        return map_leaves(tame_leaf, self.tree, action)

    def police(self, action: Tree, action_mask: Tree) -> tuple[Tree, Tensor]:
        """Actions inside the space with none forbidden, and `[E, A]` flags of those that were."""
        flags = self.leaves[0].low.new_zeros(self._team, dtype=torch.bool)

        def replace(leaf: ActionLeaf, tensor: Tensor) -> Tensor:
            if (legal := leaf.legal_in(action_mask)) is not None:
                tensor, forbidden = leaf.replace_forbidden(tensor, legal)
                flags[:, leaf.leaf.columns] |= forbidden
            return tensor

        return map_leaves(replace, self.tree, action), flags

    def sample(self, random: RandomStreams, action_mask: Tree) -> Tree:
        return map_leaves(lambda leaf: leaf.sample(random, leaf.legal_in(action_mask)), self.tree)
