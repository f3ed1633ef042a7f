"""Cities of polygons, held to Shapely."""

import math

import numpy as np
import pytest
import shapely
import torch

import vecmarl
from tests.envs.urban import support
from tests.envs.urban.support import ENGINES, GRAZE, SIZE, act, make, placed, turned_blocks
from tests.helpers import assert_close, play
from vecmarl.envs.urban import City

each_engine = pytest.mark.parametrize("engine", ENGINES)
SQUARE = [[-10, -10], [10, -10], [10, 10], [-10, 10]]


def first_contact(blocks, heights, start, end, grow):
    """The share of each segment, from its low end, before a grown building; or inf."""
    start, end = (np.asarray(part, np.float64).reshape(-1, 3) for part in (start, end))
    falls = start[:, 2:] > end[:, 2:]
    low, delta = np.where(falls, end, start), np.where(falls, start - end, end - start)
    first, origins = np.full(len(low), np.inf), shapely.points(low[:, :2])
    with np.errstate(all="ignore"):
        for block, height in zip(shapely.buffer(blocks, grow), heights + grow):
            under = np.minimum((height - low[:, 2:]) / np.abs(delta[:, 2:]), 1).clip(0)
            lines = shapely.linestrings(np.stack([low, low + under * delta], 1)[..., :2])
            lines = np.where(shapely.length(lines) > 0, lines, origins)
            meets = shapely.intersects(lines, block) & (low[:, 2] < height)
            distance = shapely.distance(origins[meets], shapely.intersection(lines[meets], block))
            share = np.nan_to_num(distance / np.hypot(*delta[meets, :2].T))
            first[meets] = np.minimum(first[meets], share)
    return first


def assert_sight(buildings, start, end, clear):
    near, deep = (first_contact(*buildings, start, end, grow) for grow in (GRAZE, -GRAZE))
    clear = np.asarray(clear).ravel()
    assert clear[np.isinf(near)].all()
    assert not clear[np.isfinite(deep)].any()
    return np.isinf(near).sum(), np.isfinite(deep).sum()


@each_engine
@pytest.mark.parametrize("seed", range(4))
def test_sight_equals_shapely_for_level_upright_and_outside_segments(engine, seed):
    buildings, random = turned_blocks(seed), np.random.default_rng(seed)
    start, end = random.uniform([-0.6, -0.6, 0], [0.6, 0.6, 1], (2, 3000, 3)) * SIZE
    end = np.where(random.random((3000, 3)) < 0.3, start, end)
    clear = City.from_polygons(*buildings, SIZE).line_of_sight(start, end, engine=engine)
    assert min(assert_sight(buildings, start, end, clear)) > 500


@each_engine
def test_sight_lidar_and_collisions_in_episodes_equal_shapely(engine):
    known = [turned_blocks(seed, 10 + 10 * seed) for seed in range(2)]
    cities = [City.from_polygons(*buildings, SIZE) for buildings in known]
    env = make(32, engine=engine, cities=cities, n_uavs=1, n_users=9, num_lidar_beams=11)
    beams = 60 * np.exp(2j * np.pi * np.arange(11) / 11)[:, None].view(float) @ np.eye(2, 3)
    crashes = 0
    for _ in range(4):
        before = env.reset_all()[1]["position"]
        obs, _, _, info = env.step_all(None, env.sample_actions() * torch.tensor([1, 1, 0.5]))
        for number, buildings in enumerate(known):
            rows = info["city"] == number
            uavs = info["position"][rows]
            crashes += assert_sight(buildings, before[rows], uavs, ~info["collided"][rows])[1]
            users = info["user_position"][rows]
            assert_sight(buildings, uavs.expand_as(users), users, info["los"][rows])
            start = uavs.numpy() + 0 * beams
            least, most = (
                first_contact(*buildings, start, start + beams, g) for g in (GRAZE, -GRAZE)
            )
            readings = obs["lidar"][rows].numpy().ravel()
            assert (least.clip(0, 1) - 1e-5 <= readings).all() and (readings <= most + 1e-5).all()
    assert crashes > 10


@each_engine
def test_a_ray_through_a_corner_or_from_a_wall_does_not_slip_in(engine):
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    centres = np.random.default_rng(0).uniform(-9000, 9000, (200, 1, 2))
    corners = np.array(SQUARE) @ turn + centres
    city = City.from_polygons(corners, 50, (20_000, 20_000, 100))
    for point in (corners, (corners + np.roll(corners, 1, 1)) / 2):
        for back in (0.01, 0.5):
            start, end = point + back * (point - centres), centres + 0 * point
            ends = [
                np.pad(part, [(0, 0), (0, 0), (0, 1)], constant_values=9) for part in (start, end)
            ]
            assert not city.line_of_sight(*ends, engine=engine).any()
    near = City.from_polygons([np.array(SQUARE) @ turn], 50, SIZE)
    on_walls = np.array([[10, y] for y in np.linspace(-9, 9, 500)]) @ turn
    assert not near.line_of_sight(
        np.pad(on_walls, [(0, 0), (0, 1)]), [0, 0, 1], engine=engine
    ).any()


@each_engine
def test_a_steep_ray_from_just_beside_a_wall_is_not_drawn_back_under_its_roof(engine):
    city = City.from_polygons([SQUARE, np.array(SQUARE) + 25], [10, 90], SIZE)
    assert city.line_of_sight([10.0002, 5, 40], [10.0003, 5, 60], engine=engine)


@each_engine
def test_rings_run_either_way_may_be_closed_and_may_cross_themselves(engine):
    hole, bow = np.array(SQUARE) / 2, [[30, -10], [50, 10], [50, -10], [30, 10]]
    points = [[x, y, 1] for x, y in [(0, 0), (7, 0), (12, 0), (32, 0), (48, 0), (40, 8)]]
    for ring in (SQUARE, SQUARE[::-1], [*SQUARE, SQUARE[0]], [[*p, 99] for p in SQUARE]):
        city = City.from_polygons([[ring, hole], bow], [20, 30], SIZE)
        outdoors = city.line_of_sight(points, points, engine=engine)
        assert outdoors.tolist() == [True, False, True, False, False, True]
    assert city.built_share * 240 * 180 == pytest.approx(300 + 200, rel=0.03)
    assert city.mean_height == pytest.approx(24, rel=0.01)


@each_engine
@pytest.mark.parametrize("side", [-1, 1])
def test_a_uav_on_the_border_hits_a_polygon_that_touches_it(engine, side):
    city = City.from_polygons([[[-120, -5], [120, -4], [120, 5], [-120, 4]]], 100, SIZE)
    env = placed([[120 * side, -20, 50]], city=city, engine=engine)
    assert act(env, (49, math.pi / 2 - 0.1 * side, 0))[2].item()


def test_starts_are_outdoors_and_spread_evenly():
    blocks, heights = turned_blocks(1)
    env = make(city=City.from_polygons(blocks, heights, SIZE), n_uavs=1, n_users=20_000)
    users, built = env.reset_all()[1]["user_position"][0, :, :2].numpy(), shapely.union_all(blocks)
    assert not shapely.intersects(built.buffer(0.09), shapely.points(users)).any()
    streets = shapely.box(-120, -90, 120, 90) - built
    assert env.city().built_share == pytest.approx(built.area / (240 * 180), rel=0.01)
    due = (streets & shapely.box(-120, -90, 0, 0)).area / streets.area
    assert (users < 0).all(1).mean() == pytest.approx(due, abs=0.015)


@pytest.mark.slow
def test_polygons_boxes_and_rasters_share_a_batch_and_the_engines_agree():
    cities = [City.from_polygons(*turned_blocks(0), SIZE), support.scattered_city(0)]
    cities += [City.from_heights(40 * np.eye(8, 6), 30, 120), City.from_polygons([], [], SIZE)]
    world = {"cities": cities, "n_users": 5, "scenario": "uav_mobile_ue", "max_steps": 9}
    fused = play(make(12, **world), 4)
    assert set(fused[0][1]["city"].tolist()) == {0, 1, 2, 3}
    for engine in ("torch", "python"):
        assert_close(fused, play(make(12, engine=engine, **world), 4))
    vecmarl.check_env(lambda n_envs, seed: make(n_envs, seed, engine="torch", **world))
    assert make(city=cities[0], device="meta").number == 1


def test_a_snapshot_knows_its_polygons():
    one, same, other = (make(city=City.from_polygons([SQUARE], h, SIZE)) for h in (9, 9, 10))
    same.reset_all(state=one.snapshot())
    with pytest.raises(ValueError, match="another configuration"):
        other.reset_all(state=one.snapshot())


@pytest.mark.parametrize(
    ("polygons", "heights", "message"),
    [
        (SQUARE, 9, r"polygons\[0\] must be three or more corners"),
        ([SQUARE, SQUARE[:2]], 9, r"polygons\[1\] must be"),
        ([shapely.MultiPolygon([shapely.box(0, 0, 1, 1)])], 9, "one Shapely Polygon"),
        ([SQUARE, [[0, 0], [121, 0], [0, 1]]], 9, r"polygons\[1\] has the corner \[121"),
        ([[[0, 0], [math.nan, 0], [0, 1]]], 9, "nan"),
        ([SQUARE], [9, 9], "one number or 1"),
        ([SQUARE], [-1], r"heights\[0\]"),
        ([SQUARE], [math.nan], "NaN"),
        ("city.json", 9, "a list of footprints"),
    ],
)
def test_bad_polygons_are_refused_by_name(polygons, heights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        City.from_polygons(polygons, heights, SIZE)


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(ValueError, match="a side of a city of polygons"):
        City.from_polygons([SQUARE], 9, (30_000, 100, 100))
    with pytest.raises(ValueError, match="overlap too much"):
        City.from_polygons([np.array(SQUARE) * 8] * 5000, 9, SIZE)
