"""The form of every call's arguments and results, whatever stands behind the environment."""

from collections.abc import Mapping

import torch
from torch import Tensor

from vecmarl.core.actions import Actions
from vecmarl.core.errors import check_flag
from vecmarl.core.masks import EnvMask, as_mask, as_tensor
from vecmarl.core.mdp_info import MDPInfo
from vecmarl.core.memory import Allocator, copy_of
from vecmarl.core.trees import Tree, map_leaves


class Batch:
    def __init__(self, info: MDPInfo, n_envs: int, copy: bool, validate: bool) -> None:
        self.copies, self.validates = check_flag("copy", copy), check_flag("validate", validate)
        self.actions = Actions(info, n_envs)
        self.all_rows = as_mask(None, n_envs, info.device)
        self.n_envs, self.n_agents, self.device = n_envs, len(info.agents), info.device
        self.default_env, self.is_closed = 0, False
        self.allocator = Allocator()

    def check_open(self) -> None:
        if self.is_closed:
            raise RuntimeError("the environment is closed")

    def close(self) -> None:
        self.is_closed = True
        self.allocator.release()

    def mask(self, env_mask: EnvMask, may_share: bool = False) -> Tensor:
        """Unless it `may_share`, a copy: with `copy=False` it may be a flag that is to change."""
        if env_mask is None:
            return self.all_rows
        mask = as_mask(env_mask, self.n_envs, self.device)
        return mask.contiguous() if may_share else copy_of(mask)

    def default_mask(self) -> Tensor:
        return torch.arange(self.n_envs, device=self.device) == self.default_env

    def hand_over(self, results: Tree) -> Tree:
        """Copies for the caller, or with `copy=False` views."""
        return self.allocator.hand_over(results, self.copies)

    def in_every_row(self, name: str, value: Tree, like: Tree = None) -> Tree:
        """One row's value for all rows. `like` says where a list is a tuple of parts."""
        if isinstance(value, Mapping):
            parts = like if isinstance(like, dict) else {}
            return {key: self.in_every_row(name, v, parts.get(key)) for key, v in value.items()}
        if isinstance(like, tuple) and isinstance(value, (tuple, list)) and len(value) == len(like):
            return tuple(self.in_every_row(name, *pair) for pair in zip(value, like))
        row = as_tensor(name, value)
        return row.expand(self.n_envs, *row.shape)

    def default_row(self, results: Tree) -> Tree:
        def pick(rows: Tree) -> Tree:
            row = rows[self.default_env]
            return row.clone() if self.copies and isinstance(row, Tensor) else row

        return map_leaves(pick, tuple(results))
