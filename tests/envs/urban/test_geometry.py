import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from tests.envs.urban import support
from tests.envs.urban.support import ENGINES, SIZE, TOWER, act, make, placed
from vecmarl import Metric
from vecmarl.envs.urban import City, Scenario, Task
from vecmarl.envs.urban.cities import walls
from vecmarl.envs.urban.rules import sight
from vecmarl.envs.urban.tensor import skyline

pytestmark = pytest.mark.parametrize("engine", ENGINES)


def awkward_segments(seed, count=3000, spread=0.7):
    """Any subset of the axes stands still, so some are level, upright or points."""
    random = np.random.default_rng(seed)
    start, end = (random.uniform(-spread, spread, (2, count, 3)) + np.array([0, 0, 0.4])) * SIZE
    return start, np.where(random.random((count, 3)) < 0.3, start, end)


@pytest.mark.parametrize("seed", range(4))
def test_sight_in_a_users_city_equals_brute_force_inside_and_outside_it(engine, seed):
    city = support.scattered_city(seed) if seed else City.itu(0.4, 600, 30, SIZE, seed=0)
    start, end = awkward_segments(seed)
    clear = city.line_of_sight(start, end, engine=engine)
    assert min(support.assert_sight(city.boxes, start, end, clear)) > 200
    assert torch.equal(clear, city.line_of_sight(end, start, engine=engine))


@pytest.mark.parametrize("most_cells", [0, 1 << 20], ids=["by the grid", "by walls"])
def test_many_boxes_give_the_same_sight_either_way(engine, most_cells, monkeypatch):
    monkeypatch.setattr(walls, "_MOST_CELLS_OF_BOXES", most_cells)
    city, (start, end) = support.scattered_city(5, 70), awkward_segments(5, 1000)
    assert (city.walls_for_rays() is None) == (most_cells == 0)
    clear = city.line_of_sight(start, end, engine=engine)
    assert min(support.assert_sight(city.boxes, start, end, clear)) > 200


def test_sight_over_a_raster_equals_brute_force_over_its_cells(engine):
    random = np.random.default_rng(0)
    raster = (random.uniform(1, 100, (12, 9)) * (random.random((12, 9)) < 0.3)).repeat(2, 0)
    raster = raster.repeat(2, 1)
    cells = [
        [10 * i - 120, 10 * j - 90, 10 * i - 110, 10 * j - 80, raster[i, j]]
        for i, j in np.argwhere(raster)
    ]
    start, end = awkward_segments(1, 1500)
    clear = City.from_heights(raster, 10).line_of_sight(start, end, engine=engine)
    assert min(support.assert_sight(cells, start, end, clear)) > 200


class Probe(Scenario):
    """Shows the sight along fixed segments in each row's city."""

    metrics = ("clear",)

    def __init__(self, start, end):
        self.ends = [torch.tensor(part, dtype=torch.float32) for part in (start, end)]

    def reset(self, world, random):
        ends = [part.expand(len(world["position"]), -1, -1) for part in self.ends]
        return {"clear": world.line_of_sight(*ends)}


@dataclass(frozen=True)
class CompiledProbe(Task):
    start: np.ndarray
    end: np.ndarray

    def fields(self, config):
        return {"clear": Metric(len(self.start), bool)}

    @staticmethod
    def reset(config, row, random):
        sight.mark_clear(config, row, config.start, config.end, row.clear)

    step = reset


def probe(engine, ends):
    return (Probe if engine == "torch" else CompiledProbe)(*np.array(ends, np.float32))


def test_awkward_rays_in_drawn_cities_equal_brute_force(engine):
    ends = np.clip(awkward_segments(2, 1000, 0.5), [-120, -90, 0.02], [120, 90, 120])
    env = make(8, engine=engine, volume_size=SIZE, scenario=probe(engine, ends))
    _, info = env.reset_all()
    counts = [support.assert_sight(env.city(e).boxes, *ends, info["clear"][e]) for e in range(8)]
    assert np.sum(counts, 0).min() > 1000


def test_a_ray_through_a_buildings_very_corner_does_not_slip_between_its_walls(engine):
    shape = {"alpha": 0.3, "beta": 500, "gamma": 50}
    twin = make(**shape, volume_size=SIZE)
    twin.reset_all()
    boxes = twin.city().boxes.numpy()
    start, end = [], []
    for box, (x, y), back in itertools.product(boxes, [(0, 1), (2, 1), (0, 3), (2, 3)], [1, 2.7]):
        inward = np.array([1 - x, 2 - y, 0])
        corner = np.array([box[x], box[y], box[4] / 2])
        start.append(corner - back * inward)
        end.append(corner + 5 * inward)
    assert not twin.city().line_of_sight(start, end, engine=engine).any()
    env = make(**shape, volume_size=SIZE, engine=engine, scenario=probe(engine, [start, end]))
    assert not env.reset_all()[1]["clear"].any()


@pytest.mark.parametrize(
    "world",
    [
        {},
        {"volume_size": (1501, 333.5, 90), "num_lidar_beams": 11, "n_uavs": 9, "n_users": 5},
        {"cities": [support.scattered_city(seed, 8 * seed) for seed in range(3)]},
    ],
    ids=["drawn", "uneven", "given"],
)
def test_sight_lidar_and_collisions_use_each_rows_own_city_through_partial_resets(engine, world):
    env = make(6, engine=engine, **world)
    obs, info = env.reset_all()
    crashes = 0
    for step in range(8):
        before, action = info["position"], env.sample_actions() * torch.tensor([1, 1, 0.3])
        obs, _, absorbing, info = env.step_all(None, action)
        for row in range(6):
            aloft = info["position"][row, :, 2] > 0
            move = before[row, aloft], info["position"][row, aloft]
            fine = ~info["collided"][row, aloft]
            crashes += support.assert_sight(env.city(row).boxes, *move, fine)[1]
        obs, info = env.reset_all(absorbing | (torch.arange(6) == step % 6))
        for row in range(6):
            boxes, uavs = env.city(row).boxes, info["position"][row]
            ends = torch.broadcast_tensors(uavs[:, None], info["user_position"][row])
            support.assert_sight(boxes, *ends, info["los"][row])
            support.assert_lidar(boxes, uavs, obs["lidar"][row])
    assert crashes > 0


def test_two_centimetres_decide_at_the_far_side_of_the_largest_drawn_city(engine):
    """Rays skim along a street for 9 km, and end up just beside or just inside a last building."""
    world = {"alpha": 0.3, "beta": 750, "gamma": 50, "volume_size": (10_000, 10_000, 200)}
    pitch = 36  # buildings of 20 m and streets of 16 m
    last_x, rows = -4995.0 + 277 * pitch, -4995.0 + pitch * np.arange(1, 270, 7)[:, None]
    depth = np.tile([-0.02, 0.02], (len(rows), 1))
    start = np.stack([np.full_like(depth, -4990), rows - 15 + 0 * depth, 0 * depth + 0.1], -1)
    end = np.stack([np.full_like(depth, last_x + 19), rows + depth, 0 * depth + 0.1], -1)
    task = probe(engine, [start.reshape(-1, 3), end.reshape(-1, 3)])
    clear = make(**world, engine=engine, n_users=1, scenario=task).reset_all()[1]["clear"]
    assert clear.view(-1, 2).tolist() == [[True, False]] * len(rows)


def test_far_ends_lose_no_precision(engine):
    start = [[-1e9, 9.98, 20], [-1e9, 10.02, 20], [0, 0, 1e9], [0, 0, -1e9], [0, 0, -1]]
    end = [[1e9, 9.98, 20], [1e9, 10.02, 20], [0, 0, 50.02], [0, 0, 1e9], [5, 0, -2]]
    clear = TOWER.line_of_sight(start, end, engine=engine)
    assert clear.tolist() == [False, True, True, False, True]


def test_a_thin_wall_stops_a_uav_at_full_speed(engine):
    wall = City.from_boxes([[0.3, -90, 0.35, 90, 100]], SIZE)
    env = placed([[-20, 0, 50]], city=wall, engine=engine)
    assert support.hover(env)[0]["lidar"][0, 0, 0] * 60 == pytest.approx(20.3, abs=1e-4)
    _, _, absorbing, info = act(env, (49, 0, 0))
    assert absorbing.item()
    assert info["position"][0, 0].tolist() == [29, 0, 50]


@pytest.mark.parametrize("side", [-1, 1])
def test_a_uav_on_the_border_hits_a_building_that_touches_it(engine, side):
    city = City.from_boxes([[-120, -5, 120, 5, 100]], SIZE)
    env = placed([[120 * side, -20, 50]], city=city, engine=engine)
    assert act(env, (49, math.pi / 2 - 0.1 * side, 0))[2].item()


def test_the_number_of_walls_tested_at_once_changes_nothing(engine, monkeypatch):
    city, ends = support.scattered_city(1), awkward_segments(3, 200)
    expected = city.line_of_sight(*ends, engine=engine)
    monkeypatch.setattr(skyline, "_CROSSINGS_ON_HOST", 700)
    assert torch.equal(city.line_of_sight(*ends, engine="torch"), expected)
