"""Running a kernel on as many threads as torch uses."""

import functools
import os
import threading
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch

from vecmarl.core.kernels.compiler import cached
from vecmarl.core.kernels.fan_out import fan_out, types_code


class _Threads:
    """Numba's thread pool. With the OpenMP layer these are the very threads that torch uses."""

    def __init__(self) -> None:
        self.layer: str | None = None
        self.lock = threading.Lock()
        self.usable = True
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def _after_fork(self) -> None:
        self.usable = False  # GNU OpenMP does not survive a fork

    def run(self, function: Any, n_threads: int, arguments: tuple[Any, ...]) -> None:
        if self.layer is None:
            with self.lock:
                torch_threads = torch.get_num_threads()
                numba.get_num_threads()  # starts the pool, which overwrites OpenMP's count
                torch.set_num_threads(torch_threads)
                self.layer = numba.threading_layer()
        before = numba.get_num_threads()
        if before != n_threads:
            numba.set_num_threads(n_threads)
        try:
            if self.layer == "workqueue":  # it aborts the process if two threads enter
                with self.lock:
                    function(n_threads, *arguments)
            else:
                function(n_threads, *arguments)
        finally:
            if before != n_threads:
                numba.set_num_threads(before)


class _Threaded:
    """A kernel on several threads, each with a share of the rows."""

    def __init__(self, serial: Any) -> None:
        self.serial = serial
        own = FunctionType(fan_out.__code__, fan_out.__globals__)  # a cache entry of its own
        own.__qualname__ = f"{serial.__module__}.{serial.__qualname__}"
        self.fan_out = cached(own, {"nogil": True})
        self.target = (0, -1)

    def __call__(self, n_threads: int, *arguments: Any) -> None:
        while not self.fan_out(*self.target, n_threads, *arguments):
            kinds = tuple(numba.typeof(argument) for argument in arguments)
            self.serial.compile(kinds)
            code = self.serial.overloads[kinds]
            address = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
            self.target = (address, types_code(kinds))


_threads = _Threads()
_threaded = functools.cache(_Threaded)


def spread(kernel: Any, grain: int, rows: np.ndarray, *arguments: Any) -> None:
    """Runs `kernel(rows, ...)`, on threads if each of two would get `grain` rows."""
    if len(rows) >= 2 * grain and _threads.usable:
        n_threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
        if n_threads > 1:
            _threads.run(_threaded(kernel), n_threads, (rows, *arguments))
            return
    if len(rows):
        kernel(rows, *arguments)
