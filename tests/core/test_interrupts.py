"""Wherever Ctrl-C lands in a step, each row has moved wholly, or not at all, or is truncated."""

import copy
import sys

import pytest
import torch
from predator_prey import PredatorPrey

import vecmarl
from tests.helpers import ROOT, assert_same, rows
from tests.pool.scripted import Scripted
from tests.walk import Walk
from vecmarl.rollouts import Collector
from vecmarl.wrappers import EpisodeStatistics, FrameStack, Wrapper


class Interrupted(Wrapper):
    error = KeyboardInterrupt

    def advance(self, obs, reward, info):
        if (error := self.error) is not None:
            self.error = None
            raise error
        return {}


def interrupt_at(call, count):
    """Whether `call` entered so many of the project's functions. It is interrupted in the last."""

    def trace(frame, event, argument):
        nonlocal count
        ours = str(ROOT / "vecmarl"), str(ROOT / "examples")
        if frame.f_code.co_filename.startswith(ours) and not (count := count - 1):
            raise KeyboardInterrupt

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


SOURCES = {
    "compiled": lambda: PredatorPrey(2, 0),
    "python": lambda: PredatorPrey(2, 0, engine="python"),
    "hooks": lambda: Walk(2, 0),
    "wrapped": lambda: FrameStack(EpisodeStatistics(PredatorPrey(2, 0)), 2),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_row_is_never_left_half_moved(source):
    env, nobody, outcomes = SOURCES[source](), [False, False], set()
    env.reset_all()
    action, start = env.sample_actions(), env.snapshot()
    whole = {"before": (copy.deepcopy(start), env.reset_all(nobody))}
    env.step_all(None, action)
    whole["after"] = env.snapshot(), env.reset_all(nobody)
    for count in range(1, 10_000, 41 if source == "python" else 1):
        env.reset_all(state=start)
        if not interrupt_at(lambda: env.step_all(None, action), count):
            break
        found = env.snapshot(), env.reset_all(nobody)
        for row in range(2):
            outcome = "after" if found[0]["clock"][row] else "before"
            outcomes.add(outcome := "truncated" if found[0]["truncated"][row] else outcome)
            if outcome in whole:
                assert_same(rows(found, row), rows(whole[outcome], row))
    assert ("truncated" in outcomes) == (source != "compiled") and "before" in outcomes


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
@pytest.mark.parametrize("make", [lambda: Walk(2, 0), lambda: vecmarl.Pool(Scripted, 2, 0)])
def test_a_wrapper_that_misses_a_step_ends_those_episodes_and_a_collector_goes_on(make, error):
    with EpisodeStatistics(Interrupted(make())) as env:
        env.env.error = error
        env.reset_all()
        with pytest.raises(error):
            env.step_all([True, False], env.sample_actions())
        info = env.step_all(None, env.sample_actions())[3]
        assert info["truncated"].tolist() == [True, False]
        assert info["episode_length"].tolist() == [0, 1]
        starts = Collector(env, 1).collect().info["episode_start"]
    assert torch.equal(starts[0], info["truncated"])
