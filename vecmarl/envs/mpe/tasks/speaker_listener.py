"""A speaker who cannot move tells a listener which landmark to reach."""

from typing import Any

import numpy as np

from vecmarl import Metric, State
from vecmarl.envs.mpe.rules.physics import move, scatter, squared_distance
from vecmarl.envs.mpe.rules.steering import say, stop_at
from vecmarl.envs.mpe.rules.views import landmarks, put, put_offsets, show
from vecmarl.envs.mpe.world import BLUE, GREY, Bodies, Team, World
from vecmarl.toolkit import Config, Random, Row

OPTIONS: dict[str, Any] = {}
_SPEAKER, _LISTENER = range(2)
_COLOURS = (0.65, 0.15, 0.15), (0.15, 0.65, 0.15), (0.15, 0.15, 0.65)


def world(config: Config) -> World:
    speaker = Team(1, GREY, 0.075, name="speaker", push=0.0, speaks=True)
    fields = {
        "goal": State((), int, 0, 2),
        "benchmark_data": Metric(2, float, per_agent=True, when=config.benchmark_data),
    }
    marks = [Bodies(1, colour, 0.04) for colour in _COLOURS]
    return World([speaker, Team(1, BLUE, 0.075, name="listener")], marks, 3, fields)


def reset(config: Config, row: Row, random: Random) -> None:
    scatter(config, row, random)
    row.goal = random.integers(3)


def step(config: Config, row: Row, random: Random) -> None:
    move(config, row, row.speaker_action, row.listener_action)
    reward = -squared_distance(row, _LISTENER, landmarks(row)[row.goal])
    row.reward[:] = row.benchmark_data[:] = reward


def see(config: Config, row: Row, me: int, view: np.ndarray) -> np.ndarray:
    if me == _SPEAKER:
        return put(view, _COLOURS[row.goal])
    view = put(view, row.velocity[me])
    view = put_offsets(view, row, me, landmarks(row))
    return put(view, row.message[_SPEAKER])


def observe(config: Config, row: Row, random: Random) -> None:
    show(config, row, see, row.speaker_view, row.listener_view)


def script(config: Config, row: Row, random: Random) -> None:
    """A word is the number of a landmark."""
    say(row.speaker_action, 0, row.speaker_view[0].argmax())
    view = row.listener_view[0]
    if view[8:].any():
        stop_at(row.listener_action, 0, view, view[2:8].reshape(3, 2)[view[8:].argmax()])
