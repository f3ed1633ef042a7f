"""`VECMARL_SMAC_PYTHON` names an interpreter with the real smac, smacv2 and smaclite."""

import functools
import os
import sys

import pytest
import torch

import vecmarl
from tests.backends import stand_ins
from tests.pool.support import alive, eventually, family

STOP, NORTH, EAST, FIRST_ATTACK = 1, 2, 4, 6
MARINES = {"dist_type": "weighted_teams", "unit_types": ["marine"], "weights": [1], "observe": True}
GAMES = {
    "smac": {"map_name": "3m"},
    "smacv2": {"capability_config": {"n_units": 3, "n_enemies": 3, "team_gen": MARINES}},
}


@pytest.fixture
def real():
    python = os.environ.get("VECMARL_SMAC_PYTHON") or pytest.skip("VECMARL_SMAC_PYTHON is not set")
    return os.path.abspath(python)


@pytest.fixture(params=["double", "smac", "smacv2"])
def make(request, tmp_path, monkeypatch):
    """Makes a pool of three marines against three."""
    monkeypatch.setenv("SC2PATH", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (tmp_path / "Versions").mkdir()
    if request.param == "double":
        monkeypatch.syspath_prepend(stand_ins.HERE / "double")
        return functools.partial(vecmarl.make, "smac", map_name="3m")
    python = request.getfixturevalue("real")
    stand_ins.install("starcraft.py", python, tmp_path / "Versions/Base75689/SC2_x64")
    (tmp_path / "Maps/SMAC_Maps").mkdir(parents=True)
    for name in ("3m", "32x32_flat"):
        (tmp_path / f"Maps/SMAC_Maps/{name}.SC2Map").touch()
    return functools.partial(vecmarl.make, request.param, python=python, **GAMES[request.param])


def attack(info):
    """The first enemy in range, or else a walk east."""
    targets = info["action_mask"][..., FIRST_ATTACK:]
    return torch.where(targets.any(-1), FIRST_ATTACK + targets.int().argmax(-1), EAST)


def test_check_env(make):
    vecmarl.check_env(make, max_steps=210)


def test_a_win_a_defeat_and_the_time_limit_after_an_early_reset(make):
    with make(3, seed=0) as pool:
        assert pool.call("get_stats")[0]["win_rate"] == 0
        pool.reset_all()
        pool.step_all(None, pool.sample_actions())
        _, info = pool.reset_all()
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
        stats = [(s["battles_won"], s["timeouts"]) for s in pool.call("get_stats")]
        assert stats == [(1, 0), (0, 0), (0, 1)]


def test_a_crash_is_a_failure(make):
    before = family()
    with make(1, seed=0) as pool:
        obs, _ = pool.reset_all()
        (game,) = (process for process in family() - before if not process.children())
        game.kill()
        assert eventually(lambda: not alive([game]))
        with pytest.raises(
            vecmarl.EnvError, match="StarCraft II crashed|ConnectionReset|BrokenPipe"
        ) as caught:
            pool.step_all(None, [[STOP] * 3])
        last, _, absorbing, info = caught.value.result
        assert info["failed"] and info["truncated"] and not absorbing and torch.equal(last, obs)
        info, paid = pool.reset_all()[1], 0
        while not info["battle_won"]:
            _, reward, absorbing, info = pool.step_all(None, attack(info))
            paid += reward[0, 0].item()
        assert paid == pytest.approx(20)
        members = family() - before
    assert not alive(members)


def test_unavailable_actions_frames_and_replays(make, tmp_path):
    with make(2, seed=0, replay_dir=tmp_path) as pool:
        pool.reset_all()
        info = pool.step_all(None, [[0, NORTH, STOP]] * 2)[3]
        assert info["invalid_action"][0].tolist() == [True, False, False]
        assert info["agent_mask"][0].tolist() == [True, False, True]
        info = pool.step_all([True, False], [[STOP] * 3, [-1] * 3])[3]
        assert info["invalid_action"][0].tolist() == [False, True, False]
        frames = pool.render_all(record=True)
        assert (len(frames), frames.shape[3]) == (2, 3) and frames.std() > 0
        pool.call("save_replay")
    assert [path.read_bytes() for path in tmp_path.glob("*.SC2Replay")] == [b"replay"] * 2


@pytest.mark.parametrize("make", ["smacv2"], indirect=True)
@pytest.mark.parametrize("race", ["terran", "zerg"])
def test_smacv2_teams_and_starts_follow_the_seed(make, race):
    def starts(seed):
        pool.seed(seed)
        return torch.cat([pool.reset_all()[1]["global_state"] for _ in range(4)])

    with make(1, map_name=f"10gen_{race}", capability_config=None) as pool:
        first = starts(0)
        assert torch.equal(first, starts(0)) and not torch.equal(first, starts(1))
        assert len(first.unique(dim=0)) == 4


def test_mistakes_are_named(make, tmp_path, monkeypatch):
    with pytest.raises(vecmarl.EnvError, match="did you mean 'replay_dir'"):
        make(1, replay_folder="x")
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
