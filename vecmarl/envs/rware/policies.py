"""Scripted robots. Each goes by its own view alone, and remembers nothing."""

import numpy as np

from vecmarl.envs.rware.rules import (
    FORWARD,
    LEFT_OF,
    MOVES,
    TOGGLE_LOAD,
    TURN_LEFT,
    TURN_RIGHT,
    is_inside,
)
from vecmarl.envs.rware.views import HAS_ROBOT, HAS_SHELF, IS_REQUESTED, sensors
from vecmarl.toolkit import Config, Random, Row

_NOISE = 0.03  # the chance of a random turn, which ends a stand-off


def patrol(config: Config, row: Row, random: Random) -> None:
    """Roams the aisles until it sees a request, delivers that, and roams on to a free slot."""
    for me, view in enumerate(row.view):
        row.action.reshape(len(row.view), -1)[me, 0] = _choose(config, view, random)


def _choose(config: Config, view: np.ndarray, random: Random) -> int:
    (rows, columns), around, middle = config.is_slot.shape, sensors(config, view), config.side // 2
    x_scale, y_scale = (columns - 1, rows - 1) if config.normalised_coordinates else (1, 1)
    my_y, my_x, heading = round(view[1] * y_scale), round(view[0] * x_scale), view[3:7].argmax()
    is_loaded, is_wanted = view[2] > 0, around[middle, middle, IS_REQUESTED] > 0
    if config.is_slot[my_y, my_x] and is_loaded != is_wanted:
        return TOGGLE_LOAD
    if random.uniform() < _NOISE:
        return random.choice((TURN_LEFT, TURN_RIGHT))

    def appeal(way: int) -> float:
        y, x = my_y + MOVES[way, 0], my_x + MOVES[way, 1]
        seen = around[middle + MOVES[way, 0], middle + MOVES[way, 1]]
        if (
            not is_inside(config.is_slot, y, x)
            or seen[HAS_ROBOT]
            or (is_loaded and seen[HAS_SHELF])
        ):
            return -1e9
        if is_loaded and is_wanted:
            return 0.5 * (way == heading) - config.way_to_goal[y, x] - 2 * config.is_slot[y, x]
        if config.is_slot[y, x] if is_loaded else seen[IS_REQUESTED]:
            return 9.0
        if (MOVES[way] == -MOVES[heading]).all():
            return -2.0
        beside_slots = config.is_slot[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].any()
        return random.uniform() + 0.4 * (way == heading) - config.is_slot[y, x] + beside_slots

    best = max(range(len(MOVES)), key=appeal)
    return FORWARD if best == heading else TURN_LEFT if best == LEFT_OF[heading] else TURN_RIGHT
