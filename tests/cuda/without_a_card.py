"""The CUDA path as far as it goes without a GPU. Each check needs a process of its own.

NUMBA_ENABLE_CUDASIM=1 python -m tests.cuda.without_a_card simulate [LABEL ...]
python -m tests.cuda.without_a_card link [LABEL ...]
"""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace
from unittest import mock

import llvmlite.binding as llvm
import torch
from cuda.pathfinder import find_nvidia_binary_utility
from torch.utils._python_dispatch import TorchDispatchMode

import vecmarl
from tests.cuda.comparisons import CASES, a_wrong_index_is_reported, same_as_the_cpu
from tests.helpers import assert_same
from vecmarl.core.kernels import cache, ptx

assemble, on_this_machine = ptx.assemble, []


def accepted(code):
    """By the real `ptxas`."""
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(code)
        file.flush()
        command = [find_nvidia_binary_utility("ptxas"), "-arch=sm_90", "-c", "-v", file.name]
        report = subprocess.run([*command, "-o", os.devnull], capture_output=True, text=True)
    assert report.returncode == 0, report.stderr
    assert not re.search(r"\b(add|sub|mul)\.f(32|64)", code), "ptxas may fuse what lacks .rn"
    print("accepted for sm_90:", *re.findall(r"\d+ bytes spill stores", report.stderr)[:1])
    return code


def assemble_and_run_here(text, libdevice):
    """The package's simulator runs Python alone, so it gets the GPU's code built for this CPU."""
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
    engine.finalize_object()
    on_this_machine.append(engine)
    return accepted(assemble(text, libdevice))


def declare_device(name, signature, link):
    words = [ctypes.c_int64] * 3
    kind = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(ctypes.c_int32), *words)
    function = kind(on_this_machine[-1].get_function_address(name))

    def call(*arguments):  # the package's convention: a status, and the result through a pointer
        result = ctypes.c_int32()
        assert function(result, *arguments) == 0
        return result.value

    return call


def as_on_cuda(make):
    def made(*arguments, **options):
        with mock.patch.object(vecmarl.Simulator, "_target", lambda _: "cuda"):
            return make(*arguments, **options)

    return made


def simulate(labels):
    from numba import cuda

    cuda.declare_device, cuda.PTXSource = declare_device, bytes
    cuda.as_cuda_array = lambda tensor, sync: tensor.numpy()
    cuda.external_stream = lambda address: cuda.stream()
    torch.cuda.current_stream = lambda device: SimpleNamespace(cuda_stream=0)
    kept = cache.kept
    cache.kept = lambda key, make: make() if "ptx" in key else kept(key, make)
    ptx.assemble = assemble_and_run_here
    torch.compiler.is_compiling = lambda: True  # which closes every shortcut for the host
    for label in labels:
        make = as_on_cuda(CASES[label])
        same_as_the_cpu(CASES[label], make, assert_same, n_envs=5)
        if label == "everything":
            a_wrong_index_is_reported(make)
        if label != "hooks":
            nothing_is_allocated_or_read(make(3, copy=False, validate=False))
        print(label, "is equal")


class InPlaceOnly(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments, keywords=None):
        assert operation._schema.is_mutable, f"{operation} allocates, or reads a value"
        return operation(*arguments, **keywords or {})


def nothing_is_allocated_or_read(env):
    mask, action = torch.tensor([True, False, True]), env.sample_actions()
    env.reset_all()
    env.step_all(None, action)
    with InPlaceOnly(), mock.patch.object(torch.Tensor, "numpy", None):
        env.reset_all(env.step_all(mask, action)[2])
        env.reset_all(mask)


def link(labels):
    """The real package compiles the launch, and NVIDIA's linker joins it with the rules."""
    from numba import cuda
    from numba.cuda import dispatcher
    from numba.cuda.cudadrv import devices

    from vecmarl.core.kernels import cuda as ours

    def launcher(source, *_):
        flags = cuda.types.uint8[::1]
        kernel = dispatcher._Kernel(
            ours._kernel(source).py_func, (cuda.types.int64, cuda.types.int64, flags, flags)
        )
        assert bytes(kernel.library.get_cubin(cc=(9, 0)).code).startswith(b"\x7fELF")
        print("linked")
        return lambda rows: None

    card = SimpleNamespace(compute_capability=(9, 0), id=0)
    devices.get_context = lambda *_: SimpleNamespace(device=card)
    dispatcher.get_current_device = lambda: card
    ours.Launcher = launcher
    for label in labels:
        as_on_cuda(CASES[label])(2)


if __name__ == "__main__":
    {"simulate": simulate, "link": link}[sys.argv[1]](sys.argv[2:] or CASES)
