"""An agent goes to its goal, and an adversary who does not know the goal pushes it away."""

import numpy as np

from vecmarl import State
from vecmarl.envs.mpe.rules.physics import distance, move, offset, scatter
from vecmarl.envs.mpe.rules.steering import steer, stop_at
from vecmarl.envs.mpe.rules.views import (
    AGENTS,
    landmarks,
    put,
    put_colours,
    put_offsets,
    seen_agents,
    seen_landmarks,
    show,
)
from vecmarl.envs.mpe.world import LIMITED_SIGHT, RED, Bodies, Team, World
from vecmarl.toolkit import Config, Random, Row

OPTIONS = LIMITED_SIGHT
_ADVERSARY, _AGENT = range(2)
_TINTS = (0.25, 0.75, 0.25), (0.25, 0.25, 0.75)  # the agent's own colour, by its goal


def world(config: Config) -> World:
    teams = [Team(1, RED, is_solid=True, name="adversary"), Team(1, is_solid=True, name="agent")]
    marks = [Bodies(1, (0.1, 0.9, 0.1)), Bodies(1, (0.1, 0.1, 0.9))]
    return World(teams, marks, fields={"goal": State((), int, 0, 1)})


def reset(config: Config, row: Row, random: Random) -> None:
    scatter(config, row, random)
    row.goal = random.integers(2)


def step(config: Config, row: Row, random: Random) -> None:
    move(config, row, row.adversary_action, row.agent_action)
    goal = landmarks(row)[row.goal]
    gap = distance(row, _AGENT, goal)
    row.reward[:] = gap - distance(row, _ADVERSARY, goal), -gap


def see(config: Config, row: Row, me: int, view: np.ndarray) -> np.ndarray:
    marks = seen_landmarks(config, row, me)
    view = put(view, row.velocity[me])
    if me == _AGENT:
        view = put(view, offset(row, me, landmarks(row)[row.goal]))
        view = put(view, _TINTS[row.goal])
    view = put_offsets(view, row, me, marks)
    if me == _AGENT:
        view = put_colours(view, config, marks)
    return put_offsets(view, row, me, seen_agents(config, row, me))


def observe(config: Config, row: Row, random: Random) -> None:
    show(config, row, see, row.adversary_view, row.agent_view)


def script(config: Config, row: Row, random: Random) -> None:
    """The adversary runs at the agent."""
    stop_at(row.agent_action, 0, row.agent_view[0], row.agent_view[0, 2:4])
    dx, dy = row.adversary_view[0, -2 * config.n_slots[AGENTS] :][:2]
    steer(row.adversary_action, 0, dx, dy)
