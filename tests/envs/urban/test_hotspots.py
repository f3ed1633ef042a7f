import functools
import itertools

import pytest
import torch

from benchmarks.blind import hold
from tests.envs.urban import support
from tests.envs.urban.support import FIELD, HOTSPOTS, act, make, placed, score
from vecmarl import Scratch
from vecmarl.envs.urban import computing, energy, policies, radio
from vecmarl.envs.urban.picture import Scene
from vecmarl.envs.urban.tasks import HotspotCoverage
from vecmarl.envs.urban.vectors import length


@pytest.mark.parametrize("name", HOTSPOTS)
def test_the_task_needs_eyes_and_a_team_and_its_baseline_reads_only_the_observation(name):
    env = make(64, scenario=name, copy=False)
    least, _ = score(env, lambda *_: env.sample_actions())
    most, _ = score(env, lambda obs, _: policies.for_scenario(name)(obs, None))
    assert most > least + 20
    shares = (1, 0.6)[: env.info.action_space.shape[0] - 2]
    for plan in itertools.product((50, 110, 150, 200), (0, 3), shares):
        assert score(env, functools.partial(hold, *plan))[0] - least < 0.5 * (most - least)
    alone, _ = score(env, policies.nearest_hotspot)
    assert 0.3 < (alone - least) / (most - least) < 0.8


def sinr_by_the_models(info):
    uavs, users = info["position"][:, :, None].double(), info["user_position"][:, None].double()
    gain = 10 ** (radio.antenna_gain_db(radio.off_boresight(uavs, users)) / 10)
    received = 0.1 * gain / radio.path_loss(length(uavs - users), info["los"])
    best, server = received.max(1)
    return best / (received.sum(1) - best + radio.noise_power(4e8)), server


def test_a_user_is_served_by_the_radio_models_sinr_and_the_team_shares_the_reward():
    env = make(16, scenario="hotspot_coverage")
    obs, info = env.reset_all()
    for _ in range(20):
        obs, reward, _, info = env.step_all(None, policies.share_hotspots(obs))
    sinr, server = sinr_by_the_models(info)
    torch.testing.assert_close(info["sinr"].double(), sinr, rtol=1e-3, atol=1e-9)
    assert torch.equal(info["server"], torch.where(sinr >= 10**0.8, server, -1))
    coverage = (info["server"] >= 0).float().mean(1)
    assert 0.2 < coverage.mean() < 0.8
    torch.testing.assert_close(info["served_share"].sum(1), coverage)
    torch.testing.assert_close(info["power"], energy.propulsion_power(info["velocity"]) + 0.1)
    torch.testing.assert_close(reward, coverage[:, None] - 1e-4 * info["power"])


def test_a_teammate_overhead_takes_the_service_away():
    def coverage(other):
        env = placed(
            [[0, 0, 100], other], [[0, 0, 1.5]], FIELD, scenario=HotspotCoverage, ue_speed=0
        )
        return support.hover(env)[3]["coverage"].item()

    assert (coverage([120, 90, 20]), coverage([10, 0, 100])) == (1, 0)


def test_admitted_tasks_meet_the_queue_and_the_link_and_too_many_fail():
    def step(share, **options):
        crowd = {"scenario": "hotspot_offloading", "ue_speed": 0, **options}
        return act(placed([[0, 0, 100]], [[0, 0, 1.5]] * 16, FIELD, **crowd), (0, 0, 0, share))

    obs, reward, _, info = step(0.5)
    wait = computing.mmc_queue(torch.tensor(8.0), 4.0, 3).system_time
    sending = 5e7 / (4e8 / 8 * torch.log2(1 + sinr_by_the_models(info)[0][0, 0].float()))
    completed = 8 * (1 - torch.exp(-(1 - sending) / wait))
    power = 168.49 + 0.1 + energy.computing_power(torch.tensor(8 / 12), 4e9, 3)
    expected = {"completed_tasks": completed, "dropped_tasks": 16 - completed, "power": power}
    for name, value in {**expected, "system_time": wait}.items():
        assert info[name].item() == pytest.approx(value.item(), rel=1e-4)
    assert reward.item() == pytest.approx((completed / 16 - 1e-4 * power).item(), rel=1e-4)
    assert obs["self"][0, 0, -3:].tolist() == pytest.approx([16 / 12 / 4, 0.5, 8 / 12])
    assert step(1)[3]["completed_tasks"] == 0
    assert step(0.5, task_data_size=5e8, cpu_cycles_per_bit=2)[3]["completed_tasks"] == 0


def test_crowds_keep_together_as_they_move_and_never_cross_a_wall():
    city = support.scattered_city(0)
    env = make(8, scenario="hotspot_coverage", city=city, hotspot_radius=8)
    _, first = env.reset_all()
    before = first["user_position"]
    assert not Scene.of(env.inspect_row()[1]).links.any()
    assert not support.verdicts(city.boxes, before, before)[1].any()
    for _ in range(40):
        obs, _, _, info = support.hover(env)
        assert not support.verdicts(city.boxes, before, info["user_position"])[1].any()
        assert length(info["user_position"] - before).max() < 3.001
        before = info["user_position"]
    centres = info["hotspot_position"]
    assert length(centres - first["hotspot_position"]).median() > 30
    assert length(before[..., :2] - centres[:, torch.arange(50) % 3]).median() < 16
    offsets = (centres[:, None] - info["position"][:, :, None, :2]) / torch.tensor([240, 180])
    ranges, order = length(offsets).sort(-1)
    rivals = (length(offsets)[:, None] + 9 * torch.eye(3)[..., None]).amin(2).gather(-1, order)
    seen = [
        offsets.take_along_dim(order[..., None], 2),
        torch.stack([ranges, rivals], -1).clamp(max=1),
    ]
    torch.testing.assert_close(obs["hotspots"], torch.cat(seen, -1))


@pytest.mark.parametrize(("n_uavs", "n_hotspots"), [(1, 4), (5, 2), (4, 4)])
def test_the_baseline_spreads_any_team_over_the_hotspots(n_uavs, n_hotspots):
    options = {"n_uavs": n_uavs, "n_hotspots": n_hotspots, "hotspot_speed": 0, "city": FIELD}
    env = make(16, scenario="hotspot_coverage", **options)
    obs, _ = env.reset_all()
    for _ in range(40):
        obs, _, absorbing, _ = env.step_all(None, policies.share_hotspots(obs))
    visited = obs["hotspots"][~absorbing, 0, :, 2:].amin(-1) < 0.01
    assert len(visited) > 8 and (visited.sum(1) == min(n_uavs, n_hotspots)).all()


def test_the_baseline_suits_a_subclass_with_further_features():
    class Wider(HotspotCoverage):
        def fields(self, config):
            return {**super().fields(config), "features": Scratch((config.n_uavs, 3))}

    env = make(scenario=Wider, engine="python")
    obs, info = env.reset_all()
    env.step_all(None, env.baselines()["scripted"](obs, info))


def test_they_have_no_tensor_code():
    with pytest.raises(ValueError, match="no tensor code"):
        make(scenario="hotspot_coverage", engine="torch")
