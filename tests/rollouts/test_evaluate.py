import numpy as np
import pytest
import torch

import vecmarl
from tests.helpers import assert_same
from tests.pool.scripted import Scripted
from tests.rollouts.toys import SOURCES, fragile_cartpoles
from tests.walk import Walk

SEEDS = [5, 0, 2**40, 5, 17, 3, 9]


def plain_episode(env, seed):
    env.reset_all(seeds=[seed])
    total, length, done = 0, 0, False
    while not done:
        _, reward, absorbing, info = env.step_all(None, env.sample_actions())
        total, length, done = total + reward, length + 1, absorbing | info["truncated"]
    return (
        total,
        torch.tensor([length]),
        {name: info[name].clone() for name in info if torch.is_tensor(info[name])},
    )


@pytest.mark.parametrize("source", SOURCES)
def test_any_batch_gives_the_episodes_of_a_plain_loop(source):
    with SOURCES[source](1) as env:
        returns, lengths, infos = zip(*[plain_episode(env, seed) for seed in SEEDS])
    for n_envs in (1, 3, 9):
        with SOURCES[source](n_envs) as env:
            result = vecmarl.evaluate(env, None, iter(SEEDS))
        assert_same((result.returns, result.lengths), (torch.cat(returns), torch.cat(lengths)))
        assert_same(result.metrics, {n: torch.cat([i[n] for i in infos]) for n in result.metrics})
        assert ("battle_won" in result.metrics) == (source == "battle")


def test_it_prints_means_with_standard_errors():
    env = vecmarl.make("rideshare", 16)
    result = vecmarl.evaluate(env, env.baselines()["pooling"], set(range(50)))
    lines = dict(line.split(None, 1) for line in str(result).splitlines())
    mean, error = map(float, lines["return"].split("±"))
    by_episode = result.returns.mean(1).numpy()
    assert mean == pytest.approx(by_episode.mean(), abs=0.05)
    assert error == pytest.approx(by_episode.std(ddof=1) / 50**0.5, abs=0.05)
    assert (lines["50"], lines["length"]) == ("episodes", "100") and "±" in lines["delivered"]


def test_rounding_is_not_printed_as_an_error():
    returns = torch.tensor([[20.0], [19.999998]])
    assert "±" not in str(vecmarl.rollouts.Episodes(returns, torch.ones(2), {}))


def test_a_policy_is_told_which_rows_have_just_started():
    env, seen = vecmarl.make("rideshare", 2, max_steps=3), []

    def policy(obs, info):
        seen.append(info["episode_start"].tolist())
        return env.sample_actions(), {"ignored": obs["time"]}

    vecmarl.evaluate(env, policy, range(3))
    assert np.array(seen).T.astype(int).tolist() == [[1, 0, 0, 1, 0, 0], [1, 0, 0, 0, 0, 0]]


def test_a_failed_episode_is_played_again_and_one_that_always_fails_raises():
    calls = []

    def reward(step):
        calls.append(step)
        return 1 / (len(calls) != 2)

    def make():
        return Scripted(reward=reward, terminated=lambda step: step == 3)

    with vecmarl.Pool(make, 1, 0, on_failure="truncate") as env:
        assert vecmarl.evaluate(env, None, [0, 1]).returns.tolist() == [[3], [3]]
    with fragile_cartpoles(2, chance=1) as env, pytest.raises(vecmarl.EnvError, match="seed 8"):
        vecmarl.evaluate(env, None, [8])


def test_an_endless_episode_can_be_cut_and_a_late_metric_is_zero_before():
    told = iter([{}] * 4 + [{"score": 2.5}] * 4)
    with vecmarl.Pool(lambda: Scripted(info=lambda _: next(told)), 1, 0) as env:
        result = vecmarl.evaluate(env, None, range(2), max_steps=4)
    assert result.lengths.tolist() == [4, 4] and result.metrics["score"].tolist() == [0, 2.5]


@pytest.mark.parametrize(
    ("policy", "seeds", "cause"),
    [
        (None, 100, r"range\(100\)"),
        (None, [], "number of seeds"),
        (None, range(10**12), "number of seeds"),
        (None, [0.5], "integers"),
        ("pooling", [0], "policy must be"),
    ],
)
def test_bad_arguments_are_named(policy, seeds, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        vecmarl.evaluate(Walk(2), policy, seeds)
