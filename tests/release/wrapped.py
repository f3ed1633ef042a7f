"""Snapshots that commit 6c67435 first wrote: of the battle, the hotspots and the wrappers.

`data/wrapped_v1.pt` comes from `python -m tests.release.wrapped` in a checkout of that commit, with
this file copied in, less `start_noise`.
"""

from pathlib import Path

import torch

import vecmarl
from tests.helpers import turn
from vecmarl.wrappers import EpisodeStatistics, FrameStack, Normalize

FILE = Path(__file__).with_name("data") / "wrapped_v1.pt"


def battle(seed, map_name="3m"):
    return vecmarl.make("battle", 2, seed, map_name=map_name, episode_limit=6, start_noise=0)


MAKERS = {
    "battle": battle,
    "smacv2": lambda seed: battle(seed, "zerg_5_vs_5"),
    "hotspots": lambda seed: vecmarl.make("hotspot_offloading", 2, seed, n_users=6, max_steps=6),
    "stacked": lambda seed: FrameStack(EpisodeStatistics(battle(seed)), 2),
    "normalized": lambda seed: Normalize(battle(seed), rewards=True),
}


def play_on(env):
    """The observations and rewards of some steps, across an ending."""
    return tuple(turn(env, None)[0][:2] for _ in range(4))


if __name__ == "__main__":
    recorded = {}
    for name, make in MAKERS.items():
        (env := make(0)).reset_all()
        play_on(env)
        recorded[name] = {"snapshot": env.snapshot()}
        if isinstance(env, Normalize):
            recorded[name]["statistics"] = env.state_dict()
        recorded[name]["after"] = play_on(env)
    torch.save(recorded, FILE)
