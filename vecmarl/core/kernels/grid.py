"""The kernel around a rule on a GPU, as LLVM's text. Each row has a thread of the grid."""

from collections.abc import Collection

from vecmarl.core.kernels.mistakes import RECORD
from vecmarl.core.kernels.table import Owner, Table

BLOCK = 32  # one warp, so that a small batch is spread over many processors
ENTRY = "run_rows"
_KERNEL = """
@notice = internal constant [{notice_size} x i8] c"{notice}\\0A\\00"
declare i32 @vprintf(ptr, ptr)
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()

define ptx_kernel void @{entry}(ptr addrspace(1) %chosen, ptr addrspace(1) %told_at,
    ptr addrspace(1) %alarm, i64 %n_rows, i64 %is_quiet{parameters}) {{
  %words = alloca [{n_words} x i64]
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %first = mul i32 %block, {block}
  %number = add i32 %first, %thread
  %row = zext i32 %number to i64
  %has_row = icmp slt i64 %row, %n_rows
  br i1 %has_row, label %mask, label %end
mask:
  %flag_at = getelementptr i8, ptr addrspace(1) %chosen, i64 %row
  %flag = load i8, ptr addrspace(1) %flag_at
  %is_chosen = trunc i8 %flag to i1
  br i1 %is_chosen, label %rule, label %end
rule:
  {words}
  %records = load ptr, ptr %word{faults_at}
  %record = getelementptr [{record} x i64], ptr %records, i64 %row
  %status = call i64 @"{rule}"(ptr %words, i64 %row, i64 %row, ptr %record, i64 0)
  %has_raised = icmp ne i64 %status, 0
  br i1 %has_raised, label %alert, label %end
alert:
  store volatile i64 1, ptr addrspace(1) %alarm
  %told = atomicrmw xchg ptr addrspace(1) %told_at, i64 1 monotonic
  %silence = or i64 %told, %is_quiet
  %tells = icmp eq i64 %silence, 0
  br i1 %tells, label %tell, label %end
tell:
  call i32 @vprintf(ptr @notice, ptr null)
  br label %end
end:
  ret void
}}
"""
_NOTICE = "vecmarl: a rule has raised an exception, which the next call outside a graph will show"


def can_raise(code: bytes) -> bool:
    """Where no rule can, the optimiser has dropped the notice."""
    return b"vprintf" in code


class Layout:
    """Which of a table's words are parameters of the kernel: addresses, floats and what varies.

    Shapes, whole numbers and flags are written into its text.
    """

    def __init__(self, table: Table, varying: Collection[str]) -> None:
        self._table = table
        self._given = [
            slot
            for slot in table.slots
            if slot.owner != Owner.NUMBER or slot.name in varying or "float" in slot.dtype
        ]

    @property
    def parameters(self) -> list[int]:
        """The offsets of the words that follow the kernel's own parameters."""
        return [slot.offset for slot in self._given]

    def text(self, rule: str) -> str:
        parameters, lines = [], []
        words = {at: f"i64 {word}" for at, word in enumerate(self._table.words.tolist())}
        for slot in self._given:
            at, name = slot.offset, f"%given{slot.offset}"
            if slot.owner == Owner.NUMBER:
                words[at] = f"i64 {name}"
                parameters.append(words[at])
                continue
            words[at] = f"ptr {name}.any"
            parameters.append(f"ptr addrspace(1) {name}")
            lines.append(f"{name}.any = addrspacecast ptr addrspace(1) {name} to ptr")
        for at, word in words.items():
            lines.append(f"%word{at} = getelementptr i64, ptr %words, i64 {at}")
            lines.append(f"store {word}, ptr %word{at}")
        return _KERNEL.format(
            entry=ENTRY,
            rule=rule,
            block=BLOCK,
            faults_at=self._table.faults_at,
            record=RECORD,
            notice=_NOTICE,
            notice_size=len(_NOTICE) + 2,
            n_words=len(words),
            parameters="".join(f",\n    {each}" for each in parameters),
            words="\n  ".join(lines),
        )
