"""`to_smac`, and with `VECMARL_EPYMARL` set to a checkout, the real EPyMARL."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from epymarl_runner import Gymma, options_of, standard_task
from gymnasium.wrappers import TimeLimit

import vecmarl
from tests.adapters.sources import cartpoles
from tests.helpers import ROOT
from tests.pool.scripted import Scripted
from tests.rollouts.toys import Mission
from vecmarl.adapters.smac import to_smac
from vecmarl.wrappers import Flatten


def play_as_smacs_readme(env, choose):
    """Each step's `(obs, state, actions, reward, info)`."""
    env_info, steps, terminated = env.get_env_info(), [], False
    env.reset()
    while not terminated:
        obs, state, actions = env.get_obs(), env.get_state(), []
        assert np.shape(obs) == (env_info["n_agents"], env_info["obs_shape"])
        assert state.shape == (env_info["state_shape"],)
        for agent in range(env_info["n_agents"]):
            available = env.get_avail_agent_actions(agent)
            assert len(available) == env_info["n_actions"]
            actions.append(choose(np.nonzero(available)[0]))
        reward, terminated, info = env.step(actions)
        steps.append((obs, state, actions, reward, info))
    return steps


def test_the_loop_of_smacs_readme_plays_the_default_environment():
    batch, twin = (vecmarl.make("battle", 3, 0, map_name="8m", copy=False) for _ in "ab")
    for each in (batch, twin):
        each.set_default_env(1)
    env = to_smac(batch)
    for _ in range(3):
        obs, info = twin.reset()
        for seen, state, actions, paid, told in play_as_smacs_readme(
            env, np.random.default_rng(0).choice
        ):
            assert np.array_equal(seen, obs) and np.array_equal(state, info["global_state"])
            obs, reward, absorbing, info = twin.step(actions)
            assert paid == pytest.approx(float(reward[0])) and not info["invalid_action"].any()
            assert told == {n: info[n] for n in ("battle_won", "dead_allies", "dead_enemies")}
        assert absorbing
    assert env.get_stats()["battles_game"] == 3 and env.get_stats()["win_rate"] == 0
    assert batch.snapshot()["episode"].tolist() == [-1, 2, -1]


def test_wins_and_time_limits_are_told_as_smac_tells_them():
    env = to_smac(vecmarl.make("battle", seed=0, allies={"marine": 9}, enemies={"marine": 1}))
    steps = play_as_smacs_readme(env, lambda legal: 4 if legal[-1] == 5 else legal[-1])
    assert steps[-1][4]["battle_won"] is True and env.get_stats()["battles_won"] == 1
    env = to_smac(Flatten(vecmarl.make("rideshare", max_steps=3)))
    steps = play_as_smacs_readme(env, min)
    assert [info.get("episode_limit") for *_, info in steps] == [None, None, True]
    assert env.get_env_info()["episode_limit"] == 3 and env.get_stats()["timeouts"] == 1


def test_a_pool_without_masks_or_a_state_serves_too():
    env = to_smac(cartpoles(1, limit=5))
    steps = play_as_smacs_readme(env, max)
    assert np.array_equal(steps[2][0][0], steps[2][1]) and env.get_avail_actions() == [[1, 1]]
    assert np.array_equal(env.get_obs_agent(0), env.get_state())
    assert (env.get_obs_size(), env.get_total_actions()) == (4, 2)
    env.close()


def test_what_it_cannot_take_is_named():
    for name, cause in [("rideshare", "Flatten"), ("urban_uav", "one number")]:
        with pytest.raises(ValueError, match=cause):
            to_smac(vecmarl.make(name))
    env = to_smac(vecmarl.make("battle"))
    with pytest.raises(RuntimeError, match="reset first"):
        env.get_obs()
    with pytest.raises(ValueError, match=r"actions must have shape \(5,\)"):
        env.step([1, 1])
    env.reset()
    with pytest.raises(ValueError, match="agent 4 cannot take action 6"):
        env.step([1, 1, 1, 1, 6])
    pool = vecmarl.Pool(lambda: TimeLimit(Scripted(info={"episode_limit": 9}), 5), 1, 0)
    with pool, pytest.raises(ValueError, match="rename that metric"):
        play_as_smacs_readme(to_smac(pool), min)


def test_env_args_become_the_environments_options():
    given = {"map_name": "8m", "difficulty": 7, "time_limit": 40, "options": {"frame_size": 128}}
    assert options_of("battle", given | {"reward_sparse": True, "reward_scale": False}) == {
        "map_name": "8m",
        "episode_limit": 40,
        "reward": "sparse",
        "continuing_episode": False,
        "frame_size": 128,
    }
    real = {"map_name": "8m", "step_mul": 4, "state_last_action": False}
    assert options_of("smac", real | {"seed": 3}) == real


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("battle", {"step_mul": 4}, "step_mul=4: set it to 8"),
        ("battle", {"reward_scale": False}, "reward_scale=False"),
        ("battle", {"reward_spares": True}, "reward_spares means nothing"),
        ("battle", {"options": {"continuing_episode": True}}, "options.continuing_episode"),
        ("rideshare", {"reward_sparse": True}, "reward_sparse=True"),
    ],
)
def test_env_args_that_would_take_no_effect_are_refused(name, given, message):
    with pytest.raises(ValueError, match=message):
        options_of(name, {"map_name": "3m", **given})


@pytest.fixture
def epymarl(tmp_path):
    """A copy, since it writes its results beside its source, and an interpreter that runs it."""
    if "VECMARL_EPYMARL" not in os.environ:
        pytest.skip("VECMARL_EPYMARL names no checkout")
    shutil.copytree(Path(os.environ["VECMARL_EPYMARL"], "src"), tmp_path / "src")
    return os.environ.get("VECMARL_EPYMARL_PYTHON", sys.executable)


def test_the_runner_fills_a_batch_as_epymarls_own_does(epymarl, tmp_path):
    command = [epymarl, "-m", "tests.adapters.epymarl_batches", tmp_path]
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "examples")}
    assert "equal" in subprocess.check_output(command, cwd=ROOT, env=variables, text=True)


@pytest.fixture
def qmix(epymarl, tmp_path):
    """Runs the manual's command with more settings, and gives what it wrote to stderr."""

    def run(*settings, config="sc2"):
        command = [epymarl, ROOT / "examples" / "epymarl_runner.py", tmp_path, "--config=qmix"]
        command += [f"--env-config={config}", "with", "batch_size_run=8", "seed=0", *settings]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr

    return run


def recorded(folder, name):
    (path,) = folder.glob(f"results/sacred/qmix/*/*/{name}.json")
    return json.loads(path.read_text())


def test_epymarl_trains_qmix_on_a_whole_batch(qmix, tmp_path):
    settings = ["t_max=200000", "test_interval=25000", "lr=0.002", "standardise_rewards=False"]
    assert "Completed" in qmix(*settings, "target_update_interval_or_tau=100")
    logged = {name: each["values"] for name, each in recorded(tmp_path, "metrics").items()}
    assert logged["test_return_mean"][-1] > 3 * logged["return_mean"][0]
    assert {"test_battle_won_mean", "ep_length_mean", "epsilon", "loss"} <= logged.keys()
    assert recorded(tmp_path, "config")["env_args"]["name"] == "battle"
    assert recorded(tmp_path, "run")["experiment"]["mainfile"] == "main.py"


@pytest.mark.parametrize(("config", "name"), [("sc2v2", "terran_5_vs_5"), ("smaclite", "2s3z")])
def test_epymarls_other_games_are_played_to_their_time_limit(qmix, tmp_path, config, name):
    qmix(f"env_args.map_name={name}", "env_args.time_limit=3", "t_max=10", config=config)
    assert recorded(tmp_path, "metrics")["ep_length_mean"]["values"] == [3]


def test_epymarl_takes_another_environment_and_sums_or_averages_its_rewards(qmix, tmp_path):
    returns = []
    for how in ("sum", "mean"):
        settings = ["env_args.name=rideshare", 'env_args.options={"max_steps":7}', "t_max=10"]
        qmix(*settings, f"reward_scalarisation={how}")
        logged = recorded(tmp_path, "metrics")
        assert logged["ep_length_mean"]["values"] == [7]
        returns += logged["return_mean"]["values"]
        shutil.rmtree(tmp_path / "results")
    assert returns[0] == pytest.approx(4 * returns[1], rel=1e-5) and returns[0]


def test_epymarl_loads_a_users_simulator(qmix, tmp_path):
    name = f"env_args.name={ROOT / 'examples' / 'predator_prey.py'}"
    qmix(name, 'env_args.options={"max_steps":7}', "t_max=10")
    assert recorded(tmp_path, "metrics")["ep_length_mean"]["values"] == [7]


@pytest.mark.parametrize(
    ("key", "length"),
    [
        ("lbforaging:Foraging-15x15-2p-4f-coop-v3", 50),
        ("rware:rware-tiny-2ag-v2", 60),
        ("pz-mpe-simple-speaker-listener-v4", 25),
    ],
)
def test_epymarl_plays_a_standard_task_by_its_gymma_key(qmix, tmp_path, key, length):
    qmix(f"env_args.key={key}", "env_args.time_limit=60", "t_max=1000", config="gymma")
    assert recorded(tmp_path, "metrics")["ep_length_mean"]["values"] == [length]
    assert recorded(tmp_path, "config")["env_args"]["name"] in ("lbf", "rware", "mpe")


def test_gymma_pads_what_groups_see_and_do():
    family, options = standard_task({"key": "pz-mpe-simple-speaker-listener-v4", "max_cycles": 2})
    env, twin = (
        Gymma(vecmarl.make(family, 2, 0, **options), 9),
        vecmarl.make(family, 2, 0, **options),
    )
    env.reset_all(), twin.reset_all()
    for is_last in (False, True):
        obs, reward, absorbing, info = env.step_all(None, torch.tensor([[2, 4]] * 2))
        own, paid, *_ = twin.step_all(None, {"speaker": [[2]] * 2, "listener": [[4]] * 2})
        assert obs[0].tolist() == [
            own["speaker"][0, 0].tolist() + [0] * 8,
            own["listener"][0, 0].tolist(),
        ]
        assert torch.equal(reward, paid) and absorbing.tolist() == [is_last] * 2
    assert info["action_mask"][0].sum(1).tolist() == [3, 5] and not info["truncated"].any()
    with pytest.raises(ValueError, match="pretrained"):
        standard_task({"key": "pz-mpe-simple-tag-v3", "pretrained_wrapper": "PretrainedTag"})


def test_what_epymarl_cannot_run_here_is_named(qmix):
    assert "not vmas-balance" in qmix("env_args.key=vmas-balance", config="gymma")
    assert "t_maks" in qmix("env_args.name=rideshare", "t_maks=5", "t_max=10")


def test_a_tasks_own_failed_is_no_restart():
    env, told = to_smac(Mission(1, 0)), []
    for _ in range(10):
        env.reset()
        told.append(env.step([0, 0])[2].get("failed"))
    assert any(told) and (env.get_stats()["battles_game"], env.get_stats()["restarts"]) == (10, 0)
