"""What every environment does to a call's arguments and results, whatever stands behind it."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from vecmarl.core.actions import Actions
from vecmarl.core.errors import check_flag
from vecmarl.core.masks import as_mask, as_tensor
from vecmarl.core.mdp_info import MDPInfo
from vecmarl.core.memory import Outlet, Recycler, copy_of
from vecmarl.core.trees import Tree, map_leaves


class Gate:
    def __init__(self, info: MDPInfo, n_envs: int, copy: bool, validate: bool) -> None:
        self.copies, self.validates = check_flag("copy", copy), check_flag("validate", validate)
        self.actions = Actions(info, n_envs)
        self.all_rows = as_mask(None, n_envs, info.device)
        self.n_envs, self._device, self.default_env = n_envs, info.device, 0
        self.is_closed = False
        self.recycler = Recycler()

    def check_open(self) -> None:
        if self.is_closed:
            raise RuntimeError("the environment is closed")

    def close(self) -> None:
        self.is_closed = True
        self.recycler.release()

    def mask(self, env_mask: Any, may_share: bool = False) -> Tensor:
        """Unless it `may_share`, a copy: with `copy=False` it may be a flag that is to change."""
        if env_mask is None:
            return self.all_rows
        mask = as_mask(env_mask, self.n_envs, self._device)
        return mask.contiguous() if may_share else copy_of(mask)

    def default_mask(self) -> Tensor:
        return torch.arange(len(self.all_rows), device=self.all_rows.device) == self.default_env

    def hand_over(self, results: Tree) -> Tree:
        return self.recycler.hand_over(results, self.copies)

    def outlet(self, results: Tree, is_compiled: bool = False) -> Outlet:
        """`hand_over`, prepared for results whose tensors stay put."""
        return Outlet(results, self.copies, self.recycler, is_compiled)

    def to_batch(self, name: str, value: Any, like: Tree = None) -> Tree:
        """One row's value in every row. `like` says where a list is a tuple of parts."""
        if isinstance(value, Mapping):
            parts = like if isinstance(like, dict) else {}
            return {key: self.to_batch(name, part, parts.get(key)) for key, part in value.items()}
        if isinstance(like, tuple) and isinstance(value, (tuple, list)) and len(value) == len(like):
            return tuple(self.to_batch(name, *pair) for pair in zip(value, like))
        row = as_tensor(name, value)
        return row.expand(len(self.all_rows), *row.shape)

    def to_default_row(self, results: Tree) -> Tree:
        def pick(batch: Any) -> Any:
            row = batch[self.default_env]
            return row.clone() if self.copies and isinstance(row, Tensor) else row

        return map_leaves(pick, tuple(results))
