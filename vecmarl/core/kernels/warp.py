"""The kernel around a rule on a GPU, as LLVM's text. A block is one warp, which has a few rows."""

import math
import os
from collections.abc import Collection
from typing import NamedTuple

from vecmarl.core.kernels.table import Owner, Slot, Table

WARP = 32
ENTRY = "run_rows"
_KERNEL = """
@near = external addrspace(3) global [0 x i8], align 16
@notice = internal constant [{notice_size} x i8] c"{notice}\\0A\\00"
declare i32 @vprintf(ptr, ptr)
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i1 @llvm.nvvm.vote.any.sync(i32, i1)
declare void @llvm.nvvm.bar.warp.sync(i32)

define ptx_kernel void @run_rows(ptr addrspace(1) %chosen, ptr addrspace(1) %raised,
    ptr addrspace(1) %alarm, i64 %n_rows, i64 %per_warp, i64 %is_quiet{parameters}) {attrs} {{
  %words = alloca [{n_words} x i64]
  %nothing = alloca ptr
  %exception = alloca ptr
  {allocas}
  %lane = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %place = zext i32 %lane to i64
  %warp = zext i32 %block to i64
  %first = mul i64 %warp, %per_warp
  %row = add i64 %first, %place
  %left = sub i64 %n_rows, %first
  %is_last = icmp slt i64 %left, %per_warp
  %count = select i1 %is_last, i64 %left, i64 %per_warp
  %has_row = icmp slt i64 %place, %count
  %read = select i1 %has_row, i64 %row, i64 %first
  %flag_at = getelementptr i8, ptr addrspace(1) %chosen, i64 %read
  %flag = load i8, ptr addrspace(1) %flag_at
  %is_chosen = trunc i8 %flag to i1
  %runs = and i1 %has_row, %is_chosen
  %some_run = call i1 @llvm.nvvm.vote.any.sync(i32 -1, i1 %runs)
  br i1 %some_run, label %fetch, label %end
fetch:
  {fetch}
  call void @llvm.nvvm.bar.warp.sync(i32 -1)
  br i1 %runs, label %rule, label %store
rule:
  %own_offset = mul i32 %lane, {stride}
  %own = getelementptr inbounds i8, ptr addrspace(3) @near, i32 %own_offset
  {words}
  %status = call i32 @"{rule}"(ptr %nothing, ptr %exception, ptr %words) alwaysinline
  {local_out}
  %has_raised = icmp sgt i32 %status, 0
  br i1 %has_raised, label %record, label %store
record:
  %what = load ptr, ptr %exception
  %record_at = getelementptr ptr, ptr addrspace(1) %raised, i64 %row
  store ptr %what, ptr addrspace(1) %record_at
  store volatile i64 1, ptr addrspace(1) %alarm
  %told_at = getelementptr i64, ptr addrspace(1) %raised, i64 %n_rows
  %told = atomicrmw xchg ptr addrspace(1) %told_at, i64 1 monotonic
  %silence = or i64 %told, %is_quiet
  %tells = icmp eq i64 %silence, 0
  br i1 %tells, label %tell, label %store
tell:
  call i32 @vprintf(ptr @notice, ptr null)
  br label %store
store:
  call void @llvm.nvvm.bar.warp.sync(i32 -1)
  {store}
  br label %end
end:
  ret void
}}
"""
_NOTICE = "vecmarl: a rule has raised an exception, which the next call outside a graph will show"
# All lanes move neighbouring pieces of one tensor's rows.
_MOVE = """
define internal void @{name}(ptr addrspace(1) %tensor, i64 %first, i64 %count, i32 %lane) alwaysinline {{
start:
  %skipped = mul i64 %first, {pieces}
  %rows = getelementptr inbounds {piece}, ptr addrspace(1) %tensor, i64 %skipped
  %n_rows = trunc i64 %count to i32
  %stop = mul i32 %n_rows, {pieces}
  br label %test
test:
  %index = phi i32 [%lane, %start], [%next, %move]
  %goes_on = icmp ult i32 %index, %stop
  br i1 %goes_on, label %move, label %end
move:
  %row = udiv i32 %index, {pieces}
  %part = urem i32 %index, {pieces}
  %far = getelementptr inbounds {piece}, ptr addrspace(1) %rows, i32 %index
  %field = getelementptr inbounds [{stride} x i8], ptr addrspace(3) @near, i32 %row, i32 {offset}
  %near = getelementptr inbounds {piece}, ptr addrspace(3) %field, i32 %part
  %value = load {piece}, {source}
  store {piece} %value, {target}
  %next = add nuw i32 %index, 32
  br label %test
end:
  ret void
}}
"""
_FAR, _NEAR = "ptr addrspace(1) %far", "ptr addrspace(3) %near"


class Memory(NamedTuple):
    """A tensor, and the slots that are views of it."""

    slots: list[Slot]
    row_bytes: int
    is_aligned: bool

    @property
    def name(self) -> str:
        return f"%at{self.slots[0].offset}"


def can_raise(code: bytes) -> bool:
    """Where no rule can, the optimiser has dropped the notice."""
    return b"vprintf" in code


def knob(name, default):
    return type(default)(os.environ.get("K_" + name, default))


class Layout:
    def __init__(self, table: Table, varying: Collection[str]) -> None:
        self._table, self._varying = table, varying
        memories: dict[object, Memory] = {}
        self.numbers = []
        for slot, value in zip(table.slots, table.values.values()):
            if slot.owner == Owner.NUMBER:
                if slot.name in varying or "float" in slot.dtype:
                    self.numbers.append(slot)
                continue
            is_own = slot.name not in varying and value.numel() > 0
            size = value[0].nbytes if slot.owner >= Owner.ROW else 0
            memory = Memory([], size, is_own and value.data_ptr() % 16 == 0)
            memories.setdefault(value.data_ptr() if is_own else slot, memory).slots.append(slot)
        self.memories = list(memories.values())
        self.near, self.local, size = {}, {}, 0
        for memory in sorted(self.memories, key=lambda m: -math.gcd(m.row_bytes, 8)):
            is_scratch = memory.slots[0].owner == Owner.THREAD
            is_array = memory.slots[0].ndim > 0
            if not (memory.row_bytes and memory.is_aligned and (is_scratch or is_array)):
                continue
            kind = "SCRATCH" if is_scratch else "STATE"
            if memory.row_bytes <= knob("SH_" + kind, 256):
                self.near[memory.name], size = size, size + memory.row_bytes
            elif memory.row_bytes <= knob("LO_" + kind, 0):
                self.local[memory.name] = memory
        self.stride = size and ((size + 7) // 8 | 1) * 8

    @property
    def parameters(self) -> list[int]:
        """The offsets of the words that follow the kernel's own parameters."""
        return [m.slots[0].offset for m in self.memories] + [s.offset for s in self.numbers]

    def text(self, rule: str) -> str:
        parameters, words, fetch, store, moves, allocas, local_out = [], [], [], [], [], [], []
        values = {at: f"i64 {word}" for at, word in enumerate(self._table.words.tolist())}
        for memory in self.memories:
            name, size = memory.name, memory.row_bytes
            hints = "noalias align 16" if memory.is_aligned else ""
            parameters.append(f"ptr addrspace(1) {hints} {name}")
            is_kept = memory.slots[0].owner != Owner.THREAD
            is_written = is_kept and any(slot.is_writable for slot in memory.slots)
            if name in self.near:
                space, offset = 3, self.near[name]
                words.append(
                    f"{name}.own = getelementptr inbounds i8, ptr addrspace(3) %own, i32 {offset}"
                )
                unit = math.gcd(size, 8)
                form = {
                    "piece": f"i{8 * unit}",
                    "pieces": size // unit,
                    "stride": self.stride,
                    "offset": offset,
                }
                for calls, way, source, target in [
                    (fetch, "in", _FAR, _NEAR),
                    (store, "out", _NEAR, _FAR),
                ][: is_kept + is_written]:
                    mover = f"{name[1:]}.{way}"
                    moves.append(_MOVE.format(name=mover, source=source, target=target, **form))
                    calls.append(
                        f"call void @{mover}(ptr addrspace(1) {name}, i64 %first, i64 %count, i32 %lane)"
                    )
            else:
                space = 1
                words.append(
                    f"{name}.own = getelementptr inbounds [{size} x i8], ptr addrspace(1) {name}, i64 %row"
                )
            if name in self.local:
                unit = math.gcd(size, 16)
                kind = f"<{size // min(unit, 4)} x i{8 * min(unit, 4)}>"
                allocas.append(f"{name}.row = alloca [{size} x i8], align 16")
                if is_kept:
                    words.append(
                        f"{name}.v = load {kind}, ptr addrspace(1) {name}.own, align {unit}"
                    )
                    words.append(f"store {kind} {name}.v, ptr {name}.row, align 16")
                if is_written:
                    local_out.append(f"{name}.w = load {kind}, ptr {name}.row, align 16")
                    local_out.append(
                        f"store {kind} {name}.w, ptr addrspace(1) {name}.own, align {unit}"
                    )
            else:
                words.append(f"{name}.row = addrspacecast ptr addrspace({space}) {name}.own to ptr")
            values.update({slot.offset: f"ptr {name}.row" for slot in memory.slots})
        for slot in self.numbers:
            values[slot.offset] = f"i64 %number{slot.offset}"
            parameters.append(values[slot.offset])
        for at, value in values.items():
            words.append(f"%word{at} = getelementptr i64, ptr %words, i64 {at}")
            words.append(f"store {value}, ptr %word{at}")
        lines = {
            "words": words,
            "fetch": fetch,
            "store": store,
            "allocas": allocas,
            "local_out": local_out,
        }
        regs = knob("REGS", 0)
        return "".join(moves) + _KERNEL.format(
            rule=rule,
            attrs=f'"nvvm.maxnreg"="{regs}"' if regs else "",
            notice=_NOTICE,
            notice_size=len(_NOTICE) + 2,
            n_words=len(values),
            stride=self.stride,
            parameters="".join(f",\n    {each}" for each in parameters),
            **{name: "\n  ".join(part) for name, part in lines.items()},
        )
