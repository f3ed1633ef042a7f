"""`n_workers=0`."""

import bdb
import functools
import os
import random
import signal
import threading

import numpy as np
import pytest

import vecmarl
from tests.helpers import assert_same, play
from tests.pool import toys
from tests.pool.support import counters, counts, eventually, family, step
from vecmarl.pool import local
from vecmarl.pool.worker import generators


def test_no_process_is_started_and_a_factory_need_not_be_picklable():
    before, lock = family(), threading.Lock()
    with vecmarl.Pool(lambda: lock and toys.Counter(), 2, n_workers=0, timeout=0.001) as pool:
        assert pool.call("pid") == [os.getpid()] * 2 and family() <= before
        pool.reset_all()
        pool.send(None, [[1], [2]])
        assert counts(pool.recv(2)[1:]) == [1, 1]
        pool.call("actions")[0].clear()  # a copy, as from a worker
        assert pool.call("actions") == [[1], [2]]


@pytest.mark.parametrize("swap", [generators.CopiedGenerators, generators.Generators])
@pytest.mark.parametrize(
    ("late", "expected"),
    [
        (
            False,
            [0.8524456552718372, -0.7106641346427298, 0.11030229247364276, -1.6666502278666093],
        ),
        (True, [0.2926970296457233, 0.4117143475630341, 0.2870896918337257, 1.1970158400035962]),
    ],
)
def test_the_first_releases_trajectories_and_the_callers_draws_stay(
    monkeypatch, swap, late, expected
):
    monkeypatch.setattr(local, "new_generators", swap)
    np.random.seed(0)
    random.seed(0)
    undisturbed = [toys.global_draws() for _ in range(21)]
    np.random.seed(0)
    random.seed(0)
    drawn = []

    def policy(obs, info):
        drawn.append(toys.global_draws())
        return pool.sample_actions()

    with vecmarl.Pool(toys.Dice, 3, 0, seed=4, env_kwargs={"late": late}) as pool:
        assert play(pool, 21, policy)[-1][0][2, 0].tolist() == pytest.approx(expected, rel=1e-12)
    assert drawn == undisturbed


def test_a_generator_of_the_callers_choice_is_left_alone():
    twister = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.PCG64(1))
    try:
        with vecmarl.Pool(toys.Dice, 2, 0, seed=4) as pool:
            ours = play(pool, 10)
        assert np.random.rand() == np.random.RandomState(np.random.PCG64(1)).rand()
    finally:
        np.random.set_bit_generator(twister)
    with vecmarl.Pool(toys.Dice, 2, 0, seed=4) as pool:
        assert_same(ours, play(pool, 10))


def test_a_failure_is_confined_and_leads_a_debugger_to_its_frame():
    with counters({}, {"trouble": "raise", "at": 2}, {}, n_workers=0) as pool:
        pool.reset_all()
        step(pool)
        with pytest.raises(vecmarl.EnvError, match="the wheels came off") as caught:
            step(pool)
        assert counts(caught.value.result) == [2, 1, 2]
        assert isinstance(caught.value.__cause__, ValueError)
        pool.reset_all([False, True, False])
        assert counts(step(pool)) == [3, 1, 3]


def test_quitting_the_debugger_is_no_failure_to_pass_over():
    class Debugged(toys.Counter):
        def step(self, action):
            raise bdb.BdbQuit

    with vecmarl.Pool(Debugged, 1, 0, on_failure="truncate") as pool, pytest.raises(bdb.BdbQuit):
        play(pool, 1)


@pytest.fixture
def ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield functools.partial(signal.pthread_kill, threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_lets_a_short_step_finish(ctrl_c, monkeypatch):
    class Interrupted(toys.Counter):
        def step(self, action):
            if self.count == 0:
                ctrl_c()
            return super().step(action)

    monkeypatch.setattr("vecmarl.pool.interrupts._GRACE_SECONDS", 600)
    with vecmarl.Pool([toys.Counter, Interrupted, toys.Counter], 3, 0) as pool:
        pool.reset_all()
        with pytest.raises(KeyboardInterrupt):
            step(pool)
        assert counts(step(pool)) == [2, 2, 2]


def test_ctrl_c_breaks_into_a_step_that_hangs(ctrl_c, tmp_path):
    settings = {}, {"gate": tmp_path / "gate"}, {}
    with counters(*settings, n_workers=0, on_failure="truncate") as pool:
        pool.reset_all()
        reached = (tmp_path / "gate.reached").exists
        threading.Thread(target=lambda: eventually(reached) and ctrl_c()).start()
        with pytest.raises(KeyboardInterrupt):
            step(pool)
        result = step(pool)
        assert counts(result) == [2, 0, 2] and result[3]["failed"].tolist() == [False, True, False]


def test_what_cannot_work_is_refused():
    with pytest.raises(ValueError, match="python="):
        vecmarl.Pool("a:b", 1, n_workers=0, python="python3")
    one = toys.Counter()
    with pytest.raises(vecmarl.EnvError, match="a new environment each time"):
        vecmarl.Pool(lambda: one, 2, n_workers=0)
