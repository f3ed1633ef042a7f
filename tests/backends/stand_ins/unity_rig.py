"""Pools of stand-in players, for the tests."""

import json

import torch

import vecmarl
from tests.backends import stand_ins
from tests.pool.support import interpreter

WALKER, SEER = "Walker?team=0", "Seer?team=1"
CLIENTS = ["unity028", "unity110"]
# The entries of the sensor `body`.
BODY = ("id", "tick", "done", "index", "match_ticks", "luck")


class Rig:
    """A build in `folder`, under one of `CLIENTS`."""

    def __init__(self, folder, client="unity110"):
        self.python, self._log = interpreter(client), folder / "log"
        build = folder / "build" / "game.x86_64"
        self.player = stand_ins.install("unity_player.py", self.python, build)

    def arguments(self, scene):
        return ["--log", str(self._log), "--scene", json.dumps(scene or {})]

    def make(self, scene=None, n_envs=1, **options):
        given = {"file_name": self.player, "additional_args": self.arguments(scene)}
        return vecmarl.make("unity", n_envs, **{"python": self.python, **given, **options})

    def log(self, key=None):
        """What the players have logged, or only the values under `key`."""
        entries = [json.loads(line) for line in self._log.read_text().splitlines()]
        return entries if key is None else [entry[key] for entry in entries if key in entry]


def flat(obs, info, **more):
    """The first environment's results as lists over its agents, with `body` taken apart."""
    values = {**info, **more}
    for prefix, seen in [("", obs), ("final_", info.get("final_obs", obs))]:
        body = torch.cat([group["body"] for group in seen.values()], 1)
        values |= {prefix + name: column for name, column in zip(BODY, body.unbind(-1))}
    return {name: v[0].long().tolist() for name, v in values.items() if torch.is_tensor(v)}


def play(pool, n_steps=None, **choices):
    """One episode or its first steps: by name, a list over the reset and the steps."""
    obs, info = pool.reset_all(**choices)
    assert not info["group_reward"].any() and not info["agent_absorbing"].any()
    nothing = torch.zeros_like(info["agent_mask"])
    steps = [flat(obs, info, reward=nothing, absorbing=nothing[:, 0])]
    while not steps[-1]["absorbing"] and not steps[-1]["truncated"] and len(steps) - 1 != n_steps:
        obs, reward, absorbing, info = pool.step_all(None, pool.sample_actions())
        steps.append(flat(obs, info, reward=reward, absorbing=absorbing))
    return {name: [step[name] for step in steps] for name in steps[0]}
