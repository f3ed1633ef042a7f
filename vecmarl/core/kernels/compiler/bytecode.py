"""A function's bytecode as blocks of simple statements. Numba reads that of each Python for us."""

import re
from types import FunctionType
from typing import Any, NamedTuple

from numba.core import analysis, bytecode, interpreter, ir

from vecmarl.core.kernels.compiler.values import Mistake
from vecmarl.core.kernels.mistakes import ALLOCATES

_REFUSED = {
    "format spec|WITH_SPEC|CONVERT_VALUE": "an f-string takes a plain {x}: leave out the format",
    "IMPORT_": "a rule cannot import: do that at the top of the file",
    "STORE_GLOBAL": "a rule can change only row: keep that value in a State",
    "kwdefaults": "an inner function cannot have a keyword-only default: define it outside",
    "UNPACK_EX|DICT_MERGE|kwargs": "a rule cannot spread names or keywords: write them out",
    "MATCH_|GET_LEN": "a rule can match only single values: use if",
    "_WITH|WITH_|LOAD_SPECIAL": "a rule cannot use `with`",
}


class Name(NamedTuple):
    """In place of a global's value, so that a graph serves every function of that code."""

    name: str


class _Interpreter(interpreter.Interpreter):
    """It keeps each variable's name and each copy, since numba's tidying loses walruses."""

    def get(self, name: str) -> Any:
        return self.current_scope.get_or_define(re.sub(r"^\.(?=\d+$)", "implicit", name), self.loc)

    def store(self, value: Any, name: str, redefine: bool = False) -> Any:
        self.current_block.append(ir.Assign(value, target := self.get(name), self.loc))
        self.definitions[target.name].append(value)
        return target

    def get_global_value(self, name: str) -> Name:
        return Name(name)

    def _remove_unused_temporaries(self) -> None:
        pass

    def op_MAKE_FUNCTION(self, inst: Any, annotations: str | None, **more: Any) -> None:
        """An inner function's annotations are never computed, so they may be anything."""
        unread = {annotations}
        for step in reversed(list(self.current_block.find_insts(ir.Assign))):
            if step.target.name in unread and step.target.name.startswith("$"):
                unread.update(variable.name for variable in step.list_vars())
                step.value = ir.Const(None, step.loc)
        super().op_MAKE_FUNCTION(inst, annotations=annotations, **more)

    def op_LOAD_FAST_AND_CLEAR(self, *_: Any, **__: Any) -> None:
        """A comprehension begins so, from Python 3.12 on."""
        raise Mistake(ALLOCATES, (self.loc.filename, self.loc.line))

    def op_LOAD_COMMON_CONSTANT(self, inst: Any, res: str, **more: Any) -> None:
        """Python 3.14 loops by itself where `any` is its own. We would rather have the call."""
        if inst.arg not in range(2, 7):  # tuple, all, any, list and set
            return super().op_LOAD_COMMON_CONSTANT(inst, res, **more)
        return self.store(ir.Const(None, self.loc), res)

    def _insert_try_block_begin(self) -> None:
        raise Mistake("a rule cannot catch errors: test first", (self.loc.filename, self.loc.line))


class Graph:
    """`order` has the labels of `blocks`, each after all that lead to it but round a loop.

    live: by label, the variables that may be read before they are next written.
    written: by the label of each loop's head, the variables that the loop may write.
    """

    def __init__(self, function: FunctionType) -> None:
        identity = bytecode.FunctionIdentity.from_function(function)
        try:
            whole = _Interpreter(identity).interpret(bytecode.ByteCode(identity))
        except Mistake:
            raise
        except Exception as error:
            causes = [advice for word, advice in _REFUSED.items() if re.search(word, str(error))]
            line = re.search(r"line (\d+)|\((\d+)\)", str(error))
            where = identity.filename, int(line[1] or line[2]) if line else identity.firstlineno
            raise Mistake((causes or str(error).splitlines())[0], where) from None
        self.blocks = whole.blocks
        _leave_cells_unread(whole)
        flow = analysis.compute_cfg_from_blocks(self.blocks)
        uses = analysis.compute_use_defs(self.blocks)
        self.order: list[int] = []
        self._visit(min(self.blocks), set())
        live = analysis.compute_live_map(flow, self.blocks, uses.usemap, uses.defmap)
        live[self.order[0]] = set(identity.arg_names)
        captured = function.__code__.co_cellvars
        self.live = {label: sorted({*names, *captured}) for label, names in live.items()}
        self.written = {
            head: {name for label in loop.body for name in uses.defmap[label]}
            for head, loop in flow.loops().items()
        }

    def _visit(self, label: int, seen: set[int]) -> None:
        """Numba's own topological order can put a block before one that leads to it."""
        seen.add(label)
        for target in sorted(self.blocks[label].terminator.get_targets(), reverse=True):
            if target not in seen:
                self._visit(target, seen)
        self.order.insert(0, label)


def _leave_cells_unread(whole: Any) -> None:
    """An inner function looks its variables up when it runs, and they may be unset until then."""
    steps = {
        s.target.name: s for block in whole.blocks.values() for s in block.find_insts(ir.Assign)
    }
    for step in steps.values():
        if getattr(step.value, "op", "") == "make_function" and step.value.closure:
            for cell in steps[step.value.closure.name].value.items:
                steps[cell.name].value = ir.Const(None, step.loc)


_graphs: dict[Any, Graph] = {}


def graph_of(function: FunctionType) -> Graph:
    code = function.__code__
    if (key := (code, code.co_filename, code.co_linetable)) not in _graphs:
        _graphs[key] = Graph(function)
    return _graphs[key]
