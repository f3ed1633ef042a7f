"""Each of two agents knows which landmark the other must reach, and can tell it."""

import numpy as np

from vecmarl import State
from vecmarl.envs.mpe.rules.physics import distance, move, scatter
from vecmarl.envs.mpe.rules.steering import say, stop_at
from vecmarl.envs.mpe.rules.views import landmarks, put, put_offsets, show
from vecmarl.envs.mpe.world import Bodies, Team, World
from vecmarl.toolkit import Config, Random, Row

OPTIONS = {"local_ratio": 0.5}
_COLOURS = (0.75, 0.25, 0.25), (0.25, 0.75, 0.25), (0.25, 0.25, 0.75)


def world(config: Config) -> World:
    marks = [Bodies(1, colour) for colour in _COLOURS]
    return World([Team(2, name="agent", speaks=True)], marks, 10, {"goal": State(2, int, 0, 2)})


def reset(config: Config, row: Row, random: Random) -> None:
    scatter(config, row, random)
    row.goal[:] = random.integers(3), random.integers(3)  # that each knows, and the other seeks


def step(config: Config, row: Row, random: Random) -> None:
    move(config, row, row.agent_action)
    first = distance(row, 1, landmarks(row)[row.goal[0]])
    second = distance(row, 0, landmarks(row)[row.goal[1]])
    shared = (first + second) / 2 * (1 - config.local_ratio)
    row.reward[:] = -shared - first * config.local_ratio, -shared - second * config.local_ratio


def see(config: Config, row: Row, me: int, view: np.ndarray) -> np.ndarray:
    view = put(view, row.velocity[me])
    view = put_offsets(view, row, me, landmarks(row))
    view = put(view, _COLOURS[row.goal[me]])
    return put(view, row.message[1 - me])


def observe(config: Config, row: Row, random: Random) -> None:
    show(config, row, see, row.agent_view)


def script(config: Config, row: Row, random: Random) -> None:
    """A word is the number of a landmark."""
    for agent, view in enumerate(row.agent_view):
        offsets, colour, heard = view[2:8].reshape(3, 2), view[8:11], view[11:14]
        if heard.any():
            stop_at(row.agent_action, agent, view, offsets[heard.argmax()])
        say(row.agent_action, agent, colour.argmax(), moves=True)
