"""Run by test_mushroom.py, under an interpreter that has MushroomRL 2.0."""

import sys
from pathlib import Path

import numpy as np
from mushroom_rl import core as mushroom

import vecmarl
from tests.adapters import agents
from tests.adapters.sources import cartpoles
from tests.helpers import rows
from vecmarl.adapters.mushroom import to_mushroom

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
print("all passed")
