"""A rule on the CPU."""

import functools
from typing import Any

import numpy as np

from vecmarl.core.kernels import mistakes, threads
from vecmarl.core.kernels.compiler.code import I64, Code
from vecmarl.core.kernels.compiler.source import Source, compile_rule
from vecmarl.core.kernels.compiler.values import ADDRESS, MACHINE, WHOLE, Number

_loops: dict[str, threads.Loop] = {}


class Launcher:
    def __init__(self, source: Source, grain: int) -> None:
        if (digest := source.digest) not in _loops:
            _loops[digest] = threads.Loop(digest, functools.partial(_loop_over_rows, source))
        self._loop, self._source, self._grain = _loops[digest], source, grain
        self._latest: tuple[Any, int] = None, 0  # rows and their address, which is slow to ask for

    def __call__(self, rows: np.ndarray) -> None:
        if rows is not self._latest[0]:
            self._latest = rows, rows.ctypes.data
        words = self._source.table.address
        if threads.spread(self._loop, self._grain, words, self._latest[1], len(rows)):
            raise self._source.raised(self._loop.faults)


def _loop_over_rows(source: Source) -> Code:
    """It stops at the first row that raises. A thread's Scratch is that of its first row."""
    code, of_a_row = compile_rule(source)
    words, rows, start, stop = threads.begin_loop(code)
    builder = code.builder
    with code.loop(Number(WHOLE, builder.sub(stop, start))) as count:
        place = builder.add(start, count.machine)
        row, first = (builder.load(code.pointer(rows, I64, at)) for at in (place, start))
        records = builder.load(code.pointer(words, I64.as_pointer(), I64(source.table.faults_at)))
        record: Any = builder.gep(records, [builder.mul(row, I64(mistakes.RECORD))])
        arguments = words, row, first, builder.bitcast(record, MACHINE[ADDRESS]), I64(0)
        status = builder.call(of_a_row, arguments)
        with code.rarely(builder.icmp_signed("!=", status, I64(0))):
            builder.ret(status)
    builder.ret(I64(0))
    return code
