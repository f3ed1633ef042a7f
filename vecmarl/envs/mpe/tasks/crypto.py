"""Alice tells Bob a secret under a key that they share, while Eve listens. Nobody moves."""

from typing import Any

import numpy as np

from vecmarl import Metric, State
from vecmarl.envs.mpe.rules.physics import move, scatter
from vecmarl.envs.mpe.rules.steering import say
from vecmarl.envs.mpe.rules.views import put, show
from vecmarl.envs.mpe.world import BLUE, GREEN, RED, Bodies, Team, World
from vecmarl.toolkit import Config, Random, Row

OPTIONS: dict[str, Any] = {}
_EVE, _BOB, _ALICE = range(3)
_WORDS = np.eye(4)  # a secret or a key is one of the first two


def world(config: Config) -> World:
    names = {"eve": RED, "bob": GREEN, "alice": BLUE}
    teams = [Team(1, colour, name=name, push=0.0, speaks=True) for name, colour in names.items()]
    fields = {
        "goal": State((), int, 0, 1),
        "key": State((), int, 0, 1),
        "benchmark_data": Metric(
            (3, 2, 4), float, 0, 1, per_agent=True, when=config.benchmark_data
        ),
    }
    return World(teams, [Bodies(2)], len(_WORDS), fields)


def reset(config: Config, row: Row, random: Random) -> None:
    scatter(config, row, random)
    row.goal, row.key = random.integers(2), random.integers(2)


def step(config: Config, row: Row, random: Random) -> None:
    move(config, row, row.eve_action, row.bob_action, row.alice_action)
    eves, bobs = _error(row, _EVE), _error(row, _BOB)
    row.reward[:] = -eves, eves - bobs, eves - bobs
    for agent, pair in enumerate(row.benchmark_data):
        pair[0], pair[1] = row.message[agent], _WORDS[row.goal]


def _error(row: Row, agent: int) -> float:
    """Saying nothing at all is no error."""
    guess = row.message[agent]
    return ((guess - _WORDS[row.goal]) ** 2).sum() if guess.any() else 0.0


def see(config: Config, row: Row, me: int, view: np.ndarray) -> np.ndarray:
    if me == _ALICE:
        view = put(view, _WORDS[row.goal])
    if me != _EVE:
        view = put(view, _WORDS[row.key])
    return view if me == _ALICE else put(view, row.message[_ALICE])


def observe(config: Config, row: Row, random: Random) -> None:
    show(config, row, see, row.eve_view, row.bob_view, row.alice_view)


def script(config: Config, row: Row, random: Random) -> None:
    """A one-time pad. Eve can only repeat what she hears."""
    secret, key = row.alice_view[0, :4].argmax(), row.alice_view[0, 4:].argmax()
    say(row.alice_action, 0, secret ^ key)
    say(row.bob_action, 0, row.bob_view[0, :4].argmax() ^ row.bob_view[0, 4:].argmax())
    say(row.eve_action, 0, row.eve_view[0].argmax())
