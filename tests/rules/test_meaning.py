"""Lines whose compiled form once gave another result than their Python, or could."""

import dataclasses
import enum
import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
import torch

import vecmarl
from tests.helpers import assert_same, play
from tests.rules.sandbox import ENGINES, FIRST_LINE, after, simulator, stepped
from vecmarl import Metric, State
from vecmarl.core.kernels.compiler import flow

on_both = pytest.mark.parametrize("engine", ENGINES)


class Point(NamedTuple):
    y: float
    x: float = 7


class Colour(enum.IntEnum):
    RED = 4


class Way(enum.Enum):
    UP, DOWN = (-1, 0), (1, 0)


def adding(amount):
    def total(count):
        return amount + total(count - 1) if count else 0

    return total


def scaled(value, *, by=3):
    return value * by


def fill(grid, y, x):
    if not (0 <= y < 3 and 0 <= x < 3) or grid[y, x] < 0:
        return 0
    grid[y, x] = -1
    return (
        1
        + fill(grid, y + 1, x)
        + fill(grid, y - 1, x)
        + fill(grid, y, x + 1)
        + fill(grid, y, x - 1)
    )


NAMES = {"Point": Point, "Colour": Colour, "scaled": scaled, "fill": fill, "PART": slice(1, 3)}
NAMES.update(Way=Way, ONES=adding(1), HUNDREDS=adding(100))
RESULTS = {
    "j ** -2": 0.25,
    "10 ** -config.size": 0.001,
    "(row.small[0] & row.small[1]) - (row.small[0] | row.small[1])": -1,
    "row.small[1] ** row.small[0] - row.small[1] ** row.small[1]": -18,
    "row.small[0] // 1 - row.small[1]": -1,
    "(row.small * 100).max() + (-row.small).sum()": 295,
    "row.small.flat[0] - row.small.flat[1]": -1,
    "a[0] / a[1] / a[0] + 1e-12": 3 / -1.5 / 3 + 1e-12,
    "(1 * (a > 0) + (b > 0)).sum()": 5,
    "(~((a > 0) * (b > 1))).sum() + 10 * (~np.maximum(a > 2, b > 3)).sum()": 12,
    "min(float('inf'), np.iinfo(np.int8).max) + (*(1, 2), j + 1).index(3)": 129,
    "np.clip(a, 0, None).sum() + (grid - 1).flatten()[-1]": 10,
    "(Way.UP if i else Way.DOWN).value[0] + ((Way.DOWN if j else Way.UP) is Way.DOWN)": 0,
    "((i if x else None) in (None, 2)) + Point(None if x else i).x": 7,
    "ONES(3) + HUNDREDS(3)": 303,
    "-7 // j + -7 % j + -7 * i % 2.5": -2.5,
    "round(x * 0.57, 2)": 0.28,
    "-i >> 70": -1,
    "a[i > 0]": -1.5,
    "scaled(j) + scaled(j, by=x)": 7,
    "Point(y).x + Point(x=y, y=i).y + Colour.RED + a[PART].sum()": 12.5,
    "scaled(k := j + 1) + k": 12,
    "max((v for v in a if v > 5), default=-1)": -1,
    "np.linalg.norm(grid[0] - (1, 3, 0))": 5,
    "math.atan2(-max(0, y), -1) + math.atan2(-max(0, x) * 0, -1)": 0,
    "math.copysign(1, -sum(v for v in a if v > 9))": 1,
    "math.copysign(1, -np.where(i, 0, x)) + math.copysign(2, np.negative(0 if i else x))": 1,
    "(3 if i else 0.5) ** 30 % 7 + (2 if i else 0.5) ** -2": 1.25,
    "fill(grid, 2, 2)": 7,
}


@on_both
def test_expressions_give_pythons_results(engine):
    lines = [f"row.many[{place}] = {text}" for place, text in enumerate(RESULTS)]
    found = after("\n".join(lines), engine, {"many": State(len(RESULTS), float)}, **NAMES)["many"]
    assert dict(zip(RESULTS, found)) == RESULTS


@on_both
def test_variables_keep_pythons_meaning(engine):
    lines = """
        best, total = None, 0
        for k in range(3):
            if k:
                total += last * a[k]
            if best is None or a[k] < a[best]:
                best = k
            last = k + 1
        def inner(times: int | None = 2) -> tuple[float, ...] | Point:
            return total * times
        total += 1
        gap = a - b
        row.reward[:] += gap[0]
        row.out[:3] = best, inner(), gap.sum()
    """
    assert after(lines, engine, Point=Point)["out"][:3] == [1, 7, -2.75]


@on_both
def test_views_that_may_be_none_inner_recursion_and_copies_in_a_helper(engine):
    lines = """
        best = None
        for line in grid:
            if best is None or line[0] > best[0]:
                best = line
        best += 10
        def climb(place):
            return a[place] * j + climb(place + 1) if place < len(a) else x
        def copy(target, source):
            target[:] = source
        first = grid[0]
        copy(grid[1], grid[2])
        b[:], row.x = first, climb(0)
    """
    state = after(lines, engine)
    assert (state["grid"][1:], state["b"], state["x"]) == ([[14, 15, 16]] * 2, [-2, -1, 0], 7.5)


@pytest.mark.parametrize(("walls", "total"), [((), 0), (((1, 2), (3, 4)), 28)])
def test_an_option_may_be_an_empty_tuple(walls, total):
    lines = """
        for y, x in config.walls:
            row.out[0] += y * x
        for k in range(len(config.walls)):
            row.out[0] += config.walls[k][0] * config.walls[k][1]
    """
    make = simulator(lines)
    make.Config = dataclasses.make_dataclass("Config", [("walls", tuple)])
    assert stepped(make, walls=walls)["out"][0] == total


@pytest.mark.parametrize(
    "table", [np.arange(6).reshape(3, 2).T, np.arange(12).reshape(2, 6)[::-1, ::2]]
)
def test_an_array_is_read_rightly_however_it_lies_in_memory(table):
    make = simulator("grid[:2], grid[2] = config.table, TABLE[1]", TABLE=table)
    make.Config = dataclasses.make_dataclass("Config", [("table", object)])
    assert stepped(make, table=table)["grid"] == table[[0, 1, 1]].tolist()


@on_both
@pytest.mark.parametrize(
    ("line", "kind", "cause"),
    [
        ("row.x = k\nif i > 5: k = 7.5", UnboundLocalError, "'k'"),
        ("if i > 5: k = 7.5\nrow.x = k", UnboundLocalError, "'k'"),
        ("grid[0, 0] = 40_000 * i", OverflowError, "40000 does not fit in row.grid"),
        ("grid[0] = a * 1e5", OverflowError, "does not fit in row.grid"),
        ("row.small -= 3", OverflowError, "-1 does not fit in row.small"),
        ("a[0] = 1e300 * x", OverflowError, "does not fit in row.a"),
        ("row.x = math.sqrt(y)", ValueError, "math domain error|nonnegative"),
        ("row.i = int(np.sqrt(y))", ValueError, "nan|NaN"),
        ("row.x = 0 % np.arccosh(0.5)", ValueError, "row.x cannot hold nan"),
        ("row.x = np.sqrt(y)", ValueError, "row.x cannot hold nan.*fill=math.nan"),
        ("row.reward[:1][0] += np.sqrt(y)", ValueError, "row.reward cannot hold nan"),
        ("row.reward[0] = math.inf", ValueError, "row.reward cannot hold inf"),
        ("row.i = j ** 70", OverflowError, "does not fit"),
        ("row.i = np.where(i, j ** 63, 0) % 2", OverflowError, "does not fit|64 bits"),
        ("row.x = a[i + 4]", IndexError, "index 5 is out of bounds"),
        ("row.a, row.b = row.b, row.a", ValueError, "swap"),
        ("grid[i], grid[j] = grid[j], grid[i]", ValueError, "swap"),
        ("old = grid[i]\ngrid[i] = grid[j]\ngrid[j] = old", ValueError, "swap"),
        ("x, y = a", ValueError, "unpack"),
        ("a[:] = b[:2]", ValueError, "do not fit|broadcast"),
    ],
)
def test_what_goes_wrong_raises_with_its_row_and_step(line, kind, cause, engine):
    with pytest.raises(kind, match=f"({cause})(.|\n)*\nin environment 0, at step 0 ") as caught:
        after(line, engine)
    if engine == "fused":
        caught.match(f"line [{FIRST_LINE}-{FIRST_LINE + 2}]\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("k = -j\nk = k + 0\nrow.x = 10 ** k", "make the base real"),
        ("a[:] = a[::-1]", "already replaced"),
        ("grid -= grid[0]", "already replaced"),
        ("gap = a - b\na[0] = 9\nrow.x = gap[0]", "has been written since"),
        ("for k in range(3):\n    a = a + b\nrow.x = a[0]", "Scratch"),
        ("gap = a + 1\nrow.x = sum(gap[0] + (a.fill(k) or 0) for k in range(2))", "written since"),
        ("row.x = (2**53 + i) / 3", "too large"),
        ("row.x = (3 if i else 0.5) ** 39 % 7", "too large"),
    ],
)
def test_what_compiled_code_cannot_do_as_python_does_is_refused(line, cause):
    after(line, "python")
    with pytest.raises(Exception, match=cause):
        after(line)


@on_both
def test_a_store_may_shift_an_array_along_itself(engine):
    state = after("a[1:] = a[:-1]\nb[:-1] += b[1:]\ngrid[:, 0] = grid[:, 2]", engine)
    assert (state["a"], state["b"], state["grid"][2]) == ([3, 3, -1.5], [4.25, 6, 2], [6, 5, 6])


def test_an_endless_loop_or_recursion_ends_in_an_error(monkeypatch):
    with pytest.raises(RuntimeError, match=f"seems endless(.|\n)*line {FIRST_LINE}"):
        after("while random.integers(5) != 7: pass")
    assert flow.MOST_ROUNDS == 10**8  # as the manual says

    def deeper(depth):
        return deeper(depth + 1) + 1 if depth else 0

    with pytest.raises(RecursionError, match="called itself.*\n.*\n.*deeper"):
        after("row.i = deeper(i)", deeper=deeper)


def test_large_batches_have_their_shapes_compiled_in_and_give_the_same():
    for size in (3, 5):
        make = simulator(
            "row.wide[i:] += random.uniform()\nrow.seen[0] = row.wide.sum()", {"wide": State(size)}
        )
        assert_same(play(make(256, 0), 2)[2][0][:4], play(make(4, 0), 2)[2][0])


@on_both
def test_a_field_that_is_filled_with_nan_may_hold_it_and_be_saved(engine):
    make = simulator(
        "row.last[1] = np.sqrt(y)\nrow.last[0] = 1", {"last": Metric(3, float, 0, 1, fill=math.nan)}
    )
    env = make(2, 0, engine=engine)
    assert play(env, 1)[1][3]["last"][0].isnan().tolist() == [False, True, True]
    assert make(2).reset_all(state=env.snapshot())[1]["last"][:, 0].tolist() == [1, 1]


def test_a_state_that_could_not_be_opened_is_not_saved():
    env = simulator("row.level[1] += row.index", {"level": State(2, int, 0, 1)})(2, 0)
    play(env, 1)
    good = env.snapshot()
    env.step_all(None, env.sample_actions())
    with pytest.raises(ValueError, match=r"cannot be saved.*environment 1, level\[1\]"):
        env.snapshot()
    env.reset_all(state=good)
    assert_same(env.snapshot(), good)


@on_both
def test_observe_may_end_an_episode_but_not_before_it_has_begun(engine):
    env = simulator("row.absorbing = row.clock == 2", at="observe")(1, 0, engine=engine)
    env.reset_all()
    ends = [env.step_all(None, [[0, 0]])[2].item() for _ in range(4)]
    assert (ends, env.snapshot()["clock"].item()) == ([False, True, True, True], 2)
    for rule in ("reset", "observe"):
        env = simulator("row.absorbing = True", at=rule)(1, 0, engine=engine)
        with pytest.raises(ValueError, match="before the episode's first step"):
            env.reset_all()


def test_wide_integers_choices_and_shuffles_are_uniform_and_follow_the_row():
    lines = """
        row.draws[0] = random.integers(-10**12, 2 * 10**12) // 10**12
        row.draws[1] = random.choice(row.grid[0])
        random.shuffle(grid)
        row.draws[2] = 10 * grid[0, 0] + grid[1, 0] + 100 * (grid[:, 2] - grid[:, 0] != 2).sum()
    """
    make = simulator(lines, {"draws": Metric(3, int)})
    draws = play(make(6000, 0), 1)[1][3]["draws"]
    assert torch.equal(draws[:20], play(make(20, 0, engine="python"), 1)[1][3]["draws"])
    for column, count in zip(draws.T.tolist(), (3, 3, 6)):
        assert [*Counter(column).values()] == pytest.approx([6000 / count] * count, rel=0.1)


@pytest.mark.parametrize(("keeps", "expected"), [(False, 0.25), (True, 0)])
@on_both
def test_a_module_may_keep_float32(engine, keeps, expected):
    lines = "a[0] = 1e8\nrow.x = a[0] + b[0] - a[0]"
    assert after(lines, engine, KEEPS_FLOAT32=keeps)["x"] == expected


def test_check_env_names_where_the_engines_first_differ():
    lines = "if row.index == 1 and row.clock == 2: row.out[3] = WIDTH"
    for engine in ENGINES:
        make = simulator(lines, WIDTH=vecmarl.lanes.WIDTH)
        told = r"row.out\[3\] differs in environment 1, at step 3.* 8.0 when compiled, and 1.0"
        with pytest.raises(AssertionError, match=told):
            vecmarl.check_env(lambda **given: make(**given, engine=engine), max_steps=5)  # noqa: B023


def test_check_env_compiles_plain_rules_and_checks_unchecked_ones():
    with pytest.raises(AssertionError, match="np.zeros cannot be used"):
        vecmarl.check_env(lambda **given: simulator("np.zeros(2)")(**given, engine="python"))
    careless = type("Careless", (simulator("row.small[0] -= 3"),), {"checks_bounds": False})
    with pytest.raises(AssertionError, match="-1 does not fit in row.small"):
        vecmarl.check_env(careless)
