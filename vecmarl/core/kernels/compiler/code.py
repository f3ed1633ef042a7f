"""`Code` writes one LLVM function: conversions, checks, loops, and the joining of paths."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import MappingProxyType
from typing import Any, NamedTuple, NoReturn

import numpy as np
from llvmlite import ir

from vecmarl.core.kernels.compiler import joins
from vecmarl.core.kernels.compiler.values import (
    ADDRESS,
    FLAG,
    FLOATS,
    LANES,
    MACHINE,
    REAL,
    SINGLE,
    UNKNOWN,
    WHOLE,
    WIDTH,
    WORD,
    Generator,
    Kind,
    Mistake,
    Number,
    Unreachable,
    Value,
    described,
    is_constant,
    kind_of,
)
from vecmarl.core.kernels.linker import Refused
from vecmarl.core.kernels.mistakes import RECORD, Fault, Place
from vecmarl.core.kernels.table import Slot

I32, I64 = ir.IntType(32), ir.IntType(64)
# Of a row's function: the table's words, the row, its thread's row, its record of a fault, and
# how deep the recursion is. It returns whether it has raised.
PARAMETERS = MACHINE[ADDRESS], I64, I64, MACHINE[ADDRESS], I64
Edge = tuple[Any, Value]  # a block that is not ended yet, and what it brings to the next


class Plan(NamedTuple):
    """known: by offset, the table's words that are compiled in.

    names: those that the rule could have used, for the hint after a typo.
    empty: the values of `config` that are `()`, which does not say what its items would be.
    """

    slots: Sequence[Slot] = ()
    known: Mapping[int, int] = MappingProxyType({})
    names: Sequence[str] = ()
    empty: Sequence[str] = ()
    is_checked: bool = False
    for_host: bool = True


class Code:
    """A subclass follows the rules, and says where they are."""

    builder: Any

    def __init__(self, plan: Plan, guesses: dict[Any, Value]) -> None:
        self.plan, self.slots = plan, {slot.title: slot for slot in plan.slots}
        self.checks = plan.is_checked  # whether to raise where Python would
        self.keeps_float32 = False
        self.module = ir.Module()
        self.faults: dict[Fault, int] = {}
        self.guesses, self.is_settled = guesses, True
        self.views: dict[Any, Value] = {}
        self.has_expressions = False  # of arrays, which stores may spoil
        self._tables: dict[bytes, Any] = {}

    def call(self, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
        """What an operator, a library's function or a plain one gives for these values."""
        raise NotImplementedError

    def fold(self, values: Generator, total: Value, step: Value, until: Value = None) -> Value:
        """Applies `total = step(total, value)` to each value, or `until` it is that flag."""
        raise NotImplementedError

    def revise(self, change: Callable[[Value], Value], everywhere: bool) -> None:
        """Changes each variable of the current function, or of those that have called it too."""
        raise NotImplementedError

    def place(self) -> Place | None:
        raise NotImplementedError

    def widen(self, key: Any, template: Value) -> None:
        """A guess was too narrow, so this code will be thrown away."""
        guess = joins.widened(self.guesses.get(key, UNKNOWN), template)
        self.guesses[key], self.is_settled = guess, False

    def begin(self, name: str, *more: Any) -> Any:
        """Goes on in a new function, with `more` parameters than the usual."""
        kind = ir.FunctionType(I64, [*PARAMETERS, *more])
        function = ir.Function(self.module, kind, self.module.get_unique_name(name))
        function.linkage = "internal"
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.builder.branch(body := function.append_basic_block())
        self.builder.position_at_end(body)
        return function

    @contextmanager
    def unchecked(self) -> Iterator[None]:
        checks, self.checks = self.checks, False
        try:
            yield
        finally:
            self.checks = checks

    def fail(self, kind: type, text: str, *numbers: Value) -> NoReturn:
        """Raises when it runs. `text` has a `{}` for each number."""
        if len(numbers) >= RECORD:
            raise Mistake(f"an error's text can hold {RECORD - 1} numbers at most")
        builder, kinds = self.builder, [kind_of(number) for number in numbers]
        kinds = [REAL if each is SINGLE else each for each in kinds]
        formats = "".join({FLAG: "?", REAL: "d", WORD: "Q"}.get(each, "q") for each in kinds)
        fault = Fault(kind.__qualname__, text, formats, self.place())
        words = [I64(self.faults.setdefault(fault, len(self.faults) + 1))]
        for number, each in zip(numbers, kinds):
            words.append(
                builder.bitcast(self.machine(number, WHOLE if each is FLAG else each), I64)
            )
        for offset, word in enumerate(words):
            builder.store(word, self.pointer(builder.function.args[3], I64, I64(offset)))
        builder.ret(I64(1))
        raise Unreachable

    def require(self, holds: Any, kind: type, text: str, *numbers: Value) -> None:
        """Fails unless the machine's flag `holds`, if checks are on."""
        if self.checks:
            with self.rarely(self.builder.not_(holds)):
                self.fail(kind, text, *numbers)

    @contextmanager
    def rarely(self, flag: Any) -> Iterator[None]:
        with self.builder.if_then(flag, likely=False), suppress(Unreachable):
            yield

    def machine(self, value: Value, kind: Kind) -> Any:
        """A number as one of a kind that is no narrower, or as lanes."""
        own, builder, target = kind_of(value), self.builder, MACHINE[kind]
        if kind is LANES and own is not LANES:
            return self.spread(self.machine(value, SINGLE), WIDTH)
        if is_constant(value) and (kind in FLOATS or own is not REAL):
            low, high = (0, 2**64) if kind is WORD else (-(2**63), 2**63)
            if own is WHOLE and not (
                abs(value) < 2**1023 if kind in FLOATS else low <= value < high
            ):
                raise Mistake(f"{value} does not fit in {kind.value} of 64 bits")
            with np.errstate(over="ignore"):
                rounded = np.float32(value) if kind is SINGLE else value
            return target(float(rounded) if kind in FLOATS else int(value))
        if own is kind:
            return value.machine
        if own is FLAG and kind in (WHOLE, WORD):
            return builder.zext(value.machine, target)
        if {own, kind} == {WHOLE, WORD}:
            fits = builder.icmp_signed(">=", value.machine, I64(0))
            self.require(fits, OverflowError, f"{{}} does not fit in {kind.value}", value)
            return value.machine
        if kind in (REAL, SINGLE) and own in (FLAG, WHOLE, WORD, REAL, SINGLE):
            ways = {WHOLE: builder.sitofp, SINGLE: builder.fpext, REAL: builder.fptrunc}
            return ways.get(own, builder.uitofp)(value.machine, target)
        advice = ": use int() or //" if kind is WHOLE and own in FLOATS else ""
        raise Mistake(f"{kind.value} is needed here, not {described(value)}{advice}")

    def exactly(self, value: Value, kind: Kind) -> Any:
        """`machine`, where Python would not round a whole number."""
        if value is UNKNOWN:
            return MACHINE[kind](0 if kind in (FLAG, WHOLE, WORD, REAL, SINGLE) else None)
        converted = self.machine(value, kind)
        if kind is REAL and kind_of(value) in (WHOLE, WORD) and self.checks:
            builder = self.builder
            if not (is_constant(value) and float(value) == value):
                size = self.outside("llvm.fabs.f64", MACHINE[REAL], converted)
                fits = builder.fcmp_ordered("<", size, size.type(2**53))
                text = "{} is too large to stand beside real numbers: round it with float()"
                self.require(fits, OverflowError, text, Number(REAL, converted))
        return converted

    def whole(self, value: Value) -> Any:
        return self.machine(value, WHOLE)

    def index(self, value: Value) -> Value:
        """`operator.index`."""
        machine = self.whole(value)
        return int(value) if is_constant(value) else Number(WHOLE, machine)

    def add(self, one: Value, other: Value) -> Value:
        """Of places in memory, which cannot overflow."""
        if is_constant(one) and is_constant(other):
            return one + other
        if one == 0 or other == 0:
            return other if one == 0 else one
        return Number(WHOLE, self.builder.add(self.whole(one), self.whole(other), flags=["nsw"]))

    def times(self, one: Value, other: Value) -> Value:
        if is_constant(one) and is_constant(other):
            return one * other
        if one in (0, 1) or other in (0, 1):
            return 0 if 0 in (one, other) else other if one == 1 else one
        return Number(WHOLE, self.builder.mul(self.whole(one), self.whole(other), flags=["nsw"]))

    def from_the_end(self, place: Value, size: Value) -> Value:
        return self.add(self.add(size, -1), self.times(place, -1))

    def spread(self, machine: Any, width: int) -> Any:
        empty = ir.VectorType(machine.type, width)(ir.Undefined)
        first = self.builder.insert_element(empty, machine, I32(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(I32, width)([0] * width))

    def outside(self, name: str, result: Any, *arguments: Any) -> Any:
        """Calls an intrinsic of LLVM's, or a function of the C library's mathematics."""
        if name not in self.module.globals:
            kind = ir.FunctionType(result, [argument.type for argument in arguments])
            function = ir.Function(self.module, kind, name)
            for attribute in () if name.startswith("llvm.") else ("readnone", "nounwind"):
                function.attributes.add(attribute)
            if name.startswith("fmod"):  # LLVM's own form of it assumes that there is no NaN
                function.attributes.add("nobuiltin")
        return self.builder.call(self.module.globals[name], arguments)

    def pointer(self, address: Any, element: Any, offset: Any) -> Any:
        return self.builder.gep(self.builder.bitcast(address, element.as_pointer()), [offset])

    def variable(self, kind: Any) -> Any:
        """Room for one machine value, at first 0. The optimiser turns it into a register."""
        with self.builder.goto_entry_block():
            self.builder.store(kind(None), room := self.builder.alloca(kind))
        return room

    def table(self, values: np.ndarray) -> Any:
        """The address of a constant."""
        if (data := values.tobytes()) not in self._tables:
            kind = ir.ArrayType(ir.IntType(8), len(data))
            table = ir.GlobalVariable(self.module, kind, self.module.get_unique_name("table"))
            table.linkage, table.global_constant, table.align = "internal", True, 8
            table.initializer, self._tables[data] = kind(bytearray(data)), table
        return self._tables[data].bitcast(MACHINE[ADDRESS])

    @contextmanager
    def loop(self, count: Value) -> Iterator[Number]:
        builder, before, count = self.builder, self.builder.block, self.whole(count)
        head, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        (index := builder.phi(I64)).add_incoming(I64(0), before)
        builder.cbranch(builder.icmp_signed("<", index, count), body, after)
        builder.position_at_end(body)
        with suppress(Unreachable):
            yield Number(WHOLE, index)
            index.add_incoming(builder.add(index, I64(1), flags=["nuw", "nsw"]), builder.block)
            builder.branch(head)
        builder.position_at_end(after)

    def fork(self, flag: Any, weights: list[int] | None = None) -> tuple[Any, Any]:
        """Ends this block. Returns those for a true and a false flag."""
        blocks = self.builder.append_basic_block(), self.builder.append_basic_block()
        branch = self.builder.cbranch(flag, *blocks)
        if weights:
            branch.set_weights(weights)
        return blocks

    def meet(self, edges: Sequence[Edge], templates: Sequence[Value]) -> tuple[Any, list[Any]]:
        """Goes on where the edges meet. Returns the values there, and the phis in their holes."""
        block, phis = self.builder.append_basic_block(), list[Any]()
        self.builder.position_at_end(block)

        def make(kind: Kind) -> Any:
            phis.append(self.builder.phi(MACHINE[kind]))
            return phis[-1]

        values = [joins.filled(template, make) for template in templates]
        for edge in edges:
            self.arrive(edge, templates, block, phis)
        self.builder.position_at_end(block)
        return values, phis

    def arrive(self, edge: Edge, templates: Sequence[Value], block: Any, phis: list[Any]) -> None:
        self.builder.position_at_end(edge[0])
        pairs = [pair for both in zip(templates, edge[1]) for pair in joins.holes(*both)]
        for phi, machine in zip(phis, [self.exactly(value, kind) for kind, value in pairs]):
            phi.add_incoming(machine, self.builder.block)
        self.builder.branch(block)

    def join(self, edges: Sequence[Edge]) -> list[Value]:
        """`meet`, for edges that bring as many values each."""
        if len(edges) == 1:
            self.builder.position_at_end(edges[0][0])
            return list(edges[0][1])
        columns = zip(*[values for _, values in edges])
        return self.meet(edges, [functools.reduce(joins.widened, each) for each in columns])[0]

    def pick(self, index: Value, choices: Sequence[Value]) -> Value:
        """`choices[index]`, with no branch. The index is a flag, or in bounds."""
        if is_constant(index):
            return choices[index]
        template, builder = functools.reduce(joins.widened, choices), self.builder
        if isinstance(template, Refused):
            raise Mistake(template.why.replace("a variable holds", "a choice is"))
        columns = zip(*[joins.holes(template, choice) for choice in choices])

        def make(kind: Kind) -> Any:
            machines = [self.exactly(value, kind) for _, value in next(columns)]
            if len(machines) > 2 and all(isinstance(each, ir.Constant) for each in machines):
                dtype = {FLAG: "?", REAL: "d", SINGLE: "f", WORD: "Q"}.get(kind, "q")
                table = self.table(np.array([each.constant for each in machines], dtype))
                return builder.load(self.pointer(table, MACHINE[kind], self.whole(index)))
            chosen = machines[0]
            for place, machine in enumerate(machines[1:], 1):
                is_it = builder.icmp_signed("==", self.whole(index), I64(place))
                chosen = builder.select(is_it, machine, chosen)
            return chosen

        return joins.filled(template, make)
