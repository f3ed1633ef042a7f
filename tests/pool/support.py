"""Shared by the tests of the pool and its backends."""

import functools
import time

import psutil
import pytest
import torch

import vecmarl
from tests.helpers import ROOT
from tests.pool.toys import Counter
from vecmarl.core.trees import map_leaves


def counters(*settings, **options):
    """A pool with a `Counter` for each dict of settings, by default on a worker each."""
    factories = [functools.partial(Counter, **setting) for setting in settings]
    return vecmarl.Pool(factories, len(settings), **{"n_workers": len(settings), **options})


def step(pool, mask=None):
    return pool.step_all(mask, torch.zeros(pool.number, 1, dtype=torch.int64))


def counts(result):
    return result[0][:, 0, 0].tolist()


def row_of(tree, *index):
    return map_leaves(lambda tensor: tensor.numpy()[index], tree)


def shorten_timeout(pool, seconds):
    """After the start, which on a loaded machine may take longer than a test wants to wait."""
    pool._runner.timeout, pool._runner._next_check = seconds, 0.0


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def family(pid=None):
    return set(psutil.Process(pid).children(recursive=True))


def alive(processes):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(lives, processes))


def interpreter(name):
    folder = ROOT / f".venv-{name}"
    if not (folder / ".ready").exists():
        pytest.skip(f"{folder.name} is missing: `make test` sets it up where it can")
    return str(folder / "bin" / "python")
