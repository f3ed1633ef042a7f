"""The tensor code under torch's default compiler."""

import functools
import os
import shutil
import subprocess
import sys

import pytest
import torch

import vecmarl
from tests.helpers import ROOT, assert_close, assert_same, turn
from tests.walk import Walk

pytestmark = [
    pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler"),
    pytest.mark.slow,
    pytest.mark.timeout(3000),
]

# So small a grid that random drivers deliver.
OPTIONS = {
    "rideshare": {"max_steps": 30, "grid_height": 2, "grid_width": 3},
    "urban_uav": {"max_steps": 4},
}


def test_streams_equal_eager():
    def draw(random):
        return random.uniform(40), random.integers(40, 0, 9), vecmarl.RandomStreams(3, 8).uniform(3)

    compiled = torch.compile(draw)
    assert_same(compiled(vecmarl.RandomStreams(0, 8)), draw(vecmarl.RandomStreams(0, 8)))


@pytest.mark.parametrize("name", ["walk", "rideshare", "urban_uav"])
def test_a_turn_equals_eager(name):
    make = functools.partial(vecmarl.make, name, engine="torch", **OPTIONS.get(name, {}))
    eager, traced = ((Walk if name == "walk" else make)(8, 0, validate=False) for _ in "ab")
    eager.reset_all()
    traced.reset_all()
    torch.compiler.reset()
    compiled = torch.compile(turn, fullgraph=True)
    for step in range(40):
        mask = torch.arange(8) != step % 9
        assert_close(compiled(traced, mask), turn(eager, mask))


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() != "AVX512", reason="it has just run")
def test_all_of_that_holds_without_avx512(tmp_path):
    """Inductor writes other code for the AVX2 of most desktops."""
    variables = {"ATEN_CPU_CAPABILITY": "avx2", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-m", "slow", __file__]
    subprocess.run(command, cwd=ROOT, env={**os.environ, **variables}, check=True)
