"""The engine that runs a `Simulator`'s rules, on the rows that move and no others."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vecmarl.core import driver
from vecmarl.core.actions import Actions
from vecmarl.core.declaration import Choice, Declaration
from vecmarl.core.driver import OBSERVE, REDRAW, RESET, RESTORE, STEP, TICK
from vecmarl.core.engine import Engine
from vecmarl.core.episodes import Ledger
from vecmarl.core.fields import Action, Observation, Scratch
from vecmarl.core.kernels.kernel import Chosen, Kernel, Rule, Target
from vecmarl.core.kernels.table import Column, Owner
from vecmarl.core.masks import all_true
from vecmarl.core.memory import copy_of, zeros
from vecmarl.core.trees import Tree, at


class Program(NamedTuple):
    """`shared` is what the rules see as `config`."""

    rules: driver.Rules
    declaration: Declaration
    shared: Mapping[str, Any]
    target: Target


class RuleEngine(Engine):
    """Kernels write `state`, `obs` and `info` in place."""

    stays_put = True

    def __init__(self, program: Program, ledger: Ledger, actions: Actions) -> None:
        super().__init__(ledger, actions)
        self.program, declaration, n_envs = program, program.declaration, len(ledger.rows.key)
        device, self.is_on_host = ledger.rows.key.device, program.target.kind != "cuda"
        self.is_compiled = program.target.is_compiled
        self.tensors = tensors = declaration.allocate(n_envs, device)
        self.reward = zeros((n_envs, declaration.n_agents), torch.float32, device)
        tensors.update(reward=self.reward, _stream=zeros((n_envs, 3), torch.int64, device))
        self.state = {field.key: tensors[name] for name, field in declaration.saved.items()}
        self.obs, self.info = declaration.tree(Observation, tensors), declaration.info(tensors)
        self._leaves = dict(zip(declaration.of(Action), actions.leaves))
        self._kernels: dict[Rule | None, Kernel] = {}
        self._samples: dict[Rule, Tensor] = {}
        self._everyone: Chosen = (
            np.arange(n_envs) if self.is_on_host else torch.ones_like(ledger.rows.running)
        )
        self.reset_rows(self._everyone)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kernels": {}}  # they hold addresses

    def reset(self, mask: Tensor) -> None:
        self._move(self.reset_rows, mask)

    def step(self, active: Tensor, action: Tree) -> Tensor:
        if self.is_on_host:  # numpy starts faster, and on no threads
            if not all_true(active.numpy()):
                self.reward.numpy().fill(0)
            for name, leaf in self._leaves.items():
                np.copyto(self.tensors[name].numpy(), at(action, leaf.leaf.path).numpy())
        else:
            self.reward.zero_()
            for name, leaf in self._leaves.items():
                self.tensors[name].copy_(at(action, leaf.leaf.path))
        self._move(self.step_rows, active)
        return self.reward

    def restored(self, mask: Tensor, redraw: bool) -> None:
        self._move(lambda rows: self.restore_rows(rows, redraw), mask)

    def reset_rows(self, rows: Chosen) -> None:
        self.launch(rows, RESET | OBSERVE)

    def step_rows(self, rows: Chosen) -> None:
        self.launch(rows, STEP | TICK | OBSERVE)

    def restore_rows(self, rows: Chosen, redraw: bool) -> None:
        self.launch(rows, REDRAW * redraw | RESTORE | OBSERVE)

    def launch(self, rows: Chosen, verbs: int, **values: Any) -> None:
        if None not in self._kernels:
            drive = driver.driver(self.program.rules, self.program.declaration)
            self._kernels[None] = self._kernel(drive, {}, {}, self.program.target.grain)
        self._kernels[None].run(rows, _verbs=verbs, **values)
        if verbs & OBSERVE and not self.is_compiled:
            self._check_bounds(rows)

    def run(self, rule: Rule, rows: Chosen, own: Mapping[str, Tensor], **shared: Any) -> None:
        """Another function of these rows, with further values. `own` has a row for each of them."""
        if rule not in self._kernels:
            columns = {name: Column(tensor, Owner.PLACE) for name, tensor in own.items()}
            self._kernels[rule] = self._kernel(rule, shared, columns)
        self._kernels[rule].run(rows, **own, **shared)

    def sample(self) -> Tree:
        leaf, legal = self.actions.leaves[0], self.info.get("action_mask")
        is_plain = leaf.leaf.path == () and leaf.is_narrow and leaf.dtype != torch.float64
        if not (is_plain and self.is_compiled and (legal is None or len(leaf.shape) == 2)):
            return super().sample()
        if legal is not None:
            return self.sample_legal(legal, leaf.surely_inside[0])
        bounds = {"low": leaf.low.ravel(), "high": leaf.high.ravel()}
        sample = self._draw(driver.sample_range, leaf.dtype, leaf.low.numel(), {}, bounds)
        return sample.view(leaf.shape)

    def sample_legal(self, legal: Tensor, low: int = 0) -> Tensor:
        return self._draw(driver.sample_legal, torch.int64, 1, {"legal": legal}, {"low": low})[
            ..., 0
        ]

    def _draw(self, rule: Rule, dtype: torch.dtype, size: int, own: Any, shared: Any) -> Tensor:
        """Through a buffer that stays put, for a captured graph's sake."""
        if rule not in self._kernels:
            with torch.inference_mode(False):
                sample = self.reward.new_zeros((*self.reward.shape, size), dtype=dtype)
            columns = {name: Column(tensor) for name, tensor in {**own, "sample": sample}.items()}
            shared = {**shared, "is_continuous": dtype.is_floating_point}
            self._kernels[rule] = self._kernel(rule, shared, columns, 4 * self.program.target.grain)
            self._samples[rule] = sample
        self._kernels[rule].run(self._everyone)
        return copy_of(self._samples[rule])

    def _kernel(
        self, rule: Rule, shared: Mapping[str, Any], own: Mapping[str, Column], grain: int = 2**62
    ) -> Kernel:
        program, books = self.program, self.ledger.rows
        config = {**program.shared, "_verbs": 0, "_horizon": self.ledger.horizon}
        row = {name: Column(tensor) for name, tensor in self.tensors.items()}
        row.update({f"_{name}": Column(tensor) for name, tensor in books._asdict().items()})
        row.update(absorbing=row["_absorbing"])
        row.update({n: row[f"_{n}"]._replace(is_writable=False) for n in ("clock", "index")})
        for name, field in program.declaration.fields.items():
            if isinstance(field, Choice):
                tensor = self.ledger.options[str(field.key)] if field.when else self.tensors[name]
                row[name] = Column(tensor, is_writable=False)
            elif isinstance(field, Scratch) and not field.kept:
                row[name] = Column(self.tensors[name], Owner.THREAD)
        for name, leaf in self._leaves.items():
            row[f"_parts_{name}"] = Column(self.tensors[name].view(*self.reward.shape, -1))
            config[f"_low_{name}"], config[f"_high_{name}"] = leaf.low.ravel(), leaf.high.ravel()
        target = program.target._replace(grain=grain)
        return Kernel(rule, {**config, **shared}, {**row, **own}, target)

    def _move(self, verb: Callable[[Chosen], None], mask: Tensor) -> None:
        """If a rule raises, the masked rows may be half changed, so their episodes end."""
        rows = mask.numpy().nonzero()[0] if self.is_on_host else mask
        try:
            verb(rows)
        except Exception:
            self.ledger.fail(rows)
            raise

    def _check_bounds(self, rows: Chosen) -> None:
        for mask in self.program.declaration.masks.values():
            if not self.tensors[mask][rows].any(-1).all():
                raise ValueError(f"observe must leave each agent a legal choice in row.{mask}")
        for name, field in self.program.declaration.fields.items():
            if field.when and not isinstance(field, (Action, Choice, Scratch)):
                values = self.tensors[name][rows]
                for place, *index in (~field._allows(values)).nonzero()[:1].tolist():
                    raise ValueError(
                        f"in environment {rows[place]}, the rules left {name}{index or ''} at "
                        f"{values[(place, *index)].item()}, outside its bounds"
                    )
