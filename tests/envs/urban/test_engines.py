import copy
import functools
import pickle
import random
from pathlib import Path

import pytest
import torch

import vecmarl
from tests.envs.urban import support
from tests.envs.urban.support import ENGINES, TASKS, TOWER, hover, make
from vecmarl.core.check_shapes import difference
from vecmarl.core.trees import leaves, map_leaves
from vecmarl.envs.urban.scenarios import Offloading

VARIANTS = [{"scenario": name} for name in TASKS] + [
    {"scenario": "uav_mobile_ue", "mobility_model": model}
    for model in ("gauss_markov", "hotspot", "rwp")
]
GIVEN = {"cities": [support.scattered_city(seed, 6) for seed in range(2)]}
variants = pytest.mark.parametrize("variant", VARIANTS, ids=lambda v: [*v.values()][-1])


def rollout(env, steps=6):
    results = [env.reset_all()]
    for _ in range(steps):
        results.append(env.step_all(None, env.sample_actions()))
        results.append(env.reset_all(results[-1][2]))
    return tuple(results)


def assert_close(ours, theirs):
    ours, theirs = dict(leaves(ours)), dict(leaves(theirs))
    torch.testing.assert_close(ours, theirs, rtol=2e-4, atol=5e-4)


@pytest.mark.parametrize("engine", ENGINES)
@variants
def test_the_rules_of_the_interface_hold(variant, engine):
    small = {"n_users": 11, "max_steps": 12, "volume_size": (200, 150, 100)}
    vecmarl.check_env(functools.partial(make, engine=engine, **variant, **small))


@pytest.mark.parametrize("engine", ENGINES)
def test_the_rules_hold_in_given_cities_with_one_uav_and_no_copies(engine):
    world = {"n_uavs": 1, "n_users": 1, "max_steps": 12, "copy": False, **GIVEN}
    vecmarl.check_env(functools.partial(make, engine=engine, scenario="uavmec_offloading", **world))


@pytest.mark.parametrize("world", [{}, GIVEN], ids=["drawn", "given"])
@variants
def test_the_engines_agree_and_continue_each_others_snapshots(variant, world):
    fused, plain = (make(6, engine=e, n_users=13, **variant, **world) for e in ENGINES)
    assert_close(rollout(fused), rollout(plain))
    saved = fused.snapshot(), plain.snapshot()
    assert_close(*saved)
    assert_close(fused.reset_all(state=saved[1]), plain.reset_all(state=saved[0]))
    some = [True, False, True, True, False, False]
    assert_close(*[env.step_all(some, env.sample_actions()) for env in (fused, plain)])


@pytest.mark.parametrize("seed", range(12))
def test_the_offloading_kernel_agrees_with_the_hook_under_any_options(seed):
    pick = random.Random(seed).choice
    choices = {
        "n_uavs": (1, 2, 7),
        "n_users": (1, 17, 60),
        "dt": (0.25, 2),
        "volume_size": ((200, 150, 100), (3000, 3000, 300)),
        "frequency_ghz": (2.4, 60),
        "g2a_bandwidth": (1e6, 1e8),
        "noise_figure_db": (0, 12),
        "ue_tx_power": (0, 0.1, 2),
        "task_arrival_rate": (0.1, 1, 20),
        "task_data_size_min": (1e4, 2e6),
        "max_latency_deadline": (0.3, 5),
        "uav_cpu_freq": (8e9, 4e10),
        "uav_num_cores": (1, 3, 32),
        "distance_weight": (0.1, 1),
        "extended_mec_obs": (False, True),
        **{f"w_{name}": (-1, 3) for name in ("tasks", "latency", "sojourn", "energy", "collision")},
    }
    options = {name: pick(values) for name, values in choices.items()}
    assert_close(
        *[rollout(make(6, engine=e, scenario="mec_offloading", **options)) for e in ENGINES]
    )


def test_a_subclass_of_a_scenario_with_a_kernel_runs_its_own_hook():
    class Unpaid(Offloading):
        def step(self, world, random):
            changes, reward = super().step(world, random)
            return changes, 0 * reward

    paid, unpaid = (rollout(make(4, engine="fused", scenario=s))[1] for s in (Offloading, Unpaid))
    assert paid[1].all() and not unpaid[1].any()
    assert_close(paid[3], unpaid[3])


@pytest.mark.parametrize("engine", ENGINES)
@variants
def test_a_row_is_bit_for_bit_the_same_alone_and_on_threads(variant, engine):
    threads, count = torch.get_num_threads(), 67 if engine == "fused" else 19
    try:
        torch.set_num_threads(2)
        crowd = rollout(make(count, engine=engine, n_users=21, **variant), 3)
        torch.set_num_threads(1)
        for row in (5, count - 1):
            alone = rollout(make(first_env=row, engine=engine, n_users=21, **variant), 3)
            assert not difference(map_leaves(lambda part, r=row: part[r : r + 1], crowd), alone)
    finally:
        torch.set_num_threads(threads)


def cycle(env):
    _, reward, absorbing, info = env.step_all(None, env.sample_actions())
    return reward, env.reset_all(absorbing | info["truncated"])


@variants
def test_the_torch_engine_never_reads_a_value_on_the_host(variant):
    world = GIVEN if "mobility_model" in variant else {"user_positions": [[0, 0, 1.5]]}
    env = make(4, device="meta", validate=False, **variant, **world)
    env.reset_all()
    reward, (obs, _) = cycle(env)
    assert reward.shape == (4, 3)
    assert all(part.is_meta for part in obs.values())


@pytest.mark.parametrize("name", TASKS)
def test_the_torch_engine_compiles_to_one_graph(name):
    world = {"scenario": name, **({} if name == "uav_navigation" else GIVEN)}
    options = {"engine": "torch", "validate": False, "max_steps": 2, "n_users": 4}
    env, twin = (make(3, **options, **world) for _ in range(2))
    env.reset_all()
    twin.reset_all()
    torch.compiler.reset()
    compiled = torch.compile(cycle, fullgraph=True, backend="eager")
    for _ in range(3):
        assert not difference(compiled(env), cycle(twin))


@pytest.mark.parametrize("engine", ENGINES)
def test_copies_and_odd_torch_settings_change_nothing(engine):
    options = {"engine": engine, "scenario": "uavmec_advanced_physics", "n_users": 5}
    env = make(2, **options)
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    with torch.inference_mode():
        twins.append(make(2, **options))
    expected = rollout(env, 2)
    assert not any(difference(rollout(twin, 2), expected) for twin in twins)
    try:
        torch.set_default_dtype(torch.float64)
        assert not difference(rollout(make(2, **options), 2), expected)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    ("world", "entry", "value"),
    [
        ({}, "lattice", 10**6),
        ({}, "lattice", 0),
        ({}, "heights", -1),
        ({}, "position", float("nan")),
        ({}, "users", 1e9),
        (GIVEN, "city", 2),
        (GIVEN, "city", -1),
    ],
)
def test_a_damaged_snapshot_is_refused_and_changes_nothing(world, entry, value):
    env = make(2, **world)
    env.reset_all()
    before, damaged = env.snapshot(), env.snapshot()
    damaged[f"state.{entry}"][1] = value
    with pytest.raises(ValueError, match=f"'{entry}' is impossible in row 1"):
        env.reset_all(state=damaged)
    assert not difference(env.snapshot(), before)


@pytest.mark.parametrize(
    "change", [{"city": support.FIELD}, {"dt": 0.5}, {"w_separation": 1}, {"scenario": "default"}]
)
def test_a_snapshot_of_another_configuration_is_refused(change):
    options = {"scenario": "coverage", "city": TOWER}
    with pytest.raises(ValueError, match="another configuration"):
        make(**{**options, **change}).reset_all(state=make(**options).snapshot())


@pytest.mark.parametrize("engine", ENGINES)
def test_snapshots_of_format_version_1_keep_opening(engine):
    stored = torch.load(Path(__file__).with_name("snapshots_v1.pt"), weights_only=True)
    assert {case["options"]["scenario"] for case in stored} == set(TASKS)
    for case in stored:
        env = make(seed=99, engine=engine, **case["options"])
        env.reset_all(state=case["snapshot"])
        assert_close(hover(env)[:2], case["after_hovering"])
