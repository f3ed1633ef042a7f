"""The life of the game behind SMAC: its limit of loops, its launches and what it leaves."""

import json
import os
import subprocess
import sys

import pytest
import torch

import vecmarl
from tests.backends import stand_ins
from tests.backends.smac_support import STOP, game_of, kill, noted, win
from tests.backends.smac_support import make as make
from tests.backends.smac_support import real as real
from tests.helpers import ROOT
from tests.pool.support import family, shorten_timeout

MAX_LOOPS = 2**19


def wait_out(pool):
    """The number of steps in a battle that nobody fights."""
    info, steps = pool.reset_all()[1], 0
    while not info["truncated"]:
        info, steps = pool.step_all(None, [[STOP] * 3])[3], steps + 1
    return steps


def test_battles_go_on_through_three_times_the_limit(make):
    step_mul = int(os.environ.get("VECMARL_SMAC_STEP_MUL", 1024))  # 8 is the usual length
    with make(1, seed=0, step_mul=step_mul) as pool:
        rounds = 0
        while not rounds or sum(noted("loops")) < 3 * MAX_LOOPS:
            for _ in range(max(1024 // step_mul, 1)):  # the log is long
                pool.reset_all()
                pool.step_all(None, [[STOP] * 3])  # an abandoned battle does not count
                assert win(pool) == pytest.approx(20)
                assert wait_out(pool) == pool.info.horizon
                rounds += 1
        counts = {"battles_won": rounds, "battles_draw": rounds, "timeouts": rounds}
        stats = {**counts, "battles_game": 2 * rounds, "win_rate": 0.5, "restarts": 0}
        assert pool.call("get_stats") == [stats] and pool.call("timeouts") == [rounds]
    seeds = noted("seed")
    assert 4 <= len(seeds) == len(set(seeds)) <= 5


def test_relaunches_repeat_with_the_seed(make):
    def starts():
        pool.seed(5)
        states = [pool.reset_all()[1]["global_state"]]
        for _ in range(2):
            pool.step_all(None, [[STOP] * 3])
            states.append(pool.reset_all()[1]["global_state"])
        return torch.cat(states)

    with make(1) as pool:
        step_mul = 519_000 // pool.info.horizon  # a whole battle fits only in a new game
    with make(1, step_mul=step_mul) as pool:
        assert torch.equal(starts(), starts())
    assert noted("seed")[:3] == noted("seed")[3:] and len(set(noted("seed"))) == 3


@pytest.mark.filterwarnings("ignore:.*can outlast")
def test_a_battle_that_no_game_can_hold_runs_out_of_time(make):
    with make(1, step_mul=2**15) as pool:
        assert [wait_out(pool), wait_out(pool)] == [15, 15]
        assert pool.call("get_stats")[0]["timeouts"] == 2


def test_late_units_leave_the_scale_of_rewards_alone(make, monkeypatch):
    monkeypatch.setenv("SC2_SPAWN_LOOPS", "5")
    with make(1) as pool:
        assert [win(pool), win(pool), win(pool, seeds=[1])] == pytest.approx([20] * 3)
        assert pool.call("get_stats")[0]["battles_won"] == 3


@pytest.mark.parametrize("make", ["double"], indirect=True)
def test_the_loops_of_slow_resets_count(make, monkeypatch):
    monkeypatch.setenv("SC2_SPAWN_LOOPS", "20000")
    with make(1, step_mul=8000) as pool:
        for _ in range(2):
            pool.reset_all()
        assert wait_out(pool) == 60 and len(noted("seed")) == 2


@pytest.mark.parametrize("make", ["smacv2"], indirect=True)
def test_retries_in_a_reset_count_and_start_no_second_game(make, monkeypatch):
    monkeypatch.setenv("SC2_LOST_SPAWNS", "2")
    with make(1, step_mul=2550) as pool:  # a battle leaves 14,000 loops
        assert win(pool) == pytest.approx(20) and len(noted("seed")) == 1
        for _ in range(8):
            pool.reset_all()
        assert wait_out(pool) == 200 and win(pool) == pytest.approx(20)


@pytest.mark.filterwarnings("ignore:.*can outlast")
def test_each_launch_has_a_limit_of_its_own(make, monkeypatch):
    monkeypatch.setenv("SC2_START_SECONDS", "2.5")
    with make(1, step_mul=2**14) as pool:
        shorten_timeout(pool, 2)
        pool.reset_all()
        pool.reset_all()
    assert len(noted("seed")) == 2


def test_a_launch_that_hangs_fails_at_that_limit(make, monkeypatch):
    monkeypatch.setenv("SC2_START_SECONDS", "600")
    refusal = "timeout of 0.5 s|Failed to connect"
    with make(1, launch_timeout=0.5) as pool, pytest.raises(vecmarl.EnvError, match=refusal):
        pool.reset_all()


def test_a_killed_game_leaves_no_folder(make, tmp_path):
    def folders():
        return list((tmp_path / "tmp").rglob("sc-*"))

    before = family()
    with make(1, on_failure="truncate") as pool:
        pool.reset_all()
        first = folders()
        pool.reset_all(seeds=[1])
        second = folders()
        assert first and len(second) == len(first) and not set(first) & set(second)
        kill(game_of(family() - before))
        assert pool.step_all(None, [[STOP] * 3])[3]["failed"]
        pool.reset_all()
        assert folders() and not set(folders()) & set(second)
        kill(game_of(family() - before))
    assert not folders()


@pytest.fixture
def hosted(make, tmp_path):
    """Runs a scene of `hosted_battles.py`, where the backends share the caller's process."""

    def run(scene, **variables):
        python = make.keywords.get("python")
        path = [ROOT] if python else [ROOT, stand_ins.HERE / "double"]
        variables = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path)), **variables}
        command = [python or sys.executable, "-m", "tests.backends.hosted_battles"]
        done = subprocess.run(
            [*command, scene, make.args[0]], env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_runs_repeat_when_only_the_first_reset_has_a_seed(hosted):
    first, again, other = hosted("unseeded")
    assert first == again != other
    assert noted("seed")[:3] == noted("seed")[3:6] and len(set(noted("seed"))) == 6


def test_folders_go_in_the_scratch_folder_and_the_process_stays_as_it_was(hosted, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    seen = hosted("traces", VECMARL_SCRATCH=str(scratch))
    assert seen["in scratch"] and not seen["in tmp"] and not list(scratch.iterdir())
    assert seen["path before"] == seen["path after"] and not seen["patched"]


def test_pysc2_waits_as_long_as_a_launch_may_take_and_sets_no_limit_on_steps(hosted):
    assert hosted("limits") == {"launch": 1001, "step": None}


@pytest.mark.parametrize("make", ["smac"], indirect=True)
def test_all_three_packages_play_and_draw_in_one_process(hosted):
    assert all(hosted("neighbours"))


@pytest.mark.parametrize("make", ["smac"], indirect=True)
def test_a_protobuf_in_pure_python_warns(hosted):
    assert not any("protobuf" in warning for warning in hosted("protobuf_warnings"))
    slow = hosted("protobuf_warnings", PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION="python")
    assert any("protobuf is pure Python" in warning for warning in slow)
