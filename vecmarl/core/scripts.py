"""A scripted policy that is written as a rule: plain Python of one environment, compiled."""

from collections.abc import Callable, Mapping, Set
from typing import Any

import numpy as np
import torch

from vecmarl.core import driver, sampler
from vecmarl.core.declaration import Declaration
from vecmarl.core.errors import check_shape
from vecmarl.core.fields import Action, Field, Observation, Scratch, Tensors
from vecmarl.core.kernels.kernel import Config, Kernel, Row, Rule, Target
from vecmarl.core.kernels.linker import names_in
from vecmarl.core.kernels.mistakes import call_rule, without_our_frames
from vecmarl.core.kernels.random import Random
from vecmarl.core.kernels.table import Column, Owner
from vecmarl.core.masks import as_tensor
from vecmarl.core.memory import zeros
from vecmarl.core.policies import check_own_terms
from vecmarl.core.ports import nested
from vecmarl.core.trees import Tree, at, label, leaves

_CPU = torch.device("cpu")


class Script:
    """`policy(obs, info)` of any number of rows. It runs on the CPU, wherever those lie."""

    def __init__(
        self,
        rule: Rule,
        declaration: Declaration,
        config: Mapping[str, Any],
        scratch: Mapping[str, Scratch],
        is_plain: bool,
    ) -> None:
        self._rule, self._declaration, self._config = rule, declaration, config
        self._scratch, self._target = scratch, Target("python" if is_plain else "cpu", True)
        ports = declaration.ports
        names: Any = {name: name for name in (*declaration.fields, *(p.name for p in ports.copied))}
        self._obs, info = declaration.results(names)
        read = names_in(rule)
        shown = {name for _, name in leaves(info)} | {*declaration.masks.values()}
        _check_names(read - config.keys(), declaration, shown, scratch)
        self._copied = [p for p in (*ports.observations, *ports.masks) if read & p.sources.keys()]
        read |= {port.name for port in self._copied}
        self._info = {path: name for path, name in leaves(info) if name in read}
        self._prepared: dict[int, tuple[Tensors, Callable[[], None]]] = {}  # by number of rows
        self._n_calls = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_prepared": {}}  # it holds addresses

    @without_our_frames
    def __call__(self, obs: Tree, info: Mapping[str, Any]) -> Tree:
        check_own_terms(obs, info, isinstance(self._obs, dict))
        places = [("obs", obs, *leaf) for leaf in leaves(self._obs)]
        places += [("info", info, *leaf) for leaf in self._info.items()]
        given = {
            name: (label(title, path), as_tensor(title, at(tree, path)))
            for title, tree, path, name in places
        }
        first = next(iter(given.values()))[1]
        if len(first) not in self._prepared:
            with torch.inference_mode(False):
                self._prepared = {len(first): self._prepare(len(first))}
        tensors, run = self._prepared[len(first)]
        for name, (title, values) in given.items():
            check_shape(title, values, tensors[name].shape)
            tensors[name].copy_(values.detach())
        tensors["_samples"].fill_(self._n_calls)
        self._n_calls += 1
        run()
        actions = self._declaration.ports.actions
        return nested(actions, lambda port: tensors[port.name].to(first.device, copy=True))

    def _prepare(self, n_rows: int) -> tuple[Tensors, Callable[[], None]]:
        declaration, rule = self._declaration, self._rule
        tensors = declaration.allocate(n_rows, _CPU, ())
        actions = declaration.ports.actions
        names = [name for port in (*self._copied, *actions) for name in (port.name, *port.sources)]
        names += [name for name, field in declaration.fields.items() if not field.when]
        row = {name: Column(tensors[name]) for name in (*names, *self._info.values())}
        for name, field in self._scratch.items():
            row[name] = Column(zeros((n_rows, *field.shape), field.dtype, _CPU), Owner.THREAD)
        for name in ("_samples", "_episode", "clock"):  # which `random` names
            row[name] = Column(zeros([n_rows], torch.int64, _CPU))
        row["_key"] = Column(torch.arange(n_rows, device=_CPU))
        row["_stream"] = Column(zeros([n_rows, 3], torch.int64, _CPU), Owner.THREAD)
        clear = driver.filling(declaration.of(Action))
        read = driver.copying(self._copied, backwards=True)

        def act(config: Config, row: Row, random: Random) -> None:
            read(config, row, random)
            clear(config, row, random)
            call_rule(rule, config, row, random)

        whole = sampler.seeded(act, driver.copying(actions))
        kernel, rows = Kernel(whole, self._config, row, self._target), np.arange(n_rows)
        return {**tensors, "_samples": row["_samples"].tensor}, lambda: kernel.run(rows)


def _check_names(
    read: Set[str], declaration: Declaration, shown: Set[str], scratch: Mapping[str, Scratch]
) -> None:
    known = {*shown, *declaration.of(Observation), *declaration.of(Action)}
    for name, field in scratch.items():
        if not isinstance(field, Scratch):
            raise TypeError(f"{name} must be a Scratch, got {field!r:.80}")
        if name in known:
            raise ValueError(f"the name {name!r} is taken: call that Scratch something else")
    hidden = {"clock", "reward", "absorbing", *declaration.of(Field)} - known - scratch.keys()
    if read & hidden:
        raise TypeError(
            f"a script cannot see row.{min(read & hidden)}: it has only what obs and info show, "
            f"the actions and its own Scratch, which are {', '.join(sorted({*known, *scratch}))}"
        )
