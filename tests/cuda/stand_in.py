"""A card made of the CPU: the real bindings parse each call, the real `ptxas` assembles each
module, and a launch runs the kernel's own LLVM code, one thread of the grid after another."""

import ctypes
import functools
import os
import re
import subprocess
from types import SimpleNamespace
from unittest import mock

import llvmlite.binding as llvm
import torch
from cuda.bindings import driver
from cuda.pathfinder import find_nvidia_binary_utility

from vecmarl.core import simulator
from vecmarl.core.kernels import cuda, ptx
from vecmarl.core.kernels.kernel import Target

MAX_THREADS, PARAMETER_BYTES = 1024, 4096  # the limits of every card
running = SimpleNamespace(block=0, thread=0)
INTRINSICS = {
    "read.ptx.sreg.tid.x": ctypes.CFUNCTYPE(ctypes.c_int32)(lambda: running.thread),
    "read.ptx.sreg.ctaid.x": ctypes.CFUNCTYPE(ctypes.c_int32)(lambda: running.block),
    "vprintf": ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p)(lambda text: print(text) or 0),
}
for name, function in INTRINSICS.items():
    llvm.add_symbol(f"stand_in.{name}", ctypes.cast(function, ctypes.c_void_p).value)


def has_real_driver():
    try:
        driver.cuDriverGetVersion()
    except RuntimeError:
        return False
    return True


def built_for_this_machine(text):
    text = text.replace("@llvm.nvvm.", "@stand_in.").replace("@vprintf", "@stand_in.vprintf")
    text = text.replace("ptx_kernel ", "")
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
    engine.finalize_object()
    return engine


class Driver:
    """`cuda.bindings.driver`. Its handles are places in `modules`."""

    def __init__(self, folder):
        self.folder, self.texts, self.modules, self.contexts = folder, {}, [None], []
        self.launches = self.syncs = 0

    def __getattr__(self, name):
        if not name.startswith("cu"):
            return getattr(driver, name)

        def call(*arguments):
            try:
                getattr(driver, name)(*arguments)  # it looks for the driver once these are right
            except RuntimeError:
                needs_context = not name.startswith(("cuInit", "cuDevice", "cuCtx"))
                assert self.contexts or not needs_context, f"{name} has no context"
                result = object.__getattribute__(self, f"_{name}")(*arguments)
                return driver.CUresult.CUDA_SUCCESS, *([] if result is None else [result])

        return call

    def _cuInit(self, flags):
        assert flags == 0

    def _cuDeviceGet(self, index):
        return driver.CUdevice(index)

    def _cuDevicePrimaryCtxRetain(self, device):
        return driver.CUcontext(1 + int(device))

    def _cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def _cuCtxPopCurrent(self):
        return self.contexts.pop()

    def _cuModuleLoadData(self, image):
        code, file = ctypes.string_at(image), self.folder / "kernel.ptx"
        assert not re.search(rb"\b(add|sub|mul)\.f(32|64)", code), "ptxas may fuse what lacks .rn"
        file.write_bytes(code)
        for card in ("sm_80", "sm_90"):
            assembler = find_nvidia_binary_utility("ptxas")
            subprocess.run([assembler, f"-arch={card}", file, "-o", os.devnull], check=True)
        entry = re.search(rb"\.entry (\w+)\(([^)]*)", code)
        engine = built_for_this_machine(self.texts[code])
        self.modules.append((engine, entry[1], entry[2].count(b".param")))
        return driver.CUmodule(len(self.modules) - 1)

    def _cuModuleGetFunction(self, module, name):
        assert name == self.modules[int(module)][1]
        return driver.CUfunction(int(module))

    def _cuMemcpyDtoH(self, target, source, size):
        ctypes.memmove(target, source, size)

    def _cuLaunchKernel(self, function, *arguments):
        blocks, rows, layers, threads, *rest, _, parameters, extra = arguments
        engine, name, count = self.modules[int(function)]
        assert [rows, layers, *rest, extra] == [1, 1, 1, 1, 0, 0], "this card has one dimension"
        assert blocks > 0 and 0 < threads <= MAX_THREADS and 8 * count <= PARAMETER_BYTES
        pointers = (ctypes.POINTER(ctypes.c_int64) * count).from_address(parameters)
        values = [pointer[0] for pointer in pointers]
        kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * count)
        kernel = kernel(engine.get_function_address(name.decode()))
        self.launches += 1
        for running.block in reversed(range(blocks)):  # a card promises no order
            for running.thread in reversed(range(threads)):
                kernel(*values)

    def synchronize(self, *_):
        self.syncs += 1

    def hosting(self, make):
        """`make`, whose rules go to this card although their tensors are the CPU's."""

        def made(*arguments, **options):
            with mock.patch.object(simulator, "Target", lambda _, *rest: Target("cuda", *rest)):
                return make(*arguments, **options)

        return made


def install(monkeypatch, folder):
    card, code_of = Driver(folder), ptx.code_of

    def recorded(source, layout, libdevice):
        code = code_of(source, layout, libdevice)
        card.texts[code] = ptx.kernel_text(source, layout)
        return code

    stream = SimpleNamespace(cuda_stream=0, synchronize=card.synchronize)
    monkeypatch.setattr(ptx, "code_of", recorded)
    monkeypatch.setattr(cuda, "driver", card)
    monkeypatch.setattr(cuda, "_card", functools.cache(cuda._Card))
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "synchronize", card.synchronize)
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)  # no shortcut for the host
    return card
