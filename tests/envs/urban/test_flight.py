import math

import pytest
import torch

from tests.envs.urban.support import ENGINES, act, hover, make, placed

pytestmark = pytest.mark.parametrize("engine", ENGINES)


def test_a_step_moves_by_velocity_times_dt(engine):
    env = placed([[30, 30, 60]], dt=0.1, engine=engine)
    info = act(env, (-10, math.pi / 2, 5))[3]
    assert info["position"][0, 0].tolist() == pytest.approx([30, 29, 60.5])
    assert info["velocity"][0, 0].tolist() == pytest.approx([0, -10, 5], abs=1e-4)
    assert info["battery"].item() == pytest.approx(60_000 - 0.1 * info["power"].item())


def test_actions_are_clipped_and_borders_and_the_ceiling_only_stop(engine):
    env = placed([[30, 30, 60], [110, -50, 115]], engine=engine)
    _, _, absorbing, info = act(env, (200, 0, math.inf), (49, 0, 12))
    assert info["position"][0].tolist() == [[79, 30, 72], [120, -50, 120]]
    assert info["velocity"][0, 1].tolist() == [10, 0, 5]
    assert not absorbing.item()


def test_nan_is_refused_or_without_validation_counts_as_zero(engine):
    with pytest.raises(ValueError, match="NaN"):
        act(placed([[30, 30, 60]], engine=engine), (math.nan, 0, 0))
    env = placed([[30, 30, 60]], engine=engine, validate=False)
    assert act(env, (5, math.nan, math.nan))[3]["position"][0, 0].tolist() == [35, 30, 60]


def test_the_reward_is_the_share_in_sight_less_a_hit(engine):
    users = [[-40, 0, 1.5], [40, 0, 1.5], [-40, 60, 1.5], [-60, -5, 1.5]]
    env = placed([[-30, 0, 20], [0, 0, 55], [30, 0, 20]], users, engine=engine)
    _, reward, absorbing, info = act(env, (0, 0, 0), (0, 0, -10), (0, 0, 0))
    assert reward[0].tolist() == [0.75, -1, 0.5]
    assert info["collided"][0].tolist() == [False, True, False]
    assert absorbing.item()


def test_the_ground_is_a_hit_and_no_wall_to_the_lidar(engine):
    env = placed([[100, -70, 12], [100, 70, 12.5]], engine=engine)
    obs, _, _, info = act(env, (0, 0, -12), (0, 0, -12))
    assert info["collided"][0].tolist() == [True, False]
    assert (obs["lidar"] == 1).all()


@pytest.mark.parametrize(
    ("gap", "speed", "hit"), [(1.9, 40, True), (2.1, 40, False), (0, 18, False)]
)
def test_two_uavs_collide_within_two_metres_at_any_moment_of_the_step(engine, gap, speed, hit):
    env = placed([[-20, 50, 60], [20, 50, 60 + gap], [0, -50, 60]], engine=engine)
    info = act(env, (speed, 0, 0), (-speed, 0, 0), (0, 0, 0))[3]
    assert info["collided"][0].tolist() == [hit, hit, False]


def test_hovering_and_descending_cost_energy_until_the_battery_ends_the_episode(engine):
    env = placed([[30, 30, 60], [-30, 30, 60]], battery_capacity=400, engine=engine)
    for battery in (400 - 168.49, 400 - 2 * 168.49, 0):
        obs, _, absorbing, info = act(env, (0, 0, 0), (0, 0, -9))
        assert info["battery"][0].tolist() == pytest.approx([battery] * 2, abs=1e-3)
        assert obs["self"][0, 0, 6] == pytest.approx(battery / 400, abs=1e-5)
        assert absorbing.item() == (battery == 0)


def test_the_time_limit_truncates(engine):
    _, _, absorbing, info = hover(placed([[30, 30, 60]], max_steps=3, engine=engine), 3)
    assert info["truncated"].item()
    assert not absorbing.item()


def test_a_uav_observes_itself_its_teammates_the_users_and_the_walls(engine):
    env = placed([[-30, 0, 18], [60, 45, 60]], [[30, 0, 0], [-90, 45, 60]], engine=engine)
    obs, _, _, info = act(env, (0, 0, 12), (0, 0, 0))
    battery = 1 - (168.49 + 2 * 9.81 * 12) / 60_000
    assert obs["self"][0, 0].tolist() == pytest.approx([-0.25, 0, 0.25, 0, 0, 1, battery, 0.5])
    assert obs["others"][0].flatten().tolist() == pytest.approx(
        [0.375, 0.25, 0.25, -0.375, -0.25, -0.25]
    )
    seen = [0.25, 0, -0.25, 0, -0.25, 0.25, 0.25, 1]
    assert obs["users"][0, 0].flatten().tolist() == pytest.approx(seen)
    assert obs["lidar"][0, 0].tolist() == pytest.approx([1 / 3] + [1] * 7)
    whole = [
        400 / (240 * 180),
        50 / 120,
        *obs["self"].flatten().tolist(),
        0.25,
        0,
        0,
        -0.75,
        0.5,
        0.5,
    ]
    assert info["global_state"][0].tolist() == pytest.approx(whole)


def test_observations_keep_their_bounds_in_the_corners_of_an_odd_volume(engine):
    size = {"volume_size": (101, 77.7, 49), "max_horizontal_speed": 300, "max_vertical_speed": 70}
    env = make(64, engine=engine, dt=0.7, n_uavs=2, n_users=3, **size)
    env.reset_all()
    obs, _, _, info = act(env, (300, math.pi / 4, 70), (-300, math.pi / 4, -70))
    assert (info["position"][:, 1] == torch.tensor([-50.5, -38.85, 0])).all()
    assert all(part.abs().max() <= 1 for part in [*obs.values(), info["global_state"]])
