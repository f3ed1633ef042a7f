"""The two tables of docs/rules.md."""

import re

import pytest

from tests.helpers import ROOT
from tests.rules.sandbox import FIRST_LINE, simulator, stepped

WORKS, REFUSED = re.findall(
    r"^\|---\|---\|\n((?:\|.*\n)+)", (ROOT / "docs" / "rules.md").read_text(), re.MULTILINE
)


def examples(table, column):
    return [re.findall(r"`(.*?)`", line.split(" | ")[column]) for line in table.splitlines()]


def shown(example):
    """Statements that leave a trace of it in the state."""
    if example in ("if", "for", "while"):
        return (
            "while i < 5:\n    for k in range(i):\n        if k: row.out[0] += k\n    i += 1\ni = 1"
        )
    if example.startswith("raise"):
        return f"if i > 99: {example}"
    try:
        compile(example, "", "eval")
    except SyntaxError:
        return f"{example}\nrow.out[1] += x + y"
    return f"value = {example}\nif value is not None: row.out[2] = row.out[2] / 2 + np.sum(value)"


def topic(examples):
    return simulator("\n".join(map(shown, examples)))


@pytest.mark.parametrize("examples", examples(WORKS, 1), ids=lambda examples: examples[0])
def test_what_works_gives_the_same_on_both_engines(examples):
    compiled, plain = (stepped(topic(examples), engine=engine) for engine in ("fused", "python"))
    assert compiled.pop("out") == pytest.approx(plain.pop("out"), rel=1e-14)
    assert compiled == plain
    assert stepped(topic(examples)) != stepped(simulator("pass"))


@pytest.mark.slow
def test_what_works_is_assembled_for_cuda(monkeypatch, tmp_path):
    stand_in = pytest.importorskip("tests.cuda.stand_in")
    if stand_in.has_real_driver():
        pytest.skip("`make gpu` tests a real card")
    everything = topic([example for row in examples(WORKS, 1) for example in row])
    expected = stepped(everything)
    assert stepped(stand_in.install(monkeypatch, tmp_path).hosting(everything)) == expected


@pytest.mark.parametrize("example", [example for row in examples(REFUSED, 0) for example in row])
def test_what_does_not_work_is_refused_with_its_line_and_advice(example):
    with pytest.raises(TypeError, match=f"line {FIRST_LINE}\n    {re.escape(example)}$") as caught:
        simulator(example)()
    advice = (
        "to count|Scratch|loop|Unpack|\\.all\\(\\)|`not`|own `random`|only be read|engine='python'"
    )
    caught.match(advice)
