"""The floor from above. Requested shelves are green, and a loaded robot is red."""

import numpy as np

from vecmarl.envs.canvas import Canvas
from vecmarl.envs.rware.config import WarehouseConfig
from vecmarl.envs.rware.rules import IDLE, MOVES, REQUESTED
from vecmarl.toolkit import Row

_AISLE, _SLOT, _GOAL = (240, 238, 232), (215, 213, 220), (58, 60, 68)
_SHELVES = {IDLE: (110, 120, 170), REQUESTED: (27, 158, 90)}


def draw(config: WarehouseConfig, row: Row) -> np.ndarray:
    rows, columns = row.shelf.shape
    canvas = Canvas(config.frame_size, columns, rows, "white")
    for (y, x), shelf in np.ndenumerate(row.shelf):
        ground = _GOAL if config.is_goal[y, x] else _SLOT if config.is_slot[y, x] else _AISLE
        canvas.square((x + 0.5, y + 0.5), 0.48, ground)
        if shelf:
            canvas.square((x + 0.5, y + 0.5), 0.42, _SHELVES[shelf])
    for centre, heading, is_loaded in zip(row.cell[:, ::-1] + 0.5, row.heading, row.is_loaded):
        canvas.disc(centre, 0.33, (209, 73, 62) if is_loaded else (245, 166, 35))
        canvas.disc(centre + 0.2 * MOVES[heading, ::-1], 0.09, "black")
    return canvas.pixels()
