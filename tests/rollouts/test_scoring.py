"""Scoring leaves an environment as it found it."""

import csv
import itertools
import threading

import gymnasium
import pytest
import torch

import vecmarl
from tests.helpers import assert_same, turn
from tests.pool.scripted import Scripted
from tests.rollouts.toys import SOURCES
from tests.walk import Walk
from vecmarl.rollouts import Collector
from vecmarl.wrappers import EpisodeStatistics, Flatten, FrameStack, Normalize, Recorder

IN_PROCESS = {name: SOURCES[name] for name in ("walk", "groups", "views", "battle")}
IN_PROCESS["wrapped"] = lambda n: Normalize(
    FrameStack(EpisodeStatistics(Flatten(SOURCES["views"](n))), 2), rewards=True
)
IN_PROCESS["flat views"] = lambda n: Flatten(SOURCES["views"](n))


def contents(rollout):
    ended = rollout.episodes
    return rollout.obs, rollout.info, rollout.action, rollout.reward, ended.returns, ended.metrics


@pytest.mark.parametrize("source", IN_PROCESS)
def test_training_goes_on_as_if_nothing_had_been_scored(source):
    scored, left_alone = (Collector(IN_PROCESS[source](3), 5) for _ in "ab")
    for n_seeds in (1, 3, 7, 2, 2):
        assert_same(contents(scored.collect()), contents(left_alone.collect()))
        vecmarl.evaluate(scored.env, None, range(n_seeds), max_steps=None if n_seeds > 2 else 2)
    with pytest.raises(ZeroDivisionError):
        vecmarl.evaluate(scored.env, lambda *_: 1 / 0, [0])
    assert_same(scored.env.snapshot(), left_alone.env.snapshot())


def cartpoles(seed, reseed):
    return vecmarl.Pool(lambda: gymnasium.make("CartPole-v1"), 3, 0, seed, reseed=reseed)


@pytest.mark.parametrize("reseed", [True, False])
def test_a_pools_streams_go_on_and_a_collector_starts_the_scored_rows_afresh(reseed):
    def starts(seed, scoring_seeds):
        with EpisodeStatistics(cartpoles(seed, reseed)) as env:
            collector, found = Collector(env, 2), []
            for number in range(4):
                rollout = collector.collect()
                assert rollout.info["episode_start"][0].tolist() == [True, True, number == 0]
                assert rollout.valid.all()
                found += rollout.obs[0, :2, 0, 0].tolist()
                vecmarl.evaluate(env, None, scoring_seeds)
        return found

    assert len({*starts(0, [0, 1]), *starts(1, [0, 1])}) == 16
    assert starts(0, [0, 1]) == starts(0, [8, 9])


def test_a_pool_flags_the_episodes_that_scoring_took_from_a_loop():
    with cartpoles(0, True) as env:
        first = env.reset_all()[0]
        vecmarl.evaluate(env, None, [0, 1])
        obs, reward, absorbing, info = env.step_all(None, env.sample_actions())
    assert info["failed"].tolist() == info["truncated"].tolist() == [True, True, False]
    assert reward[:, 0].tolist() == [0, 0, 1] and not absorbing.any()
    assert_same(obs[:2], first[:2])


def test_a_subclass_that_keeps_its_own_books_is_put_back_too():
    class Own(vecmarl.VectorizedEnvironment):
        def __init__(self):
            self.inner = inner = Walk(8, 0)
            super().__init__(inner.info, 8)
            self.reset_all, self.step_all = inner.reset_all, inner.step_all
            self.sample_actions = inner.sample_actions

    scored, left_alone = (Collector(Own(), 4) for _ in "ab")
    for _ in range(4):
        assert_same(contents(scored.collect()), contents(left_alone.collect()))
        vecmarl.evaluate(scored.env, None, range(8))
    scored.env.lock = threading.Lock()
    with pytest.raises(TypeError, match="define snapshot"):
        vecmarl.evaluate(scored.env, None, [0])


def test_a_seed_that_is_played_again_takes_no_further_row():
    calls = itertools.count(-1)
    reward = lambda _: 1 / next(calls)  # noqa: E731
    with vecmarl.Pool(lambda: Scripted(reward=reward), 2, 0, on_failure="truncate") as env:
        env.reset_all()
        assert len(vecmarl.evaluate(env, None, [7], max_steps=3)) == 1
        assert env.get_attr("count") == [3, 0]


def test_a_log_gives_scored_episodes_numbers_of_their_own(tmp_path):
    with Recorder(vecmarl.make("rideshare", max_steps=2), tmp_path / "log.csv") as env:
        env.reset_all()
        for _ in range(3):
            turn(env, torch.ones(1, dtype=torch.bool))
            vecmarl.evaluate(env, None, [0])
    rows = csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    steps = [row["episode"] + row["step"] for row in rows if row["agent"] == "driver_1"]
    assert steps == ["01", "11", "12", "02", "31", "32", "21", "41", "42"]
