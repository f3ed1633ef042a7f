import math

import numpy as np
import pytest
import torch

from tests.envs.urban import support
from tests.envs.urban.support import ENGINES, FIELD, SIZE, TOWER, make
from vecmarl.envs.urban import City


def test_an_itu_city_is_the_recommendations_lattice():
    city = City.itu(0.47, 618, 29.23, SIZE, seed=0)
    assert city.boxes[:, 0].unique().tolist() == [-115 + 39 * k for k in range(6)]
    assert city.boxes[:, 1].unique().tolist() == [-85 + 39 * k for k in range(4)]
    assert (city.boxes[:, 2:4] - city.boxes[:, :2] == 27).all()
    assert city.built_share == pytest.approx(24 * 27**2 / (240 * 180))
    assert torch.equal(city.boxes, City.itu(0.47, 618, 29.23, SIZE, seed=0).boxes)
    assert not torch.equal(city.boxes, City.itu(0.47, 618, 29.23, SIZE, seed=1).boxes)


def test_heights_are_rayleigh_and_too_little_land_has_no_building():
    heights = City.itu(0.3, 750, 20, (3000, 3000, 50), seed=0).boxes[:, 4]
    assert heights.mean() == pytest.approx(20 * math.sqrt(math.pi / 2), rel=0.02)
    assert (heights > 40).float().mean() == pytest.approx(math.exp(-2), rel=0.1)
    assert len(City.itu(0.1, 100, 20, (90, 90, 50), seed=0).boxes) == 0


def test_a_raster_is_indexed_x_first_and_is_copied():
    raster = np.zeros((4, 2), np.float32)
    raster[3, 0] = 30
    city = City.from_heights(raster, 10)
    raster[:] = 99
    assert city.size == (40, 20, 200)
    assert city.boxes.tolist() == [[10, -10, 20, 0, 30]]
    assert (city.built_share, city.mean_height) == (1 / 8, 30)
    assert City.from_heights([[0, 300]]).size == (1, 2, 320)


def test_line_of_sight_broadcasts():
    assert TOWER.line_of_sight([-50, 0, 1], [50, 0, 1]).shape == ()
    assert TOWER.line_of_sight(torch.ones(4, 1, 3), np.ones((5, 3))).shape == (4, 5)
    for engine in ENGINES:
        assert TOWER.line_of_sight(torch.ones(0, 3), [0, 0, 0], engine=engine).shape == (0,)
        assert FIELD.line_of_sight([0, 0, 0], [5, 5, 0], engine=engine)


def unaligned(count):
    low = np.linspace(-40, 40, count)
    return np.column_stack([low, low, low + 1.00137, low + 1.00137, np.ones(count)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TOWER.line_of_sight([0, math.nan, 0], [1, 1, 1]), r"start .* NaN .* \[1\]"),
        (lambda: TOWER.line_of_sight([0, 0, 0], [1, math.inf, 1]), "end must be finite"),
        (lambda: TOWER.line_of_sight([0, 0, 0], [1e300, 0, 0]), "end must lie within"),
        (lambda: TOWER.line_of_sight([0, 0], [1, 1]), r"\[..., 3\]"),
        (lambda: TOWER.line_of_sight(torch.ones(2, 3), torch.ones(3, 3)), "broadcast"),
        (lambda: City.from_boxes([[0, 0, 1, 1]], SIZE), "rows of"),
        (lambda: City.from_boxes([[0, 0, 1, 1, 1], [5, 0, 1, 1, 1]], SIZE), r"boxes\[1\].*x_min"),
        (lambda: City.from_boxes([[0, 0, 1, 1, -1]], SIZE), "height"),
        (lambda: City.from_boxes([[0, 0, 1, 1, math.nan]], SIZE), "NaN"),
        (lambda: City.from_boxes([[0, 0, 200, 1, 1]], SIZE), "leaves the volume"),
        (lambda: City.from_boxes([], (100, 100)), r"\(x, y, z\)"),
        (lambda: City.from_boxes([], (100, 0, 100)), "above 0"),
        (lambda: City.from_boxes(unaligned(20_000), SIZE), "round the boxes' corners"),
        (lambda: City.from_heights([1, 2]), "2D"),
        (lambda: City.from_heights([[1, -2]]), "height"),
        (lambda: City.from_heights([[1, math.nan]]), "NaN"),
        (lambda: City.from_heights([[1]], 0), "cell_size"),
        (lambda: City.from_heights(torch.zeros(1, 1).expand(30_000, 30_000)), "larger cells"),
        (lambda: City.itu(1.5, 500, 20), "alpha"),
        (lambda: City.itu(0.3, 1e6, 20, (1e5, 1e5, 100)), "number of buildings"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("engine", ENGINES)
class TestEpisodes:
    def test_every_reset_draws_a_whole_new_city_and_reports_what_was_built(self, engine):
        env = make(4, engine=engine, n_users=1)
        _, first = env.reset_all()
        _, second = env.reset_all([True, False, True, False])
        _, third = env.reset_all()
        changed = (first["urban_params"] != second["urban_params"]).all(1)
        assert changed.tolist() == [True, False, True, False]
        assert (second["urban_params"] != third["urban_params"]).all()
        for row in range(4):
            city = env.city(row)
            assert third["n_buildings"][row] == len(city.boxes)
            assert third["built_share"][row] == pytest.approx(city.built_share)
            assert third["mean_height"][row] == pytest.approx(city.mean_height, rel=1e-5)
            lattice = City.itu(*third["urban_params"][row].tolist()).boxes[:, :4]
            assert torch.equal(city.boxes[:, :4], lattice)

    def test_the_seed_decides_the_city_and_seeds_do_so_on_any_row(self, engine):
        one, other = (make(2, seed, engine=engine, n_users=1) for seed in (0, 1))
        one.reset_all()
        other.reset_all()
        assert one.city(0).mean_height != other.city(0).mean_height
        one.reset_all(seeds=[7, 8])
        other.reset_all(seeds=[8, 9])
        assert torch.equal(one.city(1).boxes, other.city(0).boxes)

    def test_options_hold_from_their_episode_on_up_to_the_ends_of_their_ranges(self, engine):
        env = make(4, engine=engine, n_users=1, gamma=8)
        chosen = {"alpha": [0.1, 0.1, 0.8, 0.8], "beta": [100, 750, 100, 750]}
        env.reset_all(options=chosen)
        _, info = env.reset_all()
        expected = torch.tensor([*chosen.values(), [8] * 4]).T
        assert torch.equal(info["urban_params"], expected)
        counts = [len(City.itu(*params).boxes) for params in expected.tolist()]
        assert info["n_buildings"].tolist() == counts
        env.reset_all(state=env.snapshot())

    def test_every_episode_draws_one_of_the_cities_unless_one_is_chosen(self, engine):
        env = make(64, engine=engine, cities=[FIELD, TOWER], n_users=1)
        assert 20 < env.reset_all()[1]["city"].sum() < 44
        chosen = torch.arange(64) % 2
        assert torch.equal(env.reset_all(options={"city": chosen})[1]["city"], chosen)
        assert env.city(1) is TOWER
        with pytest.raises(ValueError, match=r"'city' must be in 0..1"):
            env.reset_all(options={"city": 2})

    @pytest.mark.parametrize("given", [False, True])
    def test_starts_are_uniform_over_the_streets_and_fit_the_volume(self, engine, given):
        size = (201, 151, 50)
        world = {"city": support.scattered_city(0, size=size)} if given else {"volume_size": size}
        env = make(engine=engine, n_uavs=1, n_users=20_000, **world)
        users, boxes = env.reset_all()[1]["user_position"][0], env.city().boxes
        assert support.verdicts(boxes, users[:4000] - torch.tensor([0, 0, 1]), users[:4000])[
            0
        ].all()
        assert (users[:, :2].abs() < torch.tensor(size[:2]) / 2).all()
        anywhere = np.random.default_rng(0).uniform(-0.5, 0.5, (200_000, 3)) * [*size[:2], 0]
        streets = anywhere[env.city().line_of_sight(anywhere, anywhere)]
        bins = [np.linspace(-side / 2, side / 2, 6) for side in size[:2]]
        drawn, due = (
            np.histogramdd(np.asarray(p)[:, :2], bins)[0] / len(p) for p in (users, streets)
        )
        assert np.abs(drawn - due).max() < 0.006
        heights = make(100, engine=engine, n_users=1, **world).reset_all()[1]["position"][..., 2]
        assert 5 <= heights.min() < 7
        assert 35 < heights.max() <= 37.5

    def test_a_drawn_city_leaves_out_only_the_buildings_that_would_hold_a_start(self, engine):
        starts = {"uav_positions": [[-240, -240, 1], [-240, -200, 200]], "n_users": 1}
        env, free = (make(8, engine=engine, beta=750, **o) for o in (starts, {"n_users": 1}))
        (obs, info), (_, whole) = env.reset_all(), free.reset_all()
        assert (obs["lidar"] > 0).all()
        assert torch.equal(info["n_buildings"], whole["n_buildings"] - 1)

    def test_a_given_city_is_stored_once(self, engine):
        raster = np.random.default_rng(0).random((300, 300)) * (np.arange(300) % 9 > 0)
        city = City.from_heights(raster)
        env = make(4, engine=engine, city=city, n_users=1)
        assert np.shares_memory(env.inspect_row()[0].roofs.numpy(), city.grid.heights)
        assert sum(part[0].nbytes for part in env.snapshot().values()) < 2000
