import re
import subprocess
import sys

import pytest
from PIL import Image
from predator_prey import PredatorPrey

import vecmarl
from tests.helpers import ROOT
from tests.walk import Walk
from vecmarl import registry
from vecmarl.cli import main


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def test_the_module_lists_the_environments():
    output = subprocess.check_output([sys.executable, "-m", "vecmarl", "list"], text=True)
    simulators, games = (
        ["rideshare", "urban_uav", "battle", "mpe", "lbf", "rware", "overcooked"],
        ["unity", "smac", "smacv2", "smaclite"],
    )
    scenarios = ["uav_navigation", "coverage", "uav_mobile_ue", "uav_lidar_navigation"]
    scenarios += ["uavmec_offloading", "uavmec_advanced_physics"]
    scenarios += ["hotspot_coverage", "hotspot_offloading"]
    assert output.split() == [*simulators, *games, *scenarios]


@pytest.mark.parametrize("factory", [Walk, "tests.walk:Walk"])
def test_a_registered_environment_is_made_and_benchmarked(factory, capsys):
    vecmarl.register("walk", factory)
    assert vecmarl.make("walk", 3, first_env=2).snapshot()["index"].tolist() == [2, 3, 4]
    assert main(["bench", "walk", "--n-envs", "8", "--seconds", "0.05", "-o", "copy=false"]) == 0
    assert re.match(r"walk, 8 environments: [1-9][\d,]* env-steps/s", capsys.readouterr().out)


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(ValueError, match="built in"):
        vecmarl.register("rideshare", Walk)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bench", "ridshare"], "did you mean 'rideshare'"),
        (["bench", "rideshare", "-o", "schedule=nowhere.csv"], "nowhere.csv"),
        (["bench", "rideshare", "--n-envs", "0"], "n_envs"),
        (["demo", "--gif", "film.png"], "file type"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message, capsys):
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("name", "best"),
    [("rideshare", "pooling"), ("urban_uav", "scripted"), ("battle", "focus_fire")],
)
def test_the_demo_ranks_the_policies_and_writes_a_gif(name, best, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("vecmarl.cli._DEMO_ENVS", 64)
    assert main(["demo", name]) == 0
    table = re.findall(r"^(\w+) +(-?\d+\.\d) +[\d,]+$", capsys.readouterr().out, re.MULTILINE)
    assert max(table, key=lambda row: float(row[1]))[0] == best
    with Image.open(f"{name}.gif") as gif:
        assert gif.n_frames == 101 or (name == "battle" and gif.n_frames > 10)


def test_the_demo_refuses_a_simulator_without_a_horizon(tmp_path, capsys):
    class Endless(PredatorPrey):
        def mdp(self, config):
            return {}

    vecmarl.register("endless", Endless)
    assert main(["demo", "endless", "--gif", str(tmp_path / "film.gif")]) == 2
    assert "has no horizon" in capsys.readouterr().err


def test_an_unknown_name_lists_only_what_list_prints():
    with pytest.raises(ValueError, match="Known: battle") as caught:
        vecmarl.make("nothing")
    assert "default" not in str(caught.value)


@pytest.mark.parametrize("name", ["my-game.py", "my-game.py:PredatorPrey", "my-game:predator_prey"])
def test_a_users_own_file_is_benchmarked(name, tmp_path, monkeypatch, capsys):
    (tmp_path / "my-game.py").write_text((ROOT / "examples" / "predator_prey.py").read_text())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "my-game", raising=False)
    assert main(["bench", name, "--seconds", "0", "-o", "side=5"]) == 0
    assert "1,024 environments" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent.py", "No such file"),
        ("empty.py", "has no Simulator"),
        ("empty.py:Game", "unknown name 'Game'"),
        ("json.py", "the name of another module"),
        ("absent:Game", "No module named 'absent'"),
    ],
)
def test_a_file_that_gives_no_simulator_is_named(name, cause, tmp_path, monkeypatch, capsys):
    for file in ("empty.py", "json.py"):
        (tmp_path / file).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "empty", raising=False)
    assert main(["bench", name]) == 2 and cause in capsys.readouterr().err
