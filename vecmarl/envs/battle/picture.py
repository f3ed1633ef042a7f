"""A battle from above."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vecmarl.envs.battle import units
from vecmarl.envs.battle.config import BattleConfig
from vecmarl.toolkit import Row

_FINER = 2  # it is drawn finer and shrunk, for smooth edges
_WALL, _GROUND, _EMPTY = (58, 60, 68), (233, 228, 214), (90, 90, 90)
_TEAMS = (38, 110, 200), (209, 73, 62)
_HEALTH, _SHIELD, _HEALING = (46, 170, 80), (90, 200, 245), (20, 190, 110)
_LETTERS = "bchrmvpszg"  # by kind


def draw(config: BattleConfig, row: Row) -> np.ndarray:
    width, height = config.walkable.shape
    cell = max(2, config.frame_size // max(width, height)) * _FINER
    ground = np.where(config.walkable.T[::-1, :, None], _GROUND, _WALL).astype(np.uint8)
    image = Image.fromarray(ground).resize((width * cell, height * cell), Image.Resampling.NEAREST)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(max(6, cell * 0.6))
    centres = np.stack([row.x, height - row.y], 1) * cell
    colours = [_TEAMS[unit >= config.n_allies] for unit in range(len(centres))]
    living = sorted(np.flatnonzero(row.health > 0), key=lambda u: row.kind[u] == units.MEDIVAC)
    for unit in np.flatnonzero(row.shot != units.NOBODY):
        colour = _HEALING if row.kind[unit] == units.MEDIVAC else colours[unit]
        pen.line([*centres[unit], *centres[row.shot[unit]]], colour, _FINER * 2)
    for unit in living:
        centre, radius = centres[unit], units.RADIUS[row.kind[unit]] * cell
        pen.ellipse([*(centre - radius), *(centre + radius)], colours[unit], "white", _FINER)
        pen.text(tuple(centre), _LETTERS[row.kind[unit]], "white", font, anchor="mm")
    for unit in living:
        kind, (x, y), thickness = row.kind[unit], centres[unit], cell / 6
        radius = units.RADIUS[kind] * cell
        bars = (row.health, units.HEALTH, _HEALTH), (row.shield, units.SHIELD, _SHIELD)
        for level, (points, full, colour) in enumerate(bars[: 1 + bool(units.SHIELD[kind])]):
            top = y - radius - (level + 1) * thickness
            for share, paint in ((1, _EMPTY), (points[unit] / full[kind], colour)):
                if share:
                    right = x + radius * (2 * share - 1)
                    pen.rectangle([x - radius, top, right, top + thickness], paint)
    return np.array(image.reduce(_FINER))
