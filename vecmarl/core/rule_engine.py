"""The engine that runs a `Simulator`'s rules, on the rows that move and no others."""

import functools
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vecmarl.core import driver
from vecmarl.core.declaration import Choice, Declaration
from vecmarl.core.driver import BLANK, OBSERVE, OPEN, REDRAW, RESET, RESTORE, STEP, TICK
from vecmarl.core.engine import Engine
from vecmarl.core.episodes import Ledger
from vecmarl.core.fields import Action, Observation, Scratch
from vecmarl.core.gate import Gate
from vecmarl.core.kernels.kernel import Chosen, Kernel, Rule, Target
from vecmarl.core.kernels.table import Column, Owner
from vecmarl.core.memory import zeros
from vecmarl.core.sampler import sampler
from vecmarl.core.trees import Tree, at, map_leaves

_NONE: Mapping[str, Any] = MappingProxyType({})


class Program(NamedTuple):
    """`shared` is what the rules see as `config`."""

    rules: driver.Rules
    declaration: Declaration
    shared: Mapping[str, Any]
    target: Target


class RuleEngine(Engine):
    """Kernels write `state`, `obs` and `info` in place, or on a CPU the results that are `fresh`.

    On a GPU a call is one launch, which reads the caller's own mask and actions.
    """

    stays_put = True
    varying: tuple[str, ...] = ()  # the numbers of `config` that a subclass gives to `launch`

    def __init__(self, program: Program, ledger: Ledger, gate: Gate) -> None:
        super().__init__(ledger, gate)
        self.program, declaration, n_envs = program, program.declaration, gate.n_envs
        device, self.is_on_host = ledger.rows.key.device, program.target.kind != "cuda"
        self.is_compiled, self.reads_mask_first = program.target.is_compiled, not self.is_on_host
        self.moves_at_once = self.is_compiled  # so that Ctrl-C comes before a step or after it
        self._unkept = declaration.unkept if self.is_on_host and gate.copies else {}
        self.tensors = tensors = declaration.allocate(n_envs, device, self._unkept)
        self.reward = zeros((n_envs, declaration.n_agents), torch.float32, device)
        tensors.update(
            reward=self.reward,
            _stream=zeros([n_envs, 3], torch.int64, device),
            _is_whole=zeros([n_envs], torch.bool, device),
            _observed_key=zeros([n_envs], torch.int64, device),
        )
        self.state = {field.key: tensors[name] for name, field in declaration.saved.items()}
        self.obs, self.info = declaration.tree(Observation, tensors), declaration.info(tensors)
        self._leaves = dict(zip(declaration.of(Action), self.actions.leaves))
        self._kernels: dict[Rule | str, Kernel] = {}
        self._samples: dict[str, Tensor] = {}
        self._everyone: Chosen = np.arange(n_envs) if self.is_on_host else gate.all_rows
        self._given: dict[str, Tensor] = {}  # the call's own tensors, until a kernel has them
        self._more = 0  # verbs for each launch of the call
        self._move(self.reset_rows, gate.all_rows)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kernels": {}, "fresh": {}}  # they hold addresses

    def admit(self, mask: Tensor, action: Any) -> tuple[Tensor, Tree]:
        """On a GPU the kernel itself leaves finished rows out, and another looks for bad input."""
        if not self.reads_mask_first:
            return super().admit(mask, action)
        action = self.actions.check(action, mask, validate=False)
        if self.gate.validates:
            if "inspect" not in self._kernels:
                self._kernels["inspect"] = self._kernel(driver.inspector(self.program.declaration))
            try:
                self._kernels["inspect"].run(mask, **self._actions_given(action))
            except ValueError:
                return super().admit(mask, action)
        return mask, action

    def reset(self, mask: Tensor) -> None:
        self._move(self.reset_rows, mask, OPEN)

    def step(self, active: Tensor, action: Tree) -> Tensor:
        if self.is_on_host and active is not self.gate.all_rows:  # no kernel may visit the others
            self.reward.numpy().fill(0)
        self._given = self._actions_given(action)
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
        if "drive" not in self._kernels:
            drive = driver.driver(self.program.rules, self.program.declaration)
            self._kernels["drive"] = self._kernel(drive, grain=self.program.target.grain)
        verbs, self._more = verbs | self._more, 0
        if verbs & BLANK or (verbs & STEP and not self.is_on_host):  # all have something to write
            rows = self._everyone
        self._kernels["drive"].run(rows, _verbs=verbs, **self._given, **values)
        if verbs & OBSERVE and not self.is_compiled:
            self._check_bounds(rows)

    def run(self, rule: Rule, rows: Chosen, own: Mapping[str, Tensor], **shared: Any) -> None:
        """Another function of these rows, with further values. `own` has a row for each of them."""
        if rule not in self._kernels:
            columns = {name: Column(tensor, Owner.PLACE) for name, tensor in own.items()}
            self._kernels[rule] = self._kernel(rule, shared, columns)
        self._kernels[rule].run(rows, **own, **shared)

    def sample(self, rule: Rule | None = None) -> Tree:
        """`rule` fills each `row.sample_NAME`, where a simulator has its own way."""
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(self.sample)(rule)
        leaves = self._leaves
        if rule is None and not (self.is_compiled and all(a.is_narrow for a in leaves.values())):
            return super().sample()
        samples = self._samples or {f"sample_{n}": self._empty(self.tensors[n]) for n in leaves}
        if not (self.is_on_host or self.gate.copies):
            self._samples = samples
        if "sample" not in self._kernels:
            self._kernels["sample"] = self._sampling_kernel(rule, samples)
        self._kernels["sample"].run(self._everyone, **samples)
        return map_leaves(functools.partial(next, iter(samples.values())), self.actions.tree)

    def _sampling_kernel(self, rule: Rule | None, samples: Mapping[str, Tensor]) -> Kernel:
        own, kinds = {name: Column(tensor) for name, tensor in samples.items()}, {}
        for name, leaf in self._leaves.items():
            kinds[name] = "real" if leaf.continuous else "whole"
            if (legal := leaf.legal_in(self.info.get("action_mask"))) is not None:
                kinds[name], own[f"_legal_{name}"] = "legal", Column(legal, is_writable=False)
        grain = 4 * self.program.target.grain
        return self._kernel(rule or sampler(kinds), {}, own, grain, samples)

    def _empty(self, like: Tensor) -> Tensor:
        if self.is_on_host:
            return self.gate.recycler.empty(like.shape, like.dtype)
        with torch.inference_mode(False):  # it may serve again outside that mode
            return torch.empty_like(like)

    def _actions_given(self, action: Tree) -> dict[str, Tensor]:
        leaves = self._leaves.items()
        return {f"_given_{name}": at(action, leaf.leaf.path).contiguous() for name, leaf in leaves}

    def _kernel(
        self,
        rule: Rule,
        shared: Mapping[str, Any] = _NONE,
        own: Mapping[str, Column] = _NONE,
        grain: int = 2**62,
        varying: Iterable[str] = (),
    ) -> Kernel:
        program, books = self.program, self.ledger.rows
        config = {**program.shared, "_verbs": 0, "_horizon": self.ledger.horizon}
        row = {name: Column(tensor) for name, tensor in self.tensors.items()}
        row.update({f"_{name}": Column(tensor) for name, tensor in books._asdict().items()})
        row.update(absorbing=row["_absorbing"])
        row.update({n: row[f"_{n}"]._replace(is_writable=False) for n in ("clock", "index")})
        row["_chosen"] = Column(self.gate.all_rows, is_writable=False)
        row["_stream"] = Column(self.tensors["_stream"], Owner.THREAD)
        for name, field in program.declaration.fields.items():
            if isinstance(field, Choice):
                tensor = self.ledger.options[str(field.key)] if field.when else self.tensors[name]
                row[name] = Column(tensor, is_writable=False)
            elif isinstance(field, Scratch) and not field.kept:
                row[name] = Column(self.tensors[name], Owner.THREAD)
        for name, leaf in self._leaves.items():
            row[f"_given_{name}"] = Column(self.tensors[name], is_writable=False)
            row[f"_parts_{name}"] = Column(self.tensors[name].view(*self.reward.shape, -1))
            config[f"_low_{name}"], config[f"_high_{name}"] = leaf.low.ravel(), leaf.high.ravel()
        given = [f"_given_{name}" for name in self._leaves]
        varying = ["_verbs", "_chosen", *given, *self.varying, *varying]
        target = program.target._replace(grain=grain)
        return Kernel(rule, {**config, **shared}, {**row, **own}, target, varying)

    def _move(self, verb: Callable[[Chosen], None], mask: Tensor, opens: int = 0) -> None:
        """If a rule raises, the masked rows may be half changed, so their episodes end."""
        rows = self._everyone
        if mask is not self.gate.all_rows:
            rows = mask.numpy().nonzero()[0] if self.is_on_host else mask
        self._given["_chosen"], self._more = mask, opens | BLANK * bool(self._unkept)
        for name in self._unkept:
            like = self.tensors[name]
            self._given[name] = self.fresh[id(like)] = self._empty(like)
        try:
            verb(rows)
        except BaseException as error:
            if isinstance(error, Exception) or not self.moves_at_once:
                self.ledger.fail(rows if self.is_on_host else mask | getattr(error, "rows", False))
            raise
        finally:
            self._given = {}

    def _check_bounds(self, rows: Chosen) -> None:
        for mask in self.program.declaration.masks.values():
            if not self.tensors[mask][rows].any(-1).all():
                raise ValueError(f"observe must leave each agent a legal choice in row.{mask}")
        for name, field in self.program.declaration.fields.items():
            if field.when and not isinstance(field, (Action, Choice, Scratch)):
                values = self._given.get(name, self.tensors[name])[rows]
                for place, *index in (~field._allows(values)).nonzero()[:1].tolist():
                    raise ValueError(
                        f"in environment {rows[place]}, the rules left {name}{index or ''} at "
                        f"{values[(place, *index)].item()}, outside its bounds"
                    )
