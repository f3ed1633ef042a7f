"""What compiled kernels share: their decorators, their threads and the random streams.

Kernel code lives in files or folders whose name ends in `kernels`: see `_sources_digest`.
"""

import functools
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch

from vecmarl.core.episodes import RESET, SAMPLES, STEP, Rows
from vecmarl.core.fan_out import fan_out, types_code
from vecmarl.core.streams import GOLDEN, MIX_1, MIX_2

# Reference counts on shared arrays would make threads fight over cache lines, and kernels never
# allocate, so numba's runtime is off.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}


def inline(function: Callable[..., Any]) -> Any:
    """A helper that is compiled into the kernels that call it."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """`function(rows, ...)`, compiled and cached on disk. It loops over the indices in `rows`."""
    return _cached(function, _OPTIONS)


def threaded(function: Callable[..., Any]) -> Any:
    """`function(n_threads, rows, ...)`, which calls a kernel on each `share` under `prange`.

    `spread` needs none, and halves the time to compile.
    """
    return _cached(function, {"nogil": True, "parallel": True})


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    # Numba watches only the function's own file. A digest in the name covers what it calls.
    folder = Path(function.__code__.co_filename).parent
    function.__qualname__ += "_" + _sources_digest(folder)
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # no folder is writable, not even the user's cache
        return numba.njit(function, **options)


@functools.cache
def _sources_digest(folder: Path) -> str:
    pattern = "*.py" if folder.name.endswith("kernels") else "*kernels.py"
    sources = sorted({*Path(__file__).parent.glob("*kernels.py"), *folder.glob(pattern)})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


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


_threads = _Threads()


def launch(serial: Any, parallel: Any, grain: int, rows: np.ndarray, *arguments: Any) -> None:
    """Runs a kernel on torch's number of threads, if each of two would get `grain` rows."""
    if len(rows) >= 2 * grain and _threads.usable:
        n_threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
        if n_threads > 1:
            _threads.run(parallel, n_threads, (rows, *arguments))
            return
    if len(rows):
        serial(rows, *arguments)


class _Threaded:
    """A kernel on several threads, each with a share of the rows."""

    def __init__(self, serial: Any) -> None:
        self.serial = serial
        own = FunctionType(fan_out.__code__, fan_out.__globals__)  # a cache entry of its own
        own.__qualname__ = f"{serial.__module__}.{serial.__qualname__}"
        self.fan_out = _cached(own, {"nogil": True})
        self.target = (0, -1)

    def __call__(self, n_threads: int, *arguments: Any) -> None:
        while not self.fan_out(*self.target, n_threads, *arguments):
            kinds = tuple(numba.typeof(argument) for argument in arguments)
            self.serial.compile(kinds)
            code = self.serial.overloads[kinds]
            address = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
            self.target = (address, types_code(kinds))


_threaded = functools.cache(_Threaded)


def spread(serial: Any, grain: int, rows: np.ndarray, *arguments: Any) -> None:
    """`launch` with no `threaded` twin to write or compile. Prefer it."""
    launch(serial, _threaded(serial), grain, rows, *arguments)


@numba.njit(inline="always")  # without numba's runtime, a helper could not return a slice
def share(rows: np.ndarray, thread: int, n_threads: int) -> np.ndarray:
    part = np.int64(thread)
    return rows[part * len(rows) // n_threads : (part + 1) * len(rows) // n_threads]


@inline
def row_at(rows: np.ndarray, position: int) -> Any:
    """The mask shows the compiler that no index made from it can be negative."""
    return rows[position] & (2**63 - 1)


@inline
def derive(key: int, number: int) -> Any:
    """`streams.derive`. Unsigned, because signed overflow is undefined in compiled code."""
    bits = np.uint64(key) + np.uint64(np.int64(number) + 1) * np.uint64(np.int64(GOLDEN))
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(np.int64(MIX_1))
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(np.int64(MIX_2))
    return np.int64(bits ^ (bits >> np.uint64(31)))


@inline
def to_uniform(bits: int) -> Any:
    return np.float32(np.int32(np.uint64(bits) >> np.uint64(40))) * np.float32(2.0**-24)


@inline
def to_integer(bits: int, count: int) -> Any:
    return (np.int64(np.uint64(bits) >> np.uint64(32)) * count) >> 32


@inline
def episode_key(ledger: Rows, env: int, purpose: int) -> Any:
    return derive(derive(ledger.key[env], ledger.episode[env]), purpose)


@inline
def reset_key(ledger: Rows, env: int) -> Any:
    """The key of `episode.random` in `_reset` and `_redraw`."""
    return episode_key(ledger, env, RESET)


@inline
def step_key(ledger: Rows, env: int) -> Any:
    """The key of `episode.random` in `_step`."""
    return derive(episode_key(ledger, env, STEP), ledger.clock[env])


@inline
def _next_sample_key(ledger: Rows, env: int) -> Any:
    key = derive(derive(ledger.key[env], SAMPLES), ledger.samples[env])
    ledger.samples[env] += 1
    return derive(key, 0)


@kernel
def sample_legal(ledger: Rows, legal: np.ndarray, action: np.ndarray) -> None:
    """`actions.sample_legal` into `action` `[E, A]`."""
    for env in range(legal.shape[0]):
        key = _next_sample_key(ledger, env)
        for agent in range(legal.shape[1]):
            allowed = legal[env, agent]
            count = 0
            for choice in range(len(allowed)):
                count += allowed[choice]
            left = to_integer(derive(key, agent), count)
            choice = 0
            while choice < len(allowed) - 1 and left >= allowed[choice]:
                left -= allowed[choice]
                choice += 1
            action[env, agent] = choice


@kernel
def sample_box(ledger: Rows, low: np.ndarray, high: np.ndarray, action: np.ndarray) -> None:
    """`ActionLeaf.sample` of a bounded float32 vector into `action` `[E, A, N]`."""
    size = len(low)
    for env in range(action.shape[0]):
        key = _next_sample_key(ledger, env)
        for agent in range(action.shape[1]):
            for i in range(size):
                value = to_uniform(derive(key, agent * size + i)) * (high[i] - low[i]) + low[i]
                action[env, agent, i] = min(value, high[i])
