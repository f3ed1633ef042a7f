"""MushroomRL's own agents, with small networks."""

import numpy as np
import torch
from mushroom_rl.algorithms.actor_critic import PPO, SAC
from mushroom_rl.algorithms.value import DQN
from mushroom_rl.approximators.parametric import TorchApproximator
from mushroom_rl.policy import BoltzmannTorchPolicy, EpsGreedy, GaussianTorchPolicy
from torch import nn


class Network(nn.Module):
    def __init__(self, input_shape, output_shape, **_):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(input_shape[-1], 32), nn.Tanh(), nn.Linear(32, output_shape[0])
        )

    def forward(self, state, action=None):
        values = self.layers(state.float())
        return values if action is None else values.gather(1, action.long()).squeeze(1)


class Critic(Network):
    def forward(self, state, action):
        return self.layers(torch.cat([state.float(), action.float()], 1)).squeeze(1)


def adam(rate):
    return {"class": torch.optim.Adam, "params": {"lr": rate}}


def fitted(network, inputs, outputs, rate=1e-2):
    shapes = {"input_shape": (inputs,), "output_shape": (outputs,)}
    return {"network": network, "optimizer": adam(rate), "loss": nn.functional.mse_loss, **shapes}


def ppo(info, rate=1e-2, std=1.0):
    torch.manual_seed(0)
    np.random.seed(0)
    seen, acts = info.observation_space.shape, info.action_space
    if hasattr(acts, "n"):
        policy = BoltzmannTorchPolicy(Network, seen, (acts.n,), beta=1.0)
    else:
        policy = GaussianTorchPolicy(Network, seen, acts.shape, std_0=std)
    critic = {**fitted(Network, seen[0], 1), "batch_size": 512}
    return PPO(
        info, policy, adam(rate), critic, 4, 512, 0.2, 0.95, critic_fit_params={"n_epochs": 4}
    )


def dqn(info):
    n = info.action_space.n
    approximator = {**fitted(Network, info.observation_space.shape[0], n), "n_actions": n}
    sizes = {"batch_size": 8, "target_update_frequency": 10, "initial_replay_size": 16}
    return DQN(info, EpsGreedy(0.5), TorchApproximator, approximator, max_replay_size=500, **sizes)


def sac(info):
    seen, acts = info.observation_space.shape, info.action_space.shape
    actor = {"network": Network, "input_shape": seen, "output_shape": acts}
    critic = fitted(Critic, seen[0] + acts[0], 1)
    return SAC(info, actor, dict(actor), adam(1e-3), critic, 8, 16, 500, 16, 0.01, 1e-3)
