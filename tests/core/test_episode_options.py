"""Options that grade a simulator's episodes."""

import pytest
import torch

import vecmarl
from tests.helpers import assert_same, play
from tests.rules.sandbox import ENGINES, simulator
from vecmarl import Option

OPTIONS = {"level": Option(1, 0, 9), "speeds": Option([1.0, 2.0], 0, [5, 50], shape=2)}
Graded = simulator("row.reward[:] = row.level * row.speeds", OPTIONS)
Graded.mdp = lambda self, config: {"horizon": 2}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_row_holds_its_options_and_shows_them(engine):
    env = Graded(3, 0, engine=engine, level=2)
    env.reset_all()
    _, info = env.reset_all([False, True, False], options={"speeds": [3, 40]})
    assert (info["level"].tolist(), info["speeds"].tolist()) == ([2] * 3, [[1, 2], [3, 40], [1, 2]])
    assert env.step_all(None, env.sample_actions())[1].tolist() == [[2, 4], [6, 80], [2, 4]]
    assert_same(Graded(3).reset_all(state=env.snapshot())[1]["speeds"], info["speeds"])
    assert_same(play(Graded(3, 0, **env.config), 1), play(Graded(3, 0, level=2), 1))


def test_a_return_can_be_plotted_against_its_difficulty():
    env = Graded(4, 0, speeds=1)
    env.reset_all(options={"level": [0, 1, 2, 3]})
    episodes = vecmarl.evaluate(env, None, range(8))
    assert torch.equal(episodes.returns[:, 0], 2.0 * episodes.metrics["level"])
    assert set(episodes.metrics["level"].tolist()) == {0, 1, 2, 3}


def test_a_picture_finds_an_option_under_the_name_that_rules_use():
    fields = {"wanted": Option(7, 0, 9, key="level"), "level": vecmarl.State((), int, fill=3)}
    _, row = simulator("pass", fields)(engine="python").inspect_row()
    assert (row.wanted, row.level) == (7, 3)


def test_they_keep_the_six_rules():
    vecmarl.check_env(lambda **given: Graded(**given, speeds=[2, 3]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"speeds": [6, 1]}, "must be in .* got 6"),
        ({"speeds": [1, 1, 1]}, r"shape \(2,\)"),
        ({"level": 0.5}, "takes integers"),
        ({"levle": 1}, "did you mean 'level'"),
    ],
)
def test_a_bad_one_is_refused_by_make_and_by_a_reset(options, cause):
    for call in (lambda: Graded(3, **options), lambda: Graded(3).reset_all(options=options)):
        with pytest.raises((TypeError, ValueError), match=cause):
            call()


def test_a_default_may_be_a_flag_or_nan():
    env = simulator("pass", {"is_hard": Option(False), "wind": Option(float("nan"), 0, 1)})(2)
    env.reset_all(options={"is_hard": [True, False]})
    _, info = env.reset_all(state=env.snapshot())
    assert info["is_hard"].tolist() == [1, 0] and info["wind"].isnan().all()
