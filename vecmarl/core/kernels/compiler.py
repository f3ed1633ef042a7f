"""Compiling kernels, and caching them on disk.

Kernel code lives in files or folders whose name ends in `kernels`: see `_sources_digest`.
"""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

# Reference counts on shared arrays would make threads fight over cache lines, and kernels never
# allocate, so numba's runtime is off.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}


def inline(function: Callable[..., Any]) -> Any:
    """A helper that is compiled into the kernels that call it."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """`function(rows, ...)`, compiled and cached on disk. It loops over the indices in `rows`."""
    return cached(function, _OPTIONS)


def cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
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
    sources = sorted({*Path(__file__).parent.glob("*.py"), *folder.glob(pattern)})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


@inline
def row_at(rows: np.ndarray, position: int) -> Any:
    """The mask shows the compiler that no index made from it can be negative."""
    return rows[position] & (2**63 - 1)
