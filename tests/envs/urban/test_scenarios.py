import math

import pytest
import torch

from tests.envs.urban import support
from tests.envs.urban.support import ENGINES, FIELD, TASKS, act, hover, make, placed, score
from vecmarl.core.check_shapes import check_result, difference
from vecmarl.envs.urban import computing, policies, radio, scenario_names, tasks, vectors

EDGE = ["uavmec_offloading", "uavmec_advanced_physics"]
ALIASES = {
    "default": "uav_navigation",
    "uav_ue_los": "uav_navigation",
    "mec_offloading": "uavmec_offloading",
}


def test_every_name_is_a_tested_task_or_an_alias_of_one():
    assert set(tasks.BUILT_IN) == {*TASKS, *ALIASES, *support.HOTSPOTS} <= set(scenario_names())
    for alias, name in ALIASES.items():
        envs = [make(2, scenario=each) for each in (alias, name)]
        assert not difference(*[(env.reset_all(), hover(env), env.snapshot()) for env in envs])
        assert policies.for_scenario(alias) is policies.for_scenario(name)


@pytest.mark.parametrize("name", TASKS)
def test_the_scripted_policy_beats_hovering_which_beats_random_flight_and_a_crash(name):
    env = make(48, scenario=name)
    scripted, info = score(env, policies.for_scenario(name))
    hovering, _ = score(env, policies.hover)
    wandering, _ = score(env, lambda obs, info: env.sample_actions())
    crashing, _ = score(env, lambda obs, info: policies.hover(obs, info) - torch.tensor([0, 0, 12]))
    assert scripted > 1.1 * hovering + 1
    assert hovering > max(wandering, crashing)
    climbing, _ = score(env, policies.climb)
    assert (climbing > 0.85 * scripted) == (name != "uav_lidar_navigation")
    assert info["truncated"].float().mean() > 0.95
    assert info["collided"].any(1).float().mean() < 0.05 and info["battery"].min() > 0
    if name in EDGE:
        assert info["completed_tasks"].sum() > info["dropped_tasks"].sum()


@pytest.mark.parametrize(
    "options",
    [
        {"scenario": "uav_mobile_ue", "max_steps": 300, "ue_speed_min": 0, "ue_speed_max": 0},
        {"scenario": "uavmec_offloading", "task_arrival_rate": 500, "uav_num_cores": 65},
        {"scenario": "uavmec_advanced_physics", "max_transmit_power": 0, "task_arrival_rate": 500},
        {"scenario": "uav_lidar_navigation", "max_horizontal_speed": 0.01, "n_uavs": 1},
    ],
)
def test_observations_keep_their_bounds_at_extreme_settings(options):
    env = make(4, **options)
    env.reset_all()
    obs, reward, absorbing, info = hover(env, 150 if "max_steps" in options else 3)
    check_result(env, obs, info, reward, absorbing)


@pytest.mark.parametrize("engine", ENGINES)
def test_coverage_scores_the_union_and_charges_both_of_a_near_pair(engine):
    uavs = [[-30, 0, 20], [-30, 5, 20], [100, 0, 5]]
    users = [[-40, 0, 1.5], [40, 0, 1.5], [50, 0, 1.5], [0, -10.1, 1.5]]
    obs, reward, _, _ = hover(placed(uavs, users, scenario="coverage", engine=engine))
    assert reward[0].tolist() == [0.5, 0.5, 0.75]
    assert obs["self"][0, :, -3:].tolist() == [[0.75, 0, 0.5], [0.75, 0, 0.5], [0.75, 0.5, 0]]


def test_sojourn_counts_unbroken_steps_in_sight():
    still = {"scenario": "uav_mobile_ue", "ue_speed_min": 0, "ue_speed_max": 0}
    env = placed([[-30, 45, 20]], [[30, 0, 1.5], [-60, 0, 1.5]], **still)
    _, reward, _, info = hover(env, 4)
    assert info["sojourn_time"].item() == 4
    assert reward.item() == pytest.approx(1 + 0.5 * math.tanh(0.4))
    assert act(env, (-45, math.pi / 2, 0))[3]["sojourn_time"].item() == 2.5
    assert act(env, (45, math.pi / 2, 0))[3]["sojourn_time"].item() == 3.5


@pytest.mark.parametrize("model", ["manhattan", "gauss_markov", "hotspot", "rwp"])
def test_users_keep_walking_and_never_cross_a_wall_or_border(model):
    city = support.scattered_city(0)
    env = make(4, scenario="uav_mobile_ue", mobility_model=model, city=city, dt=2)
    before = env.reset_all()[1]["user_position"]
    for _ in range(40):
        info = hover(env)[3]
        after, moved = info["user_position"], vectors.length(info["user_position"] - before)
        assert not support.verdicts(city.boxes, before, after)[1].any()
        assert (after.abs() <= torch.tensor([120, 90, 1.5])).all()
        assert moved.max() <= 6.001
        before = after
    assert moved.mean() > 2
    ends = torch.broadcast_tensors(info["position"][:, :, None], after[:, None])
    support.assert_sight(city.boxes, *ends, info["los"])


def test_hotspots_and_waypoints_are_renewed():
    env = make(2, scenario="uav_mobile_ue", mobility_model="hotspot")
    env.reset_all()
    before = env.snapshot()["state.hotspots"]
    env.reset_all([True, False])
    assert (env.snapshot()["state.hotspots"] != before).flatten(1).all(1).tolist() == [True, False]
    fast = {"ue_speed_min": 400, "ue_speed_max": 400}
    env = make(scenario="uav_mobile_ue", mobility_model="rwp", city=FIELD, **fast)
    env.reset_all()
    waypoints = env.snapshot()["state.waypoint"]
    assert torch.allclose(hover(env)[3]["user_position"][..., :2], waypoints, atol=1e-3)
    assert (env.snapshot()["state.waypoint"] != waypoints).all()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_goal_is_scored_before_the_next_is_drawn_and_its_features_steer_to_it(engine):
    fast = {"max_horizontal_speed": 500, "max_vertical_speed": 200}
    env = make(8, scenario="uav_lidar_navigation", city=FIELD, n_uavs=1, engine=engine, **fast)
    obs, first = env.reset_all()
    assert "users" not in obs
    course = obs["self"][..., -3:] * torch.from_numpy(env.info.action_space.high)
    _, reward, _, info = env.step_all(None, course)
    assert torch.allclose(reward, 5 + first["target_dist"] / 500)
    assert info["reached_goal"].all()
    assert torch.allclose(info["target_dist"], vectors.length(info["goal"] - info["position"]))
    assert (info["goal"] != first["goal"]).all()


def test_a_near_wall_costs_only_at_speed():
    env = placed([[-13, -10, 20]], scenario="uav_lidar_navigation", w_dist=0, w_reached=0)
    assert hover(env)[1].item() == 0
    assert act(env, (9.8, math.pi / 2, 0))[1].item() == pytest.approx(-0.2 * (0.25 - 3 / 60))


@pytest.mark.parametrize("engine", ENGINES)
def test_offloading_shares_the_band_and_counts_one_load_throughout(engine):
    uav, users = [-30.0, 0, 20], [[-60.0, 0, 1.5], [-30, 30, 1.5], [30, 0, 1.5]]
    tasks = {"task_arrival_rate": 3, "task_data_size_min": 1e6, "task_data_size_max": 1e6}
    env = placed([uav], users, scenario="uavmec_offloading", dt=0.5, engine=engine, **tasks)
    _, reward, _, info = hover(env)
    link = torch.tensor(uav), torch.tensor(users[0]), torch.tensor(True), 0.5
    rate = radio.link_rate(*link, bandwidth=5e6).item()
    wait = computing.mmc_queue(torch.tensor(6.0), 5.0, 4).system_time.item()
    power = 168.49 + 50 * 0.3
    expected = {"utilization": 0.3, "completed_tasks": 3, "dropped_tasks": 1.5, "link_rate": rate}
    expected.update(system_time=wait, power=power, battery=60_000 - power / 2)
    assert {name: info[name].item() for name in expected} == pytest.approx(expected, rel=1e-5)
    assert info["server"].tolist() == [[0, 0, -1]]
    earned = 2 / 3 * (1 - 0.5 * (1e6 / rate + wait)) + 0.3 * math.tanh(0.2 / 3) - 1e-4 * power
    assert reward.item() == pytest.approx(earned, rel=1e-5)


@pytest.mark.parametrize("name", EDGE)
def test_users_take_a_clear_link_and_stay_with_it(name):
    env = make(32, scenario=name, task_arrival_rate=2.5)
    env.reset_all()
    first, second = hover(env)[3], hover(env)[3]
    assert torch.equal(first["server"], second["server"])
    assert torch.equal(first["server"] >= 0, first["los"].any(1))
    assert torch.equal(
        first["los"].gather(1, first["server"].clamp(min=0)[:, None])[:, 0], first["los"].any(1)
    )
    assert (first["completed_tasks"][first["utilization"] == 1] == 0).all()


def test_advanced_physics_heeds_its_radio_and_its_energy():
    def outcome(**options):
        env = make(16, scenario="uavmec_advanced_physics", **options)
        env.reset_all()
        _, reward, _, info = hover(env)
        return reward.mean(), info["completed_tasks"].sum(), info["link_rate"].mean()

    reward, completed, rate = outcome()
    assert completed > 100
    assert outcome(max_transmit_power=1e-9)[1] == 0
    assert outcome(w_energy=100)[0] < reward - 10
    assert outcome(frequency_ghz=2)[2] > 1.2 * rate
    assert outcome(fading=False)[2] != rate


@pytest.mark.parametrize("name", EDGE)
def test_no_task_completes_over_a_blocked_link(name):
    env = placed([[-12, 0, 5]], [[12, 0, 1.5]], scenario=name, frequency_ghz=0.1)
    assert hover(env)[3]["completed_tasks"].item() == 0
