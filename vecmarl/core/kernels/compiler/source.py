"""From a rule to LLVM's text."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vecmarl.core.kernels import lanes, linker, mistakes
from vecmarl.core.kernels.compiler.code import Code, Plan
from vecmarl.core.kernels.compiler.flow import Compiler
from vecmarl.core.kernels.compiler.values import WIDTH
from vecmarl.core.kernels.table import Table

_FILES = sorted(Path(__file__).parents[1].rglob("*.py"))
OWN_SOURCE = hashlib.sha256(b"".join(path.read_bytes() for path in _FILES)).hexdigest()


class Source(NamedTuple):
    rule: Any
    found: linker.Survey
    table: Table
    plan: Plan

    @property
    def digest(self) -> str:
        """Of all that compiled code depends on."""
        parts = [OWN_SOURCE, self.found.digest, self.plan._replace(names=())]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def raised(self, faults: Sequence[mistakes.Fault]) -> Exception:
        """That of the first row that has raised. Its `rows` flags them all."""
        records = self.table.faults
        rows = records[:, 0] != 0
        error = mistakes.raised(faults, records[rows][0].tolist(), self.found.values)
        vars(error)["rows"] = rows
        records.zero_()
        return mistakes.in_row(error, int(rows.nonzero()[0]))


def compile_rule(source: Source) -> tuple[Code, Any]:
    """The code, not optimised yet, and its function of one row."""
    rule = linker.link(source.rule, lambda v: WIDTH if v is lanes.WIDTH else linker.hashed_form(v))
    compiler = Compiler(rule, source.plan, {})
    while not compiler.is_settled:
        compiler = Compiler(rule, source.plan, compiler.guesses)
    if compiler.mistakes:
        raise mistakes.refusal(compiler.mistakes)
    compiler.entry.attributes.add("alwaysinline")
    return compiler, compiler.entry
