import pytest
import torch

from tests.envs.urban.support import HOTSPOTS, TASKS, make, score
from tests.helpers import assert_same


@pytest.mark.parametrize(
    ("name", "engine"),
    [("uav_navigation", "fused"), ("hotspot_offloading", "fused"), *((t, "torch") for t in TASKS)],
)
def test_a_discrete_move_is_its_continuous_action(name, engine):
    world = {"scenario": name, "engine": engine, "n_users": 5}
    discrete, continuous = make(8, action_format="discrete", **world), make(8, **world)
    assert discrete.info.action_space.n == (33 if name in HOTSPOTS else 11)
    assert_same(discrete.reset_all(), continuous.reset_all())
    for _ in range(5):
        choice = discrete.sample_actions()
        assert_same(
            discrete.step_all(None, choice), continuous.step_all(None, discrete.moves[choice])
        )


def test_the_moves_are_hovering_the_compass_up_and_down():
    env = make(action_format="discrete", n_uavs=11)
    env.reset_all()
    velocity = env.step_all(None, torch.arange(11)[None])[3]["velocity"][0]
    expected = [[0, 0, 0], [12.25, 0, 0], [0, 12.25, 0], [-12.25, 0, 0], [0, 0, 6], [0, 0, -6]]
    torch.testing.assert_close(
        velocity[[0, 1, 3, 5, 9, 10]], torch.tensor(expected), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("name", ["uav_navigation", "hotspot_offloading"])
@pytest.mark.slow
def test_the_baselines_lose_little_by_discrete_moves(name):
    envs = [make(32, scenario=name, action_format=form) for form in ("discrete", "continuous")]
    discrete, continuous = (score(env, env.baselines()["scripted"])[0] for env in envs)
    assert discrete > 0.75 * continuous
