"""The plane from above. The view widens to keep every body in it."""

import numpy as np

from vecmarl.envs.canvas import Canvas
from vecmarl.envs.mpe.config import MPEConfig
from vecmarl.toolkit import Row


def draw(config: MPEConfig, row: Row) -> np.ndarray:
    reach = max(1.3, (np.abs(row.position).max(1) + config.size).max())
    canvas = Canvas(config.frame_size, 2 * reach, 2 * reach, "white")
    canvas.square((reach, reach), 1, (243, 243, 239))
    centres, n_agents = row.position * (1, -1) + reach, len(row.velocity)
    for goal in np.ravel(getattr(row, "goal", ())).astype(int) + n_agents:
        canvas.disc(centres[goal], config.size[goal] + 0.04, (250, 205, 70))
    for body in reversed(range(len(centres))):
        colour = (*(255 * config.colour[body]).astype(int).tolist(), 215)
        canvas.disc(centres[body], config.size[body], colour)
    for speaker, message in enumerate(row.message):
        if message.any():
            above = centres[speaker] - (0, config.size[speaker] + 0.07)
            canvas.text(above, 0.12, "ABCDEFGHIJ"[message.argmax()], "black")
    return canvas.pixels()
