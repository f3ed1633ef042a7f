"""The engine that runs a `Simulator`'s rules, on the rows that move and no others."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core import driver, sampler
from vecmarl.core.batch import Batch
from vecmarl.core.declaration import Choice, Declaration
from vecmarl.core.driver import Rules
from vecmarl.core.engine import Engine
from vecmarl.core.episodes import EpisodeTable
from vecmarl.core.fields import Action, Field, Metric, Result, Scratch, Tensors
from vecmarl.core.kernels.kernel import Chosen, Kernel, Rule, Target
from vecmarl.core.kernels.table import Column, Holds, Owner
from vecmarl.core.memory import zeros
from vecmarl.core.results import FixedResults
from vecmarl.core.trees import Tree, at, map_leaves


class RuleEngine(Engine):
    """Kernels write `state`, `obs` and `info` in place. `config` has the values that rules see.

    On a GPU a call is one launch, which reads the caller's own mask and actions.
    """

    writes_in_place = True

    def __init__(
        self,
        rules: Rules,
        declaration: Declaration,
        config: Mapping[str, Any],
        target: Target,
        batch: Batch,
        episodes: EpisodeTable,
    ) -> None:
        super().__init__(batch, episodes)
        self._rules, self._declaration, self._config = rules, declaration, config
        self._target, self._is_compiled = target, target.is_compiled
        self._is_on_card = self.reads_mask_first = target.kind == "cuda"
        # The results that `observe` writes straight into new tensors for the caller.
        self._unkept = declaration.unkept if batch.copies and not self._is_on_card else {}
        self._fresh: dict[int, Tensor] = {}  # those tensors, by the `id` of what they stand for
        self._tensors = tensors = declaration.allocate(batch.n_envs, batch.device, self._unkept)
        self.state = {str(field.key): tensors[name] for name, field in declaration.saved.items()}
        self.obs, self.info = declaration.results(tensors)
        self._reward = zeros((batch.n_envs, batch.n_agents), torch.float32, batch.device)
        self._leaves = {p.name: at(self.actions.tree, p.path) for p in declaration.ports.actions}
        self._everyone: Chosen = batch.all_rows if self._is_on_card else np.arange(batch.n_envs)
        self._row = self._columns()
        self._kernels: dict[str, Kernel] = {}
        self._results: dict[bool, FixedResults] = {}
        self._samples: Tensors = {}
        self._run(driver.PLACEHOLDER, batch.all_rows)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kernels": {}, "_fresh": {}}  # they hold addresses

    def running_rows(self, mask: Tensor) -> Tensor:
        """On a GPU the kernel itself leaves finished rows out."""
        return mask if self._is_on_card else super().running_rows(mask)

    def checked(self, action: Tree, moving: Tensor) -> Tree:
        """On a GPU one launch looks for bad input, and only then does the host find the words."""
        if not self._is_on_card:
            return super().checked(action, moving)
        action = self.actions.check(action, moving, validate=False)
        if self.batch.validates:
            if "inspect" not in self._kernels:
                self._kernels["inspect"] = self._kernel(driver.inspector(self._declaration))
            try:
                self._kernels["inspect"].run(moving, **self._given(action))
            except ValueError:
                return super().checked(action, super().running_rows(moving))
        return action

    def step(self, moving: Tensor, action: Tree) -> Tensor:
        if not self._is_on_card and moving is not self.batch.all_rows:
            self._reward.numpy().fill(0)  # of the rows that the kernel does not visit
        self._run(driver.STEP, moving, **self._given(action))
        return self._reward

    def reset(self, mask: Tensor) -> None:
        self._run(driver.RESET, mask)

    def restored(self, mask: Tensor, redraw: bool) -> None:
        self._run(driver.REDRAW if redraw else driver.RESTORE, mask)

    def results(self, reward: Tensor | None) -> Tree:
        if (is_reset := reward is None) not in self._results:
            own = self._own_results(reward)
            self._results[is_reset] = FixedResults(own, self.batch, self._is_compiled)
        return self._results[is_reset].hand_over(self._fresh)

    def sample(self) -> Tree:
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(self.sample)()
        is_usual = self._is_compiled and all(leaf.is_narrow for leaf in self._leaves.values())
        if not (is_usual or self._rules.sample):
            return super().sample()
        samples = self._samples or {name: self._empty(name) for name in self._leaves}
        if self._is_on_card and not self.batch.copies:
            self._samples = samples
        if "sample" not in self._kernels:
            legal = {n: a.legal_in(self.info.get("action_mask")) for n, a in self._leaves.items()}
            masks = {f"_legal_{name}": mask for name, mask in legal.items() if mask is not None}
            if own := self._rules.sample:
                rule = sampler.seeded(own, driver.copying(self._declaration.ports.actions))
            else:
                rule = sampler.seeded(sampler.uniform(self._leaves, masks), driver.nothing)
            self._kernels["sample"] = self._kernel(rule, 4 * self._target.grain, **masks)
        try:
            self._kernels["sample"].run(self._everyone, **samples)
        except Exception as error:
            self._name_the_row(error)
            raise
        return map_leaves(functools.partial(next, iter(samples.values())), self.actions.tree)

    def lasting(self) -> Tensors:
        """All that the rules have left for the caller or for their next call."""
        fields = self._declaration.of(Field).items()
        names = [n for n, f in fields if f.saved or isinstance(f, (Metric, Result))]
        names += [name for name, field in self._declaration.of(Scratch).items() if field.kept]
        return {f"row.{name}": self._row[name].tensor for name in (*names, "reward", "absorbing")}

    def _run(self, call: int, mask: Tensor, **given: Tensor) -> None:
        """One launch of `driver.drive`."""
        if "drive" not in self._kernels:
            drive = driver.driver(self._rules, self._declaration)
            self._kernels["drive"] = self._kernel(drive, self._target.grain)
        rows = self._everyone
        if mask is not self.batch.all_rows:
            rows = mask if self._is_on_card else mask.numpy().nonzero()[0]
        for name in self._unkept:
            given[name] = self._fresh[id(self._tensors[name])] = self._empty(name)
        # Rows that stand still have something to write too: a new result, or a reward of 0.
        visited = self._everyone if self._unkept or (self._is_on_card and given) else rows
        try:
            self._kernels["drive"].run(visited, _call=call, _chosen=mask, **given)
            if not self._is_compiled:
                self._declaration.check_bounds({**self._tensors, **given}, rows)
        except BaseException as error:
            self._name_the_row(error)
            # Ctrl-C comes before compiled code or after it. Otherwise rows may be half changed.
            if isinstance(error, Exception) or not self._is_compiled:
                self.episodes.fail(
                    rows | getattr(error, "rows", False) if self._is_on_card else rows
                )
            raise

    def _name_the_row(self, error: BaseException) -> None:
        if (row := vars(error).pop("raised_in_row", None)) is not None and len(error.args) < 2:
            index, clock = int(self.episodes.rows.index[row]), int(self.episodes.rows.clock[row])
            where = f"in environment {index}, at step {clock} (row.clock) of its episode"
            error.args = ("\n".join([*map(str, error.args), where]),)

    def _given(self, action: Tree) -> Tensors:
        leaves = self._leaves.items()
        return {f"_given_{name}": at(action, leaf.leaf.path).contiguous() for name, leaf in leaves}

    def _empty(self, name: str) -> Tensor:
        like = self._tensors[name]
        if not self._is_on_card:
            return self.batch.allocator.empty(like.shape, like.dtype)
        with torch.inference_mode(False):  # it may serve again outside that mode
            return torch.empty_like(like)

    def _columns(self) -> dict[str, Column]:
        """What `row` holds. Names that begin with "_" are the driver's."""
        n_envs, device, tensors = self.batch.n_envs, self.batch.device, self._tensors
        row = {name: Column(tensor) for name, tensor in tensors.items()}
        row.update({f"_{n}": Column(tensor) for n, tensor in self.episodes.rows._asdict().items()})
        row.update({n: row[f"_{n}"]._replace(is_writable=False) for n in ("clock", "index")})
        row.update(
            reward=Column(self._reward, holds=Holds.FINITE),
            absorbing=row["_absorbing"],
            _chosen=Column(self.batch.all_rows, is_writable=False),
            _stream=Column(zeros([n_envs, 3], torch.int64, device), Owner.THREAD),
            _is_whole=Column(zeros([n_envs], torch.bool, device)),
            _observed_key=Column(zeros([n_envs], torch.int64, device)),
        )
        for name, field in self._declaration.fields.items():
            if isinstance(field, Choice):
                tensor = self.episodes.options[str(field.key)] if field.when else tensors[name]
                row[name] = Column(tensor, is_writable=False)
            elif isinstance(field, Scratch) and not field.kept:
                row[name] = Column(tensors[name], Owner.THREAD)
            elif not (isinstance(field, (Scratch, Action)) or field._holds_nan):
                row[name] = Column(tensors[name], holds=Holds.INFINITY)
        for name in self._leaves:
            row[f"_given_{name}"] = Column(tensors[name], is_writable=False)
        return row

    def _kernel(self, rule: Rule, grain: int = 2**62, **more: Tensor) -> Kernel:
        config = {**self._config, "_call": 0, "_horizon": self.episodes.horizon}
        config["_has_unkept"] = bool(self._unkept)
        ports, agents = self._declaration.ports, self._declaration.agents
        for port in ports.actions:
            low, high = self._leaves[port.name].low.ravel(), self._leaves[port.name].high.ravel()
            for name in {port.name, *port.sources}:
                config[f"_low_{name}"], config[f"_high_{name}"] = low, high
        for name, action in self._declaration.of(Action).items():
            config[f"_columns_{name}"] = [agents.index(agent) for agent in ports.team_of(action)]
        row = {**self._row, **{n: Column(tensor, is_writable=False) for n, tensor in more.items()}}
        for name in self._declaration.of(Action):  # made anew, as pickle parts a view from its base
            row[f"_parts_{name}"] = Column((own := self._tensors[name]).view(*own.shape[:2], -1))
        return Kernel(rule, config, row, self._target._replace(grain=grain), varying=["_call"])
