"""The tensor code under torch's default compiler."""

import functools
import shutil

import pytest
import torch

import vecmarl
from tests.helpers import assert_close, assert_same, turn
from tests.walk import Walk

pytestmark = [
    pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler"),
    pytest.mark.slow,
    pytest.mark.timeout(3000),
]


def test_streams_equal_eager():
    def draw(random):
        return random.uniform(40), random.integers(40, 0, 9), vecmarl.RandomStreams(3, 8).uniform(3)

    compiled = torch.compile(draw)
    assert_same(compiled(vecmarl.RandomStreams(0, 8)), draw(vecmarl.RandomStreams(0, 8)))


@pytest.mark.parametrize("name", ["walk", "rideshare", "urban_uav"])
def test_a_turn_equals_eager(name):
    make = functools.partial(vecmarl.make, name, engine="torch", max_steps=4)
    eager, traced = ((Walk if name == "walk" else make)(8, 0, validate=False) for _ in "ab")
    eager.reset_all()
    traced.reset_all()
    torch.compiler.reset()
    compiled = torch.compile(turn, fullgraph=True)
    for step in range(10):
        mask = torch.arange(8) != step
        assert_close(compiled(traced, mask), turn(eager, mask))
