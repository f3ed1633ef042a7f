"""The standard tasks under other libraries."""

import numpy as np
import pytest

import vecmarl
from tests.simulators import CASES

NAMES = "mpe-simple_spread", "lbf-listed", "rware-flat", "overcooked-cramped", "mpe-simple_tag"
each_family = pytest.mark.parametrize(
    "case", [c for c in CASES if c.label in NAMES], ids=lambda c: c.label
)


@each_family
def test_pettingzoos_api_test_passes(case):
    from pettingzoo.test import parallel_api_test

    from vecmarl.adapters.pettingzoo import to_parallel

    parallel_api_test(env := to_parallel(case.make()), num_cycles=30)
    assert env.possible_agents == case.make().info.agents


@each_family
def test_torchrls_specs_hold(case):
    from torchrl.envs.utils import check_env_specs

    from vecmarl.adapters.torchrl import to_torchrl

    check_env_specs(env := to_torchrl(case.make(3)))
    assert env.rollout(30, break_when_any_done=False)["next", "done"].any()


@each_family
def test_mushrooms_core_plays_one_agent_among_scripted_ones(case):
    from mushroom_rl.core import Agent, Core
    from mushroom_rl.policy import Policy

    from vecmarl.adapters.mushroom import to_mushroom

    class First(Policy):
        def draw_action(self, state):
            return np.array([1])

    native = case.make()
    env = to_mushroom(native, agent="agent_0", others=native.baselines()["scripted"])
    samples = Core(Agent(env.info, First()), env).evaluate(n_episodes=2, quiet=True)
    assert sum(last for *_, last in samples) == 2


@pytest.mark.parametrize("family", ["mpe", "lbf", "rware", "overcooked"])
def test_sb3_learns_and_gymnasium_resets(family):
    from stable_baselines3 import PPO

    from vecmarl.adapters.gymnasium import to_vector
    from vecmarl.adapters.sb3 import to_sb3

    native = vecmarl.make(family, 2, 0)
    model = PPO("MlpPolicy", to_sb3(native), n_steps=8, batch_size=16, n_epochs=1).learn(16)
    assert model.num_timesteps >= 16
    env = to_vector(native)
    env.reset(seed=0)
    assert env.step(env.action_space.sample())[0] in env.observation_space
