"""Both engines against plain Python numbers, on rules that nobody has thought of."""

import re
from collections import Counter

import pytest

from tests.rules import generator
from tests.rules.trial import trial
from vecmarl.core.kernels import formulas
from vecmarl.core.kernels.compiler import mathematics


@pytest.mark.parametrize(
    "seeds",
    [range(25), pytest.param(range(25, 400), marks=pytest.mark.slow)],
    ids=str,
)
def test_a_compiled_rule_gives_what_python_gives_or_raises(seeds):
    verdicts = sum(map(trial, seeds), Counter())
    assert verdicts["the same numbers"] > 0.4 * verdicts.total() > 0


def test_the_rules_call_every_function_of_numbers_that_the_compiler_has():
    text = "".join(generator.Writer(seed).rule().rule for seed in range(3000))
    names = {function.__name__ for function in (*mathematics.PYTHONS, *mathematics.NUMPYS)}
    assert names - set(re.findall(r"(\w+)\(", text)) == set()


def test_a_wrong_compiler_is_caught(monkeypatch, tmp_path):
    monkeypatch.setattr(formulas, "count_of", lambda start, stop, step: (stop - start) // step)
    monkeypatch.setattr("vecmarl.core.kernels.cpu._loops", {})
    monkeypatch.setattr("vecmarl.core.kernels.compiler.source.OWN_SOURCE", "wrong")
    monkeypatch.setattr("vecmarl.core.kernels.cache._folders", lambda: [tmp_path])
    with pytest.raises(AssertionError, match="compiled, Python"):
        for seed in range(50):
            trial(seed)
