"""A rule as PTX. It is the CPU's own LLVM code, so types and rounding cannot come to differ."""

import pickle
import zlib

import llvmlite.binding as llvm
from numba.core.compiler_lock import global_compiler_lock

from vecmarl.core.kernels import cache
from vecmarl.core.kernels.compiler.source import Source, compile_rule
from vecmarl.core.kernels.grid import ENTRY, Layout
from vecmarl.core.kernels.mistakes import Fault

_TRIPLE = "nvptx64-nvidia-cuda"
_OLDEST_CARD = "sm_75"  # the driver turns PTX into code for this or any later one
_GIVEN = ("llvm.", "vprintf")  # by the backend and the driver


def code_of(source: Source, layout: Layout, libdevice: bytes) -> bytes:
    key = source.digest, layout.text(""), zlib.crc32(libdevice)
    return cache.kept(key, lambda: assemble(kernel_text(source, layout), libdevice).encode())


def kernel_text(source: Source, layout: Layout) -> str:
    """LLVM's text, which calls the C library's mathematics."""
    name, text, _ = of_a_row(source)
    return text + layout.text(name)


def of_a_row(source: Source) -> tuple[str, str, list[Fault]]:
    """The name and the text of the function that serves every layout, and what it may raise."""

    def make() -> bytes:
        code, function = compile_rule(source)
        return pickle.dumps((function.name, str(code.module), list(code.faults)))

    return pickle.loads(cache.kept(source.digest, make))


@global_compiler_lock
def assemble(text: str, libdevice: bytes) -> str:
    """`libdevice` is NVIDIA's bitcode of that library. No multiplication fuses with a sum."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(_OLDEST_CARD, opt=3)
    module, library = llvm.parse_assembly(text), llvm.parse_bitcode(libdevice)
    for part in (module, library):
        part.triple, part.data_layout = _TRIPLE, str(machine.target_data)
    for function in [function for function in module.functions if function.is_declaration]:
        if not function.name.startswith(_GIVEN):
            function.name = "__nv_" + function.name
    module.link_in(library)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != ENTRY and value.linkage.name != "appending":
            value.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    for function in module.functions:
        if function.is_declaration and not function.name.startswith(_GIVEN):
            name = function.name.removeprefix("__nv_")
            raise TypeError(f"a rule calls {name}, which CUDA does not have")
    return machine.emit_assembly(module)
