import numpy as np
import pytest
import torch
from gymnasium import spaces
from predator_prey import PredatorPrey

import vecmarl
from tests.helpers import assert_same
from tests.pool.scripted import Scripted
from tests.rollouts.toys import SOURCES, Mission, fragile_cartpoles
from tests.walk import Walk
from vecmarl.rollouts import Collector
from vecmarl.wrappers import Wrapper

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


def printed(episodes):
    return {line.split()[0]: line.split()[1] for line in str(episodes).splitlines()}


def test_each_group_has_a_line_without_the_agents_that_never_acted():
    class Table(Walk):
        def __init__(self, n_envs):
            agents, space = ["cat", "mouse", "empty seat"], spaces.Discrete(2)
            groups = {"cats": agents[:1], "mice": agents[1:]}
            info = vecmarl.MDPInfo(space, space, horizon=2, agents=agents, groups=groups)
            vecmarl.VectorizedEnvironment.__init__(self, info, n_envs)

        def _reset(self, episode):
            return {"chips": torch.zeros(self.number, 3)}

        def _step(self, state, action, episode):
            paid = torch.tensor([1.0, -1, 0]).expand(self.number, 3)
            return {"chips": state["chips"] + 2 * paid}, paid, episode.clock < 0

        def _observe(self, state, episode):
            turn = episode.clock[:, None] == torch.arange(3)
            return turn.long(), {"agent_mask": turn, **state}

    result = vecmarl.evaluate(Table(2), None, range(3))
    expected = {"return/cats": "2", "return/mice": "-2", "chips/cats": "4", "chips/mice": "-4"}
    assert printed(result) == {"3": "episodes", "length": "2", **expected}
    assert result.acted.tolist() == [[True, True, False]] * 3


def test_a_tasks_own_failed_is_a_metric_and_drops_nothing():
    rollout = Collector(Mission(50, 0), 2).collect()
    assert rollout.valid.all() and len(rollout.episodes) == 100
    for result in (rollout.episodes, vecmarl.evaluate(Mission(4), None, range(50))):
        assert torch.equal(result.metrics["failed"], result.returns[:, 0] == -10)
        assert float(printed(result)["return"]) < 0 and 0.4 < float(printed(result)["failed"]) < 0.8


@pytest.mark.parametrize("name", ["truncated", "episode_start"])
def test_a_name_that_we_would_write_over_is_refused_or_kept_apart(name):
    class Hooks(Walk):
        def _observe(self, state, episode):
            return state["cell"][..., None], {name: episode.clock > 3}

    class Declared(PredatorPrey):
        def fields(self, config):
            return {**super().fields(config), "own": vecmarl.Metric((), bool, key=name)}

    for make in (Hooks, Declared, lambda n: Wrapper(Walk(n), {name: vecmarl.Metric()})):
        with pytest.raises(ValueError, match=name):
            make(1).reset_all()
    told = {name: 1, "final_obs": 2, "failed": True}
    with vecmarl.Pool(lambda: Scripted(info=told), 1, 0) as pool:
        assert Collector(pool, 2).collect().valid.all() and pool.unbatched[0]["info"] == told


def test_two_fields_of_one_key_are_refused():
    class Twice(PredatorPrey):
        def fields(self, config):
            return {**super().fields(config), "more": vecmarl.Metric(2, bool, key="caught")}

    with pytest.raises(ValueError, match="two fields have the key 'caught'"):
        Twice()
