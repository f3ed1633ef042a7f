"""Slow hunters chase quick prey among obstacles."""

from typing import Any

import numpy as np

from vecmarl import Metric, Option
from vecmarl.envs.mpe.rules import chase
from vecmarl.envs.mpe.rules.physics import move, scatter
from vecmarl.envs.mpe.rules.views import (
    put,
    put_offsets,
    seen_agents,
    seen_landmarks,
    show,
)
from vecmarl.envs.mpe.world import GREEN, GREY, LIMITED_SIGHT, RED, Bodies, Team, World
from vecmarl.toolkit import Config, Random, Row

OPTIONS = {
    "num_good": 1,
    "num_adversaries": 3,
    "num_obstacles": 2,
    "curriculum": False,
    "terminate_on_success": False,
    **LIMITED_SIGHT,
}
_PACES = 0.5, 0.75, 1.0  # of the prey, in each stage of the curriculum
reset = scatter


def world(config: Config) -> World:
    n_agents = config.num_adversaries + config.num_good
    teams = [
        Team(config.num_adversaries, RED, 0.075, True, name="adversary", push=3.0, top_speed=1.0),
        Team(config.num_good, GREEN, 0.05, True, name="agent", push=4.0, top_speed=1.3),
    ]
    fields: dict[str, Any] = {
        "curriculum_stage": Option(0, 0, len(_PACES) - 1, when=config.curriculum),
        "benchmark_data": Metric(n_agents, int, 0, per_agent=True, when=config.benchmark_data),
    }
    return World(teams, [Bodies(config.num_obstacles, GREY, 0.2, True, start=0.9)], fields=fields)


def step(config: Config, row: Row, random: Random) -> None:
    pace = _PACES[row.curriculum_stage] if config.curriculum else 1.0
    move(config, row, row.adversary_action, row.agent_action, last_pace=pace)
    n_caught = chase.pay_for_catches(config, row, 10.0)
    for agent in chase.prey(config):
        row.reward[agent] -= chase.straying(row, agent)
    row.absorbing = config.terminate_on_success and n_caught == config.num_good


def see(config: Config, row: Row, me: int, view: np.ndarray) -> np.ndarray:
    others = seen_agents(config, row, me)
    view = put(view, row.velocity[me])
    view = put(view, row.position[me])
    view = put_offsets(view, row, me, seen_landmarks(config, row, me))
    view = put_offsets(view, row, me, others)
    return chase.put_prey_velocities(view, config, row, me, others)


def observe(config: Config, row: Row, random: Random) -> None:
    show(config, row, see, row.adversary_view, row.agent_view)


def script(config: Config, row: Row, random: Random) -> None:
    hunters, prey = (row.adversary_view, row.adversary_action), (row.agent_view, row.agent_action)
    chase.chase_and_flee(config, row, hunters, prey)
