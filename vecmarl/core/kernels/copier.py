"""Copying a call's results in one go, with each thread on the rows that it has just written."""

import functools
import sys
from collections.abc import Container, Mapping, Sequence

import numpy as np
import torch
from numba.core import cgutils
from torch import Tensor

from vecmarl.core.kernels import threads
from vecmarl.core.kernels.compiler.code import I64, Code, Plan
from vecmarl.core.kernels.compiler.source import OWN_SOURCE
from vecmarl.core.kernels.compiler.values import ADDRESS, MACHINE, WHOLE, Number
from vecmarl.core.memory import RECYCLE_FROM_BYTES, Allocator

_GRAIN_BYTES = 1 << 18
# The references to an array that only a list holds. A tensor on its memory adds one.
_UNSEEN = next(map(sys.getrefcount, [np.empty(0)]))


@functools.cache
def _loop() -> threads.Loop:
    return threads.Loop(f"copy_{OWN_SOURCE[:16]}", _write_loop)


def _write_loop() -> Code:
    """Its words are a tray's plan, and in place of rows it has the number of results."""
    code = Code(Plan(), {})
    plan, count, start, stop = threads.begin_loop(code)
    builder, address = code.builder, MACHINE[ADDRESS]
    with code.loop(Number(WHOLE, builder.ptrtoint(count, I64))) as result:
        entry = code.pointer(plan, I64, builder.mul(result.machine, I64(3)))
        *ends, size = (builder.load(builder.gep(entry, [I64(part)])) for part in range(3))
        ends = [
            builder.inttoptr(builder.add(end, builder.mul(start, size)), address) for end in ends
        ]
        cgutils.raw_memcpy(builder, *ends, builder.mul(builder.sub(stop, start), size), 1)
    builder.ret(I64(0))
    return code


class _Tray:
    """Arrays for a call's small results, which serve again once the caller has dropped them.

    For each result, `plan` has the target's address, the source's, and the bytes of a row.
    """

    def __init__(self, sources: Sequence[Tensor], sizes: Sequence[int]) -> None:
        self._arrays = [np.empty_like(s.numpy()) if _is_small(s) else np.empty(0) for s in sources]
        targets = [array.ctypes.data for array in self._arrays]
        self.plan = np.column_stack([targets, [*map(Tensor.data_ptr, sources)], sizes])
        self.address = self.plan.ctypes.data

    def lend(self) -> list[Tensor]:
        for place, references in enumerate(map(sys.getrefcount, self._arrays)):
            if references > _UNSEEN:
                array = np.empty_like(self._arrays[place])
                # With no call between the two, so that Ctrl-C cannot part them.
                self._arrays[place], self.plan[place, 0] = array, array.ctypes.data
        return [*map(torch.from_numpy, self._arrays)]


def _is_small(tensor: Tensor) -> bool:
    return tensor.nbytes < RECYCLE_FROM_BYTES


class Copier:
    """Of contiguous tensors that stay put. `fresh` has the `id` of each that needs no copy."""

    def __init__(
        self, sources: Sequence[Tensor], fresh: Container[int], allocator: Allocator
    ) -> None:
        sizes = [0 if id(source) in fresh else source[0].nbytes for source in sources]
        self._grain, self._n_rows = -(-_GRAIN_BYTES // sum(sizes)), len(sources[0])
        # A caller still holds its last results while it asks for the next.
        self._trays = [_Tray(sources, sizes), _Tray(sources, sizes)]
        self._others = [(n, s) for n, s in enumerate(sources) if id(s) in fresh or not _is_small(s)]
        self._allocator = allocator

    def __call__(self, fresh: Mapping[int, Tensor]) -> list[Tensor]:
        self._trays.reverse()
        tray = self._trays[0]
        copies = tray.lend()
        for place, source in self._others:
            if id(source) in fresh:
                copies[place] = fresh[id(source)]
            else:
                copies[place] = self._allocator.empty(source.shape, source.dtype)
                tray.plan[place, 0] = copies[place].data_ptr()
        threads.spread(_loop(), self._grain, tray.address, len(tray.plan), self._n_rows)
        return copies
