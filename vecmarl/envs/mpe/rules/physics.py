"""How bodies start, move and speak. Agents are the first bodies, and landmarks never move."""

import math

import numpy as np

from vecmarl.toolkit import Config, Random, Row

DT = 0.1
DAMPING = 0.25  # the share of its velocity that an agent loses in a step
N_MOVES = 5
STAY, LEFT, RIGHT, DOWN, UP = range(N_MOVES)
_PUSHES = np.array([(0.0, 0.0), (-1, 0), (1, 0), (0, -1), (0, 1)])
_STIFFNESS, _SOFTNESS = 100.0, 0.001
_FELT = 40 * _SOFTNESS  # across a wider gap, the force is below 1e-18


def scatter(config: Config, row: Row, random: Random) -> None:
    for place, start in zip(row.position, config.start):
        place[:] = random.uniform(-start, start), random.uniform(-start, start)


def offset(row: Row, body: int, other: int) -> tuple[float, float]:
    (x, y), (to_x, to_y) = row.position[body], row.position[other]
    return to_x - x, to_y - y


def squared_distance(row: Row, body: int, other: int) -> float:
    dx, dy = offset(row, body, other)
    return dx * dx + dy * dy


def distance(row: Row, body: int, other: int) -> float:
    return math.sqrt(squared_distance(row, body, other))


def touch(config: Config, row: Row, body: int, other: int) -> bool:
    return squared_distance(row, body, other) < (config.size[body] + config.size[other]) ** 2


def move(config: Config, row: Row, *teams: np.ndarray, last_pace: float = 1.0) -> None:
    """One step under each team's actions. `last_pace` slows the last team down."""
    first_of_last, agent = len(row.velocity) - len(teams[-1]), 0
    row.force[:] = 0
    for actions in teams:
        for member in range(len(actions)):
            pace = last_pace if agent >= first_of_last else 1.0
            _obey(config, row, agent, actions, member, config.push[agent] * pace)
            agent += 1
    for place, body in enumerate(config.solid):
        if body < len(row.velocity):
            for other in config.solid[place + 1 :]:
                _repel(config, row, body, other)
    for agent, velocity in enumerate(row.velocity):
        row.position[agent] += velocity * DT
        velocity[:] = velocity * (1 - DAMPING) + row.force[agent] * DT
        limit = config.top_speed[agent] * (last_pace if agent >= first_of_last else 1.0)
        if velocity @ velocity > limit * limit:
            velocity *= limit / math.sqrt(velocity @ velocity)


def _obey(
    config: Config, row: Row, agent: int, actions: np.ndarray, member: int, push: float
) -> None:
    """An action is a move and then a message, of which an agent may have either or both."""
    speaks = agent < len(row.message)
    if actions.ndim == 1:
        word, way = divmod(actions[member], N_MOVES) if push else (actions[member], STAY)
        row.force[agent] = _PUSHES[way] * push
        if speaks:
            row.message[agent] = 0
            row.message[agent, word] = 1
    else:
        action = actions[member]
        if push:
            row.force[agent] = (
                (action[RIGHT] - action[LEFT]) * push,
                (action[UP] - action[DOWN]) * push,
            )
        if speaks:
            row.message[agent] = action[N_MOVES if push else 0 :]


def _repel(config: Config, row: Row, body: int, other: int) -> None:
    """A spring that sets in softly as the two begin to overlap."""
    reach, squared = config.size[body] + config.size[other], squared_distance(row, body, other)
    if 0 < squared < (reach + _FELT) ** 2:
        apart = math.sqrt(squared)
        depth = np.logaddexp(0, (reach - apart) / _SOFTNESS) * _SOFTNESS
        for axis, part in enumerate(offset(row, body, other)):
            row.force[body, axis] -= _STIFFNESS * depth * part / apart
            row.force[other, axis] += _STIFFNESS * depth * part / apart
