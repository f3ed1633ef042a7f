"""Run by test_mushroom.py, under an interpreter that has MushroomRL 2.0."""

import sys
from pathlib import Path

import numpy as np
import torch
from mushroom_rl import core as mushroom
from mushroom_rl.algorithms.value import DQN
from mushroom_rl.approximators.parametric import NumpyTorchApproximator
from mushroom_rl.rl_utils.spaces import Box

import vecmarl
from tests.adapters import agents
from tests.adapters.sources import cartpoles
from tests.helpers import rows
from vecmarl.adapters.mushroom import MaskedEpsGreedy, MaskedNetwork, WithMasks, to_mushroom

VectorCore = getattr(mushroom, "VectorCore", mushroom.Core)


class BatchedBoltzmann(agents.BoltzmannTorchPolicy):
    """2.0's own drops the action axis of a batch, which its own dataset then refuses."""

    def draw_action_t(self, state):
        return super().draw_action_t(state).reshape(-1, 1)


agents.BoltzmannTorchPolicy = BatchedBoltzmann

with cartpoles(16, limit=200) as pool:
    mdp = to_mushroom(pool)
    assert isinstance(mdp, mushroom.VectorizedEnvironment)
    core = VectorCore(agents.ppo(mdp.info), mdp)
    before = core.evaluate(n_episodes=21, quiet=True).undiscounted_return
    core.learn(n_steps=12 * 2048, n_steps_per_fit=2048, quiet=True)
    after = core.evaluate(n_episodes=21, quiet=True).undiscounted_return
    print(f"CartPole: {before.mean():.1f} to {after.mean():.1f}")
    assert len(before) == len(after) == 21 and after.mean() > 3 * before.mean()

env = vecmarl.make("rideshare", 3, 0, max_steps=6)
mdp = to_mushroom(env, "driver_2")
for Core in (VectorCore, mushroom.Core):
    films = Path(sys.argv[1]) / Core.__name__
    core = Core(agents.ppo(mdp.info), mdp, record_dictionary={"path": films, "tag": "run"})
    dataset = core.evaluate(n_episodes=4, render=True, record=True, quiet=True)
    assert len(dataset) == 24 and dataset.last.sum() == 4 and not dataset.absorbing.any()
    assert list(films.glob("run/*.mp4"))

    env.reset_all()
    env.step_all(None, env.sample_actions())
    dataset = core.evaluate([rows(env.snapshot(), 0)] * 2, quiet=True)
    assert len(dataset) == 10 and dataset.last.sum() == 2 and not dataset.absorbing.any()

team = to_mushroom(vecmarl.make("urban_uav", 4, 0))
agent = agents.ppo(team.info)
weights = agent.policy.get_weights().clone()
VectorCore(agent, team).learn(n_episodes=8, n_episodes_per_fit=4, quiet=True)
assert team.info.action_space.shape == (9,) and not np.allclose(weights, agent.policy.get_weights())

obs, info = team.reset_all(torch.ones(4, dtype=torch.bool))
assert (team.info.backend, team.info.device) == ("torch", "cpu") and torch.is_tensor(obs)
frames = team.render_all(torch.tensor([False, False, True, False]), record=True)
team.set_default_env(2)
assert len(frames) == 1 and np.array_equal(frames[0], team.render(record=True))

mdp = to_mushroom(WithMasks(vecmarl.make("rideshare", 3, 0, max_steps=20)), "driver_2")
n = mdp.info.action_space.n
for Core in (VectorCore, mushroom.Core):
    network = agents.fitted(MaskedNetwork, mdp.info.observation_space.shape[0], n)
    network.update(n_actions=n, body=agents.Network)
    sizes = {"batch_size": 8, "target_update_frequency": 10, "initial_replay_size": 16}
    agent = DQN(mdp.info, MaskedEpsGreedy(0.5), NumpyTorchApproximator, network, **sizes)
    weights = agent.approximator.get_weights().copy()
    Core(agent, mdp).learn(n_steps=120, n_steps_per_fit=6, quiet=True)
    dataset = Core(agent, mdp).evaluate(n_episodes=3, quiet=True)
    assert dataset.state[:, -n:].gather(1, dataset.action.long()).all() and dataset.action.any()
    assert (weights != agent.approximator.get_weights()).any()


class Slide(mushroom.Environment):
    def __init__(self):
        line = Box(np.array([-9.0]), np.array([9.0]))
        super().__init__(mushroom.MDPInfo(line, line, 0.9, 5, backend="torch"))

    def reset(self, state=None):
        self.place = torch.zeros(1)
        return self.place, {}

    def step(self, action):
        self.place = self.place + action.clamp(-1, 1)
        return self.place, self.place.sum(), False, {}


with vecmarl.Pool(Slide, 1, 0) as pool:
    pool.reset_all()
    obs, reward, *_ = pool.step_all(None, torch.full((1, 1, 1), 3.0))
    assert obs.item() == reward.item() == 1
print("all passed")
