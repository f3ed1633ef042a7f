"""Scoring leaves an environment as it found it."""

import csv

import gymnasium
import pytest
import torch

import vecmarl
from tests.helpers import assert_same, turn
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
        env.reset_all()
        vecmarl.evaluate(env, None, [0, 1])
        _, reward, absorbing, info = env.step_all(None, env.sample_actions())
    assert info["failed"].tolist() == info["truncated"].tolist() == [True, True, False]
    assert reward[:, 0].tolist() == [0, 0, 1] and not absorbing.any()


def test_a_subclass_that_keeps_its_own_books_does_not_repeat_its_episodes():
    class Own(vecmarl.VectorizedEnvironment):
        def __init__(self):
            self.inner = Walk(8, 0)
            super().__init__(self.inner.info, 8, seed=0)
            self.reset_all, self.step_all = self.inner.reset_all, self.inner.step_all
            self.seed, self.sample_actions = self.inner.seed, self.inner.sample_actions

    collector, seen = Collector(Own(), 2), set()
    for _ in range(4):
        rollout = collector.collect()
        assert rollout.info["episode_start"][0].all()
        seen.add(tuple(rollout.obs.flatten().tolist()))
        vecmarl.evaluate(collector.env, None, range(8))
    assert len(seen) == 4


def test_a_log_gives_scored_episodes_numbers_of_their_own(tmp_path):
    with Recorder(vecmarl.make("rideshare", max_steps=2), tmp_path / "log.csv") as env:
        env.reset_all()
        for _ in range(3):
            turn(env, torch.ones(1, dtype=torch.bool))
            vecmarl.evaluate(env, None, [0])
    rows = csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    steps = [row["episode"] + row["step"] for row in rows if row["agent"] == "driver_1"]
    assert steps == ["01", "11", "12", "02", "31", "32", "21", "41", "42"]
