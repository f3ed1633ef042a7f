"""Launching a rule on a GPU, through NVIDIA's driver bindings, which no other module knows."""

import functools
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from vecmarl.core.errors import import_extra, missing_extra
from vecmarl.core.kernels import grid, ptx
from vecmarl.core.kernels.compiler.source import Source

driver = import_extra("cuda.bindings.driver", "cuda")
if numba.version_info.short < (0, 62):
    raise missing_extra("CUDA needs numba 0.62 or newer", "cuda")
try:
    _LIBDEVICE = Path(
        import_extra("cuda.pathfinder", "cuda").find_bitcode_lib("device")
    ).read_bytes()
except (AttributeError, RuntimeError) as error:  # torch may have brought an old pathfinder
    raise missing_extra("NVIDIA's libdevice was not found", "cuda") from error


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status:
        raise RuntimeError(f"the CUDA driver's {function.__name__} failed with {status.name}")
    return results[0] if results else None


class _Card:
    """Calls the driver in torch's context of one device, whichever the thread has chosen."""

    def __init__(self, index: int) -> None:
        _call(driver.cuInit, 0)
        self._context = _call(driver.cuDevicePrimaryCtxRetain, _call(driver.cuDeviceGet, index))
        self._functions: dict[bytes, Any] = {}

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        _call(driver.cuCtxPushCurrent, self._context)
        try:
            return _call(function, *arguments)
        finally:
            _call(driver.cuCtxPopCurrent)

    def function(self, code: bytes) -> Any:
        """It is never unloaded, as a captured graph may launch it."""
        if code not in self._functions:
            module = self.call(driver.cuModuleLoadData, code + b"\0")
            entry = grid.ENTRY.encode()
            self._functions[code] = self.call(driver.cuModuleGetFunction, module, entry)
        return self._functions[code]


_card = functools.cache(_Card)


class Launcher:
    """Unless it `validates`, a launch neither allocates nor waits, and the next one raises."""

    def __init__(self, source: Source, varying: Collection[str], validates: bool) -> None:
        like, self._source = source.table.faults, source
        layout, n_rows = grid.Layout(source.table, varying), len(like)
        code = ptx.code_of(source, layout, _LIBDEVICE)
        self._device, self._waits = like.device, validates and grid.can_raise(code)
        self._card = _card(like.device.index or 0)
        self._function = self._card.function(code)
        self._has_told = like.new_zeros(1)
        self._alarm = torch.zeros(1, dtype=torch.int64, device="cpu").pin_memory().numpy()
        alarm = self._alarm.ctypes.data
        self._own = np.array([0, self._has_told.data_ptr(), alarm, n_rows, validates])
        own = self._own.ctypes.data + 8 * np.arange(len(self._own))
        self._parameters = np.append(own, source.table.address + 8 * np.array(layout.parameters))
        self._address = self._parameters.ctypes.data
        self._shape = -(-n_rows // grid.BLOCK), 1, 1, grid.BLOCK, 1, 1, 0

    def __call__(self, mask: Tensor) -> None:
        self._report()
        self._own[0] = mask.data_ptr()
        stream = torch.cuda.current_stream(self._device)
        self._card.call(
            driver.cuLaunchKernel,
            self._function,
            *self._shape,
            stream.cuda_stream,
            self._address,
            0,
        )
        if self._waits:
            stream.synchronize()
            self._report()

    def _report(self) -> None:
        """The alarm lies in the host's memory, so looking at it is no sync."""
        if not self._alarm[0]:
            return
        torch.cuda.synchronize(self._device)
        self._has_told.zero_()
        self._alarm[0] = 0
        raise self._source.raised(ptx.of_a_row(self._source)[2])
