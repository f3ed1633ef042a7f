"""A simulator around any few lines, with the names that docs/rules.md uses."""

import itertools
import linecache
import math
import textwrap
from dataclasses import dataclass

import numpy as np

import vecmarl
from vecmarl import Action, Observation, Scratch, State

_PREAMBLE = """def step(config, row, random):
    a, b, grid, i, j, x, y = row.a, row.b, row.grid, row.i, row.j, row.x, row.y
"""
FIRST_LINE = 3
ENGINES = ["fused", "python"]
_numbers = itertools.count()


@dataclass(frozen=True)
class Config:
    size: int = 3


def reset(config, row, random):
    row.a, row.b, row.i, row.j, row.x, row.y = (3, -1.5, 2), (0.25, 4, 2), 1, 2, 0.5, -2.25
    row.small[:] = 2, 3
    for cell in range(9):
        row.grid.flat[cell] = cell - 2


def observe(config, row, random):
    pass


def simulator(lines, fields=None, *, at="step", **names):
    """`lines` are those of the rule `at`, and `names` its globals."""
    text = _PREAMBLE + textwrap.indent(textwrap.dedent(lines).strip(), "    ") + "\n"
    file = f"<rule {next(_numbers)}>"
    linecache.cache[file] = len(text), None, text.splitlines(True), file
    names = {"__name__": "sandbox", "math": math, "np": np, **names}
    exec(compile(text, file, "exec"), names)

    class Sandbox(vecmarl.Simulator):
        rules = vecmarl.Rules(
            **{"reset": reset, "step": observe, "observe": observe, at: names["step"]}
        )

        def fields(self, config):
            return {
                **dict.fromkeys("ab", State(3)),
                **dict.fromkeys("ij", State((), int)),
                **dict.fromkeys(("x", "y"), State((), float)),
                "out": State(8, float),
                "grid": State((3, 3), np.int16),
                "small": State(2, np.uint8),
                "spare": Scratch(3),
                "move": Action(2, int, 0, 1),
                "seen": Observation((2, 1)),
                **(fields or {}),
            }

    Sandbox.Config = Config
    return Sandbox


def stepped(make, **options):
    """The first row's state after one step, with its reward."""
    env = make(2, 0, **options)
    env.reset_all()
    reward = env.step_all(None, [[0, 0]] * 2)[1]
    state = {k[6:]: v[0].tolist() for k, v in env.snapshot().items() if k.startswith("state.")}
    return {**state, "reward": reward[0].tolist()}


def after(lines, engine="fused", fields=None, **names):
    return stepped(simulator(lines, fields, **names), engine=engine)
