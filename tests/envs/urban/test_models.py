import math

import pytest
import torch

from tests.envs.urban.support import FIELD, TOWER
from vecmarl import RandomStreams
from vecmarl.envs.urban import computing, energy, mobility, radio, vectors

T = torch.tensor


def test_path_loss_has_exponents_two_and_three_and_a_half_from_one_metre():
    loss = 10 * radio.path_loss(T([0.0, 1, 100, 100]), T([False, True, True, False])).log10()
    assert loss.tolist() == pytest.approx([61.696, 61.696, 101.696, 131.696], abs=1e-3)
    assert radio.noise_power() == pytest.approx(2.0067e-13, rel=1e-4, abs=0)


def test_the_uplink_keeps_the_digits_of_weak_interferers():
    uavs, users = T([[0.0, 0, 10]]), T([[0.0, 0, 0], [400, 0, 10], [0, 300, 10]])
    los = T([[True, False, False]])
    received = 0.5 / radio.path_loss(T([10.0, 400, 300]).double(), los[0])
    ratio = received / (radio.noise_power(1e3) + received.sum() - received)
    rate = radio.uplink_rate(uavs, users, los, 0.5, bandwidth=1e3)
    assert rate[0].tolist() == pytest.approx((1e3 * ratio.log1p() / math.log(2)).tolist(), rel=1e-4)


def test_the_antenna_is_the_same_on_every_bearing():
    users = T([[10.0, 0, 0], [0, 10, 0], [-10, 0, 0], [6, -8, 0]])
    uav, clear = T([0.0, 0, 100]), T(True)
    gain = radio.antenna_gain_db(radio.off_boresight(uav, users))
    assert gain.tolist() == pytest.approx([14.907] * 4, abs=1e-3)
    assert radio.antenna_gain_db(T([math.radians(32.5), math.pi])).tolist() == pytest.approx(
        [12, -15]
    )
    plain = radio.link_rate(uav, users, clear, 5 * 10**1.4907)
    assert torch.allclose(radio.downlink_rate(uav, users, clear, 5.0), plain, rtol=1e-4)


@pytest.mark.parametrize(("los", "angle", "k"), [(True, 0, 16), (True, 1.5708, 1), (False, 0, 0)])
def test_fading_has_mean_one_and_the_spread_of_its_k_factor(los, angle, k):
    power = radio.fading_power(RandomStreams(0, 10), torch.full((10, 10_000), los), T(float(angle)))
    assert power.mean() == pytest.approx(1, abs=0.01)
    assert power.var() == pytest.approx((2 * k + 1) / (k + 1) ** 2, rel=0.03)


def test_the_radio_map_shows_its_own_citys_shadows_and_interference():
    uav = [[-60, 0, 30]]
    shaded, plain = (radio.sinr_map(city, uav, resolution=15) for city in (TOWER, FIELD))
    snr = 2 / radio.path_loss(T(math.hypot(108, 28.5)), T(True)) / radio.noise_power()
    assert plain[10, 7].item() == pytest.approx(10 * math.log10(snr), abs=1e-3)
    shadow = 15 * math.log10(math.hypot(108, 28.5))
    assert (plain - shaded)[10, 7].item() == pytest.approx(shadow, abs=1e-3)
    assert shaded.isnan().nonzero().tolist() == [[7, 7]]
    assert radio.sinr_map(FIELD, [*uav, [60, 0, 30]], resolution=15)[7, 7] == pytest.approx(
        0, abs=0.01
    )


def test_propulsion_has_its_known_points_and_credits_no_descent():
    velocity = T([[0.0, 0, 0], [0, 10.2, 0], [49, 0, 0], [0, 0, 1], [0, 0, -9]])
    expected = [168.49, 126.0, 1214.5, 168.49 + 19.62, 168.49]
    assert energy.propulsion_power(velocity).tolist() == pytest.approx(expected, abs=0.06)


def test_computing_power_cubes_the_frequency_of_one_core():
    assert energy.computing_power(T(1.0), 5e9, 4) == pytest.approx(50)


@pytest.mark.parametrize(("arrival", "service", "cores"), [(1, 2, 1), (10, 4, 4), (140, 1, 150)])
def test_the_queue_equals_erlangs_formula(arrival, service, cores):
    offered, load = arrival / service, arrival / service / cores
    terms = [math.exp(k * math.log(offered) - math.lgamma(k + 1)) for k in range(cores + 1)]
    waits = terms[-1] / (terms[-1] + (1 - load) * sum(terms[:-1]))
    length = waits * load / (1 - load)
    expected = [load, length, length / arrival, length / arrival + 1 / service, False]
    queue = computing.mmc_queue(T(float(arrival)), service, cores)
    assert [part.item() for part in queue] == pytest.approx(expected, rel=1e-4)


def test_an_overloaded_queue_saturates_at_finite_figures_that_agree():
    queue = computing.mmc_queue(T([0.0, 15.8, 20, 1e30]), 4.0, 4)
    assert queue.saturated.tolist() == [False, False, True, True]
    assert queue.utilization.tolist() == pytest.approx([0, 0.9875, 1, 1])
    assert 0 == queue.waiting_time[0] < queue.waiting_time[1] < queue.waiting_time[2] < 7
    assert queue.waiting_time[2] == queue.waiting_time[3]
    assert torch.allclose(queue.system_time, queue.waiting_time + 0.25)


def test_users_prefer_sight_then_nearness_and_load_counts_only_so_far():
    uavs = T([[0.0, 0, 50], [1000, 0, 50]])
    users = T([[0.0, 0, 0], [490, 0, 0], [400, 0, 0]])
    los = T([[False, True, True], [True, True, True]])
    assert computing.assign_users(uavs, users, los, T([0.0, 0])).tolist() == [1, 0, 0]
    assert computing.assign_users(uavs, users, los, T([50.0, 0])).tolist() == [1, 1, 0]


def test_manhattan_turns_a_quarter_to_either_side_equally():
    turned = mobility.manhattan(T([2.0, 0]).expand(1, 20_000, 2), RandomStreams(0))[0]
    velocities, counts = turned.unique(dim=0, return_counts=True)
    assert velocities.tolist() == [[0, -2], [0, 2], [2, 0]]
    assert (counts / 20_000).tolist() == pytest.approx([0.075, 0.075, 0.85], abs=0.01)


def test_gauss_markov_keeps_its_mean_velocity():
    velocity = mean = T([1.75, 0]).expand(1, 2000, 2)
    random = RandomStreams(0)
    for _ in range(30):
        velocity = mobility.gauss_markov(velocity, mean, random)
    assert velocity[0].mean(0).tolist() == pytest.approx([1.75, 0], abs=0.05)
    assert velocity[0].std(0).tolist() == pytest.approx([0.5, 0.5], abs=0.05)
    assert 0.4999 <= vectors.length(velocity).min() < vectors.length(velocity).max() <= 3.0001


def test_a_random_waypoint_is_approached_and_not_passed():
    waypoints = T([[[30.0, 40], [0, -1]]])
    velocity, arrives = mobility.random_waypoint(torch.zeros(1, 2, 2), waypoints, T([[2.5, 2.5]]))
    assert velocity.flatten().tolist() == pytest.approx([1.5, 2, 0, -1])
    assert arrives.tolist() == [[False, True]]


def test_a_user_walking_west_to_the_nearest_hotspot_goes_on_west():
    centres = T([[[200.0, 0], [-100, -1]]])
    velocity = mobility.hotspot(torch.zeros(1, 1, 2), T([[[-2.0, 0.02]]]), centres)
    assert velocity.flatten().tolist() == pytest.approx([-2, 0], abs=0.01)


def test_angle_of_is_atan2_wherever_an_element_stands():
    x, y = torch.cat([RandomStreams(0, 2).normal(301), T([[0.0, 0, -1, 0], [1, -1, 0, 0]])], 1)
    angles = vectors.angle_of(x, y)
    assert torch.allclose(angles, torch.atan2(y, x), atol=1e-6)
    assert torch.equal(angles, torch.stack(list(map(vectors.angle_of, x, y))))
