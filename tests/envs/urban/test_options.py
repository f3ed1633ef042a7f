from dataclasses import dataclass

import pytest
import torch

import vecmarl
from tests.envs.urban.support import FIELD, TOWER, hover, make
from vecmarl.envs.urban import City, Scenario, register_scenario, scenario_names, tasks


def test_the_defaults_and_spaces():
    info = make().info
    assert info.groups == {"uav": ["uav_0", "uav_1", "uav_2"]}
    assert (info.horizon, info.dt) == (100, 1)
    assert info.action_space.high.tolist() == pytest.approx([49, 3.1415927, 12])
    shapes = {name: box.shape for name, box in info.observation_space.items()}
    assert shapes == {"self": (8,), "others": (2, 3), "lidar": (8,), "users": (50, 4)}
    assert make(scenario="mec_offloading").info.action_space == info.action_space
    plain = make(scenario="mec_offloading", extended_mec_obs=False)
    assert plain.info.observation_space == info.observation_space


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"num_uavs": 2}, TypeError, "did you mean 'n_uavs'"),
        ({"continuous_actions": False}, TypeError, "unknown option"),
        ({"w_los": 2}, TypeError, "unknown option 'w_los'"),
        ({"scenario": "coverag"}, ValueError, "did you mean 'coverage'"),
        ({"scenario": 3}, TypeError, "a name, a Task or a Scenario"),
        ({"scenario": "uav_mobile_ue", "mobility_model": "rpw"}, ValueError, "mobility_model"),
        ({"scenario": "uav_mobile_ue", "ue_speed_min": 9}, ValueError, "ue_speed_max"),
        ({"scenario": "mec_offloading", "uav_num_cores": 0}, ValueError, "uav_num_cores"),
        ({"scenario": "mec_offloading", "w_tasks": float("nan")}, ValueError, "w_tasks"),
        ({"n_uavs": 0}, ValueError, "n_uavs"),
        ({"n_users": 2.5}, TypeError, "n_users"),
        ({"n_uavs": 1000, "n_users": 30_000}, ValueError, "n_uavs times n_users"),
        ({"n_envs": 10**10}, ValueError, "GiB"),
        ({"dt": 0}, ValueError, "dt"),
        ({"alpha": 0.9}, ValueError, "alpha"),
        ({"volume_size": (1e5, 1e5, 100)}, ValueError, "side of the volume"),
        ({"city": TOWER, "alpha": 0.3}, ValueError, "drawn cities"),
        ({"city": TOWER, "cities": [TOWER]}, ValueError, "not both"),
        ({"city": "paris"}, TypeError, "City.from_boxes"),
        ({"cities": []}, ValueError, "one City or more"),
        ({"cities": [TOWER, City.from_boxes([], (9, 9, 9))]}, ValueError, "must agree"),
        ({"city": TOWER, "volume_size": (500, 500, 200)}, ValueError, "must agree"),
        ({"city": City.from_heights([[5.0]], 10)}, ValueError, "no street"),
        ({"cities": [FIELD, TOWER], "uav_positions": [[0, 0, 49]]}, ValueError, "of city 1"),
        ({"city": TOWER, "user_positions": [[50, 0, 0], [0, 0, 0]]}, ValueError, r"\[1\].*inside"),
        ({"uav_positions": [[0, 0, 201]]}, ValueError, "outside the volume"),
        ({"uav_positions": [[0, float("nan"), 9]]}, ValueError, "NaN"),
        ({"uav_positions": [[0, 0, 9]], "n_uavs": 2}, ValueError, "has 1 rows"),
        ({"user_positions": []}, ValueError, "n_users"),
    ],
)
def test_bad_options_are_refused_by_name(options, error, message):
    with pytest.raises(error, match=message):
        make(**options)


@dataclass(frozen=True)
class Beacon(Scenario):
    """Uses every hook, and hands old entries back under other names."""

    watts: float = 100.0

    metrics = ("now", "before")

    def reset(self, world, random):
        now = random.normal(world.config.n_uavs)
        return {"now": now, "before": now, "users": torch.full_like(world["users"], 1e6)}

    def move_users(self, world, random):
        return {"users": world["users"] - 1}

    def step(self, world, random):
        drawn = random.fork().integers(world.config.n_uavs, 1, 9).float()
        changes = {"now": drawn, "before": world["now"], **world.drain(0 * drawn + self.watts)}
        return changes, world["now"]

    def is_over(self, world):
        return world["users"][:, 0, 0] <= 117

    def features(self, world):
        return world["now"][..., None]

    def global_features(self, world):
        return world["before"]


class TestOwnScenario:
    @pytest.fixture(autouse=True)
    def registered(self, monkeypatch):
        monkeypatch.setattr(tasks, "_registered", {})
        register_scenario("beacon", Beacon)

    def test_its_hooks_and_options_take_effect(self):
        assert scenario_names()[-1] == "beacon"
        env = make(2, scenario="beacon", watts=31.51, city=FIELD)
        _, first = env.reset_all()
        assert first["user_position"][0, 0].tolist() == [120, 90, 120]
        obs, reward, absorbing, info = hover(env)
        assert torch.equal(reward, first["now"])
        assert torch.equal(info["before"], first["now"])
        assert torch.allclose(info["battery"], torch.tensor(59_800.0))
        assert (obs["self"][..., -1] == 1).all()
        assert torch.equal(info["global_state"][:, -3:], first["now"].clamp(-1, 1))
        assert [absorbing.any(), hover(env)[2].any(), hover(env)[2].all()] == [False, False, True]

    def test_it_keeps_the_rules_as_an_instance_too(self):
        world = {"scenario": Beacon(5.0), "city": TOWER, "n_users": 2}
        vecmarl.check_env(lambda n_envs, seed: make(n_envs, seed, **world))

    @pytest.mark.parametrize(
        ("result", "message"),
        [
            (lambda world: ({"position": world["position"]}, world["power"]), "may return only"),
            (lambda world: ({}, world["power"][:, 0]), "reward must have shape"),
            (lambda world: ({"now": world["position"]}, world["power"]), "'now'.* must have shape"),
        ],
    )
    def test_a_faulty_step_is_named(self, result, message):
        faulty = type("Faulty", (Beacon,), {"step": lambda self, world, random: result(world)})
        env = make(2, scenario=faulty, city=FIELD)
        env.reset_all()
        with pytest.raises(ValueError, match=message):
            hover(env)

    @pytest.mark.parametrize("name", ["users", "mine"])
    def test_a_reset_that_forgets_the_rows_is_refused_at_once(self, name):
        faulty = type("Faulty", (Scenario,), {"reset": lambda *_: {name: torch.zeros(50, 3)}})
        with pytest.raises(ValueError, match=f"Faulty.reset must return '{name}' with shape"):
            make(2, scenario=faulty)


def test_registration_guards_built_in_names_and_types():
    with pytest.raises(ValueError, match="built in"):
        register_scenario("coverage", Beacon)
    with pytest.raises(TypeError, match="subclass of Task or Scenario"):
        register_scenario("mine", Beacon())
