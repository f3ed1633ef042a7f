"""`benchmarks/learning.py`, on a budget that teaches nothing."""

import importlib
import json

import psutil
import pytest

from tests.helpers import ROOT


@pytest.fixture
def learning(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("learning")


def test_the_interval_over_seeds_is_students(learning):
    scores = [learning.Score(mean, 9.0) for mean in (1.0, 2.0, 3.0)]
    assert learning.over_seeds(scores) == pytest.approx((2, 4.303 / 3**0.5), 1e-3)
    assert learning.over_seeds(scores[:1]) == (1, 9)


def test_a_failed_job_is_named_and_ends_the_others(learning, tmp_path):
    before = psutil.Process().children()
    codes = {"long": "import time; time.sleep(500)", "bad": "1 / 0"}
    with pytest.raises(SystemExit, match="(?s)bad ends with:.*ZeroDivisionError"):
        learning.execute({tmp_path / name: ["-c", code] for name, code in codes.items()}, 2)
    assert set(psutil.Process().children()) <= set(before)


@pytest.mark.slow
def test_it_does_only_what_is_missing_and_prints_the_same(learning, tmp_path, monkeypatch, capsys):
    recipe = learning.Recipe("mappo", "--steps 2e4 --evaluations 2 --episodes 50", n_seeds=2)
    task = learning.TASKS["simple_spread"]._replace(recipes=[recipe])
    monkeypatch.setitem(learning.TASKS, "simple_spread", task)
    monkeypatch.setattr(learning, "PAPERS", [task])

    def started_and_scores():
        learning.main(["simple_spread", "--out", str(tmp_path)])
        lines = capsys.readouterr().out.splitlines()
        started = sum(line.startswith("Started") for line in lines)
        return started, [line for line in lines if line.startswith("| `")]

    started, rows = started_and_scores()
    assert started == 3 and len(rows) == 2 and (tmp_path / "curves-papers.png").exists()
    paths = [tmp_path / "simple_spread" / f"mappo-{seed}" / "result.json" for seed in range(2)]
    mean = sum(json.loads(path.read_text())["return"] for path in paths) / 2
    assert f"| MAPPO, 2 seeds | {mean:.1f} ± " in rows[0]
    paths[1].unlink()
    assert started_and_scores() == (1, rows)
    task.recipes[0] = recipe._replace(flags=recipe.flags.replace("2e4", "1e4"), n_seeds=1)
    started, fewer = started_and_scores()
    assert started == 2 and "0.01M" in fewer[0] and (paths[0].parent / "earlier-1").exists()
