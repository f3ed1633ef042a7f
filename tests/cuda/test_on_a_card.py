"""`make gpu` runs these."""

import functools

import pytest
import torch

from tests.cuda.comparisons import CASES, a_wrong_index_is_reported, same_as_the_cpu
from tests.helpers import assert_close, assert_same
from tests.simulators import sweep

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def on_the_card(make, engine="fused"):
    return functools.partial(make, device="cuda", engine=engine)


@pytest.mark.parametrize("label", CASES)
def test_the_rules_equal_the_cpus(label):
    calls_the_library = not label.startswith(("rideshare", "battle", "predator_prey"))
    agree = assert_close if calls_the_library else assert_same
    same_as_the_cpu(CASES[label], on_the_card(CASES[label]), agree, n_envs=67)


@sweep("torch")
def test_the_tensor_code_equals_the_cpus(case, engine):
    same_as_the_cpu(case.make, on_the_card(case.make, engine), assert_close, n_envs=67)


def test_a_wrong_index_is_reported():
    a_wrong_index_is_reported(on_the_card(CASES["everything"]))


@sweep("fused")
def test_a_step_and_a_masked_reset_neither_wait_nor_allocate(case, engine):
    env = on_the_card(case.make)(67, copy=False, validate=False)
    env.reset_all()
    env.step_all(None, action := env.sample_actions())
    before = torch.cuda.memory_stats()["allocation.all.allocated"]
    torch.cuda.set_sync_debug_mode("error")
    try:
        env.reset_all(env.step_all(None, action)[2])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == before


@sweep("fused", "torch")
def test_a_captured_turn_replays_as_it_would_run(case, engine):
    def turn(env):
        _, _, absorbing, info = env.step_all(None, env.sample_actions())
        return env.reset_all(absorbing | info["truncated"])

    make = on_the_card(case.make, engine)
    captured, eager = (make(67, copy=False, validate=False) for _ in range(2))
    for env in (captured, eager):
        env.reset_all()
        turn(env)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = turn(captured)
    for _ in range(30):
        graph.replay()
        assert_same(results, turn(eager))
