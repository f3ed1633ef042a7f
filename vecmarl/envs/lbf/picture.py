"""Players are squares and foods are discs, each with its level."""

import numpy as np

from vecmarl.envs.canvas import Canvas
from vecmarl.envs.lbf.config import ForagingConfig
from vecmarl.toolkit import Row


def draw(config: ForagingConfig, row: Row) -> np.ndarray:
    canvas = Canvas(config.frame_size, config.columns, config.rows, "white")
    for cell in np.ndindex(config.columns, config.rows):
        canvas.square(np.add(cell, 0.5), 0.47, (230, 238, 222))
    for centre, level in zip(row.food[:, ::-1] + 0.5, row.food_level):
        if level:
            canvas.disc(centre, 0.38, (209, 73, 62))
            canvas.text(centre, 0.45, level)
    for centre, level in zip(row.player[:, ::-1] + 0.5, row.level):
        canvas.square(centre, 0.35, (38, 110, 200))
        canvas.text(centre, 0.45, level)
    return canvas.pixels()
