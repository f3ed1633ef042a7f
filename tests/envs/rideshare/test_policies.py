import random

import pytest
import torch

import vecmarl
from tests.helpers import assert_same, play
from vecmarl.envs.rideshare import policies

# Mean return per driver over the 50 fixed schedules, and its standard error.
PUBLISHED = {
    "free_range_zoo": {
        "noop": (421.8, 8.6),
        "random": (382.2, 7.3),
        "greedy": (-14.4, 5.7),
        "pooling": (60.5, 2.7),
    },
    "standard": {
        "noop": (-655.0, 6.6),
        "random": (-375.6, 6.1),
        "greedy": (-52.1, 4.6),
        "pooling": (40.0, 1.8),
    },
}


def fixed_schedule(seed):
    draw = random.Random(seed).randrange
    return [[draw(80), seed, *(draw(10) for _ in range(4)), draw(5, 21)] for _ in range(40)]


def mean_return(env, name):
    return float(sum(step[1] for step in play(env, 100, getattr(policies, name, None))[1:]).mean())


@pytest.mark.parametrize("rules", PUBLISHED)
@pytest.mark.parametrize("name", ["noop", "random", "greedy", "pooling"])
def test_returns_match_the_published_ones(rules, name):
    mean, error = PUBLISHED[rules][name]
    schedule = [row for seed in range(50) for row in fixed_schedule(seed)]
    fixed = vecmarl.make("rideshare", 50, seed=0, rules=rules, schedule=schedule)
    assert mean_return(fixed, name) == pytest.approx(mean, abs=error if name == "random" else 0.051)
    drawn = vecmarl.make("rideshare", 128, seed=0, rules=rules)
    assert mean_return(drawn, name) == pytest.approx(mean, abs=3 * error)


def test_fifo_takes_the_first_legal_task():
    legal = torch.tensor([[True, False, True, True], [True, False, False, False]])
    assert policies.fifo({}, {"action_mask": legal}).tolist() == [2, 0]


@pytest.mark.parametrize("name", policies.__all__)
def test_a_policy_plays_alike_in_both_formats_and_for_the_default_environment(name):
    policy = getattr(policies, name)
    index, pair = (vecmarl.make("rideshare", 2, 0, action_format=f) for f in ("index", "pair"))
    steps = play(index, 30, policy)[1:]
    obs, info = pair.reset()
    for expected in steps:
        obs, reward, _, info = pair.step(policy(obs, info))
        assert_same(reward, expected[1][0])
        assert not info["invalid_action"].any()
