"""A function of one row, bound to a batch's tensors."""

import functools
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.kernels import linker, python
from vecmarl.core.kernels.random import METHODS, Random
from vecmarl.core.kernels.table import Column, Table

# What a rule gets. Their attributes are made at run time, so they have no static type.
Config = Any
Row = Any
Rule = Callable[[Config, Row, Random], None]
# Which rows to run: their int64 numbers, or for CUDA a mask, since counting them would be a sync.
Chosen = np.ndarray | Tensor
_LARGE_BATCH = 256  # the rows from which it pays to compile again for each set of shapes
_first_survey = functools.cache(linker.survey)


class Target(NamedTuple):
    """is_checked: whether compiled code raises where Python would.

    validates: whether a launch on CUDA waits to see if a rule has raised.
    grain: the rows that pay for waking one more thread of a CPU.
    """

    kind: Literal["python", "cpu", "cuda"] = "cpu"
    is_checked: bool = False
    validates: bool = True
    grain: int = 2**62

    @property
    def is_compiled(self) -> bool:
        return self.kind != "python" and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"


class Kernel:
    """`config` has the values that all rows share, and `row` each row's part of the tensors.

    Args:
        varying: the names of the whole numbers of `config` that `run` may replace.
        is_fixed: whether to follow what the rule reads only once, and so miss later edits.
    """

    def __init__(
        self,
        rule: Rule,
        config: Mapping[str, Any],
        row: Mapping[str, Column],
        target: Target,
        varying: Collection[str] = (),
        is_fixed: bool = False,
    ) -> None:
        found = (_first_survey if is_fixed else linker.survey)(rule, *METHODS.values())
        self._table = table = Table(config, row, found.attributes)
        names = [*config, *row]
        self._launch: Callable[[Any], None]
        if not target.is_compiled:
            if target.kind == "cuda":
                raise ValueError("under NUMBA_DISABLE_JIT, rules run on device='cpu' only")
            self._launch = python.launcher(rule, table, names)
            return
        from vecmarl.core.kernels import cpu
        from vecmarl.core.kernels.compiler.code import Plan
        from vecmarl.core.kernels.compiler.source import Source

        is_checked = target.is_checked or os.environ.get("NUMBA_BOUNDSCHECK", "0") != "0"
        for_host = target.kind == "cpu"
        known = table.shapes() if for_host and len(table.faults) >= _LARGE_BATCH else {}
        empty = [name for name, v in config.items() if isinstance(v, (tuple, list)) and not v]
        plan = Plan(table.slots, known, names, empty, is_checked, for_host)
        source = Source(rule, found, table, plan)
        if for_host:
            self._launch = cpu.Launcher(source, target.grain)
        else:
            from vecmarl.core.kernels import cuda

            with torch.inference_mode(False):
                self._launch = cuda.Launcher(source, varying, target.validates)

    def run(self, rows: Chosen, **values: Any) -> None:
        """`values` replace those of the same names from now on."""
        if len(rows):
            self._table.bind(values)
            self._launch(rows)
