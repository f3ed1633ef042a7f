"""Compiling a rule with numba: into a loop over rows for a CPU, or a function of one for a GPU."""

import copy
import functools
import hashlib
import operator
from collections.abc import Mapping
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite.ir import IRBuilder
from numba import types
from numba.core import (
    callconv,
    compiler,
    compiler_machinery,
    ir,
    lowering,
    typed_passes,
)
from numba.core.base import BaseContext
from numba.core.errors import TypingError
from numba.extending import overload_method

from vecmarl.core.kernels import mistakes
from vecmarl.core.kernels.linker import Survey, link
from vecmarl.core.kernels.random import METHODS
from vecmarl.core.kernels.structs import RandomStruct, Struct, locator
from vecmarl.core.kernels.table import Owner, Table

# Rules never allocate, so numba's runtime is off, and with it the counting of references.
_OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False, "no_cfunc_wrapper": True}
_FILES = sorted(Path(__file__).parent.glob("*.py"))
OWN_SOURCE = hashlib.sha256(b"".join(path.read_bytes() for path in _FILES)).hexdigest()
_ARITHMETIC = [getattr(operator, i + name) for name in ("add", "sub", "mul") for i in ("", "i")]
_ARITHMETIC += [operator.neg, operator.floordiv, operator.mod]
LOOP = types.none(*[types.int64] * 4)  # (words, rows, start, stop)


class Source(NamedTuple):
    """`names` are those that the rule could have used, for the hint after a typo."""

    rule: Any
    found: Survey
    table: Table
    names: list[str]
    is_checked: bool

    @property
    def digest(self) -> str:
        """Of all that compiled code depends on."""
        parts = [self.found.digest, self.table.slots, self.is_checked, np.__version__]
        return hashlib.sha256(repr([OWN_SOURCE, parts]).encode()).hexdigest()[:16]


def _loop(words: int, rows: int, start: int, stop: int) -> None:
    """Each kernel has a copy, whose globals are its own rule and types."""
    for place in range(start, stop):
        at = locate(words, rows, start, place)  # type: ignore[name-defined]  # noqa: F821
        rule(open_config(*at), open_row(*at), open_random(*at))  # type: ignore[name-defined]  # noqa: F821


def _row(words: Any) -> None:
    """The caller has put the addresses of one row's parts into the words."""
    rule(open_config(words, words), open_row(words, words), open_random(words, words))  # type: ignore[name-defined]  # noqa: F821


def compile_rule(source: Source, forms: Mapping[int, Any], for_host: bool) -> Any:
    """`_loop`, or for another machine `_row`, unoptimised. `forms` replace helpers, by `id`."""
    label, slots = f"{source.digest}_{for_host}", source.table.slots
    shared = [slot for slot in slots if slot.owner < Owner.ROW]
    own = [slot for slot in slots if slot.owner >= Owner.ROW]
    hidden = [slot for slot in own if slot.name.startswith("_") or slot.name == "clock"]
    entry, signature = (_loop, LOOP) if for_host else (_row, types.none(types.voidptr))
    options = {} if for_host else {"pipeline_class": _Compiler, "no_cpython_wrapper": True}
    with mistakes.explained(source.found, source.names):
        names = {
            "__name__": __name__,
            "rule": _linked(source.rule, source.is_checked, label, forms),
            "locate": locator(slots),
            "open_config": Struct("config", shared, for_host).opener(),
            "open_row": Struct("row", own, for_host).opener(),
            "open_random": RandomStruct("random", hidden, for_host).opener(),
        }
        function = FunctionType(entry.__code__, names)
        function.__qualname__ = f"loop_{label}"
        return numba.njit(signature, **_OPTIONS, **options)(function).overloads[signature.args]


def _linked(rule: Any, is_checked: bool, label: str, forms: Mapping[int, Any]) -> Any:
    def prepare(function: FunctionType, is_unchecked: bool) -> Any:
        checks = is_checked and not is_unchecked
        function.__qualname__ += f"_{label}_{checks}"  # or two copies' symbols could clash
        # Loading the cache imports this module, and the rule's own may not be importable then.
        function.__module__ = function.__globals__["__name__"] = __name__
        return numba.njit(
            function,
            forceinline=True,
            no_cpython_wrapper=True,
            boundscheck=checks,
            error_model="python" if checks else "numpy",
            pipeline_class=_Compiler,
            **_OPTIONS,
        )

    def replace(value: Any) -> Any:
        is_strided = isinstance(value, np.ndarray) and not value.flags.c_contiguous
        return value.copy() if is_strided else forms.get(id(value), value)  # which numba embeds

    return link(rule, prepare, replace)


def _add_method(name: str, method: Any) -> None:
    function = _linked(method, False, "method", {}).py_func
    options = {**_OPTIONS, "forceinline": True, "error_model": "numpy"}
    typer = functools.wraps(method)(lambda *_, **__: function)
    overload_method(RandomStruct, name, jit_options=options, strict=False)(typer)


class _LocatedErrors(callconv.CPUCallConv):
    """Numba knows the line of a `raise`, but not that of a wrong index or a division by zero."""

    lower: Any

    def return_user_exc(
        self,
        builder: IRBuilder,
        exc: Any,
        exc_args: Any = None,
        loc: Any = None,
        func_name: Any = None,
    ) -> None:
        if builder.function is self.lower.function and len(exc_args or ()) < 2:
            loc = loc or self.lower.loc
            where = mistakes.place(loc.filename, loc.line)
            exc_args = ("\n".join([*map(str, exc_args or ()), where]),)
        super().return_user_exc(builder, exc, exc_args, loc, func_name)

    def return_status_propagate(self, builder: IRBuilder, status: Any) -> None:
        if builder.function is self.lower.function and self.lower.is_storing:
            self.return_user_exc(builder, ValueError, ("the sizes do not fit",))
        else:
            super().return_status_propagate(builder, status)


class _Lower(lowering.Lower):
    context: Any
    is_storing = False

    def lower_inst(self, statement: Any) -> None:
        self.is_storing = isinstance(statement, (ir.SetItem, ir.StaticSetItem))
        super().lower_inst(statement)

    def pre_lower(self) -> None:
        self.context = context = copy.copy(self.context)
        errors = _LocatedErrors(context)
        errors.lower = self
        context.error_model = type(context.error_model)(errors)
        context.__class__ = type("Context", (type(context),), {"call_conv": errors})
        # The loop inlines every function and optimises the whole. Twice takes a fifth longer.
        self.library._optimize_final_module = lambda: None
        super().pre_lower()


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "vecmarl_lowering"
    lowering_class = _Lower


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Typing(typed_passes.NopythonTypeInference):
    """Makes numbers behave as in Python, and lets a function return part of a field."""

    _name = "vecmarl_typing"

    def run_pass(self, state: Any) -> bool:
        contexts, typing = (state.targetctx, state.typingctx), copy.copy(state.typingctx)
        typing.resolve_function_type = functools.partial(_resolve, state.typingctx)
        # A view needs no runtime to keep it alive, but numba cannot know.
        state.targetctx, state.typingctx = state.targetctx.subtarget(enable_nrt=True), typing
        try:
            return super().run_pass(state)
        finally:
            state.targetctx, state.typingctx = contexts


def _resolve(context: BaseContext, function: Any, arguments: Any, keywords: Any) -> Any:
    symbol = getattr(function, "typing_key", function)
    if symbol is operator.invert and isinstance(arguments[0], types.Boolean):
        raise TypingError("~ of a flag is -1 or -2 in Python: use `not`")
    if symbol in _ARITHMETIC and all(isinstance(each, types.Integer) for each in arguments):
        arguments = tuple(types.int16 if each == types.uint8 else each for each in arguments)
    return context.resolve_function_type(function, arguments, keywords)


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        ours = {kind.__base__: kind for kind in (_Typing, _Lowering)}
        refusing = typed_passes.NoPythonSupportedFeatureValidation  # of a field called `view`
        pipeline.passes = [(ours.get(k, k), text) for k, text in pipeline.passes if k != refusing]
        pipeline.finalize()
        return [pipeline]


for _name, _method in METHODS.items():
    _add_method(_name, _method)
