"""An error is the user's own: their line, the true cause, and none of our frames."""

import re
import subprocess
import sys
import traceback

import numpy as np
import pytest

import vecmarl
from tests.helpers import play
from tests.rules.sandbox import ENGINES, FIRST_LINE, after, simulator
from vecmarl.wrappers import EpisodeStatistics


class Refusal(Exception):
    def __init__(self, text):
        super().__init__(text)


def test_every_mistake_is_told_at_once():
    def helper(row):
        return row.spar

    lines = "k = np.zeros(3)\nrow.x = k[0]\nrow.y = helper(row)\nrow.i = a[x]\nrow.j = SIZE"
    with pytest.raises(TypeError) as caught:
        simulator(lines, helper=helper)()
    causes = re.findall(r"^\S.*", str(caught.value), re.MULTILINE)
    expected = ["did you mean 'spare'", "np.zeros", "use int()", "SIZE is not defined"]
    assert len(causes) == 4 and all(map(str.__contains__, causes, expected))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("return 1.0", "returns nothing"),
        ("raise ValueError(f'{x:.2f}')", "leave out the format"),
        ("raise ValueError(f'{a}')", "single numbers"),
        ("row.x = a[0, 1]", "too many indices for row.a"),
        ("row.x = a", "row.x takes a single number"),
        ("row.a = 0", r"use row.a\[:\]"),
        ("row.clock = 0", "row.clock can only be read"),
        ("row.x = row.size", "in config"),
        ("row.x = math.sqrt(a)", "a single number is needed here, not an array"),
        ("row.x = math.sqrt(x, y)", "cannot take 2 numbers"),
        ("row.x = random.uniform(1, 2, 3)", "too many positional"),
        ("row.x = random.gauss()", "random has uniform"),
        ("row.x = random.integers(x)", "use int()"),
        ("row.x = a.cumsum()[0]", "cumsum cannot be used"),
        ("for k in range(x): pass", "use int()"),
        ("row.x = (a if i else 1.0) + 1", "on one path"),
        ("try: row.x = 1 / x\nexcept Exception: pass", "cannot catch"),
        ("row.x = np.where(a > 0)[0]", "use a loop"),
        ("row.x = np.round(x, 1, 2)", "cannot take these arguments"),
        ("row.x = np.ones(3)[0]", "np.ones cannot be used.*Scratch"),
        ("row.x = ((a > 0) + (b > 0)).sum()", "sum of two flags"),
        ("row.x = np.sum((a, b[:1]))", "a tuple of arrays"),
        ("row.x = random.normal(loc=1)", r"normal takes \(mean, deviation\)"),
        ("row.x = random.choice(3)", "give range"),
        ("first, *rest = a", "write them out"),
        ("import math", "cannot import"),
    ],
)
def test_what_cannot_be_compiled_has_its_cause_and_line(line, cause):
    with pytest.raises(TypeError, match=f"{cause}.*\n.*line {FIRST_LINE}\n"):
        simulator(line)()


def test_an_error_in_one_of_our_helpers_has_the_users_line():
    with pytest.raises(ValueError, match=f"nothing to choose from\n.*line {FIRST_LINE}\n"):
        after("row.x = random.choice(a[:i - 1])")


@pytest.mark.parametrize("engine", ENGINES)
def test_an_error_has_its_class_numbers_row_and_step_and_no_frame_of_ours(engine):
    line = "if row.index == 12 and row.clock == 2: raise Refusal(f'{{{i}}}: {y}, {x > 0}')"
    env = EpisodeStatistics(simulator(line, Refusal=Refusal)(4, 0, engine=engine, first_env=10))
    with pytest.raises(
        Refusal, match=r"^\{1\}: -2.25, True(.|\n)*environment 12, at step 2 "
    ) as caught:
        play(env, 3)
    files = [frame.filename for frame in traceback.extract_tb(caught.tb)]
    assert sys.version_info < (3, 11) or not any("/vecmarl/" in file for file in files)


def test_a_script_shows_only_its_own_lines(tmp_path):
    text = "import vecmarl\nfrom tests.rules.sandbox import simulator\n"
    text += "vecmarl.register('mine', simulator('np.zeros(3)'))\nvecmarl.make('mine')"
    told = subprocess.run([sys.executable, "-c", text], capture_output=True, text=True).stderr
    assert sys.version_info < (3, 11) or re.findall(r'File "(.*)"', told) == [
        "<string>",
        "<rule 0>",
    ]


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: vecmarl.Option([1.0, 2.0], 0, 5), r"give it shape=\(2,\)"),
        (lambda: vecmarl.Option("easy"), "must be a number"),
        (lambda: vecmarl.State(2, int, fill=np.nan), "cannot be filled with NaN"),
    ],
)
def test_a_declaration_is_refused_where_it_is_written(declare, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        declare()
