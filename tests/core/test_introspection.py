"""What a notebook can see of an environment, and the hints at a wrong name."""

import copy
import json
import multiprocessing
import pickle
import pydoc
from dataclasses import dataclass

import pytest
import torch

import vecmarl
from tests.adapters.sources import cartpoles
from tests.core.test_simulator import Tally
from tests.helpers import assert_same, play
from tests.walk import Walk
from vecmarl import registry
from vecmarl.envs import urban
from vecmarl.wrappers import EpisodeStatistics, Flatten

SIMULATORS = ["rideshare", "urban_uav", "battle"]


def test_reprs_are_short_and_show_what_was_chosen():
    env = Flatten(vecmarl.make("battle", 8, map_name="3m"))
    assert repr(env) == "Flatten(Battle(n_envs=8, engine='fused', map_name='3m'))"
    assert repr(env.info) == (
        "MDPInfo(agents=[3 agent], obs=float32[30], action=Discrete(9), state=float32[48], "
        "horizon=60, gamma=0.99, device=cpu)"
    )
    days = [[[step, -1, 0, 0, 1, 1, 5] for step in range(50)]]
    assert "schedules=<list>" in repr(vecmarl.make("rideshare", schedules=days))
    assert repr(Walk(2)) == "Walk(n_envs=2)"
    with cartpoles(2) as pool:
        assert repr(pool) == "Pool(n_envs=2, env_fn='cartpole', n_workers=1)"


@pytest.mark.parametrize("name", SIMULATORS)
def test_config_can_be_logged_and_help_has_each_option_with_its_default(name):
    env = vecmarl.make(name)
    assert len(repr(env)) < 80 and len(repr(env.info)) < 220
    assert json.loads(json.dumps(EpisodeStatistics(env).config)).keys() == env.config.keys()
    text = pydoc.render_doc(type(env), renderer=pydoc.plaintext)
    assert [option for option in env.config if f"{option}=" not in text] == []
    assert {"rideshare": "pool_limit=4", "urban_uav": "n_uavs=3  (1 to 1024)"}.get(
        name, "'3m'"
    ) in text


def test_a_pool_has_a_config_and_a_subclass_may_keep_its_own():
    with cartpoles(2, discount=0.5) as pool:
        assert json.loads(json.dumps(pool.config))["timeout"] == 60
        assert pool.info.gamma == pool.config["discount"] == 0.5
    env = Flatten(Walk(1))
    assert env.config == {}
    env.config = "mine"
    assert env.config == "mine"


def test_a_subclass_may_have_a_config_of_its_own():
    env = Walk(1)
    assert (env.config, env.baselines()) == ({}, {})
    env.config = "mine"
    assert Flatten(env).config == "mine"


def test_a_subclass_inherits_its_docstring_and_may_have_no_config_yet():
    class Abstract(vecmarl.Simulator):
        Config = None

    class Mine(urban.UrbanUAV):
        pass

    assert Mine.__doc__ == urban.UrbanUAV.__doc__ and "Common options" in Abstract.__doc__


@pytest.mark.parametrize("name", SIMULATORS)
def test_the_discount_is_set_and_is_no_part_of_a_snapshot(name):
    env, usual = vecmarl.make(name, discount=0.5), vecmarl.make(name)
    assert Flatten(env).info.gamma == vecmarl.make(name, **env.config).info.gamma == 0.5
    assert_same(usual.reset_all(), env.reset_all(state=usual.snapshot()))
    with pytest.raises(ValueError, match="discount must be in 0..1"):
        vecmarl.make(name, discount=1.5)


def test_a_simulator_keeps_an_option_that_it_calls_discount():
    class Sale(Tally):
        @dataclass
        class Config(Tally.Config):
            discount: int = 10

    env = Sale(discount=25, engine="python")
    assert (env.config["discount"], env.info.gamma) == (25, 0.99)


def test_each_scenario_is_a_name_of_make_unless_a_program_has_taken_it(monkeypatch):
    for name in urban.tasks.BUILT_IN:
        assert vecmarl.make(name, engine="python", n_uavs=2).config["scenario"] == name
    monkeypatch.setattr(registry, "_registered", {})
    listed = {urban.tasks.BUILT_IN.get(name) for name in registry.names()}
    assert listed == {None, *urban.tasks.BUILT_IN.values()}
    with pytest.raises(ValueError, match="leave out scenario"):
        vecmarl.make("coverage", scenario="uav_navigation")
    vecmarl.register("coverage", Walk)
    assert isinstance(vecmarl.make("coverage"), Walk)


@pytest.mark.parametrize(
    ("name", "option", "hint"),
    [
        ("rideshare", "n_agents", "did you mean 'n_drivers'"),
        ("urban_uav", "n_agents", "did you mean 'n_uavs'"),
        ("rideshare", "gamma", "did you mean 'discount'"),
        ("urban_uav", "gamma", "did you mean discount=0.9"),
        ("battle", "max_steps", "did you mean 'episode_limit'"),
        ("battle", "num_envs", "did you mean 'n_envs'"),
        ("urban_uav", "render_mode", r"render_all\(record=True\)"),
        ("rideshare", "max_speed", r"'max_speed'\. Known"),
        ("rideshare", "n_users", r"'n_users'\. Known"),
        ("battle", "difficulty", r"'difficulty'\. Known"),
    ],
)
def test_a_hint_is_near_or_absent(name, option, hint):
    with pytest.raises((TypeError, ValueError), match=hint):
        vecmarl.make(name, **{option: 0.9})


def first_episode(env):
    env.reset_all()
    return env.snapshot()["key"].tolist()


@pytest.mark.parametrize("make", [Walk, lambda *given: Flatten(vecmarl.make("rideshare", *given))])
def test_copies_of_an_unseeded_environment_differ_until_it_has_been_reset(make):
    def copies(env):
        return [copy.deepcopy(env), *map(pickle.loads, [pickle.dumps(env)] * 2), env]

    unseeded = make(1, None)
    assert len({first_episode(each)[0] for each in copies(unseeded)}) == 4
    for env in (unseeded, make(1, 3)):
        first, *others = (play(each, 2) for each in copies(env))
        assert_same((first,) * 3, tuple(others))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forks_of_an_unseeded_environment_differ():
    env, context = Walk(1), multiprocessing.get_context("fork")
    found = context.SimpleQueue()
    child = context.Process(
        target=lambda: torch.set_num_threads(1) or found.put(first_episode(env))
    )
    child.start()
    assert found.get() != first_episode(env)
    child.join()
