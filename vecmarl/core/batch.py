"""Environments that live in this process: the six rules, kept around an engine."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from vecmarl.core import snapshots
from vecmarl.core.engine import Engine, Info
from vecmarl.core.gate import Gate
from vecmarl.core.masks import as_seeds, assign, restoring
from vecmarl.core.memory import Outlet
from vecmarl.core.options import check_options
from vecmarl.core.trees import Tree

Saved = tuple[Any, snapshots.Format]


class Batch:
    def __init__(self, engine: Engine, gate: Gate, n_agents: int) -> None:
        self.engine, self._ledger, self._gate = engine, engine.ledger, gate
        self._all_agents = gate.all_rows.new_ones(len(gate.all_rows), n_agents)
        self._outlets: dict[bool, Outlet] = {}

    def info(self) -> Info:
        truncated = self._ledger.rows.truncated
        return {"agent_mask": self._all_agents, **self.engine.info, "truncated": truncated}

    def reset(
        self, env_mask: Any, saved: Saved | None, seeds: Any, options: Mapping[str, Any] | None
    ) -> tuple[Tree, Info]:
        if self._is_traced_in_vain():
            return torch.compiler.disable(self.reset)(env_mask, saved, seeds, options)
        engine, ledger = self.engine, self._ledger
        mask = self._gate.mask(env_mask, engine.reads_mask_first and saved is None)
        if seeds is not None:
            seeds = as_seeds(seeds, len(mask), mask.device)
        chosen = {}
        if options is not None:
            chosen = check_options(options, ledger.declared, mask, self._gate.validates)
        ledger.part_from_copies()
        restored = () if saved is None else self._checked(mask, *saved)
        ledger.calls += 1
        try:
            for tensor, values in restored:
                assign(tensor, mask, values)
            if seeds is not None:
                ledger.reseed(mask, seeds, episode=-1 if saved is None else 0)
            for name, values in chosen.items():
                assign(ledger.options[name], mask, values)
            if saved is None:
                engine.reset(mask)
            else:
                engine.restored(mask, redraw=seeds is not None)
        except KeyboardInterrupt:
            ledger.fail(mask)
            raise
        return self._results(None)

    @contextmanager
    def put_back(self) -> Iterator[None]:
        """After the block, all rows are as they are now. Unlike a snapshot, it judges nothing."""
        self._ledger.part_from_copies()
        try:
            with restoring(*self._ledger.tensors().values(), *self.engine.state.values()):
                yield
        finally:
            self._ledger.calls += 1
            self.engine.restored(self._gate.all_rows, redraw=False)

    def step(self, env_mask: Any, action: Any) -> tuple[Tree, Tensor, Tensor, Info]:
        if self._is_traced_in_vain():
            return torch.compiler.disable(self.step)(env_mask, action)
        engine = self.engine
        active, action = engine.admit(self._gate.mask(env_mask, engine.reads_mask_first), action)
        self._ledger.calls += 1
        return self._results(engine.step(active, action))

    def _is_traced_in_vain(self) -> bool:
        """`torch.compile` cannot see what kernels write."""
        return torch.compiler.is_dynamo_compiling() and self.engine.stays_put

    def _results(self, reward: Tensor | None) -> Any:
        engine, gate = self.engine, self._gate
        if (kind := reward is None) not in self._outlets:
            paid = () if reward is None else (reward, self._ledger.rows.absorbing)
            results = (engine.obs, *paid, self.info())
            if not engine.stays_put:
                return gate.hand_over(results)
            self._outlets[kind] = gate.outlet(results, engine.is_compiled)
        return self._outlets[kind].results(engine.fresh)

    def _checked(
        self, mask: Tensor, snapshot: Any, form: snapshots.Format
    ) -> list[tuple[Tensor, Tensor]]:
        """Each tensor that a snapshot replaces, with its saved values."""
        books, live = self._ledger.tensors(), self.engine.state
        saved, state = form.read(snapshot, books, live, mask, self._ledger.defaults())
        episode = self._ledger.saved_episode(saved, mask)
        for name, sound in form.sound(state, episode).items() if form.sound else ():
            snapshots.require(name, sound, mask)
        pairs = (books, saved), (live, state)
        return [(target[name], source[name]) for target, source in pairs for name in source]
