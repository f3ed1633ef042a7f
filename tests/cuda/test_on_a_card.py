"""`make gpu` runs these."""

import functools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import vecmarl
from tests.cuda import comparisons
from tests.cuda.comparisons import CASES, same_as_the_cpu
from tests.helpers import assert_close, assert_same, play, turn
from tests.learners import BOTH_SIDES, SMALL, resumes_bit_for_bit
from tests.rollouts.test_experiments import contents, learner
from tests.simulators import sweep
from vecmarl.core.trees import map_leaves

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
DEVICES = "cpu", "cuda"


def on_the_card(make, engine="fused"):
    return functools.partial(make, device="cuda", engine=engine)


@pytest.mark.parametrize("label", CASES)
def test_the_rules_equal_the_cpus(label):
    calls_the_library = not label.startswith(("rideshare", "battle", "predator_prey", "three"))
    agree = assert_close if calls_the_library else assert_same
    same_as_the_cpu(CASES[label], on_the_card(CASES[label]), agree, n_envs=67)


@sweep("torch")
def test_the_tensor_code_equals_the_cpus(case, engine):
    same_as_the_cpu(case.make, on_the_card(case.make, engine), assert_close, n_envs=67)


@pytest.mark.parametrize("name", ["rideshare", "battle"])
def test_whole_episodes_of_a_large_batch_equal_the_cpus(name):
    envs = [vecmarl.make(name, 20_011, 0, device=device, engine="fused") for device in DEVICES]
    for env in envs:
        env.reset_all()
    for _ in range(110):
        expected, seen = (turn(env, None) for env in envs)
    assert_same(map_leaves(torch.Tensor.cpu, seen), expected)


@pytest.mark.parametrize("label", ["predator_prey-defaults", "rideshare-standard", "battle-drawn"])
def test_the_six_rules_hold(label):
    vecmarl.check_env(on_the_card(CASES[label]))


def test_a_wrong_index_is_reported():
    comparisons.a_wrong_index_is_reported(on_the_card(CASES["everything"]))


@pytest.mark.parametrize("label", ["predator_prey-defaults", "urban_uav-alone"])
def test_bad_input_changes_nothing(label):
    comparisons.bad_input_changes_nothing(on_the_card(CASES[label]))


def test_another_thread_and_stream_give_the_same():
    envs = [on_the_card(CASES["predator_prey-defaults"])(67, validate=False) for _ in range(2)]

    def on_a_stream():
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            results = play(envs[0], 30)
        stream.synchronize()
        return results

    torch.cuda.synchronize()
    with ThreadPoolExecutor() as threads:
        assert_same(threads.submit(on_a_stream).result(), play(envs[1], 30))


@sweep("fused")
def test_each_call_is_one_launch_that_neither_waits_nor_allocates(case, engine):
    env = on_the_card(case.make)(67, copy=False, validate=False)
    mask = torch.arange(67, device="cuda") % 3 > 0
    env.reset_all()
    env.step_all(None, env.sample_actions())
    before = torch.cuda.memory_stats()["allocation.all.allocated"]
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        torch.cuda.set_sync_debug_mode("error")
        try:
            env.reset_all(env.step_all(mask, env.sample_actions())[2])
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert [e.name for e in profile.events() if e.device_type.name == "CUDA"] == ["run_rows"] * 3
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == before


@sweep("fused", "torch")
def test_a_captured_turn_replays_as_it_would_run(case, engine):
    make = on_the_card(case.make, engine)
    captured, eager = (make(67, copy=False, validate=False) for _ in range(2))
    for env in (captured, eager):
        env.reset_all()
        turn(env, None)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = turn(captured, None)
    for _ in range(30):
        graph.replay()
        assert_same(results, turn(eager, None))


@pytest.mark.parametrize("engine", ["fused", "torch"])
def test_a_captured_collection_replays_as_it_would_run(engine):
    options = {"max_steps": 4, "device": "cuda", "engine": engine, "validate": False}
    captured, eager = (learner(vecmarl.make("rideshare", 67, 0, **options)) for _ in range(2))
    captured(), eager()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        rollout, found = captured()
    for _ in range(4):
        graph.replay()
        expected = eager()
        assert_same((contents(rollout), found), (contents(expected[0]), expected[1]))


@pytest.mark.parametrize("learner", SMALL, ids=lambda learner: learner.__name__)
def test_a_resumed_run_ends_with_the_same_weights(learner, tmp_path):
    resumes_bit_for_bit(learner, f"{BOTH_SIDES} --device cuda", tmp_path)
