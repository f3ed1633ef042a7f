"""Runs a random rule compiled, uncompiled and on plain numbers, and compares the three.

python -m tests.rules.trial FIRST_SEED STOP_SEED
"""

import functools
import math
import operator
import re
import statistics
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import torch

from tests.rules.generator import DTYPES, SIZE, WHOLES, Writer
from vecmarl.core.kernels.formulas import KEEP_FLAGS
from vecmarl.core.kernels.kernel import Kernel, Target
from vecmarl.core.kernels.table import Column

N_ROWS = 12
TYPES = sorted({dtype for dtypes in DTYPES.values() for dtype in dtypes})
# Where compiled code may raise although Python goes on. The manual names each.
LIMITS = re.compile(
    r"does not fit in (a whole number of )?64 bits|no whole number|too large to stand beside"
    r"|already replaced|division by zero|shift count|digits|no real number"
)


def first_of(choose, values):
    nans = [place for place, value in enumerate(values) if value != value]
    return nans[0] if nans else values.index(choose(values))


REDUCTIONS = {
    "sum": lambda values: functools.reduce(operator.add, values, 0),
    "prod": math.prod,
    "min": min,
    "max": max,
    "any": any,
    "all": all,
    "argmin": functools.partial(first_of, min),
    "argmax": functools.partial(first_of, max),
    "count_nonzero": lambda values: sum(map(bool, values)),
    "mean": lambda values: functools.reduce(operator.add, map(float, values)) / len(values),
    "var": lambda values: statistics.pvariance(map(float, values)),
    "std": lambda values: statistics.pstdev(map(float, values)),
    "norm": lambda values: math.hypot(*values),
}


def stored(value, dtype):
    if dtype == "bool":
        return bool(+value)
    if dtype in WHOLES:
        if not np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max:
            raise OverflowError
        return int(value)
    if math.isinf(result := np.dtype(dtype).type(float(value)).item()) != math.isinf(value):
        raise OverflowError
    return result


class Field(list):
    def __init__(self, values, dtype):
        super().__init__(Field(v, dtype) if isinstance(v, list) else v for v in values)
        self.dtype = dtype

    def __setitem__(self, index, value):
        is_many = isinstance(index, slice)
        super().__setitem__(
            index, [stored(v, self.dtype) for v in value] if is_many else stored(value, self.dtype)
        )

    def sort(self):
        super().sort(key=lambda value: (value != value, value))


class Row:
    def __init__(self, arrays):
        for name, array in arrays.items():
            vars(self)[name] = (
                Field(array.tolist(), array.dtype.name) if array.ndim else array.item()
            )

    def __setattr__(self, name, value):
        vars(self)[name] = stored(value, name.removesuffix("_one"))


class Live:
    """A vector whose elements are read when a loop comes to them."""

    def __init__(self, element):
        self.element = element

    def __len__(self):
        return SIZE

    def __getitem__(self, place):
        return self.element(range(SIZE)[place])


class OnNumbers:
    """NumPy's own functions, of Python's numbers and giving them."""

    def __getattr__(self, name):
        def call(*numbers):
            if name in WHOLES:
                return stored(*numbers, name)
            keeps_flags = name.startswith(("bitwise", "invert")) or getattr(np, name) in KEEP_FLAGS
            result = getattr(np, name)(*[n if keeps_flags else +n for n in numbers])
            parts = [
                np.asarray(part).item() for part in (result if type(result) is tuple else [result])
            ]
            return parts if type(result) is tuple else parts[0]

        return call


def inputs(seed):
    """The first rows have small numbers, and the later ones more and more of a type's extremes."""
    random = np.random.default_rng(seed)

    def drawn(dtype, *shape):
        shape = (N_ROWS, *shape)
        if dtype == "bool":
            return random.random(shape) < 0.5
        if dtype in WHOLES:
            limits = np.iinfo(dtype)
            usual = random.integers(max(limits.min, -9), 13, shape)
            rare = [limits.min, limits.max, limits.max // 2 + 2, limits.min + 1, 0]
        else:
            usual = random.normal(0, 4, shape).round(random.integers(0, 4))
            rare = [0.0, 0.5, -2.5, 1e-30, 16_777_217.0, 3e38, -1e19, 0.1]
        chance = np.linspace(-0.3, 0.6, N_ROWS).reshape(-1, *[1] * (len(shape) - 1))
        return np.where(random.random(shape) < chance, random.choice(rare, shape), usual).astype(
            dtype
        )

    row = {**{t: drawn(t, SIZE) for t in TYPES}, **{f"{t}_one": drawn(t) for t in TYPES}}
    row["grid"] = drawn("int16", SIZE, SIZE)
    for name, dtype in ("wholes", "int64"), ("reals", "float64"), ("flags", "bool"):
        row[name] = np.zeros((N_ROWS, 16), dtype)
    return {dtype: drawn(dtype, SIZE)[N_ROWS // 2] for dtype in TYPES}, row


def defined(text, **names):
    names = {"__name__": "random_rule", "math": math, **names}
    exec(text, names)
    return names["rule"]


def outcome(run, read):
    try:
        with np.errstate(all="ignore"):
            run()
    except (ArithmeticError, ValueError, IndexError, NameError, TypeError) as error:
        return error
    return read()


def on_an_engine(kind, text, config, row):
    tensors = {name: torch.from_numpy(array.copy()) for name, array in row.items()}
    columns = {name: Column(tensor) for name, tensor in tensors.items()}
    kernel = Kernel(defined(text, np=np), config, columns, Target(kind, is_checked=True))
    for number in range(N_ROWS):
        yield outcome(
            functools.partial(kernel.run, np.array([number])),
            lambda number=number: {
                name: tensor[number].tolist() for name, tensor in tensors.items()
            },
        )


def on_numbers(text, config, row):
    rule = defined(text, np=OnNumbers(), REDUCTIONS=REDUCTIONS, Live=Live)
    config = SimpleNamespace(**{name: array.tolist() for name, array in config.items()})
    for number in range(N_ROWS):
        own = Row({name: array[number] for name, array in row.items()})
        yield outcome(functools.partial(rule, config, own, None), functools.partial(vars, own))


def difference(one, other):
    if isinstance(one, Exception) or isinstance(other, Exception):
        return f"{one!r:.200} against {other!r:.200}"
    for name in one:
        if not np.array_equal(one[name], other[name], equal_nan=True):
            return f"{name}: {one[name]} against {other[name]}"
    return ""


def trial(seed):
    """Counts the rows by their verdict, and fails where an engine is wrong."""
    text, (config, row), verdicts = Writer(seed).rule(), inputs(seed), Counter()
    try:
        runs = [[*on_an_engine(kind, text.rule, config, row)] for kind in ("cpu", "python")]
    except TypeError as error:  # a constant that no rule can hold, or what NumPy would get wrong
        causes = r"not a complex|\d does not fit|sum of two flags|reciprocal of a whole"
        assert re.search(causes, str(error)), f"{text.rule}{error}"
        return Counter({"refused when compiled": N_ROWS})
    for number, (compiled, python, plain) in enumerate(
        zip(*runs, on_numbers(text.plain, config, row))
    ):
        where = f"seed {seed}, row {number}:\n{text.rule}"
        if not isinstance(python, Exception):
            assert not (fault := difference(python, plain)), f"{where}Python, plain: {fault}"
        if not isinstance(compiled, Exception):
            assert not (fault := difference(compiled, python)), f"{where}compiled, Python: {fault}"
            verdicts["the same numbers"] += 1
        elif isinstance(plain, Exception):
            verdicts["an error in Python too"] += 1
        else:
            assert LIMITS.search(str(compiled)), f"{where}compiled alone: {compiled!r}"
            verdicts[f"refused: {LIMITS.search(str(compiled))[0]}"] += 1
    return verdicts


if __name__ == "__main__":
    total = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        try:
            total += trial(seed)
        except Exception as error:
            total["wrong rules"] += 1
            print(f"seed {seed}: {type(error).__name__}: {error}", end="\n\n", flush=True)
    print(total)
