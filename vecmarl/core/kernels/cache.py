"""Compiled code on disk. Whatever is wrong with that disk, it costs no more than compiling."""

import hashlib
import pickle
import sys
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import serialize
from numba.core.caching import IndexDataCacheFile
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.misc.appdirs import user_cache_dir

# On the checked indices of a long rule, this one optimisation can take many minutes.
if llvm.llvm_version_info >= (20,):
    llvm.set_option("vecmarl", "-simple-loop-unswitch-inject-invariant-conditions=false")


def _folders() -> list[Path]:
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "vecmarl")]
    return [Path(__file__).with_name("__pycache__"), Path(user_cache_dir("vecmarl", False))]


def kept(key: Any, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for this key, here or in an earlier process."""
    versions = numba.__version__, sys.implementation.cache_tag
    name = hashlib.sha256(repr([key, versions]).encode()).hexdigest()[:24]
    files = {folder: IndexDataCacheFile(folder, name, None) for folder in _folders()}
    for folder, file in files.items():
        try:
            if (packed := file.load(None)) is not None:
                return zlib.decompress(packed)  # which checks a sum
        except Exception as error:
            warnings.warn(f"the kernel cache in {folder} is damaged: {error!r}", stacklevel=2)
    made = make()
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


def kept_library(key: str, write: Callable[[], tuple[Any, Any]]) -> tuple[Any, Any]:
    """The machine code of the LLVM module that `write` gives, and what it gives beside it."""
    codegen = cpu_target.target_context.codegen()
    fresh = []

    def make() -> bytes:
        module, notes = write()
        fresh.append(library := codegen.create_library(key))
        library.enable_object_caching()
        module.triple, module.data_layout = codegen.magic_tuple()[0], str(codegen.target_data)
        library.add_ir_module(module)
        return pickle.dumps((library.serialize_using_object_code(), notes))

    with global_compiler_lock:
        state, notes = pickle.loads(kept([key, codegen.magic_tuple()], make))
        return fresh[0] if fresh else codegen.unserialize_library(state), notes


@global_compiler_lock
def kept_code(key: Any, compile_code: Callable[[], Any]) -> Any:
    """`kept`, of a function that numba has compiled."""
    context, fresh = cpu_target.target_context, []

    def make() -> bytes:
        fresh.append(code := compile_code())
        return serialize.dumps(code._reduce())

    packed = kept([key, context.codegen().magic_tuple()], make)
    if fresh:
        return fresh[0]
    context.refresh()
    return CompileResult._rebuild(context, *pickle.loads(packed))
