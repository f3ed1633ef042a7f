"""Following a rule statement by statement, into every function that it calls.

What a variable holds at the head of a loop is a guess. Where the loop's end shows the guess to be
too narrow, it is widened, and the whole rule is followed again.
"""

import builtins
import functools
import inspect
import operator
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from types import CellType, FunctionType
from typing import Any, NamedTuple

from numba.core import ir

from vecmarl.core.kernels import linker, mistakes
from vecmarl.core.kernels.compiler import (
    holders,
    joins,
    library,
    operators,
    scalars,
    sequences,
    stores,
)
from vecmarl.core.kernels.compiler.bytecode import Graph, Name, graph_of
from vecmarl.core.kernels.compiler.code import I64, Code, Edge, Plan
from vecmarl.core.kernels.compiler.recursion import Outlined
from vecmarl.core.kernels.compiler.values import (
    UNKNOWN,
    UNSET,
    Array,
    Generator,
    Listed,
    Maybe,
    Method,
    Mistake,
    Number,
    Raised,
    Unreachable,
    Value,
    described,
    inside,
    is_constant,
    is_number,
    mapped,
)
from vecmarl.core.kernels.random import METHODS

MOST_ROUNDS = 10**8  # of `while` loops in one row's call, since Ctrl-C cannot reach compiled code
_TOTAL = "$total"  # what a generator's consumer has so far


class _Loop(NamedTuple):
    head: Any
    variables: dict[str, Value]
    templates: dict[str, Value]  # of those that the loop changes
    phis: list[Any]


class _Exhausted(NamedTuple):
    """In place of the flag of a `for`: the block that follows its last item."""

    block: Any


@dataclass(eq=False)
class _Frame:
    """One call of a function. `path` tells it from the others, in the same way each time."""

    function: FunctionType
    graph: Graph
    path: tuple[Any, ...]
    variables: dict[str, Value]
    compiled_in: Any
    consumer: tuple[Value, Value] | None = None
    outlined: Outlined | None = None
    line: int = 0
    statement: tuple[int, int] = (0, 0)
    n_calls: int = 0
    updated: str = ""  # the array that `+=` or the like has just changed
    arrivals: dict[int, list[tuple[Any, dict[str, Value]]]] = field(default_factory=dict)
    loops: dict[int, _Loop] = field(default_factory=dict)
    returns: list[Edge] = field(default_factory=list)


class _Captured(NamedTuple):
    """In the cell of an inner function."""

    frame: _Frame
    name: str


class Compiler(Code):
    """Compiles `rule` once, as `entry`. It widens the `guesses` for the next try."""

    def __init__(self, rule: FunctionType, plan: Plan, guesses: dict[Any, Value]) -> None:
        super().__init__(plan, guesses)
        self.mistakes: dict[mistakes.Place | None, str] = {}
        self._frames: list[_Frame] = []
        self._rounds: dict[Any, Any] = {}
        self.entry = self.begin("row")
        with suppress(Unreachable):
            self._attempt(self.call, rule, *holders.ARGUMENTS)
            self.builder.ret(I64(0))

    def place(self) -> mistakes.Place | None:
        places = [(frame.function.__code__.co_filename, frame.line) for frame in self._frames]
        return mistakes.users_place(places)

    def call(self, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
        if any(value is UNKNOWN for value in (function, *arguments, *keywords.values())):
            return UNKNOWN
        for value in arguments:
            if isinstance(value, linker.Refused):
                raise Mistake(value.why.replace("a variable", "the result so far"))
        if isinstance(function, Method):
            return self.call(function.function, function.owner, *arguments, **keywords)
        if handler := library.handler_of(self, function):
            return library.apply(self, function, handler, arguments, keywords)
        if not isinstance(function, FunctionType) or linker.own_function(function) is None:
            raise Mistake(library.cannot_call(function))
        if vars(function).get("compiled_in", self.builder.function) is not self.builder.function:
            raise Mistake("a recursive function cannot call this one, whose defaults vary")
        variables = _bound(function, *arguments, **keywords)
        variables = {name: operators.admitted(self, value) for name, value in variables.items()}
        if inspect.isgeneratorfunction(function):
            if function.__name__ != "<genexpr>":
                raise Mistake("a rule's functions cannot yield: fill a Scratch field")
            return Generator(function, *arguments)
        callers = [frame for frame in self._frames if frame.function is function]
        if callers and not mistakes.is_ours(function.__code__.co_filename):
            return self._recurse(callers[0], variables)
        return self._inline(function, variables)

    def fold(self, values: Generator, total: Value, step: Value, until: Value = None) -> Value:
        variables = {**_bound(values.function, values.source), _TOTAL: total}
        return self._inline(values.function, variables, (step, until))

    def revise(self, change: Callable[[Value], Value], everywhere: bool) -> None:
        for frame in self._frames if everywhere else self._frames[-1:]:
            frame.variables = {name: change(value) for name, value in frame.variables.items()}

    def _captured(self, frames: list[_Frame]) -> dict[_Captured, Value]:
        """The variables of these calls that inner functions may read."""
        cells = [_Captured(f, name) for f in frames for name in f.function.__code__.co_cellvars]
        return {cell: cell.frame.variables.get(cell.name, UNSET) for cell in cells}

    def _recurse(self, first: _Frame, variables: dict[str, Value]) -> Value:
        """What the `first` call can read of its callers goes in with the arguments."""
        stores.note_write(self, None)
        callers = self._frames[: self._frames.index(first)]
        captured = self._captured(callers)
        captured = {cell: v for cell, v in captured.items() if not isinstance(v, linker.Refused)}

        def follow(given: Value) -> Value:
            before = [(frame, dict(frame.variables), frame.compiled_in) for frame in callers]
            for frame in callers:
                frame.compiled_in = self.builder.function
            for cell, value in zip(captured, given[1]):
                cell.frame.variables[cell.name] = value
            try:
                return self._inline(first.function, dict(zip(variables, given[0])))
            finally:
                for frame, held, function in before:
                    frame.variables, frame.compiled_in = held, function

        first.outlined = first.outlined or Outlined(self, first.path)
        return first.outlined.call(((*variables.values(),), (*captured.values(),)), follow)

    def _inline(
        self, function: FunctionType, variables: dict[str, Value], consumer: Any = None
    ) -> Value:
        graph, path = graph_of(function), tuple[Any, ...]([function.__code__])
        if self._frames:
            caller = self._frames[-1]
            caller.n_calls += 1
            path += (caller.path, caller.statement, caller.n_calls)
        frame = _Frame(function, graph, path, variables, self.builder.function, consumer)
        frame.arrivals[graph.order[0]] = [(self.builder.block, variables)]
        modes = self.checks, self.keeps_float32
        self.checks &= not linker.is_unchecked(function)
        self.keeps_float32 = linker.keeps_float32(function.__globals__)
        self._frames.append(frame)
        try:
            for label in graph.order:
                if label in frame.arrivals:
                    self._follow(frame, label)
        finally:
            self._frames.pop()
            self.checks, self.keeps_float32 = modes
        if not frame.returns:
            raise Unreachable
        if isinstance(result := self.join(frame.returns)[0], linker.Refused):
            raise Mistake(result.why.replace("a variable holds", f"{function.__name__} returns"))
        return result

    def _follow(self, frame: _Frame, label: int) -> None:
        arrivals, block = frame.arrivals.pop(label), frame.graph.blocks[label]
        names = [*frame.graph.live[label], *[_TOTAL] * bool(frame.consumer)]
        edges = [(at, [held.get(name, UNSET) for name in names]) for at, held in arrivals]
        frame.variables = dict(zip(names, self.join(edges)))
        if label in frame.graph.written:
            self._open_loop(frame, label)
        with suppress(Unreachable):
            for number, statement in enumerate(block.body):
                frame.line, frame.statement, frame.n_calls = statement.loc.line, (label, number), 0
                if isinstance(statement, ir.Assign):
                    value = self._attempt(self._evaluate, frame, statement)
                    frame.variables[statement.target.name] = value
                else:
                    self._attempt(self._execute, frame, statement)

    def _attempt(self, action: Callable[..., Value], *arguments: Any) -> Value:
        """Notes a mistake and goes on, so that all are told at once."""
        try:
            return action(*arguments)
        except Mistake as mistake:
            cause, *place = mistake.args
            self.mistakes.setdefault(place[0] if place else self.place(), cause)
            self.builder.position_at_end(self.builder.append_basic_block())
            return UNKNOWN

    def _open_loop(self, frame: _Frame, label: int) -> None:
        templates = {}
        for cell in self._captured(self._frames[:-1]):
            if spoilt := self.guesses.get((frame.path, label, cell.frame.path, cell.name)):
                cell.frame.variables[cell.name] = spoilt
        for name, value in frame.variables.items():
            guess = self.guesses.get((frame.path, label, name), UNKNOWN)
            is_counted = is_number(value) and name in (*frame.graph.written[label], _TOTAL)
            if guess is not UNKNOWN or is_counted:
                templates[name] = joins.widened(guess, joins.loosened(value, is_counted))
        edge = self.builder.block, [frame.variables[name] for name in templates]
        values, phis = self.meet([edge], [*templates.values()])
        frame.variables.update(zip(templates, values))
        frame.loops[label] = _Loop(self.builder.block, dict(frame.variables), templates, phis)

    def _go_to(self, frame: _Frame, label: int) -> None:
        if (loop := frame.loops.get(label)) is None:
            frame.arrivals.setdefault(label, []).append((self.builder.block, dict(frame.variables)))
            return
        for name, first in loop.variables.items():
            if (value := frame.variables.get(name, UNSET)) is not first and value is not UNKNOWN:
                template = loop.templates.get(name, first)
                if (wider := joins.widened(template, value)) is not template:
                    self.widen((frame.path, label, name), wider)
        for cell, value in self._captured(self._frames[:-1]).items():
            key = frame.path, label, cell.frame.path, cell.name
            if isinstance(value, linker.Refused) and key not in self.guesses:
                self.widen(key, value)
        if self.checks and not any(frame.graph.blocks[label].find_exprs("iternext")):
            self._count_round()
        if self.is_settled:
            edge = self.builder.block, [frame.variables.get(n, UNSET) for n in loop.templates]
            self.arrive(edge, [*loop.templates.values()], loop.head, loop.phis)

    def _count_round(self) -> None:
        builder = self.builder
        if builder.function not in self._rounds:
            self._rounds[builder.function] = self.variable(I64)
        rounds = builder.add(builder.load(self._rounds[builder.function]), I64(1))
        builder.store(rounds, self._rounds[builder.function])
        text = f"this loop seems endless: it has gone round {MOST_ROUNDS:,} times in one call"
        self.require(builder.icmp_signed("<", rounds, I64(MOST_ROUNDS)), RuntimeError, text)

    def _read(self, frame: _Frame, name: str) -> Value:
        value = frame.variables.get(name, UNSET)
        text = f"{name!r} has no value yet: give it one before the `if` or loop that sets it"
        if value is UNSET:
            self.fail(UnboundLocalError, text)
        if isinstance(value, Maybe) and value.absent is UNSET:
            self.require(scalars.truth(self, value.is_there), UnboundLocalError, text)
            value = value.value
        if isinstance(value, linker.Refused):
            raise Mistake(value.why.replace("a variable", repr(name) if name[0] != "$" else "this"))
        return value

    def _execute(self, frame: _Frame, statement: Any) -> None:
        def read(variable: ir.Var) -> Value:
            return self._attempt(self._read, frame, variable.name)

        if isinstance(statement, ir.Jump):
            self._go_to(frame, statement.target)
        elif isinstance(statement, ir.Branch):
            self._branch(frame, read(statement.cond), statement.truebr, statement.falsebr)
        elif isinstance(statement, ir.Return):
            value = frame.variables[_TOTAL] if frame.consumer else read(statement.value)
            frame.returns.append((self.builder.block, [value]))
        elif isinstance(statement, ir.Raise) and statement.exception is not None:
            error = read(statement.exception)
            if isinstance(error := self.call(error) if callable(error) else error, Raised):
                self.fail(error.kind, error.text.template, *error.text.numbers)
            if error is not UNKNOWN:
                raise Mistake(f"{described(error)} cannot be raised")
        elif isinstance(statement, (ir.SetItem, ir.SetAttr)):
            target = read(statement.target)
            value = mapped(functools.partial(operators.present, self), read(statement.value))
            is_done = statement.value.name == frame.updated and not isinstance(target, tuple)
            if is_done or UNKNOWN in (target, value):
                return
            if isinstance(statement, ir.SetAttr):
                holders.put(self, target, statement.attr, value)
            else:
                self.call(operator.setitem, target, read(statement.index), value)
        elif isinstance(statement, ir.Del):
            frame.variables[statement.value] = UNSET
        elif not isinstance(statement, ir.PopBlock):
            raise Mistake(f"a rule cannot have this statement. {mistakes.WHAT_WORKS}")

    def _branch(self, frame: _Frame, flag: Value, *labels: int) -> None:
        if is_constant(flag):
            return self._go_to(frame, labels[not flag])
        if isinstance(flag, _Exhausted):
            blocks = self.builder.block, flag.block
        else:
            blocks = self.fork(scalars.truth(self, flag is UNKNOWN or flag))
        for block, label in zip(blocks, labels):
            self.builder.position_at_end(block)
            self._go_to(frame, label)
        return None

    def _evaluate(self, frame: _Frame, statement: Any) -> Value:
        source, function = statement.value, frame.function
        if statement.target.name in function.__code__.co_freevars:
            raise Mistake("an inner function cannot change a nonlocal: return the value")
        if isinstance(source, (ir.Var, ir.Arg)):
            return self._read(frame, source.name)
        if isinstance(source, ir.FreeVar):
            held = (function.__closure__ or ())[source.index].cell_contents
            if not isinstance(held, _Captured):
                return operators.admitted(self, held)
            is_near = held.frame in self._frames and held.frame.compiled_in is self.builder.function
            if not is_near:
                raise Mistake(f"{held.name!r} belongs to a call that is out of reach: pass it in")
            return self._read(*held)
        if isinstance(source, (ir.Const, ir.Global)):
            names = ChainMap(function.__globals__, vars(builtins))
            is_named = isinstance(source.value, Name)
            return operators.admitted(self, names[source.value.name] if is_named else source.value)
        if isinstance(source, ir.Yield):
            return self._yield(frame, self._read(frame, source.value.name))
        if source.op == "make_function":
            defaults = source.defaults and self._read(frame, source.defaults.name)
            inner = _inner_function(frame, source.code, defaults)
            if any(isinstance(part, Number) for part in inside(defaults)):
                vars(inner)["compiled_in"] = self.builder.function
            return inner
        values = {each.name: self._read(frame, each.name) for each in source.list_vars()}
        if any(value is UNKNOWN for value in values.values()):
            return UNKNOWN
        if source.op == "inplace_binop":
            left, right = operators.present(self, values[source.lhs.name]), values[source.rhs.name]
            result = self.call(source.immutable_fn, left, right)
            if not isinstance(left, Array):
                return result
            stores.store(self, left, result)
            frame.updated = statement.target.name
            return left
        return self._express(source, lambda variable: values[variable.name])

    def _express(self, expression: Any, read: Callable[[ir.Var], Value]) -> Value:
        match expression.op:
            case "binop":
                return self.call(expression.fn, read(expression.lhs), read(expression.rhs))
            case "unary":
                return self.call(expression.fn, read(expression.value))
            case "call":
                more = read(expression.vararg) if expression.vararg else ()
                if expression.varkwarg or not isinstance(more, tuple):
                    raise Mistake("only a tuple can be spread into a call: unpack it first")
                keywords = {name: read(variable) for name, variable in expression.kws}
                arguments = *map(read, expression.args), *more
                return self.call(read(expression.func), *arguments, **keywords)
            case "getattr":
                return library.attribute(self, read(expression.value), expression.attr)
            case "getitem":
                return self.call(operator.getitem, read(expression.value), read(expression.index))
            case "static_getitem":
                return read(expression.value)[expression.index]
            case "build_tuple":
                return tuple(map(read, expression.items))
            case "build_list":
                return Listed(map(read, expression.items))
            case "exhaust_iter":
                sequence = operators.present(self, read(expression.value))
                return sequences.unpack(self, sequence, expression.count)
            case "getiter":
                return self.call(iter, read(expression.value))
            case "iternext":
                end = self.builder.append_basic_block()
                iterator = sequences.iterate(self, read(expression.value))
                return sequences.advance(self, iterator, end), _Exhausted(end)
            case "pair_first" | "pair_second":
                return read(expression.value)[expression.op == "pair_second"]
            case "cast":
                return read(expression.value)
            case "null":
                return None
        raise Mistake(mistakes.ALLOCATES)

    def _yield(self, frame: _Frame, value: Value) -> None:
        step, until = frame.consumer or (None, None)
        frame.variables[_TOTAL] = total = self.call(step, frame.variables[_TOTAL], value)
        if until is not None and total is not UNKNOWN:
            blocks = self.fork(scalars.truth(self, total))
            frame.returns.append((blocks[not until], [until]))
            self.builder.position_at_end(blocks[until])


def _inner_function(frame: _Frame, code: Any, defaults: Value) -> FunctionType:
    outer = frame.function
    cells = dict(zip(outer.__code__.co_freevars, outer.__closure__ or ()))
    closure = [cells.get(name) or CellType(_Captured(frame, name)) for name in code.co_freevars]
    return FunctionType(code, outer.__globals__, None, defaults, tuple(closure))


_signature = functools.lru_cache(1024)(inspect.signature)


def _bound(function: Any, /, *arguments: Value, **keywords: Value) -> dict[str, Value]:
    signature = _signature(function)
    try:
        bound = signature.bind(*arguments, **keywords)
    except TypeError as error:
        names = [*signature.parameters][function in METHODS.values() :]
        raise Mistake(f"{function.__name__} takes ({', '.join(names)}): {error}") from None
    bound.apply_defaults()
    return dict(bound.arguments)
