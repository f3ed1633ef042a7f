"""A rule on a GPU, with a thread for each row. No other module knows the CUDA package."""

import functools
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vecmarl.core.errors import import_extra
from vecmarl.core.kernels import cache, ptx
from vecmarl.core.kernels.compiler import Source

import_extra("numba_cuda", "cuda")  # without it, `numba.cuda` is numba's own, older target
cuda = import_module("numba.cuda")
warnings.filterwarnings("ignore", r".*Grid size \d+ will likely result in GPU under-utilization")

_BLOCK = 64  # a thread needs many registers
_kernels: dict[str, Any] = {}


@functools.cache
def _libdevice() -> bytes:
    return Path(import_module("cuda.pathfinder").find_bitcode_lib("device")).read_bytes()


def _kernel(source: Source) -> Any:
    library = _libdevice()
    key = source.digest, "ptx", len(library)
    code = cache.kept(key, lambda: ptx.assemble(ptx.row_code(source), library).encode())
    run_row = cuda.declare_device(ptx.ENTRY, "int32(int64, int64, int64)", cuda.PTXSource(code))

    def each_row(words: int, rows: int, chosen: Any, raised: Any) -> None:
        row = cuda.grid(1)
        if row < len(chosen) and chosen[row] and run_row(words, rows, row) and not raised[row]:
            raised[row] = 1
            print("vecmarl: a rule raised an exception in environment", row)

    return cuda.jit(each_row)


class Launcher:
    """Unless it `validates`, a launch with values that it has seen neither allocates nor waits."""

    def __init__(self, source: Source, n_rows: int, device: torch.device, validates: bool) -> None:
        self._table, self._validates = source.table, validates
        if (digest := source.digest) not in _kernels:
            _kernels[digest] = _kernel(source)
        self._kernel, self._rows = _kernels[digest], torch.arange(n_rows, device=device)
        self._chosen, self._raised = (torch.zeros_like(self._rows).byte() for _ in range(2))
        self._words: dict[bytes, Tensor] = {}  # never freed, as a captured graph may read them
        with cuda.gpus[device.index or 0]:
            flags = self._chosen, self._raised
            self._flags = [cuda.as_cuda_array(each, sync=False) for each in flags]

    def __call__(self, mask: Tensor) -> None:
        rows = self._rows
        if (key := self._table.words.tobytes()) not in self._words:
            self._words[key] = torch.from_numpy(self._table.words).to(rows.device, copy=True)
        self._chosen.copy_(mask)
        with cuda.gpus[rows.device.index or 0]:
            stream = cuda.external_stream(torch.cuda.current_stream(rows.device).cuda_stream)
            launch = self._kernel[-(-len(rows) // _BLOCK), _BLOCK, stream]
            launch(self._words[key].data_ptr(), rows.data_ptr(), *self._flags)
        if self._validates and (raised := self._raised.nonzero()[:1, 0].tolist()):
            self._raised.zero_()
            raise RuntimeError(
                f"a rule raised an exception in environment {raised[0]}. The same seed and "
                "actions on device='cpu' give its message and line"
            )
