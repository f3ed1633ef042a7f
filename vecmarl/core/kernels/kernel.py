"""A function of one row, bound to a batch's tensors."""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from vecmarl.core.kernels import linker, python
from vecmarl.core.kernels.random import METHODS
from vecmarl.core.kernels.table import Column, Table

# `rule(config, row, random)`. What those hold is made at run time, so they have no static type.
Shared = Any
Row = Any
Random = Any
Rule = Callable[[Shared, Row, Random], Any]
_first_survey = functools.cache(linker.survey)


class Kernel:
    """`config` has the values that all rows share, and `row` each row's part of the tensors.

    Args:
        is_checked: whether compiled code raises at a wrong index or a division by zero.
        is_fixed: whether to follow what the rule reads only once, and so miss later edits.
        grain: the rows that pay for waking one more thread.
    """

    def __init__(
        self,
        rule: Rule,
        config: Mapping[str, Any],
        row: Mapping[str, Column],
        *,
        is_compiled: bool = True,
        is_checked: bool = False,
        is_fixed: bool = False,
        grain: int = 2**62,
    ) -> None:
        found = (_first_survey if is_fixed else linker.survey)(rule, *METHODS.values())
        self._table = table = Table(config, row, found.attributes)
        self._launch: Callable[[np.ndarray], None]
        if is_compiled and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0":
            from vecmarl.core.kernels import cpu

            self._launch = cpu.launcher(rule, found, table, [*config, *row], is_checked, grain)
        else:
            self._launch = python.launcher(rule, table, [*config, *row])

    def run(self, rows: np.ndarray, **values: Any) -> None:
        """`values` replace those of the same names from now on."""
        if len(rows):
            self._table.bind(values)
            self._launch(rows)
