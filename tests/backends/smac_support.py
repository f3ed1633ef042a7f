"""`VECMARL_SMAC_PYTHON` names an interpreter with the real smac, smacv2 and smaclite."""

import functools
import os
import tempfile

import pytest
import torch

import vecmarl
from tests.backends import stand_ins
from tests.pool.support import alive, eventually

STOP, NORTH, EAST, FIRST_ATTACK = 1, 2, 4, 6
MARINES = {"dist_type": "weighted_teams", "unit_types": ["marine"], "weights": [1], "observe": True}
THREE_MARINES = {"n_units": 3, "n_enemies": 3, "team_gen": MARINES}
GAMES = {"smac": {"map_name": "3m"}, "smacv2": {"capability_config": THREE_MARINES}}


@pytest.fixture
def real():
    python = os.environ.get("VECMARL_SMAC_PYTHON") or pytest.skip("VECMARL_SMAC_PYTHON is not set")
    return os.path.abspath(python)


@pytest.fixture(params=["double", "smac", "smacv2"])
def make(request, tmp_path, monkeypatch):
    """Makes a pool of three marines against three. The temporary folder is `tmp_path / "tmp"`."""
    monkeypatch.setenv("SC2PATH", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)  # it remembers its first answer
    for folder in ("tmp", "Versions"):
        (tmp_path / folder).mkdir()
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


def win(pool, **choices):
    """The return of a battle in a pool of one."""
    info, paid = pool.reset_all(**choices)[1], 0
    while not info["battle_won"]:
        _, reward, _, info = pool.step_all(None, attack(info))
        assert not info["truncated"]
        paid += reward[0, 0].item()
    return paid


def noted(kind):
    """What the games have logged: the `seed` of each launch, or the `loops` of each step."""
    with open(os.environ["SC2PATH"] + "/games.log") as log:
        return [int(value) for name, value in map(str.split, log) if name == kind]


def game_of(processes):
    (game,) = (process for process in processes if not process.children())
    return game


def kill(process):
    process.kill()
    assert eventually(lambda: not alive([process]))
