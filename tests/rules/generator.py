"""Random rules, each written twice: as a rule, and for lists of Python's own numbers.

The second text knows nothing of arrays or of storage, but for the stores themselves.
"""

import itertools
import math
import random
import warnings
from typing import NamedTuple

import numpy as np

from vecmarl.core.kernels.compiler import mathematics

SIZE = 5  # of each axis
WHOLES = ["int8", "uint8", "int16", "int32", "int64"]
DTYPES = {"whole": [*WHOLES, "bool"], "real": ["float32", "float64"], "flag": ["bool"]}
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
# These get small arguments, or Python would take for ever.
GROWING = ("comb", "factorial", "ldexp", "power", "left_shift", "right_shift", "round", "around")


class Text(NamedTuple):
    rule: str
    plain: str


def written(template, *parts, plain=None):
    """Of a vector, the plain text is that of its element `k`."""
    parts = [part if isinstance(part, Text) else Text(str(part), str(part)) for part in parts]
    rules, plains = ([getattr(part, form) for part in parts] for form in Text._fields)
    return Text(template.format(*rules), (plain or template).format(*plains))


def signatures():
    """Each function of numbers that the compiler has, with the kinds that Python lets it take."""
    found = {"whole": [], "real": [], "flag": []}
    samples = {"whole": 2, "real": 0.5}
    for function in (*mathematics.PYTHONS, *mathematics.NUMPYS):
        name = function.__name__
        home = "math." if getattr(math, name, None) is function else "np."
        home = "" if function in (round, divmod, int, float) else home
        counts = {
            "where": [],
            "nan_to_num": [1],
            "clip": [3],
            "gcd": [2],
            "lcm": [2],
            "isclose": [2],
        }.get(name, [1, 2])
        counts = [function.nin] if isinstance(function, np.ufunc) else counts
        for kinds in itertools.chain(*[itertools.product(samples, repeat=n) for n in counts]):
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    result = function(*[samples[kind] for kind in kinds])
            except (TypeError, ValueError):
                result = function(1.5) if name == "acosh" and len(kinds) == 1 else None
            parts = enumerate(result) if isinstance(result, tuple) else [(None, result)]
            for place, part in (
                parts if result is not None and (name, kinds) != ("reciprocal", ("whole",)) else ()
            ):
                kind = {"b": "flag", "i": "whole", "f": "real"}[np.asarray(part).dtype.kind]
                found[kind].append((home, name, kinds, "" if place is None else f"[{place}]"))
    return found


SIGNATURES = signatures()


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.variables = {"whole": ["i", "j"], "real": ["x", "y"], "flag": ["p"]}

    def any_of(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def rule(self):
        lines = [written("def rule(config, row, random):"), written("    i, x, p = 1, 0.5, True")]
        lines.append(written("    if row.int8_one > -100:\n        j, y = 2, -1.5"))
        lines += self.block(1, 3)
        lines.append(written("    row.wholes[0], row.reals[0], row.flags[0] = i, x, p"))
        return Text(*["\n".join(texts) + "\n" for texts in zip(*lines)])

    def block(self, depth, count):
        lines = [line for _ in range(count) for line in self.statement(depth)]
        return [Text(*["    " + text for text in line]) for line in lines]

    def statement(self, depth):
        if depth > 2 or self.random.random() < 0.75:
            return [self.any_of(self.result, self.result, self.assignment, self.store)]
        inner = self.block(depth + 1, 2)
        leave = written("    if {}: " + self.any_of("break", "continue"), self.flag(1))
        counter = f"n{depth}"
        return self.any_of(
            lambda: [written("if {}:", self.number(2)), *inner],
            lambda: [
                written("if {}:", self.flag(2)),
                *inner,
                written("else:"),
                *self.block(depth + 1, 1),
            ],
            lambda: [
                written(
                    "for i in range({}, {}, {}):",
                    self.small(),
                    self.small(),
                    self.any_of(1, 2, -1, -3),
                ),
                leave,
                *inner,
            ],
            lambda: [written("for j, y in enumerate({}):", self.listed(self.view("real"))), *inner],
            lambda: [
                written(
                    "for i, j in zip(reversed({}), (3, -4, 5)):", self.listed(self.view("whole"))
                ),
                *inner,
            ],
            lambda: [
                written(f"{counter} = 0"),
                written(f"while {counter} < 3 and {{}}:", self.flag(1)),
                written(f"    {counter} += 1"),
                leave,
                *inner,
            ],
        )

    def result(self):
        kind = self.any_of("whole", "real", "flag")
        return written(
            f"row.{kind}s[{self.random.randrange(1, 16)}] = {{}}", getattr(self, kind)(3)
        )

    def assignment(self):
        kind = self.any_of("whole", "real")
        sign = self.any_of("", "", "+", "-", "*", "//", "%")
        name = self.any_of(*self.variables[kind])
        return self.any_of(
            written(f"{name} {sign}= {{}}", getattr(self, kind)(2)), written("p = {}", self.flag(2))
        )

    def store(self):
        kind = self.any_of("whole", "real")
        dtype = self.any_of(*DTYPES[kind])
        field, sign = f"row.{dtype}", self.any_of("", "+", "-", "*")
        first, stop = sorted(self.random.sample(range(SIZE + 1), 2))
        shift = self.random.randint(0, SIZE - (stop - first))
        target, source = f"{field}[{first}:{stop}]", self.vector(kind, 1)
        element = f"{field}[k - {shift} + {first}] {sign} " * bool(sign)
        return self.any_of(
            lambda: written(f"{field}_one {sign}= {{}}", self.number(1)),
            lambda: written(f"{field}[{{}}] {sign}= {{}}", self.index(), self.number(1)),
            lambda: written(
                f"{target} = {{}}", self.number(1), plain=f"{target} = [{{}}] * {stop - first}"
            ),
            lambda: written(f"{field}[:2] = {{}}, {{}}", self.number(1), self.number(1)),
            lambda: written(f"{field}.sort()"),
            lambda: written(
                f"{field}[:] {sign}= {{}}",
                source,
                plain=f"{field}[:] = [{field}[k] {sign} {{}} for k in range({SIZE})]"
                if sign
                else f"{field}[:] = [{{}} for k in range({SIZE})]",
            ),
            lambda: written(
                f"{target} {sign}= {{}}[{shift}:{shift + stop - first}]",
                self.view(kind),
                plain=f"{target} = [{element}{{}} for k in range({shift}, {shift + stop - first})]",
            ),
            lambda: written(
                "row.grid[{0}] = {1}",
                self.index(),
                self.vector("whole", 0),
                plain=f"row.grid[{{0}}][:] = [{{1}} for k in range({SIZE})]",
            ),
        )

    def small(self):
        return written("({} % 9 - 2)", self.whole(1))

    def index(self):
        return self.any_of(
            lambda: written("({} % 5)", self.whole(1)),
            lambda: written("({} % 11 - 5)", self.whole(0)),
            self.random.randrange(-SIZE, SIZE),
            lambda: self.flag(0),
        )

    def leaf(self, kind, *constants):
        dtype = self.any_of(*DTYPES[kind])
        return self.any_of(
            written(f"row.{dtype}_one"),
            written(f"row.{dtype}[{self.random.randrange(-SIZE, SIZE)}]"),
            written(f"config.{dtype}[{self.random.randrange(SIZE)}]"),
            written(self.any_of(*self.variables[kind])),
            written(f"({self.any_of(*constants)!r})"),
        )

    def number(self, depth):
        return getattr(self, self.any_of("whole", "real"))(depth)

    def whole(self, depth):
        if depth <= 0:
            return self.leaf("whole", 0, 1, 2, 3, -1, -7, 10, 255, 2**31, -(2**40))
        whole, vector = lambda: self.whole(depth - 1), lambda: self.vector("whole", depth - 1)
        return self.any_of(
            *[lambda: written(f"({{}} {self.any_of(*'+-*&|^%', '//')} {{}})", whole(), whole())]
            * 4,
            lambda: written(
                f"({{}} {self.any_of('<<', '>>')} {{}} % {self.any_of(8, 70)})", whole(), whole()
            ),
            lambda: written("({} ** ({} % 5))", whole(), whole()),
            lambda: written(
                self.any_of("(-{})", "(+{})", "abs({})", "(~+{})", "pow({}, 2)"), whole()
            ),
            lambda: written(
                f"{self.any_of('min', 'max')}({{}}, {{}}, {{}})", whole(), whole(), whole()
            ),
            lambda: written("({1} if {0} else {2})", self.flag(depth - 1), whole(), whole()),
            lambda: written(f"({{}} {self.any_of('and', 'or')} {{}})", whole(), whole()),
            lambda: written(f"np.{self.any_of(*WHOLES)}({{}})", self.number(depth - 1)),
            lambda: written("(3, -2, {}, 9, 0)[{}]", whole(), self.index()),
            lambda: written(f"row.{self.any_of(*WHOLES)}[{{}}]", self.index()),
            lambda: written(
                "row.grid[{}, {}]", self.index(), self.index(), plain="row.grid[{}][{}]"
            ),
            lambda: written(
                "len(row.int8[{}:{}:{}])", self.small(), self.small(), self.any_of("", 2, -1, -2)
            ),
            lambda: written(
                "sum(row.int16[{}:{}:{}])", self.small(), self.small(), self.any_of("", 2, -1, -2)
            ),
            lambda: written("sum({} * m for m in range({}) if m != 1)", whole(), self.small()),
            lambda: written("min(range(5), key=lambda m: row.float32[m] * {})", whole()),
            lambda: self.reduction(vector(), "sum", "prod", "min", "max", "builtin"),
            lambda: self.reduction(
                self.vector(self.any_of(*DTYPES), depth - 1), "argmin", "argmax", "count_nonzero"
            ),
            lambda: self.product(vector(), vector()),
            lambda: self.flag(depth - 1),
            *[lambda: self.function("whole", depth)] * 3,
        )

    def real(self, depth):
        if depth <= 0:
            return self.leaf("real", 0.0, 0.1, 0.5, -2.5, 1.0, 3.0, 1e-3, 1e8, -1e30)
        real, number = lambda: self.real(depth - 1), lambda: self.number(depth - 1)
        vector = lambda: self.vector("real", depth - 1)  # noqa: E731
        return self.any_of(
            *[
                lambda: written(
                    f"({{}} {self.any_of(*'+-*%', '//')} {{}})",
                    *self.random.sample([real(), number()], 2),
                )
            ]
            * 4,
            lambda: written("({} / {})", number(), number()),
            lambda: rounded(
                written("({} ** {})", real(), self.any_of(self.small, real, 2, -2, 0.5))
            ),
            lambda: rounded(
                written(
                    "({} ** {})", self.whole(depth - 1), self.any_of(-1, -2, "-row.uint8_one", 0.5)
                )
            ),
            lambda: written(
                self.any_of("(-{})", "(+{})", "abs({})", "float(np.float32({}))"), real()
            ),
            *[lambda: self.mixed(depth)] * 3,
            lambda: written(
                "float(np.where({0}, {1}, {2}))",
                self.flag(depth - 1),
                number(),
                number(),
                plain="float(({2}, {1})[{0}])",
            ),
            lambda: written(f"row.{self.any_of(*DTYPES['real'])}[{{}}]", self.index()),
            lambda: rounded(written("math.dist(({}, {}), row.float32[:2])", number(), number())),
            lambda: self.reduction(vector(), "sum", "prod", "min", "max", "builtin"),
            lambda: rounded(
                self.reduction(self.vector(self.any_of(*DTYPES), 0), "mean", "var", "std", "norm")
            ),
            lambda: self.product(vector(), self.vector("whole", 0)),
            *[lambda: self.function("real", depth)] * 6,
        )

    def mixed(self, depth):
        """Whole on one path and real on another, and then arithmetic that may keep it whole."""
        one, other = self.random.sample([self.whole(depth - 1), self.real(depth - 1)], 2)
        choice = self.any_of(
            written(f"{self.any_of('min', 'max')}({{}}, {{}})", one, other),
            written("({1} if {0} else {2})", self.flag(depth - 1), one, other),
            written(f"({{}} {self.any_of('and', 'or')} {{}})", one, other),
            written("({}, {})[{}]", one, other, self.flag(0)),
        )
        return self.any_of(
            choice,
            written(self.any_of("(-{})", "({} * -3)", "np.negative({})", "round({}, 1)"), choice),
            written(f"({{}} {self.any_of(*'+-*%', '//')} {{}})", choice, self.whole(0)),
        )

    def flag(self, depth):
        if depth <= 0:
            return self.leaf("flag", True, False)
        flag, number = lambda: self.flag(depth - 1), lambda: self.number(depth - 1)
        sign = self.any_of(*COMPARISONS)
        return self.any_of(
            *[lambda: written(f"({{}} {sign} {{}})", number(), number())] * 3,
            lambda: written(f"({{}} {sign} {{}} <= {{}})", number(), number(), number()),
            lambda: written(
                f"(({{}}, {{}}) {sign} ({{}}, {{}}))", number(), number(), number(), number()
            ),
            lambda: written(f"({{}} {self.any_of('and', 'or', *'&|^')} {{}})", flag(), flag()),
            lambda: written(
                self.any_of("(not {})", "bool({})", "({} in (0, 1, 2.5))", "({} not in row.uint8)"),
                number(),
            ),
            lambda: written(f"{self.any_of('any', 'all')}(m > {{}} for m in row.int8)", number()),
            lambda: self.reduction(self.vector(self.any_of(*DTYPES), depth - 1), "any", "all"),
            lambda: written(
                "np.array_equal({}, {})",
                *[self.view("whole") for _ in "ab"],
                plain=f"all([{{}} == {{}} for k in range({SIZE})])",
            ),
            *[lambda: self.function("flag", depth)] * 2,
        )

    def function(self, kind, depth):
        home, name, kinds, part = self.random.choice(SIGNATURES[kind])
        arguments = [getattr(self, each)(depth - 1) for each in kinds]
        if name in GROWING and kinds[-1] == "whole":
            arguments[-1] = self.small()
        if name in ("signbit", "copysign"):  # a NaN's sign is the platform's own
            arguments[-1] = written("np.nan_to_num({})", arguments[-1])
        if name == "add":  # of two flags it is refused
            arguments[0] = written("(+{})", arguments[0])
        call = f"{home}{name}({', '.join(['{}'] * len(kinds))}){part}"
        return (
            rounded(written(call, *arguments))
            if kind == "real" and home
            else written(call, *arguments)
        )

    def view(self, kind):
        field = f"row.{self.any_of(*DTYPES[kind])}"
        column = written(
            f"row.grid[:, {(j := self.random.randrange(SIZE))}]", plain=f"row.grid[k][{j}]"
        )
        views = [field, field, f"{field}[::-1]", field.replace("row", "config")]
        views += [f"row.grid[{j}]"] * (kind == "whole")
        return self.any_of(
            *[Text(view, f"{view}[k]") for view in views], *[column] * (kind == "whole")
        )

    def listed(self, vector):
        return Text(vector.rule, f"Live(lambda k: {vector.plain})")

    def vector(self, kind, depth):
        if depth <= 0:
            return self.view(kind)
        one = self.vector(kind, depth - 1)
        other = self.any_of(self.vector(kind, depth - 1), getattr(self, kind)(0))
        if kind == "flag":
            numbers = self.vector(self.any_of("whole", "real"), depth - 1), self.number(0)
            return self.any_of(
                written(f"({{}} {self.any_of(*COMPARISONS)} {{}})", *numbers),
                written(f"({{}} {self.any_of(*'&|^')} {{}})", one, other),
                written("(~{})", one, plain="(not {})"),
            )
        signs = "+-*&|^" if kind == "whole" else "+-*"
        one = self.any_of(one, one, written("({} * 1)", one))
        return self.any_of(
            *[written(f"({{}} {self.any_of(*signs)} {{}})", *self.random.sample([one, other], 2))]
            * 3,
            written(
                f"({{}} {self.any_of('%', '//', '/' if kind == 'real' else '//')} (abs({{}}) + 1))",
                one,
                other,
            ),
            written(
                self.any_of("(-{})", "abs({})", "np.abs({})", "np.sign({})", "np.clip({}, -2, 3)"),
                one,
            ),
            written("({0} ** 2)", one, plain="({0} * {0})"),
            written(f"np.{self.any_of('minimum', 'maximum')}({{}}, {{}})", one, other),
            written(
                "np.where({0}, {1}, {2})",
                self.vector("flag", depth - 1),
                one,
                other,
                plain="({2}, {1})[{0}]",
            ),
            written("np.sqrt(abs({}))" if kind == "real" else "({} >> 2)", one),
        )

    def reduction(self, vector, *names):
        name, values = self.any_of(*names), f"[{vector.plain} for k in range({SIZE})]"
        if name == "builtin":
            name = self.any_of("sum", "min", "max")
            return Text(f"{name}({vector.rule})", f"REDUCTIONS[{name!r}]({values})")
        forms = [f"np.{'linalg.' * (name == 'norm')}{name}({vector.rule})"]
        forms += [f"{vector.rule}.{name}()"] * (name not in ("norm", "count_nonzero"))
        return Text(self.any_of(*forms), f"REDUCTIONS[{name!r}]({values})")

    def product(self, one, other):
        plain = f"REDUCTIONS['sum']([{{}} * {{}} for k in range({SIZE})])"
        return written(self.any_of("({} @ {})", "np.dot({}, {})"), one, other, plain=plain)


def rounded(text):
    """The last bits of such a function are the platform's own."""
    return written("float(np.float32({}))", text)
