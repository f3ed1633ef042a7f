"""`N` agents know which of `N` landmarks is the goal, and hide that from an adversary."""

import numpy as np

from vecmarl import Metric, State
from vecmarl.envs.mpe.rules.physics import distance, move, offset, scatter, squared_distance
from vecmarl.envs.mpe.rules.steering import steer
from vecmarl.envs.mpe.rules.views import (
    LANDMARKS,
    landmarks,
    put,
    put_offsets,
    seen_agents,
    seen_landmarks,
    show,
)
from vecmarl.envs.mpe.world import BLUE, GREY, LIMITED_SIGHT, RED, Bodies, Team, World
from vecmarl.toolkit import Config, Random, Row

OPTIONS = {"N": 2, **LIMITED_SIGHT}
_ADVERSARY = 0


def world(config: Config) -> World:
    teams = [Team(1, RED, 0.15, name="adversary"), Team(config.N, BLUE, 0.15, name="agent")]
    distances = Metric((config.N + 1,) * 2, float, 0, per_agent=True, when=config.benchmark_data)
    fields = {"goal": State((), int, 0, config.N - 1), "benchmark_data": distances}
    return World(teams, [Bodies(config.N, GREY, 0.08)], fields=fields)


def reset(config: Config, row: Row, random: Random) -> None:
    scatter(config, row, random)
    row.goal = random.integers(config.N)


def step(config: Config, row: Row, random: Random) -> None:
    move(config, row, row.adversary_action, row.agent_action)
    goal = landmarks(row)[row.goal]
    theirs = distance(row, _ADVERSARY, goal)
    ours = min(distance(row, agent, goal) for agent in range(1, len(row.velocity)))
    row.reward[_ADVERSARY], row.reward[1:] = -theirs, theirs - ours
    for agent, squares in enumerate(row.benchmark_data):
        for place, landmark in enumerate(landmarks(row)):
            squares[place] = squared_distance(row, agent, landmark)
        squares[-1] = squares[row.goal]


def see(config: Config, row: Row, me: int, view: np.ndarray) -> np.ndarray:
    if me != _ADVERSARY:
        view = put(view, offset(row, me, landmarks(row)[row.goal]))
    view = put_offsets(view, row, me, seen_landmarks(config, row, me))
    return put_offsets(view, row, me, seen_agents(config, row, me))


def observe(config: Config, row: Row, random: Random) -> None:
    show(config, row, see, row.adversary_view, row.agent_view)


def script(config: Config, row: Row, random: Random) -> None:
    """The agent nearest to the goal takes it, and the others leave. The adversary follows one."""
    views = row.agent_view
    nearest = min(range(len(views)), key=lambda member: views[member, :2] @ views[member, :2])
    for member, view in enumerate(views):
        sign = 1 if member == nearest else -1
        steer(row.agent_action, member, sign * view[0], sign * view[1])
    dx, dy = row.adversary_view[0, 2 * config.n_slots[LANDMARKS] :][:2]
    steer(row.adversary_action, 0, dx, dy)
