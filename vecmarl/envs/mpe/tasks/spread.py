"""`N` agents cover `N` landmarks, and keep from bumping into each other."""

import math
from typing import Any

import numpy as np

from vecmarl import Metric, Option
from vecmarl.envs.mpe.rules.physics import move, scatter, squared_distance, touch
from vecmarl.envs.mpe.rules.steering import stop_at
from vecmarl.envs.mpe.rules.views import (
    LANDMARKS,
    landmarks,
    put,
    put_offsets,
    seen_agents,
    seen_landmarks,
    show,
)
from vecmarl.envs.mpe.world import BLUE, LIMITED_SIGHT, Bodies, Team, World
from vecmarl.toolkit import Config, Random, Row

OPTIONS = {
    "N": 3,
    "local_ratio": 0.5,
    "curriculum": False,
    "terminate_on_success": False,
    **LIMITED_SIGHT,
}
_COVERED = 0.1
reset = scatter


def world(config: Config) -> World:
    fields: dict[str, Any] = {
        "curriculum_stage": Option(0, 0, 1, when=config.curriculum),  # in stage 0, bumps are free
        "benchmark_data": Metric((config.N, 4), float, per_agent=True, when=config.benchmark_data),
    }
    agents = Team(config.N, BLUE, 0.15, is_solid=True, name="agent")
    return World([agents], [Bodies(config.N)], fields=fields)


def step(config: Config, row: Row, random: Random) -> None:
    move(config, row, row.agent_action)
    agents, gaps, n_covered = range(len(row.velocity)), 0.0, 0
    for landmark in landmarks(row):
        gap = math.sqrt(min(squared_distance(row, agent, landmark) for agent in agents))
        gaps, n_covered = gaps + gap, n_covered + (gap < _COVERED)
    bump_cost = 0.0 if config.curriculum and row.curriculum_stage == 0 else config.local_ratio
    for agent in agents:
        bumps = sum(touch(config, row, agent, other) for other in agents) - 1
        row.reward[agent] = -gaps * (1 - config.local_ratio) - bumps * bump_cost
        if config.benchmark_data:
            row.benchmark_data[agent] = -gaps - bumps, bumps, gaps, n_covered
    row.absorbing = config.terminate_on_success and n_covered == len(agents)


def see(config: Config, row: Row, me: int, view: np.ndarray) -> np.ndarray:
    view = put(view, row.velocity[me])
    view = put(view, row.position[me])
    view = put_offsets(view, row, me, seen_landmarks(config, row, me))
    view = put_offsets(view, row, me, seen_agents(config, row, me))
    for _ in row.seen_agents:
        view = put(view, (0.0, 0.0))  # its message, though it never speaks
    return view


def observe(config: Config, row: Row, random: Random) -> None:
    show(config, row, see, row.agent_view)


def script(config: Config, row: Row, random: Random) -> None:
    """In turn, each agent claims the nearest landmark that it sees and that is still free."""
    for agent, view in enumerate(row.agent_view):
        row.places[agent], least = view[2:4], math.inf
        for way in view[4 : 4 + 2 * config.n_slots[LANDMARKS]].reshape(-1, 2):
            is_free = all(math.dist(view[2:4] + way, other) > 1e-4 for other in row.places[:agent])
            if is_free and 0 < way @ way < least:
                row.places[agent], least = view[2:4] + way, way @ way
        stop_at(row.agent_action, agent, view, row.places[agent] - view[2:4])
