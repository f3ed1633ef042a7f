"""The kitchen from above. The first cook is blue, and a pot shows the steps that it has left."""

from typing import Any

import numpy as np

from vecmarl.envs.canvas import Canvas
from vecmarl.envs.overcooked import rules
from vecmarl.envs.overcooked.config import OvercookedConfig
from vecmarl.envs.overcooked.rules import DISH, ONION, TOMATO
from vecmarl.toolkit import Row

_GROUND = {rules.FLOOR: (240, 232, 214), rules.POT: (58, 60, 68), rules.HATCH: (150, 155, 165)}
_WORKTOP = 176, 137, 96
_COOKS = (38, 110, 200), (27, 158, 90)
_ITEMS = {DISH: (255, 255, 255), ONION: (240, 200, 70), TOMATO: (209, 73, 62)}
_STOCK = {rules.DISHES: DISH, rules.ONIONS: ONION, rules.TOMATOES: TOMATO}
_HEAP = np.array([(0, -0.5), (-0.45, 0.3), (0.45, 0.3)])


def draw(config: OvercookedConfig, row: Row) -> np.ndarray:
    width, height = config.tiles.shape
    canvas = Canvas(config.frame_size, width, height, "white")
    for cell, tile in np.ndenumerate(config.tiles):
        centre = np.add(cell, 0.5)
        canvas.square(centre, 0.49, _GROUND.get(tile, _WORKTOP))
        for place in _HEAP if tile in _STOCK else ():
            canvas.disc(centre + 0.42 * place, 0.17, _ITEMS[_STOCK[tile]])
        _draw_item(canvas, centre, row.item[cell], tile != rules.POT)
        if row.timer[cell] != rules.UNLIT:
            canvas.text(centre + np.array([0, 0.36]), 0.22, row.timer[cell] or "done")
    for centre, facing, held, colour in zip(row.cell + 0.5, row.facing, row.held, _COOKS):
        hands = centre + 0.26 * rules.MOVES[facing]
        canvas.disc(centre, 0.34, colour)
        canvas.disc(hands, 0.07, "black")
        _draw_item(canvas, hands, held, True)
    return canvas.pixels()


def _draw_item(canvas: Canvas, centre: Any, item: int, is_served: bool) -> None:
    if item in _ITEMS:
        canvas.disc(centre, 0.2, _ITEMS[item])
    elif item != rules.NOTHING:
        canvas.disc(centre, 0.24, _ITEMS[DISH] if is_served else (110, 112, 120))
        onions, tomatoes = rules.contents(item)
        for place, part in zip(_HEAP, [ONION] * onions + [TOMATO] * tomatoes):
            canvas.disc(centre + 0.22 * place, 0.09, _ITEMS[part])
