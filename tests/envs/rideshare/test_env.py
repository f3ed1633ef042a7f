import copy
import functools
import pickle
import threading
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import numpy as np
import pytest
import torch

import vecmarl
from tests.helpers import assert_same, play, rows
from vecmarl.core.trees import map_leaves
from vecmarl.envs.rideshare import policies

make = functools.partial(vecmarl.make, "rideshare")
DAYS = [[[0, -1, day, 0, 1, 1, 5], [1, 1, 2, 2, 3, 3, 9]] for day in range(3)]


@pytest.fixture(params=["torch", "fused"])
def engine(request):
    return request.param


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"copy": False, "validate": False, "n_drivers": 6, "max_tasks": 3},
        {"action_format": "pair", "rules": "free_range_zoo", "n_drivers": 1},
        {"schedules": DAYS},
        {"schedule": []},
    ],
    ids=str,
)
def test_check_env_passes(engine, options):
    vecmarl.check_env(functools.partial(make, engine=engine, max_steps=25, **options))


def test_drawn_demand_has_the_stated_distribution():
    env = make(2000, seed=0)
    env.reset_all()
    trips = env.snapshot()["state.trips"].flatten(0, 1)
    for column, (low, high) in enumerate([(0, 10)] * 4 + [(5, 21), (0, 80)]):
        values, counts = trips[:, column].unique(return_counts=True)
        assert values.tolist() == list(range(low, high))
        assert (counts - counts.float().mean()).abs().max() < 4.5 * counts.float().mean().sqrt()


def test_a_row_depends_on_neither_the_batch_nor_the_threads(engine):
    whole = play(make(130, 3, engine=engine, max_steps=12), 30)
    part = play(make(2, 3, engine=engine, max_steps=12, first_env=127), 30)
    assert_same(rows(whole, slice(127, 129)), part)


def test_threads_of_both_kinds_change_nothing():
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        expected = play(make(200, 0), 40)
        torch.set_num_threads(2)
        results = []
        workers = [
            threading.Thread(target=lambda: results.append(play(make(200, 0), 40))) for _ in "ab"
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert_same(tuple(results), (expected, expected))


def test_state_with_seeds_keeps_the_past_and_redraws_the_future():
    futures = []
    for engine in ("torch", "fused"):
        env = make(64, engine=engine, max_tasks=8)
        seeds = torch.arange(64)
        obs, info = env.reset_all(seeds=seeds)
        for _ in range(30):
            obs, _, _, info = env.step_all(None, policies.fifo(obs, info))
        clones = rows(env.snapshot(), [0] * 64)
        assert_same(env.reset_all(state=clones, seeds=seeds), rows((obs, info), [0] * 64))
        old, new = clones["state.trips"], env.snapshot()["state.trips"]
        seen, due = int(clones["state.cursor"][0, 0]), int((old[0, :, 5] <= 30).sum())
        assert seen < due < 40
        assert_same(new[:, :seen], old[:, :seen])
        assert_same(new[:, :due, 5], old[:, :due, 5])
        assert new[:, due:, 5].unique().tolist() == list(range(31, 80))
        assert (new[:, seen:, :5] != old[:, seen:, :5]).flatten(1).any(1).all()
        futures.append(new)
    assert_same(*futures)


def test_n_passengers_holds_from_its_episode_on(engine):
    env = make(3, 0, engine=engine, max_steps=5)
    env.reset_all([True, True, False], options={"n_passengers": [0, 7, 9]})
    for _ in range(2):
        assert play(env, 5, policies.noop)[-1][3]["waiting"].tolist() == [0, 7, 40]
    with pytest.raises(ValueError, match="0..40, got 41"):
        env.reset_all(options={"n_passengers": 41})


def test_every_episode_draws_a_schedule_unless_one_is_chosen():
    envs = [make(60, 0, engine=engine, schedules=DAYS) for engine in ("torch", "fused")]
    days = [env.reset_all()[0]["tasks"][:, 0, 0, 0] for env in envs]
    assert_same(*days)
    assert days[0].unique().tolist() == [0, 1, 2]
    assert (envs[1].reset_all(options={"schedule": 2})[0]["tasks"][:, 0, 0, 0] == 2).all()


def test_global_state_holds_the_clock_the_drivers_and_the_list(engine):
    trip = [[0, -1, 0, 0, 4, 2, 8]]
    options = {"grid_height": 5, "grid_width": 5, "max_steps": 4, "n_drivers": 1, "max_tasks": 2}
    env = make(engine=engine, schedule=trip, **options)
    state = play(env, 3, policies.fifo)[-1][3]["global_state"][0].tolist()
    assert state == [0.75, 0.25, 0, 0, 0.5, 0.25, 0, 1, 0.5, -1, 0, 1, 0.25] + [-1] * 8


def test_snapshots_cross_engines_and_refuse_other_configurations():
    source, target = make(3, 0, engine="torch"), make(3, 9, engine="fused", first_env=5)
    play(source, 20)
    target.reset_all(state=source.snapshot())
    assert_same(play(source, 5), play(target, 5))
    for options in ({"move_cost": -1}, {"rules": "free_range_zoo"}, {"schedules": DAYS}):
        with pytest.raises(ValueError, match="another configuration"):
            make(3, **options).reset_all(state=source.snapshot())


def test_a_stored_snapshot_of_format_1_still_opens(engine):
    stored = torch.load(Path(__file__).with_name("snapshot_v1.pt"), weights_only=True)
    env = make(2, engine=engine, n_passengers=6, max_steps=20, n_drivers=5)
    env.reset_all(state=stored["snapshot"])
    rewards = [env.step_all(None, env.sample_actions())[1] for _ in range(10)]
    rewards += [step[1] for step in play(env, 10)[1:]]
    assert_same(torch.stack(rewards), stored["rewards"])


@pytest.mark.parametrize(
    "name",
    [
        "state.count",
        "state.passengers",
        "state.end",
        "state.drivers",
        "state.since",
        "state.trips",
        "clock",
    ],
)
def test_a_damaged_snapshot_is_refused(name):
    env = make(2, 0)
    env.reset_all()
    before = env.snapshot()
    with pytest.raises(ValueError, match="damaged"):
        env.reset_all(state={**before, name: before[name] + 10**6})
    assert_same(env.snapshot(), before)


def test_sending_views_to_another_process_leaves_the_environment_whole(engine):
    env, twin = (make(64, 0, engine=engine, copy=False) for _ in "ab")
    for each in (env, twin):
        each.reset_all()
        result = each.step_all(None, each.sample_actions())
    map_leaves(torch.Tensor.share_memory_, result)
    assert_same(play(env, 101), play(twin, 101))


PICKLERS = [pickle, ForkingPickler]


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, *[lambda env, p=p: p.loads(p.dumps(env)) for p in PICKLERS]]
)
def test_a_copied_environment_goes_on_alone(engine, clone):
    env = make(2, 0, engine=engine)
    play(env, 5)
    twin = clone(env)
    assert_same(play(env, 15), play(twin, 15))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_driver": 3}, "did you mean 'n_drivers'"),
        ({"rules": "frz"}, "free_range_zoo"),
        ({"engine": "fuse"}, "did you mean 'fused'"),
        ({"engine": "fused", "device": "meta"}, "CPU only"),
        ({"device": "gpu"}, "device 'gpu'"),
        ({"use_pooling_rewards": True}, "use_pooling_rewards"),
        ({"use_fast_travel": "no"}, "True or False"),
        ({"start_positions": [[0, 10]]}, "grid"),
        ({"start_positions": [[0, 0]], "n_drivers": 2}, "n_drivers is 2"),
        ({"wait_limit": [1, 0, 1]}, "wait_limit"),
        ({"move_cost": float("nan")}, "move_cost"),
        ({"n_passengers": 3, "schedule": []}, "only one of"),
        ({"max_tasks": 0}, "max_tasks"),
        ({"n_envs": 10**10}, "GiB of memory"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(**options)


@pytest.mark.parametrize("options", [{}, {"grid_height": 1, "grid_width": 3000, "n_drivers": 9}])
def test_pictures_show_the_state_and_change_nothing(options):
    env = make(3, 0, **options)
    play(env, 25)
    before = env.snapshot()
    frames = env.render_all([True, False, True], record=True)
    assert frames.shape == (2, 576, 512, 3) and frames.dtype == np.uint8
    assert (frames[0, 40:520] != frames[1, 40:520]).any()
    assert_same(env.snapshot(), before)


VARIANTS = [{}, {"schedules": DAYS, "action_format": "pair", "rules": "free_range_zoo"}]


def one_turn(env, mask):
    result = env.step_all(mask, env.sample_actions())
    return result, env.reset_all(result[2] | result[3]["truncated"])


@pytest.mark.parametrize("options", VARIANTS)
def test_no_host_sync_on_the_meta_device(options):
    env = make(4, 0, device="meta", validate=False, **options)
    env.reset_all(seeds=torch.arange(4))
    (obs, reward, _, _), _ = one_turn(env, torch.ones(4, dtype=torch.bool, device="meta"))
    assert obs["tasks"].is_meta and reward.shape == (4, 4)


@pytest.mark.parametrize("options", VARIANTS)
def test_a_whole_turn_compiles_to_one_graph(options):
    eager, traced = (
        make(4, 0, engine="torch", validate=False, max_steps=6, **options) for _ in "ab"
    )
    eager.reset_all()
    traced.reset_all()
    compiled = torch.compile(
        lambda mask: one_turn(traced, mask), fullgraph=True, backend="aot_eager"
    )
    for step in range(10):
        mask = torch.arange(4) != step % 4
        assert_same(compiled(mask), one_turn(eager, mask))
