"""What the scripted policies share. Each writes the action of one member of a team."""

import numpy as np

from vecmarl.envs.mpe.rules.physics import DAMPING, DOWN, DT, LEFT, N_MOVES, RIGHT, STAY, UP

_COASTS = DT / DAMPING  # how far a velocity of 1 carries an agent that stops pushing
_CLOSE = 0.08


def steer(actions: np.ndarray, member: int, dx: float, dy: float) -> None:
    if actions.ndim == 2:
        for way, part in ((LEFT, -dx), (RIGHT, dx), (DOWN, -dy), (UP, dy)):
            actions[member, way] = min(max(part / (2 * _CLOSE), 0.0), 1.0)
    elif max(abs(dx), abs(dy)) < _CLOSE:
        actions[member] = STAY
    elif abs(dx) > abs(dy):
        actions[member] = RIGHT if dx > 0 else LEFT
    else:
        actions[member] = UP if dy > 0 else DOWN


def stop_at(actions: np.ndarray, member: int, view: np.ndarray, offset: np.ndarray) -> None:
    """For a view that begins with the agent's velocity."""
    steer(actions, member, offset[0] - _COASTS * view[0], offset[1] - _COASTS * view[1])


def say(actions: np.ndarray, member: int, word: int, moves: bool = False) -> None:
    """If the agent `moves` too, it must be steered first."""
    if actions.ndim == 2:
        actions[member, N_MOVES * moves + word] = 1
    else:
        actions[member] += word * N_MOVES if moves else word
