"""A rule as PTX. It is the CPU's own LLVM code, so types and rounding cannot come to differ."""

import re
import zlib

import llvmlite.binding as llvm
from numba.core.compiler_lock import global_compiler_lock

from vecmarl.core.kernels import cache
from vecmarl.core.kernels.compiler import Source, compile_rule
from vecmarl.core.kernels.grid import ENTRY, Layout
from vecmarl.core.kernels.vector_lanes import FOR_CUDA

_TRIPLE = "nvptx64-nvidia-cuda"
_OLDEST_CARD = "sm_75"  # the driver turns PTX into code for this or any later one
_GIVEN = ("llvm.", "vprintf")  # by the backend and the driver
# What LLVM's own backend would approximate or refuse.
_INTRINSICS = re.compile(
    r"@llvm\.(a?(?:sin|cos|tan)h?|atan2|exp(?:2|10)?|log(?:2|10)?|pow)\.f(32|64)\b"
)


def code_of(source: Source, layout: Layout, libdevice: bytes) -> bytes:
    key = source.digest, layout.text(""), zlib.crc32(libdevice)
    return cache.kept(key, lambda: assemble(kernel_text(source, layout), libdevice).encode())


def kernel_text(source: Source, layout: Layout) -> str:
    """LLVM's text, which calls the C library's mathematics. Numba's part serves every layout."""
    packed = cache.kept([source.digest, "row"], lambda: _row_text(source).encode())
    name, _, text = packed.decode().partition("\n")
    return text + layout.text(name)


def _row_text(source: Source) -> str:
    """The first line is the function's name."""
    code = compile_rule(source, FOR_CUDA, for_host=False)
    if code.library.has_dynamic_globals:  # numba has left it in the host's memory
        raise TypeError("a rule reads a constant array of over 1 MB: for CUDA, put it in Config")
    return f"{code.fndesc.llvm_func_name}\n{code.library.get_llvm_str()}"


def _with_exact_calls(text: str) -> str:
    """The suffix keeps names apart where the C function is called as well."""
    text = _INTRINSICS.sub(lambda call: f"@{call[1]}{'f' * (call[2] == '32')}.own", text)
    for kind, name in (("double", "fmod.own"), ("float", "fmodf.own")):
        call = rf"call {kind} @{name}({kind} \1, {kind} \2)"
        text, count = re.subn(rf"frem {kind} (\S+), ([^\s,]+)", call, text)
        text += f"\ndeclare {kind} @{name}({kind}, {kind})" * (count > 0)
    return re.sub(r"(call [^@\n]*)@sqrtf\(", r"\1@llvm.sqrt.f32(", text)  # libdevice approximates


@global_compiler_lock
def assemble(text: str, libdevice: bytes) -> str:
    """`libdevice` is NVIDIA's bitcode of that library. No multiplication fuses with a sum."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(_OLDEST_CARD, opt=3)
    module, library = llvm.parse_assembly(_with_exact_calls(text)), llvm.parse_bitcode(libdevice)
    for part in (module, library):
        part.triple, part.data_layout = _TRIPLE, str(machine.target_data)
    for function in [function for function in module.functions if function.is_declaration]:
        if not function.name.startswith(_GIVEN):
            function.name = "__nv_" + function.name.removeprefix("numba_").removesuffix(".own")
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
