"""The engine that runs a `Simulator`'s rules, on the rows that move and no others."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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
from vecmarl.core.kernels.kernel import Kernel, Rule
from vecmarl.core.kernels.table import Column, Owner
from vecmarl.core.memory import host_zeros
from vecmarl.core.trees import Tree, at


class Program(NamedTuple):
    """`shared` is what the rules see as `config`. The last three are as `Kernel` takes them."""

    rules: driver.Rules
    declaration: Declaration
    shared: Mapping[str, Any]
    is_compiled: bool
    is_checked: bool
    grain: int


class RuleEngine(Engine):
    """Kernels write `state`, `obs` and `info` in place."""

    stays_put = True

    def __init__(self, program: Program, ledger: Ledger, actions: Actions) -> None:
        super().__init__(ledger, actions)
        self.program, declaration, n_envs = program, program.declaration, len(ledger.rows.key)
        self.tensors = tensors = declaration.allocate(n_envs)
        tensors["reward"] = self.reward = host_zeros((n_envs, declaration.n_agents), torch.float32)
        tensors["_stream"] = host_zeros((n_envs, 3), torch.int64)
        self.state = {field.key: tensors[name] for name, field in declaration.saved.items()}
        self.obs, self.info = declaration.tree(Observation, tensors), declaration.info(tensors)
        self._leaves = dict(zip(declaration.of(Action), actions.leaves))
        self._kernels: dict[Rule | None, Kernel] = {}
        self._everyone = np.arange(n_envs)
        self.reset_rows(self._everyone)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kernels": {}}  # they hold addresses

    def reset(self, mask: Tensor) -> None:
        with self._moving(mask) as rows:
            self.reset_rows(rows)

    def step(self, active: Tensor, action: Tree) -> Tensor:
        with self._moving(active) as rows:
            if len(rows) < len(active):
                self.reward.numpy().fill(0)
            for name, leaf in self._leaves.items():
                np.copyto(self.tensors[name].numpy(), at(action, leaf.leaf.path).numpy())
            self.step_rows(rows)
        return self.reward

    def restored(self, mask: Tensor, redraw: bool) -> None:
        with self._moving(mask) as rows:
            self.restore_rows(rows, redraw)

    def reset_rows(self, rows: np.ndarray) -> None:
        self.launch(rows, RESET | OBSERVE)

    def step_rows(self, rows: np.ndarray) -> None:
        self.launch(rows, STEP | TICK | OBSERVE)

    def restore_rows(self, rows: np.ndarray, redraw: bool) -> None:
        self.launch(rows, REDRAW * redraw | RESTORE | OBSERVE)

    def launch(self, rows: np.ndarray, verbs: int, **values: Any) -> None:
        if None not in self._kernels:
            drive = driver.driver(self.program.rules, self.program.declaration)
            self._kernels[None] = self._kernel(drive, {}, {}, self.program.grain)
        self._kernels[None].run(rows, _verbs=verbs, **values)
        if verbs & OBSERVE and not self.program.is_compiled:
            self._check_bounds(rows)

    def run(self, rule: Rule, rows: np.ndarray, own: Mapping[str, Tensor], **shared: Any) -> None:
        """Another function of these rows, with further values. `own` has a row for each of them."""
        if rule not in self._kernels:
            columns = {name: Column(tensor, Owner.PLACE) for name, tensor in own.items()}
            self._kernels[rule] = self._kernel(rule, shared, columns)
        self._kernels[rule].run(rows, **own, **shared)

    def sample(self) -> Tree:
        leaf, legal = self.actions.leaves[0], self.info.get("action_mask")
        is_plain = leaf.leaf.path == () and leaf.is_narrow and leaf.dtype != torch.float64
        if not (is_plain and self.program.is_compiled and (legal is None or len(leaf.shape) == 2)):
            return super().sample()
        if legal is not None:
            return self.sample_legal(legal, int(leaf.low))
        sample = torch.empty(leaf.shape, dtype=leaf.dtype, device="cpu")
        own = {"sample": sample.view(*self.reward.shape, -1)}
        bounds = {"low": leaf.low.ravel(), "high": leaf.high.ravel()}
        self.run(driver.sample_range, self._everyone, own, is_continuous=leaf.continuous, **bounds)
        return sample

    def sample_legal(self, legal: Tensor, low: int = 0) -> Tensor:
        sample = torch.empty(legal.shape[:2], dtype=torch.int64, device="cpu")
        self.run(driver.sample_legal, self._everyone, {"sample": sample, "legal": legal}, low=low)
        return sample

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
        how = {"is_compiled": program.is_compiled, "is_checked": program.is_checked}
        return Kernel(rule, {**config, **shared}, {**row, **own}, grain=grain, **how)

    @contextmanager
    def _moving(self, mask: Tensor) -> Iterator[np.ndarray]:
        """The masked rows. If a rule raises, they may be half changed, so their episodes end."""
        rows = mask.numpy().nonzero()[0]
        try:
            yield rows
        except Exception:
            self.ledger.fail(rows)
            raise

    def _check_bounds(self, rows: np.ndarray) -> None:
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
