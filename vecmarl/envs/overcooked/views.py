"""The lossless encoding: 26 layers over the kitchen, in which each cook comes first."""

import numpy as np

from vecmarl.envs.overcooked.rules import DISH, FLOOR, NOTHING, UNLIT, contents, is_soup
from vecmarl.toolkit import Config, Random, Row, copy_values

# Where each run of layers begins.
COOK, FACING = 0, 2  # one's own first, and then the other's
TILE = 10  # in the order of `TILES`
IN_UNLIT_POT, IN_SOUP = 16, 18  # onions and tomatoes
TIME_LEFT, DONE = 20, 21
LOOSE = 22  # dishes, onions and tomatoes
URGENT, N_LAYERS = 25, 26
_URGENT_STEPS = 40


def background(tiles: np.ndarray) -> np.ndarray:
    layers = np.zeros((*tiles.shape, N_LAYERS), np.float32)
    layers[..., TILE : TILE + FLOOR] = tiles[..., None] == np.arange(FLOOR)
    return layers


def observe(config: Config, row: Row, random: Random) -> None:
    shared = row.view[0]
    copy_values(shared, config.background, shared.size)  # `[:] =` would check each number
    if config.horizon - row.clock < _URGENT_STEPS:
        shared[:, :, URGENT] = 1
    for x, y in config.holders:
        if row.item[x, y] != NOTHING:
            is_in_pot = shared[x, y, TILE] > 0
            _show_item(shared[x, y], row.item[x, y], row.timer[x, y] if is_in_pot else 0)
    for (x, y), held in zip(row.cell, row.held):
        if held != NOTHING:
            _show_item(shared[x, y], held, 0)
    copy_values(row.view[1], shared, shared.size)
    for me, view in enumerate(row.view):
        for cook, (x, y) in enumerate(row.cell):
            place = cook != me
            view[x, y, COOK + place] = view[x, y, FACING + 4 * place + row.facing[cook]] = 1


def _show_item(layers: np.ndarray, item: int, timer: int) -> None:
    if not is_soup(item):
        layers[LOOSE + item - DISH] = 1
    elif timer == UNLIT:
        layers[IN_UNLIT_POT : IN_UNLIT_POT + 2] = contents(item)
    else:
        layers[IN_SOUP : IN_SOUP + 2] = contents(item)
        layers[TIME_LEFT], layers[DONE] = timer, timer == 0
