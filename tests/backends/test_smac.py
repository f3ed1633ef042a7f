"""Battles as a learner sees them. `smac_support.py` says how to test the real packages."""

import functools
import sys

import pytest
import torch

import vecmarl
from tests.backends.smac_support import EAST, NORTH, STOP, attack, game_of, kill, win
from tests.backends.smac_support import make as make
from tests.backends.smac_support import real as real
from tests.pool.support import alive, family
from vecmarl.adapters.torchrl import to_torchrl


def test_check_env(make):
    vecmarl.check_env(make, max_steps=210)


def test_a_win_a_defeat_and_the_time_limit_after_an_early_reset(make):
    with make(3, seed=0) as pool:
        assert pool.call("get_stats")[0]["win_rate"] == 0
        pool.reset_all()
        pool.step_all(None, pool.sample_actions())
        _, info = pool.reset_all()
        assert info["dead_allies"].dtype == torch.int64 and not info["dead_enemies"].any()
        returns = torch.zeros(3, 3)
        for _ in range(pool.info.horizon):
            action = attack(info)
            action[1], action[2] = NORTH, STOP
            _, reward, absorbing, info = pool.step_all(None, action)
            returns += reward
        torch.testing.assert_close(returns, torch.tensor([[20.0], [0], [0]]).expand(3, 3))
        assert absorbing.tolist() == [True, True, False]
        assert info["truncated"].tolist() == [False, False, True]
        assert info["battle_won"].tolist() == [True, False, False] and not info["failed"].any()
        assert info["agent_mask"].all(1).tolist() == [True, False, True]
        assert info["dead_allies"].tolist() == [0, 3, 0]
        assert info["dead_enemies"].tolist() == [3, 0, 0]
        stats = [(s["battles_won"], s["timeouts"]) for s in pool.call("get_stats")]
        assert stats == [(1, 0), (0, 0), (0, 1)]


@pytest.mark.parametrize("continues", [False, True])
def test_continuing_episode_says_whether_the_time_limit_absorbs(make, continues):
    with make(1, continuing_episode=continues) as pool:
        pool.reset_all()
        for _ in range(pool.info.horizon):
            _, _, absorbing, info = pool.step_all(None, [[STOP] * 3])
        assert (absorbing.item(), info["truncated"].item()) == (not continues, continues)
        assert bool(info.get("episode_limit")) == continues and not info["battle_won"]
        assert pool.call("get_stats")[0]["timeouts"] == 1


def test_a_crash_is_a_failure_and_the_count_goes_on(make):
    before = family()
    with make(1, seed=0) as pool:
        win(pool)
        obs, _ = pool.reset_all()
        kill(game_of(family() - before))
        with pytest.raises(vecmarl.EnvError, match="StarCraft II crashed") as caught:
            pool.step_all(None, [[STOP] * 3])
        last, _, absorbing, info = caught.value.result
        assert info["failed"] and info["truncated"] and not absorbing and torch.equal(last, obs)
        assert win(pool) == pytest.approx(20)
        (stats,) = pool.call("get_stats")
        assert (stats["battles_won"], stats["battles_game"], stats["restarts"]) == (2, 2, 1)
        members = family() - before
    assert not alive(members)


def test_unavailable_actions_frames_and_replays(make, tmp_path):
    with make(2, seed=0, replay_dir=tmp_path) as pool:
        pool.reset_all(seeds=[7, 7])
        info = pool.step_all(None, [[0, NORTH, STOP]] * 2)[3]
        assert info["invalid_action"][0].tolist() == [True, False, False]
        assert info["agent_mask"][0].tolist() == [True, False, True]
        info = pool.step_all([True, False], [[STOP] * 3, [-1] * 3])[3]
        assert info["invalid_action"][0].tolist() == [False, True, False]
        frames = pool.render_all(record=True)
        assert (len(frames), frames.shape[3]) == (2, 3) and frames.std() > 0
        pool.call("save_replay")
    assert [path.read_bytes() for path in tmp_path.glob("*_7_*.SC2Replay")] == [b"replay"] * 2


def test_torchrl_has_masks_and_metrics_from_the_start(make):
    with make(1) as pool:
        steps = to_torchrl(pool).rollout(2)
    assert steps["agent", "action_mask"][0, 0, :, :2].tolist() == [[False, True]] * 3
    assert {"battle_won", "dead_allies"} <= set(steps["next", "info"].keys())


def test_mistakes_are_named(make, tmp_path, monkeypatch):
    with pytest.raises(vecmarl.EnvError, match="did you mean 'replay_dir'"):
        make(1, replays_dir="x")
    with pytest.raises(vecmarl.EnvError, match="continuing_episode must be True or False"):
        make(1, continuing_episode="no")
    with pytest.raises(ValueError, match="launch_timeout must be in"):
        make(1, launch_timeout=0)
    monkeypatch.setenv("SC2PATH", str(tmp_path / "nowhere"))
    with pytest.raises(vecmarl.EnvError, match="StarCraft II was not found.*set SC2PATH"):
        make(1)


def test_the_other_smac_is_recognised(tmp_path, monkeypatch):
    (tmp_path / "smac").mkdir()
    (tmp_path / "smac" / "__init__.py").touch()
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with pytest.raises(vecmarl.EnvError, match="SMAC3.*pip uninstall smac.*oxwhirl/smac"):
        vecmarl.make("smac")


def test_smaclite_check_env(real):
    options = {"python": real, "map_name": "2s_vs_1sc", "episode_limit": 20, "n_workers": 1}
    vecmarl.check_env(functools.partial(vecmarl.make, "smaclite", **options))


def test_smaclite_endings_and_frames(real):
    with vecmarl.make(
        "smaclite", 2, seed=0, python=real, map_name="2s_vs_1sc", episode_limit=80
    ) as pool:
        _, info = pool.reset_all()
        assert pool.render_all(record=True).std() > 0
        for _ in range(80):
            action = attack(info)
            action[0], action[1] = torch.where(action[0] == EAST, NORTH, action[0]), 0
            _, _, absorbing, info = pool.step_all(None, action)
        assert absorbing.tolist() == [True, False] and info["truncated"].tolist() == [False, True]
        assert info["invalid_action"][1].all() and not info["agent_mask"][0].any()
        assert [stats["timeouts"] for stats in pool.call("get_stats")] == [0, 1]
