"""Handing out results that always lie in the same tensors."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from vecmarl.core.batch import Batch
from vecmarl.core.memory import alias, suits_numpy
from vecmarl.core.trees import Tree, leaves, map_leaves


class FixedResults:
    """`Batch.hand_over` of one tree, with the work done once that can be."""

    def __init__(self, tree: Tree, batch: Batch, is_compiled: bool = False) -> None:
        self._tree, self._batch, self._is_compiled = tree, batch, is_compiled
        self._tensors = [tensor for _, tensor in leaves(tree)]
        self._is_plain = all(map(suits_numpy, self._tensors))
        self._views: list[Tensor] = []
        self._addresses: list[int] | None = None
        self._copier: Callable[[Mapping[int, Tensor]], list[Tensor]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FixedResults, (self._tree, self._batch, self._is_compiled)

    def hand_over(self, fresh: Mapping[int, Tensor] | None = None) -> Tree:
        """`fresh` has those that are the caller's already, by the `id` of what they stand for."""
        # That flag is also set while another thread compiles.
        if not fresh and (not self._is_plain or torch.compiler.is_compiling()):
            return self._batch.hand_over(self._tree)
        parts = self._copies(fresh or {}) if self._batch.copies else self._aliases()
        return map_leaves(functools.partial(next, iter(parts)), self._tree)

    def _aliases(self) -> list[Tensor]:
        if [*map(Tensor.data_ptr, self._views)] != self._addresses:
            self._views = [*map(alias, self._tensors)]
            self._addresses = [*map(Tensor.data_ptr, self._views)]
        return self._views

    def _copies(self, fresh: Mapping[int, Tensor]) -> list[Tensor]:
        allocator = self._batch.allocator
        if not self._is_compiled:
            return [fresh[id(t)] if id(t) in fresh else allocator.copy(t) for t in self._tensors]
        if self._copier is None:
            from vecmarl.core.kernels.copier import Copier

            self._copier = Copier(self._tensors, fresh.keys(), allocator)
        return self._copier(fresh)
