"""A busy machine, a forked process, and a kernel cache on a disk that misbehaves."""

import errno
import os
import subprocess
import sys
import textwrap
import warnings

import numba
import pytest
import torch

import vecmarl
from tests.helpers import assert_same, play
from vecmarl.core.kernels import cache
from vecmarl.core.kernels.pacing import Pacer
from vecmarl.core.trees import leaves, map_leaves
from vecmarl.wrappers import Flatten

FORKS = """
import multiprocessing, sys, torch
torch.set_num_threads(2)

def play(engine):
    import vecmarl
    from vecmarl.wrappers import Flatten
    env = Flatten(vecmarl.make("rideshare", 256, seed=0, engine=engine))
    env.reset_all()
    return float(env.step_all(None, env.sample_actions())[0].double().sum().round())

torch.ones(10**6).cos()  # which starts OpenMP's threads
for _ in ("before vecmarl is imported", "and after"):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        theirs = pool.map_async(play, ["fused", "torch"]).get(200)
    assert theirs == [play("fused"), play("torch")] and torch.get_num_threads() == 2
"""


def test_a_forked_child_runs_on_any_engine():
    subprocess.run([sys.executable, "-c", FORKS], check=True)


def rate_under(seconds_on, n_threads):
    """To that of one thread. `seconds_on(threads, launch)` is for a millisecond of work."""
    pacer, now = Pacer(), 0.0
    for launch in range(20_000):
        count = pacer.allowed(n_threads, now)
        began, now = now, now + (seconds_on(count, launch) if count > 1 else 1e-3)
        if count > 1:
            pacer.record(count, 1e-3, began, now)
    return 20 / now


def test_threads_run_while_they_pay_and_come_back():
    assert rate_under(lambda count, launch: 8e-3, 2) > 0.95
    assert rate_under(lambda count, launch: 1e-3 / count + 4e-3 * (launch % 100 == 99), 2) > 1.8
    assert rate_under(lambda count, launch: 8e-3 if count > 8 else 1e-3 / count, 16) > 7
    assert rate_under(lambda count, launch: 8e-3 if launch < 2000 else 1e-3 / count, 2) > 1.7


def test_a_launch_reports_its_work_and_results_do_not_follow_the_pace(monkeypatch, request):
    request.getfixturevalue("threads")(2)
    seen, turns = [], iter([1, 2, 2] * 100)
    monkeypatch.setattr(Pacer, "allowed", lambda *_: 1)
    expected = play(Flatten(vecmarl.make("rideshare", 512, seed=0)), 5)
    monkeypatch.setattr(Pacer, "allowed", lambda _, count, now: min(count, next(turns)))
    monkeypatch.setattr(Pacer, "record", lambda _, *report: seen.append(report))
    assert_same(play(Flatten(vecmarl.make("rideshare", 512, seed=0)), 5), expected)
    assert seen and all(0 < work <= 2.01 * (ended - began) for _, work, began, ended in seen)


@pytest.mark.parametrize("wrap", [lambda env: env, Flatten])
def test_what_the_caller_holds_or_has_written_to_is_its_own(wrap):
    env, twin = (wrap(vecmarl.make("rideshare", 256, seed=0, copy=c)) for c in (True, False))
    held = []
    for each in (env, twin):
        each.reset_all()
    for number in range(12):
        results, expected = (e.step_all(None, e.sample_actions()) for e in (env, twin))
        assert_same(results, expected)
        if number % 3:
            map_leaves(torch.Tensor.zero_, results)
        else:  # a view of a view is all that is left of it
            rows = map_leaves(lambda tensor: tensor.numpy()[1:], results)
            held.append((rows, map_leaves(lambda tensor: tensor[1:].clone(), expected)))
    for rows, expected in held:
        assert_same(map_leaves(torch.from_numpy, rows), expected)


@pytest.mark.parametrize("engine", ["fused", "torch"])
def test_results_without_copies_stay_put(engine):
    env = vecmarl.make("rideshare", 4, seed=0, engine=engine, copy=False)
    first, _, last = env.reset_all(), play(env, 2), env.reset_all()
    assert [t.data_ptr() for _, t in leaves(first)] == [t.data_ptr() for _, t in leaves(last)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert cache.kept("key", lambda: b"code" * 100) == b"code" * 100
    return tmp_path


@pytest.mark.parametrize(("suffix", "is_cut"), [("nbi", True), ("nbc", True), ("nbc", False)])
def test_a_damaged_cache_warns_and_is_mended(folder, suffix, is_cut):
    (path,) = folder.rglob(f"*.{suffix}")
    data = path.read_bytes()
    path.write_bytes(b"" if is_cut else data[:-8] + b"!" + data[-7:])
    with pytest.warns(UserWarning, match="damaged"):
        assert cache.kept("key", lambda: b"new") == b"new"
    assert cache.kept("key", None) == b"new"


def test_a_cache_that_cannot_be_written_is_still_read(folder, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(os, "replace", refuse)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert cache.kept("key", None) == b"code" * 100
    with pytest.warns(UserWarning, match="cannot be written .Read-only"):
        assert cache.kept("other", lambda: b"new") == b"new"


def printed_by(script, **variables):
    command, variables = (
        [sys.executable, "-c", textwrap.dedent(script)],
        {**os.environ, **variables},
    )
    return subprocess.check_output(command, env=variables, text=True).split()


@pytest.mark.parametrize("chosen", [{}, {"NUMBA_THREADING_LAYER": "omp"}])
def test_a_mac_gets_numbas_own_threads_unless_the_user_chose(chosen):
    script = """
        import numba, torch, vecmarl
        from vecmarl.core.kernels import threads
        threads._IS_MAC = True
        torch.set_num_threads(2)
        vecmarl.make("rideshare", 512).reset_all()
        print(numba.threading_layer())
    """
    expected = chosen.get("NUMBA_THREADING_LAYER", "workqueue")
    assert printed_by(script, NUMBA_NUM_THREADS="2", **chosen) == [expected]


def test_a_pool_without_workers_needs_nothing_that_windows_lacks():
    script = """
        import _signal, os, select, sys, types, gymnasium, psutil, torch, vecmarl
        sys.modules.update(fcntl=None, resource=None)
        del _signal.pthread_kill, select.poll, os.killpg, os.sched_getaffinity, os.memfd_create
        from vecmarl.pool import pool
        pool.os = types.SimpleNamespace(**{**vars(os), "name": "nt"})
        with vecmarl.Pool(lambda: gymnasium.make("CartPole-v1"), 2, n_workers=0) as env:
            print(len(vecmarl.evaluate(env, None, range(3))))
        try:
            vecmarl.Pool(lambda: gymnasium.make("CartPole-v1"), 2)
        except NotImplementedError as error:
            print("n_workers=0" in str(error))
    """
    assert printed_by(script) == ["3", "True"]
