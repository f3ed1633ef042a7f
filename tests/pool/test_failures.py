import gc
import mmap
import os
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import psutil
import pytest

import vecmarl
from tests.helpers import ROOT
from tests.pool.support import alive, counters, counts, eventually, family, shorten_timeout, step
from tests.pool.toys import Counter
from vecmarl.pool.worker import supervisor


@pytest.fixture(autouse=True)
def nothing_is_left():
    before = family()
    yield
    assert not alive(family() - before)


def fails(call, message):
    with pytest.raises(vecmarl.EnvError, match=message) as caught:
        call()
    return caught.value


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("raise", r"(?s)toys.py.*ValueError: the wheels came off"),
        ("exit", "exit code 3 while busy with environment 1"),
        ("wide", r"shape \(5,\), but its space declares \(3,\)"),
        ("narrow", r"shape \(1,\), but its space declares \(3,\)"),
    ],
)
def test_a_failure_is_named_confined_and_mended(trouble, message):
    workers = 3 if trouble == "exit" else 1
    with counters({}, {"trouble": trouble, "at": 5}, {}, n_workers=workers) as pool:
        pool.reset_all()
        for _ in range(4):
            step(pool)
        error = fails(lambda: step(pool), message)
        _, reward, absorbing, info = error.result
        assert error.env_ids == [1] and str(error).startswith("environment 1 failed")
        assert counts(error.result) == [5, 4, 5] and reward[:, 0].tolist() == [1, 0, 1]
        assert info["failed"].tolist() == info["truncated"].tolist() == [False, True, False]
        assert not absorbing.any() and counts(step(pool)) == [6, 4, 6]
        assert not pool.reset_all(info["failed"])[1]["failed"].any()
        assert counts(step(pool)) == [7, 1, 7]


def test_a_hung_worker_fails_its_running_environments(tmp_path, caplog):
    settings = [{"length": 1}, {"gate": tmp_path / "gate", "at": 2}, {}, {}, {}, {}]
    with counters(*settings, n_workers=2, on_failure="truncate") as pool:
        pool.reset_all()
        step(pool)
        shorten_timeout(pool, 2)
        result = step(pool, [True, True, False, True, True, True])
        assert counts(result) == [1, 1, 1, 2, 2, 2] and result[2][0]
        assert result[3]["failed"].tolist() == [False, True, True, False, False, False]
        assert "timeout of 2 s while busy with environment 1" in caplog.text
        shorten_timeout(pool, 60)
        pool.reset_all(result[2] | result[3]["truncated"])
        assert counts(step(pool)) == [1, 1, 1, 3, 3, 3]


@pytest.mark.parametrize("victim", ["worker", "supervisor"])
def test_a_kill_in_mid_step_takes_the_children_too(tmp_path, victim):
    with counters({}, {"gate": tmp_path / "gate", "child": True}) as pool:
        pool.reset_all()
        worker, child = (
            psutil.Process(pool.call(n, env_mask=[False, True])[0]) for n in ("pid", "child")
        )
        pool.send(None, [[0], [0]])
        assert eventually((tmp_path / "gate.reached").exists)
        (worker if victim == "worker" else worker.parent()).kill()
        error = fails(lambda: pool.recv(2), "killed by SIGKILL")
        assert error.env_ids == [1] and counts(error.result[1:]) == [1, 0]
        assert eventually(lambda: not alive([worker, child]), 5)


def test_a_failed_environment_is_closed_at_once(tmp_path):
    class Closing(Counter):
        def close(self):
            (tmp_path / "closed").touch()

    with vecmarl.Pool(Closing, 1, env_kwargs={"trouble": "raise"}, on_failure="truncate") as pool:
        pool.reset_all()
        assert step(pool)[3]["failed"] and eventually((tmp_path / "closed").exists)


def test_a_worker_is_a_program_of_its_own_whose_scratch_folder_goes_with_it():
    with counters({}, on_failure="truncate") as pool:
        worker = psutil.Process(pool.call("pid")[0])
        assert worker.cmdline() != worker.parent().cmdline()  # macOS forbids much after a fork
        scratch = Path(worker.environ()["VECMARL_SCRATCH"])
        (scratch / "file").touch()
        worker.kill()
        assert eventually(lambda: not scratch.exists())


def test_a_worker_may_have_another_size_of_page(monkeypatch):
    for name in ("PAGESIZE", "ALLOCATIONGRANULARITY"):
        monkeypatch.setattr(mmap, name, 4 * getattr(mmap, name))
    with counters({}) as pool:
        pool.reset_all()
        assert counts(step(pool)) == [1]


def test_a_constructor_that_raises():
    error = fails(lambda: counters({}, {"trouble": "bad constructor"}), "ValueError: no licence")
    assert error.env_ids == [1]


def test_a_constructor_that_sleeps():
    fails(lambda: counters({"trouble": "slow constructor"}, timeout=2), "environment 0 .* of 2 s")


def test_an_interrupted_step_leaves_no_row_stale(tmp_path):
    def interrupt():
        eventually((tmp_path / "gate.reached").exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with counters({}, {"gate": tmp_path / "gate"}) as pool:
            pool.reset_all()
            threading.Thread(target=interrupt).start()
            with pytest.raises(KeyboardInterrupt):
                step(pool)
            (tmp_path / "gate").touch()
            assert [counts(step(pool)), counts(step(pool))] == [[2, 2], [3, 3]]
    finally:
        signal.signal(signal.SIGINT, previous)


def script(tmp_path, body):
    """Starts a script with no `__main__` guard, and waits for its first line."""
    path = tmp_path / "script.py"
    head = f"import os, signal\nfrom tests.pool.support import *\ngate = '{tmp_path}/gate'\n"
    path.write_text(head + textwrap.dedent(body))
    process = subprocess.Popen(
        [sys.executable, "-u", path],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    assert process.stdout.readline() == "ready\n"
    return process


def test_ctrl_c_at_any_moment_leaves_the_pool_usable(tmp_path):
    body = """
        pool = counters({"length": 0}, {"length": 0})
        pool.reset_all()
        armed = False
        def interrupt(*_):
            global armed
            if armed:
                armed = False
                raise KeyboardInterrupt
        signal.signal(signal.SIGINT, interrupt)
        print("ready")
        for _ in range(200):
            try:
                armed = True
                while True:
                    step(pool)
            except KeyboardInterrupt:
                assert counts(step(pool)) == pool.call("count")
        print("usable")
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    """
    with script(tmp_path, body) as process:
        while process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)  # to the whole group, as a terminal does
            threading.Event().wait(0.002)
        assert process.stdout.read() == "usable\n"


def test_a_killed_parent_leaves_nothing(tmp_path):
    body = """
        idle = counters({"child": True})
        busy = counters({"child": True, "gate": gate, "trouble": "hold the GIL"})
        busy.reset_all()
        if not (fork := os.fork()):
            input()
            os._exit(0)
        print("ready")
        print(fork)
        step(busy)
    """
    with script(tmp_path, body) as process:
        fork = psutil.Process(int(process.stdout.readline()))
        assert eventually((tmp_path / "gate.reached").exists)
        members = family(process.pid) - {fork}
        maps = "".join(Path(f"/proc/{member.pid}/maps").read_text() for member in members)
        shared = [area for area in maps.splitlines() if " rw-s " in area]
        assert len(members) == 6
        assert shared and all(area.endswith("(deleted)") for area in shared)  # so it has no name
        if hasattr(os, "memfd_create"):
            paths = [
                area.split()[5] for area in maps.splitlines() if "memfd" in area or "/shm/" in area
            ]
            assert set(paths) == {"/memfd:vecmarl"}
        process.kill()
        assert eventually(lambda: not alive(members), 5)
        assert alive([fork])
        process.stdin.write("\n")


def test_a_script_that_raises_and_never_closes_exits(tmp_path):
    body = """
        pool = counters({"child": True}, {"gate": gate})
        pool.reset_all()
        pool.send(None, [[0], [0]])
        print("ready")
        input()
        raise RuntimeError("on purpose")
    """
    with script(tmp_path, body) as process:
        members = family(process.pid)
        process.communicate("\n", timeout=30)
    assert process.returncode == 1 and len(members) == 5 and not alive(members)


def test_a_dropped_or_closed_pool_frees_its_files():
    gc.collect()
    before = psutil.Process().num_fds()
    counters({}).reset_all()
    pool = counters({})
    pool.close()
    pool.close()
    gc.collect()
    assert psutil.Process().num_fds() == before
    with pytest.raises(RuntimeError, match="closed"):
        pool.reset_all()


def test_a_worker_with_nothing_masked_in_is_not_woken():
    with counters({}, {}) as pool:
        pool.reset_all()
        resting = psutil.Process(pool.call("pid")[1])
        resting.suspend()
        for _ in range(5):
            step(pool, [True, False])
        resting.resume()
        assert counts(step(pool)) == [6, 1]


def test_ps_finds_the_same_parents_as_proc():
    ours = (os.getpid(), os.getppid())
    assert ours in supervisor.parents_from_ps() and ours in supervisor.parents_from_proc()


def test_a_short_soak(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from pool_soak import soak

    report = soak(n_steps=1000, n_kills=5)
    assert report["wrong rows"] == 0 and report["episodes completed"] > 50
    assert report["calls with failed rows"] >= 1
    assert report["open files, last"] == report["open files, first"]
