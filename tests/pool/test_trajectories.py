import functools
import random

import numpy as np
import pytest
import torch

import vecmarl
from tests.helpers import ROOT, assert_same, play
from tests.pool import toys
from tests.pool.support import counters, counts, interpreter, step


@pytest.mark.parametrize(
    "factory",
    [toys.cartpole, toys.adversary, toys.pixels, toys.Dice, toys.Echo, toys.relay],
    ids=lambda factory: factory.__name__,
)
@pytest.mark.slow
def test_check_env(factory):
    vecmarl.check_env(functools.partial(vecmarl.Pool, factory, n_workers=1), max_steps=60)


@pytest.mark.parametrize("factory", [toys.cartpole, toys.adversary, toys.pixels, toys.Dice])
def test_trajectories_do_not_depend_on_the_workers(factory):
    with vecmarl.Pool(factory, 3, 1, seed=4) as one, vecmarl.Pool(factory, 3, 3, seed=4) as three:
        assert_same(play(one, 25), play(three, 25))


@pytest.mark.parametrize("factory", [toys.cartpole, toys.pixels])
def test_gymnasium_equals_direct_stepping(factory):
    direct = factory()
    with vecmarl.Pool(factory, 2, 1) as pool:
        assert pool.info.horizon == 500
        assert pool.info.observation_space == direct.observation_space
        obs, _ = pool.reset_all(seeds=[3, 11])
        assert np.array_equal(obs[1, 0], direct.reset(seed=11)[0])
        ended = False
        while not ended:
            action = pool.sample_actions()
            obs, reward, absorbing, _ = pool.step_all(None, action)
            expected, pay, ended, _, _ = direct.step(int(action[1]))
            assert np.array_equal(obs[1, 0], expected)
            assert (reward[1, 0], absorbing[1]) == (pay, ended)


def test_pettingzoo_equals_direct_stepping():
    direct = toys.adversary()
    with vecmarl.Pool(toys.adversary, 2, 1) as pool:
        groups = pool.info.groups
        assert groups == {"adversary": ["adversary_0"], "agent": ["agent_0", "agent_1"]}
        pool.reset_all(seeds=[3, 11])
        direct.reset(seed=11)
        places = {a: (g, place) for g, team in groups.items() for place, a in enumerate(team)}
        for _ in range(pool.info.horizon):
            action = pool.sample_actions()
            obs, reward, absorbing, info = pool.step_all(None, action)
            seen, pay, *_ = direct.step({a: int(action[g][1, p]) for a, (g, p) in places.items()})
            assert all(np.array_equal(obs[g][1, p], seen[a]) for a, (g, p) in places.items())
            assert reward[1].tolist() == [np.float32(pay[agent]) for agent in pool.info.agents]
            assert np.array_equal(info["global_state"][1], direct.state())
        assert info["truncated"].all() and not absorbing.any() and not direct.agents


@pytest.mark.parametrize("late", [False, True])
def test_each_environment_has_the_global_generators_to_itself(late):
    with vecmarl.Pool(toys.Dice, 3, 1, env_kwargs={"late": late}) as pool:
        seen = [pool.reset_all(seeds=[5, 6, 7])[0], *(step(pool)[0] for _ in range(6))]
    for env, seed in enumerate([5, 6, 7]):
        np.random.seed(seed)
        random.seed(seed)
        for obs in seen[2 * late :]:
            assert obs[env, 0].tolist() == toys.global_draws()


def test_copies_play_different_episodes_and_a_seed_repeats():
    with vecmarl.Pool(toys.Dice, 4, 2) as pool:
        starts = [pool.reset_all()[0]]
        for _ in range(2):
            pool.seed(0)
            starts.append(pool.reset_all()[0])
    assert all(len(start[:, 0, 0].unique()) == 4 for start in starts)
    assert torch.equal(starts[1], starts[2]) and not torch.equal(starts[0], starts[1])


def test_one_finished_environment_resets_alone_and_no_action_is_swallowed():
    with counters({"length": 3}, {"length": 7}, n_workers=1) as pool:
        pool.reset_all()
        returns, finished, sent = torch.zeros(2), [[], []], []
        for _ in range(21):
            sent.append(pool.sample_actions())
            obs, reward, absorbing, _ = pool.step_all(None, sent[-1])
            returns += reward[:, 0]
            for env in absorbing.nonzero()[:, 0].tolist():
                finished[env].append((returns[env].item(), obs[env, 0, 0].item()))
            returns[absorbing] = 0
            pool.reset_all(absorbing)
        assert finished == [[(3, 3)] * 7, [(7, 7)] * 3]
        assert pool.call("actions") == torch.cat(sent, 1).tolist()


def test_subsets_step_and_reset():
    with counters({}, {}) as pool:
        pool.reset_all([False, True])
        assert counts(step(pool, [False, True])) == [0, 1]
        assert counts(step(pool, [False, False])) == [0, 1]
        with pytest.raises(RuntimeError, match="environment 0 was never reset"):
            step(pool)
        pool.reset_all()
        for _ in range(4):
            step(pool)
        assert counts(pool.reset_all([True, False])) == [0, 4]
        assert counts(step(pool)) == [1, 5]
        with pytest.raises(ValueError, match="shape"):
            pool.step_all(None, [[0]])
        result = pool.step_all([True, False], [[2], [99]])
        assert counts(result) == [2, 5] and result[1].tolist() == [[1], [0]]
        assert 99 not in pool.call("actions")[1]


def test_nested_spaces_and_numeric_info():
    with vecmarl.Pool(toys.Echo, 2, 1, seed=0) as pool:
        assert pool.info.action_space == toys.Echo.action_space
        assert pool.reset_all()[1]["speed"].tolist() == [1, 1]
        step_once = pool.sample_actions()
        pool.step_all([True, False], step_once)
        obs, _, _, info = pool.step_all(None, {**step_once, "move": torch.full((2, 1, 2), 7.0)})
        assert obs["move"].unique().tolist() == [1]
        assert all(torch.equal(a.long(), b) for a, b in zip(obs["parts"], step_once["parts"]))
        assert info["speed"].tolist() == [0.5, 0.5] and info["pair"].tolist() == [[1, 2]] * 2
        assert info["lap"]["done"].tolist() == [True, False]
        assert "name" not in info and not info["truncated"].any()
        assert pool.step_all(None, step_once)[3]["lap"]["done"].tolist() == [False, True]


def test_agents_that_differ_leave_and_join():
    with vecmarl.Pool(toys.relay, 1) as pool:
        obs, info = pool.reset_all()
        assert (obs["runner"].shape, obs["coach"].shape) == ((1, 2, 3), (1, 1, 5))
        assert info["agent_mask"].tolist() == [[True, False, True]]
        assert info["action_mask"]["coach"].tolist() == [[[False, True, True]]]
        results = [pool.step_all(None, {"runner": [[0, 2]], "coach": [[2]]}) for _ in range(4)]
        log = pool.call("log")[0]

    def column(name):
        return [info[name][0].int().tolist() for *_, info in results]

    assert log == [{"runner_0": 1, "coach": 2}, {"coach": 2}] + [{"coach": 2, "runner_1": 2}] * 2
    assert [r[1][0].tolist() for r in results] == [[1, 0, -1], [0, 0, -1], [0, 1, -1], [0, 1, -1]]
    assert column("agent_mask") == [[0, 0, 1]] + [[0, 1, 1]] * 3
    assert column("invalid_action") == column("agent_absorbing") == [[1, 0, 0]] + [[0, 0, 0]] * 3
    assert column("agent_truncated") == [[0, 0, 0]] * 3 + [[0, 1, 1]]
    assert column("truncated") == [0, 0, 0, 1] and column("lap")[-1] == [0, 4, 4]
    assert results[-1][0]["runner"][0, :, 0].tolist() == [1, 4]


def test_mushroom_environments_and_initial_states():
    from mushroom_rl.environments import CarOnHill

    direct = CarOnHill(horizon=3)
    with vecmarl.Pool(CarOnHill, 2, 1, env_kwargs={"horizon": 3}) as pool:
        assert (pool.info.horizon, pool.info.gamma) == (3, direct.info.gamma)
        states = np.array([[0.1, 0.5], [-0.2, 0.0]])
        assert np.array_equal(pool.reset_all(state=states)[0][:, 0], states)
        direct.reset(states[1].copy())
        for _ in range(3):
            obs, _, absorbing, info = pool.step_all(None, [[1], [1]])
            assert np.array_equal(obs[1, 0], direct.step(np.array([1]))[0])
        assert info["truncated"].all() and not absorbing.any()
        with pytest.raises(ValueError, match="unknown option"):
            pool.reset_all(options={"wind": 1})


def test_options_hold_and_state_is_refused():
    with counters({}, {}, n_workers=1) as pool:
        pool.reset_all(options={"level": torch.tensor([1, 2]), "map": "cave"})
        pool.reset_all([False, True], options={"level": 5})
        with pytest.raises(ValueError, match="MushroomRL"):
            pool.reset_all(state=np.zeros((2, 3)), options={"level": 9})
        pool.reset_all()
        assert pool.call("options") == [{"level": 1, "map": "cave"}, {"level": 5, "map": "cave"}]
        with pytest.raises(NotImplementedError):
            pool.snapshot()


def test_call_and_render():
    with vecmarl.Pool(toys.pixels, 2, 1, seed=0) as pool:
        obs, _ = pool.reset_all()
        assert np.array_equal(pool.render_all([False, True], record=True), obs[1:, 0])
        assert pool.call("gravity", env_mask=[True, False]) == [9.8]
        with pytest.raises(vecmarl.EnvError, match="no_such"):
            pool.call("no_such")
        assert not step(pool)[3]["failed"].any()


def test_a_slow_environment_holds_nobody_up(tmp_path):
    with counters({"length": 3}, {"gate": tmp_path / "gate"}) as pool:
        pool.reset_all()
        with pytest.raises(RuntimeError, match="send before recv"):
            pool.recv()
        pool.send([False, True], [[0], [0]])
        for count, pay in [(1, 1), (2, 1), (3, 1), (3, 0)]:
            pool.send([True, False], [[0], [0]])
            ready, obs, reward, _, _ = pool.recv()
            assert ready.tolist() == [True, False] and reward.tolist() == [[pay], [0]]
            assert counts([obs]) == [count, 0]
        for refused in (pool.reset_all, lambda: step(pool), lambda: pool.call("count")):
            with pytest.raises(RuntimeError, match="environment 1 has a step under way"):
                refused()
        assert not pool.recv(0)[0].any()
        (tmp_path / "gate").touch()
        assert counts(pool.reset_all([True, False])) == [0, 0]
        ready, obs, reward, _, _ = pool.recv(2)
        assert ready.tolist() == [False, True] and reward.tolist() == [[0], [1]]
        assert counts([obs]) == [0, 1]


def test_many_sends_cannot_clog_the_channel():
    with vecmarl.Pool(toys.Counter, 1500, 1) as pool:
        pool.reset_all()
        action = pool.sample_actions()
        for mask in torch.eye(1500, dtype=torch.bool):
            pool.send(mask, action)
        assert counts(pool.recv(1500)[1:]) == [1] * 1500


def test_views_and_other_devices():
    with counters({}, copy=False) as pool:
        obs, _ = pool.reset_all()
        step(pool)
        assert counts([obs]) == [1]
    with counters({}, device="meta") as pool:
        assert pool.reset_all()[0].is_meta and pool.sample_actions().is_meta


def test_workers_under_an_interpreter_with_another_numpy(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("PYTHONPATH", str(np.__path__[0]).removesuffix("numpy"))
    options = {"seed": 0, "env_kwargs": {"scale": np.arange(3)}}
    name = "tests.pool.toys:Inspector"
    with vecmarl.Pool(name, 2, 1, python=interpreter("numpy1"), **options) as pool:
        version, visible = pool.call("surroundings")[0]
        assert version.startswith("1.") and visible == []
        assert pool.call("scale")[1].tolist() == [0, 1, 2]
        with pytest.raises(vecmarl.EnvError, match="Box cannot pass"):
            pool.call("observation_space")
        with vecmarl.Pool(name, 2, 1, **options) as native:
            assert_same(play(pool, 30), play(native, 30))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"env_fn": 3}, TypeError, "callable"),
        ({"env_fn": "toys"}, ValueError, "module:callable"),
        ({"env_fn": [toys.Dice]}, ValueError, "lists 1 factories"),
        ({"env_fn": [toys.Dice, toys.Counter]}, ValueError, "0 and 1 differ in observation"),
        ({"env_fn": dict}, vecmarl.EnvError, "must return one Gymnasium"),
        ({"n_envs": 10**9}, ValueError, "n_envs"),
        ({"n_workers": -1}, ValueError, "n_workers"),
        ({"timeout": 0}, ValueError, "timeout"),
        ({"on_failure": "truncated"}, ValueError, "did you mean 'truncate'"),
        ({"python": "/no/python"}, FileNotFoundError, "/no/python"),
        ({"python": "sh"}, TypeError, "module:callable"),
        ({"python": "false", "env_fn": "a:b"}, vecmarl.EnvError, "exit code 1 while starting"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        vecmarl.Pool(**{"env_fn": toys.Dice, "n_envs": 2, **arguments})


@pytest.mark.parametrize("n_workers", [0, 1])
def test_each_environment_has_torchs_generator_to_itself(n_workers):
    before = torch.get_rng_state()
    with vecmarl.Pool(toys.TorchDice, 2, n_workers) as pool:
        seen = [pool.reset_all(seeds=[5, 6])[0], *(step(pool)[0] for _ in range(3))]
    assert torch.equal(torch.get_rng_state(), before)
    for env, seed in enumerate([5, 6]):
        own = torch.Generator().manual_seed(seed)
        assert all(torch.equal(obs[env, 0].float(), torch.rand(4, generator=own)) for obs in seen)
