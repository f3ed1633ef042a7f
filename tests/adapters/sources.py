"""The environments that every adapter is tried on."""

import gymnasium

import vecmarl
from tests.core.relay import Relay
from tests.core.test_environment import Teams


def cartpoles(n_envs, seed=0, limit=500, **options):
    def cartpole():
        return gymnasium.make("CartPole-v1", max_episode_steps=limit)

    return vecmarl.Pool(cartpole, n_envs, n_workers=1, seed=seed, **options)


SOURCES = {
    "rideshare": lambda n: vecmarl.make("rideshare", n, 0, max_steps=12),
    "pairs": lambda n: vecmarl.make(
        "rideshare", n, 0, max_steps=12, action_format="pair", copy=False
    ),
    "uav": lambda n: vecmarl.make("urban_uav", n, 0, max_steps=12),
    "pool": lambda n: cartpoles(n, limit=12),
    "groups": lambda n: Teams(n, 0),
    "mixed": lambda n: Relay(n, 0),
}

# Each reaches its time limit of 4 steps under any actions.
TIME_LIMITED = {
    "rideshare": lambda n: vecmarl.make("rideshare", n, 0, max_steps=4, n_drivers=1),
    "pool": lambda n: cartpoles(n, limit=4),
}
