"""What a robot sees of the square around it: as one vector, or as an image."""

import numpy as np

from vecmarl.envs.rware.rules import DOWN, LEFT, NO_SHELF, REQUESTED, RIGHT, is_inside
from vecmarl.toolkit import Config, Random, Row

# A vector begins with x, y, whether it is loaded, its heading as four flags, and being in an aisle.
OWN = 8
# Each cell then has a robot's presence, heading and message, and a shelf's presence and request.
HAS_ROBOT, HEADING, MESSAGE, HAS_SHELF, IS_REQUESTED = 0, 1, 5, -2, -1
SHELVES, REQUESTS, ROBOTS, GOALS, OPEN = range(5)  # the layers of an image


def observe(config: Config, row: Row, random: Random) -> None:
    for me, view in enumerate(row.view):
        _list(config, row, me, view)
    for me, image in enumerate(row.image):
        _paint(config, row, me, image)
    for me, features in enumerate(row.features):
        y, x = row.cell[me]
        features[:4] = 0
        features[row.heading[me]] = 1
        features[4:] = not config.is_slot[y, x], row.is_loaded[me]


def cell_width(config: Config) -> int:
    return MESSAGE + config.msg_bits + len((HAS_SHELF, IS_REQUESTED))


def sensors(config: Config, view: np.ndarray) -> np.ndarray:
    return view[OWN:].reshape(config.side, config.side, cell_width(config))


def _list(config: Config, row: Row, me: int, view: np.ndarray) -> None:
    (my_y, my_x), (rows, columns), around = row.cell[me], row.shelf.shape, sensors(config, view)
    top, left = my_y - config.sensor_range, my_x - config.sensor_range
    view[:] = 0
    view[:3] = my_x, my_y, row.is_loaded[me]
    if config.normalised_coordinates:
        view[:2] = my_x / (columns - 1), my_y / (rows - 1)
    view[3 + row.heading[me]], view[7] = 1, not config.is_slot[my_y, my_x]
    for y, x in np.ndindex(around.shape[:2]):
        shelf = (
            row.shelf[top + y, left + x] if is_inside(row.shelf, top + y, left + x) else NO_SHELF
        )
        around[y, x, HEADING] = 1  # where there is no robot, it reads as heading up
        around[y, x, HAS_SHELF], around[y, x, IS_REQUESTED] = shelf != NO_SHELF, shelf == REQUESTED
    for other, (y, x) in enumerate(row.cell):
        if is_inside(around, y - top, x - left):
            seen = around[y - top, x - left]
            seen[HAS_ROBOT], seen[HEADING], seen[HEADING + row.heading[other]] = 1, 0, 1
            seen[MESSAGE:HAS_SHELF] = row.message[other]


def _paint(config: Config, row: Row, me: int, image: np.ndarray) -> None:
    top, left = row.cell[me] - config.sensor_range
    heading, last = row.heading[me] * config.image_observation_directional, config.side - 1

    def pixel(y: int, x: int) -> np.ndarray:
        """Its layers, in an image that is turned so that the robot heads up."""
        if heading in (LEFT, RIGHT):
            y, x = x, last - y
        if heading in (DOWN, RIGHT):
            y, x = last - y, last - x
        return image[:, y, x]

    image[:] = 0
    for y, x in np.ndindex(image.shape[1:]):
        if is_inside(row.shelf, top + y, left + x):
            shelf, is_goal = row.shelf[top + y, left + x], config.is_goal[top + y, left + x]
            pixel(y, x)[:] = shelf != NO_SHELF, shelf == REQUESTED, False, is_goal, True
    for y, x in row.cell:
        if is_inside(image[0], y - top, x - left):
            layers = pixel(y - top, x - left)
            layers[ROBOTS], layers[OPEN] = 1, 0
