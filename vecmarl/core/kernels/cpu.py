"""A rule on the CPU."""

import functools
from collections.abc import Callable

import numpy as np

from vecmarl.core.kernels import cache, threads
from vecmarl.core.kernels.compiler import Source, compile_rule
from vecmarl.core.kernels.table import Table
from vecmarl.core.kernels.vector_lanes import FOR_CPU

_loops: dict[str, threads.Loop] = {}


def launcher(source: Source, grain: int) -> Callable[[np.ndarray], None]:
    if (digest := source.digest) not in _loops:
        code = cache.kept_code(digest, lambda: compile_rule(source, FOR_CPU, for_host=True))
        _loops[digest] = threads.Loop(code)
    return functools.partial(_launch, _loops[digest], grain, source.table)


def _launch(loop: threads.Loop, grain: int, table: Table, rows: np.ndarray) -> None:
    threads.spread(loop, grain, table.address, rows.ctypes.data, len(rows))
