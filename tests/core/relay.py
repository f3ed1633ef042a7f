"""A mixed team, as a simulator and as a PettingZoo environment that is written apart from it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import vecmarl
from vecmarl import Action, Observation, State

AGENTS = ["runner_0", "caller_0", "runner_1"]
GROUPS = {"runner": ["runner_0", "runner_1"], "caller": ["caller_0"]}
# Which spaces differ between the groups.
KINDS = ("both", "observations", "actions", "neither")


@dataclass(frozen=True)
class Config:
    differ: Literal[KINDS] = "both"


def reset(config, row, random):
    row.place[:] = 0, 5, 1


def step(config, row, random):
    row.place[::2] += row.run
    row.place[1] = row.call[0]
    row.reward[:] = row.place * row.effort[:, 0]


def observe(config, row, random):
    row.clocks[:] = row.clock
    for runner in range(2):
        row.ahead[runner] = row.place[2 * runner] + row.place[1]
        row.may_run[runner] = True, row.place[2 * runner] < 4, False
    row.field[0] = row.place.sum()


class Relay(vecmarl.Simulator):
    Config = Config
    rules = vecmarl.Rules(reset, step, observe)

    def fields(self, config):
        n_seen, n_calls = sizes(config.differ)
        return {
            "place": State(3, int, 0, 20),
            "ahead": Observation((2, 2), np.float32, 0, 99, group="runner", key="view"),
            "field": Observation(
                (1, n_seen), np.float32, 0, 99, group="caller", key="view", kept=False
            ),
            "clocks": Observation((3, 1), np.float32, 0, 99),
            "run": Action(2, int, 0, 2, group="runner", key="choice", mask="may_run"),
            "call": Action(1, int, 0, n_calls - 1, group="caller", key="choice"),
            "effort": Action((3, 1), np.float32, 0, 1),
        }

    def mdp(self, config):
        return {"horizon": 6, "agents": AGENTS, "groups": GROUPS}


def sizes(differ):
    return 2 + (differ in ("both", "observations")), 3 + (differ in ("both", "actions"))


class Original(ParallelEnv):
    possible_agents, max_cycles = AGENTS, 6

    def __init__(self, differ):
        self.n_seen, self.n_calls = sizes(differ)

    def observation_space(self, agent):
        view = spaces.Box(0, 99, (self.n_seen if "caller" in agent else 2,))
        return spaces.Dict([("view", view), ("clocks", spaces.Box(0, 99, (1,)))])

    def action_space(self, agent):
        choice = spaces.Discrete(self.n_calls if "caller" in agent else 3)
        return spaces.Dict([("choice", choice), ("effort", spaces.Box(0, 1, (1,)))])

    def reset(self, seed=None, options=None):
        self.agents, self.place, self.clock = AGENTS[:], dict(zip(AGENTS, (0, 5, 1))), 0
        return self.seen()

    def step(self, actions):
        for agent, action in actions.items():
            self.place[agent] = action["choice"] + self.place[agent] * ("runner" in agent)
        rewards = {a: self.place[a] * float(actions[a]["effort"][0]) for a in AGENTS}
        self.clock += 1
        self.agents = AGENTS[:] if self.clock < self.max_cycles else []
        obs, infos = self.seen()
        return (
            obs,
            rewards,
            dict.fromkeys(AGENTS, False),
            dict.fromkeys(AGENTS, not self.agents),
            infos,
        )

    def seen(self):
        obs, infos = {}, {"caller_0": {}}
        for agent, place in self.place.items():
            view = [sum(self.place.values())] * self.n_seen
            if "runner" in agent:
                view = [place + self.place["caller_0"]] * 2
                infos[agent] = {"action_mask": {"choice": np.array([1, place < 4, 0], np.int8)}}
            obs[agent] = {"view": np.float32(view), "clocks": np.float32([self.clock])}
        return obs, infos
