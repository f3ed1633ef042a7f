"""One agent goes to one landmark."""

from typing import Any

import numpy as np

from vecmarl.envs.mpe.rules.physics import move, offset, scatter, squared_distance
from vecmarl.envs.mpe.rules.steering import stop_at
from vecmarl.envs.mpe.rules.views import put, show
from vecmarl.envs.mpe.world import RED, Bodies, Team, World
from vecmarl.toolkit import Config, Random, Row

OPTIONS: dict[str, Any] = {}
reset = scatter


def world(config: Config) -> World:
    return World([Team(1, name="agent")], [Bodies(1, RED)])


def step(config: Config, row: Row, random: Random) -> None:
    move(config, row, row.agent_action)
    row.reward[0] = -squared_distance(row, 0, 1)


def see(config: Config, row: Row, me: int, view: np.ndarray) -> np.ndarray:
    return put(put(view, row.velocity[me]), offset(row, me, 1))


def observe(config: Config, row: Row, random: Random) -> None:
    show(config, row, see, row.agent_view)


def script(config: Config, row: Row, random: Random) -> None:
    stop_at(row.agent_action, 0, row.agent_view[0], row.agent_view[0, 2:])
