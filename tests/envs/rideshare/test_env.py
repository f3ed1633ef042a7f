import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import vecmarl
from tests.helpers import assert_same, play, rows
from tests.simulators import DAYS
from vecmarl.envs.rideshare import policies
from vecmarl.envs.rideshare.columns import FARE

make = functools.partial(vecmarl.make, "rideshare")


@pytest.fixture(params=["torch", "fused"])
def engine(request):
    return request.param


def test_drawn_demand_has_the_stated_distribution():
    env = make(2000, seed=0)
    env.reset_all()
    trips = env.snapshot()["state.trips"].flatten(0, 1)
    for column, (low, high) in enumerate([(0, 10)] * 4 + [(5, 21), (0, 80)]):
        values, counts = trips[:, column].unique(return_counts=True)
        assert values.tolist() == list(range(low, high))
        assert (counts - counts.float().mean()).abs().max() < 4.5 * counts.float().mean().sqrt()


def test_python_threads_beside_ours_change_nothing(threads):
    threads(1)
    expected = play(make(200, 0), 40)
    threads(2)
    with ThreadPoolExecutor(2) as workers:
        results = workers.map(lambda _: play(make(200, 0), 40), "ab")
        assert_same(tuple(results), (expected, expected))
    assert torch.get_num_threads() == 2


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


def test_a_fare_beyond_the_space_is_refused():
    env = make(1, 0, schedules=DAYS)
    env.reset_all()
    damaged = env.snapshot()
    damaged["state.passengers"][0, 0, FARE] = 70_000
    with pytest.raises(ValueError, match="'passengers' is impossible"):
        env.reset_all(state=damaged)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_driver": 3}, "did you mean 'n_drivers'"),
        ({"rules": "frz"}, "free_range_zoo"),
        ({"engine": "fuse"}, "did you mean 'fused'"),
        ({"engine": "fused", "device": "meta"}, "cpu and cuda only"),
        ({"device": "gpu"}, "device 'gpu'"),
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
