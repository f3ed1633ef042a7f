"""What every simulator must do. One gets all of this by being registered in `simulators.py`."""

import copy
import itertools
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch

import vecmarl
from tests.helpers import assert_close, assert_same, play, rows, turn
from tests.simulators import sweep
from vecmarl import registry
from vecmarl.core.trees import leaves, map_leaves

SOME = [True, False, True, True, False]


@sweep("fused", "torch")
def test_the_six_rules_hold(case, engine):
    vecmarl.check_env(case.on(engine), max_steps=300, engines=False)


@sweep("fused", quick=("defaults", "alone", "pairs"))
def test_check_env_finds_that_the_engines_agree(case, engine):
    vecmarl.check_env(case.on(engine), skip=range(1, 7))


@sweep("python", quick=("alone", "defaults"))
def test_the_six_rules_hold_uncompiled(case, engine):
    vecmarl.check_env(case.on(engine), max_steps=3, engines=False)


@sweep("python", "torch")
def test_an_engine_agrees_with_the_compiled_rules_and_continues_their_snapshots(case, engine):
    fused, other = case.make(5), case.make(5, engine=engine)
    # Where the state has no floats, no rounding can grow.
    is_exact = not any(part.is_floating_point() for part in fused.snapshot().values())
    agree = assert_same if is_exact else assert_close
    agree(play(fused, 30 if is_exact else 6), play(other, 30 if is_exact else 6))
    saved = fused.snapshot(), other.snapshot()
    agree(*saved)
    agree(fused.reset_all(state=saved[1]), other.reset_all(state=saved[0]))
    agree(*[env.step_all(SOME, env.sample_actions()) for env in (fused, other)])


@sweep("fused", quick=("defaults",))  # it compiles again, and the Python engine checks indices too
def test_no_index_leaves_its_array(case, engine, monkeypatch):
    simulator = registry.find_factory(case.name)
    monkeypatch.setattr(simulator, "checks_bounds", False)
    expected = play(case.make(16), 30)
    monkeypatch.setattr(simulator, "checks_bounds", True)
    assert_same(play(case.make(16), 30), expected)


@sweep("fused", "torch")
def test_a_row_is_bit_for_bit_the_same_alone_and_on_threads(case, engine, threads):
    # From 256 rows on, shapes are compiled in, which takes its time.
    is_large = case.label.endswith(("standard", "drawn", "given", "defaults"))
    count = 19 if engine == "torch" else 300 if is_large else 250
    threads(2)
    crowd = play(case.make(count, engine=engine), 4)
    threads(1)
    for row in (5, count - 1):
        assert_same(rows(crowd, slice(row, row + 1)), play(case.on(engine)(first_env=row), 4))


@sweep("fused", "torch")
def test_copies_and_odd_torch_settings_change_nothing(case, engine):
    env = case.make(2, engine=engine)
    with torch.inference_mode():
        twins = [case.make(2, engine=engine)]
    try:
        torch.set_default_dtype(torch.float64)
        wide = play(case.make(2, engine=engine), 3)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_same((wide, wide), (play(env, 3), play(twins[0], 3)))
    twins += [copy.deepcopy(env), *[p.loads(p.dumps(env)) for p in (pickle, ForkingPickler)]]

    def stubborn(each):
        """One action, repeated, is soon forbidden and must be replaced."""
        action = map_leaves(torch.clone, each.sample_actions())
        return play(each, 12, lambda *_: action)

    expected = stubborn(env)
    for twin in twins:
        assert_same(stubborn(twin), expected)


@sweep("fused", "torch")
def test_sending_views_to_another_process_leaves_the_environment_whole(case, engine):
    env, twin = (case.make(8, engine=engine, copy=False) for _ in "ab")
    for each in (env, twin):
        each.reset_all()
        result = each.step_all(None, each.sample_actions())
    map_leaves(torch.Tensor.share_memory_, result)
    assert_same(play(env, 3), play(twin, 3))


@sweep("fused", "torch")
def test_info_holds_what_is_declared(case, engine):
    env = case.make(2, engine=engine)
    declared = dict(env.info.metrics)
    info = dict(leaves(play(env, 1)[1][3]))
    assert {"/".join(path) for path in info} == set(declared)
    for path, values in info.items():
        metric = declared["/".join(path)]
        assert (metric.shape, metric.dtype) == (values.shape[1:], values.dtype)
        assert not metric.per_agent or metric.shape[0] == len(env.info.agents)


@sweep("fused")
def test_a_snapshot_with_nan_infinity_or_a_wild_clock_is_refused_and_changes_nothing(case, engine):
    env = case.make(2)
    env.reset_all()
    before = env.snapshot()
    reals = [name for name, v in before.items() if v.is_floating_point() and v.numel()]
    for name, value in [*itertools.product(reals, (torch.nan, torch.inf)), ("clock", 2**63 - 1)]:
        with pytest.raises(ValueError, match="damaged"):
            env.reset_all(state={**before, name: torch.full_like(before[name], value)})
    assert_same(env.snapshot(), before)


@sweep("fused")
def test_each_numeric_option_takes_a_tensor_and_refuses_a_huge_number_by_name(case, engine):
    numbers = {n: v for n, v in case.make().config.items() if type(v) in (int, float) and v}
    for name in numbers:
        with pytest.raises(ValueError, match=name):
            case.make(**{name: 10**400})
    tensors = {name: torch.from_numpy(np.array(value)) for name, value in numbers.items()}
    assert_same(play(case.make(**tensors), 2), play(case.make(**numbers), 2))


@sweep("fused")
def test_there_is_a_scripted_baseline_and_scoring_it_leaves_no_trace(case, engine):
    env, twin = case.make(3), case.make(3)
    assert_same(play(env, 2), play(twin, 2))
    assert len(vecmarl.evaluate(env, env.baselines()["scripted"], range(4), max_steps=3)) == 4
    assert_same(turn(env, None), turn(twin, None))
    assert_same(play(env, 2), play(twin, 2))


@sweep("fused")
def test_pictures_differ_by_row_and_change_nothing(case, engine):
    env = case.make(2)
    play(env, 3)
    before = env.snapshot()
    frames = env.render_all(record=True)
    assert frames.dtype == np.uint8 and (len(frames), frames.shape[3]) == (2, 3)
    assert (frames[0] != frames[1]).any() or case.label == "rideshare-empty"
    assert_same(env.snapshot(), before)


@sweep("fused", quick=("standard", "uav_navigation", "drawn"))
def test_frames_take_a_size_that_snapshots_ignore(case, engine):
    if "frame_size" not in case.make().config:
        pytest.skip("its picture has one size")
    usual, large = case.make(), case.make(frame_size=1024)
    usual.reset_all()
    large.reset_all(state=usual.snapshot())
    small, big = usual.render(record=True), large.render(record=True)
    assert (small.shape[1], big.shape[1], len(big)) == (512, 1024, 2 * len(small))
    assert np.abs(big.reshape(len(small), 2, 512, 2, 3).mean((1, 3)) - small).mean() < 4


@sweep("torch")
def test_tensor_code_never_reads_a_value_on_the_host(case, engine):
    env = case.make(4, device="meta", validate=False)
    env.reset_all(seeds=torch.arange(4))
    results = turn(env, torch.ones(4, dtype=torch.bool, device="meta"))
    assert all(part.is_meta and len(part) == 4 for _, part in leaves(results))


@sweep("torch", quick=("standard",))
def test_a_turn_of_tensor_code_compiles_to_one_graph(case, engine):
    eager, traced = (case.make(3, engine=engine, validate=False, max_steps=2) for _ in "ab")
    eager.reset_all()
    traced.reset_all()
    torch.compiler.reset()
    compiled = torch.compile(turn, fullgraph=True, backend="eager")
    for step in range(3):
        mask = torch.arange(3) != step
        assert_same(compiled(traced, mask), turn(eager, mask))


@sweep("fused")
def test_config_makes_the_same_environment_and_a_subclass_may_add_to_its_stamp(case, engine):
    env = case.make(2)
    assert_same(play(vecmarl.make(case.name, 2, 0, **env.config), 2), play(env, 2))
    members = {"_configuration": lambda self: [type(env)._configuration(self), "more"]}
    stricter = type(type(env).__name__, (type(env),), members)(2, **env.config)
    with pytest.raises(ValueError, match="another configuration"):
        stricter.reset_all(state=env.snapshot())
