"""Writing an agent's view from left to right, and choosing the bodies that it shows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from vecmarl.envs.mpe.rules.physics import distance, offset
from vecmarl.toolkit import Config, Row

NOBODY = -1
AGENTS, LANDMARKS = range(2)  # the places in `config`'s pairs


def show(config: Config, row: Row, see: Callable[..., Any], *teams: np.ndarray) -> None:
    """Lets `see` write each view of each team. The global state is all of them in a row."""
    agent, rest = 0, row.whole
    for views in teams:
        for view in views:
            see(config, row, agent, view)
            agent, rest = agent + 1, put(rest, view)


def put(view: np.ndarray, values: Any) -> np.ndarray:
    """Writes at the start of `view`, and returns the rest of it."""
    for place, value in enumerate(values):
        view[place] = value
    return view[len(values) :]


def put_offsets(view: np.ndarray, row: Row, me: int, bodies: Any) -> np.ndarray:
    for body in bodies:
        view = put(view, (0.0, 0.0) if body == NOBODY else offset(row, me, body))
    return view


def put_colours(view: np.ndarray, config: Config, bodies: np.ndarray) -> np.ndarray:
    for body in bodies:
        view = put(view, config.colour[body] * (body != NOBODY))
    return view


def landmarks(row: Row) -> range:
    return range(len(row.velocity), len(row.position))


def always(config: Config, row: Row, me: int, other: int) -> bool:
    return True


def seen_landmarks(config: Config, row: Row, me: int) -> np.ndarray:
    return _look(config, row, me, LANDMARKS, landmarks(row), row.seen_landmarks, always)


def seen_agents(
    config: Config, row: Row, me: int, can_see: Callable[..., bool] = always
) -> np.ndarray:
    return _look(config, row, me, AGENTS, range(len(row.velocity)), row.seen_agents, can_see)


def _look(
    config: Config,
    row: Row,
    me: int,
    kind: int,
    bodies: range,
    slots: np.ndarray,
    can_see: Callable[..., bool],
) -> np.ndarray:
    """Each other body has a slot of its own, unless they are sorted, the nearest first."""
    first = bodies[0] if len(bodies) else 0
    if not config.is_limited[kind]:
        for slot in range(len(slots)):
            body = first + slot + (first <= me <= first + slot)
            slots[slot] = body if can_see(config, row, me, body) else NOBODY
        return slots
    slots[:], row.distances[:] = NOBODY, math.inf
    for body in bodies:
        if body != me and can_see(config, row, me, body):
            row.distances[body] = distance(row, me, body)
    for rank in range(config.most_seen[kind]):
        body = row.distances.argmin()
        if row.distances[body] > config.sight or row.distances[body] == math.inf:
            break
        slots[rank if config.is_sorted[kind] else body - first - (first <= me < body)] = body
        row.distances[body] = math.inf
    return slots
