"""Compiled code on disk. Whatever is wrong with that disk, it costs no more than compiling."""

import hashlib
import pickle
import sys
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import IndexDataCacheFile
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.misc.appdirs import user_cache_dir


def _folders() -> list[Path]:
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "vecmarl")]
    return [Path(__file__).with_name("__pycache__"), Path(user_cache_dir("vecmarl", False))]


def kept(key: Any, make: Callable[[], bytes | None]) -> Any:
    """What `make` gave for this key, here or in an earlier process. `None` is not kept."""
    versions = numba.__version__, sys.implementation.cache_tag
    name = hashlib.sha256(repr([key, versions]).encode()).hexdigest()[:24]
    files = {folder: IndexDataCacheFile(folder, name, None) for folder in _folders()}
    for folder, file in files.items():
        try:
            if (packed := file.load(None)) is not None:
                return zlib.decompress(packed)  # which checks a sum
        except Exception as error:
            warnings.warn(f"the kernel cache in {folder} is damaged: {error!r}", stacklevel=2)
    if (made := make()) is None:
        return None
    for folder, file in files.items():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            file.flush()
            file.save(None, zlib.compress(made, 1))
            return made
        except OSError as error:
            fault = f"the kernel cache in {folder} cannot be written ({error.strerror})"
    warnings.warn(f"{fault}, so every start compiles. Set NUMBA_CACHE_DIR", stacklevel=2)
    return made


@global_compiler_lock
def kept_code(key: Any, compile_code: Callable[[], Any]) -> Any:
    """`kept`, of numba's machine code for this kind of processor."""
    context, fresh = cpu_target.target_context, []

    def make() -> bytes | None:
        fresh.append(code := compile_code())
        # Such code holds the address of a large constant.
        return None if code.library.has_dynamic_globals else serialize.dumps(code._reduce())

    packed: Any = kept([key, context.codegen().magic_tuple()], make)
    if fresh:
        return fresh[0]
    context.refresh()
    return CompileResult._rebuild(context, *pickle.loads(packed))
