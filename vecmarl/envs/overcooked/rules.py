"""The rules of one kitchen. A cell is (x, y), and `y` grows southward."""

import numpy as np

from vecmarl.toolkit import Config, Random, Row

NORTH, SOUTH, EAST, WEST, STAY, INTERACT = range(6)
MOVES = np.array([(0, -1), (0, 1), (1, 0), (-1, 0), (0, 0), (0, 0)])
TILES = "PXOTDS "
POT, COUNTER, ONIONS, TOMATOES, DISHES, HATCH, FLOOR = range(len(TILES))
POT_SIZE = 3
# An item is nothing, or a soup as `soup_of` numbers it, or one of the three after the soups.
NOTHING, N_SOUPS = 0, 13
DISH, ONION, TOMATO = range(N_SOUPS, N_SOUPS + 3)
UNLIT = -1  # in `row.timer`, for a pot that has not been started


def soup_of(onions: int, tomatoes: int) -> int:
    return onions + 4 * tomatoes


def contents(soup: int) -> tuple[int, int]:
    """Its onions and tomatoes."""
    return soup % 4, soup // 4


def is_soup(item: int) -> bool:
    return NOTHING < item < N_SOUPS


def with_added(soup: int, ingredient: int) -> int:
    return soup + (soup_of(1, 0) if ingredient == ONION else soup_of(0, 1))


def has_room(row: Row, x: int, y: int) -> bool:
    return row.timer[x, y] == UNLIT and sum(contents(row.item[x, y])) < POT_SIZE


def reset(config: Config, row: Row, random: Random) -> None:
    row.cell[:] = config.starts


def step(config: Config, row: Row, random: Random) -> None:
    row.sparse[:] = row.shaped[:] = 0
    # A full pot that nobody has started is not counted.
    n_busy_pots = sum(
        row.timer[x, y] != UNLIT or (row.item[x, y] != NOTHING and has_room(row, x, y))
        for x, y in config.pots
    )
    for cook, action in enumerate(row.action):
        if action == INTERACT:
            _interact(config, row, cook, n_busy_pots)
    _walk(config, row)
    for x, y in config.pots:
        row.timer[x, y] -= row.timer[x, y] > 0
    row.reward[:] = row.sparse.sum()


def _interact(config: Config, row: Row, cook: int, n_busy_pots: int) -> None:
    x, y = row.cell[cook] + MOVES[row.facing[cook]]
    tile, held, there = config.tiles[x, y], row.held[cook], row.item[x, y]
    if tile == COUNTER:
        if held == NOTHING or there == NOTHING:
            row.held[cook], row.item[x, y] = there, held
    elif tile == POT:
        _tend_pot(config, row, cook, x, y)
    elif tile == HATCH and is_soup(held):
        row.held[cook], row.sparse[cook] = NOTHING, config.worth[held]
    elif tile == DISHES and held == NOTHING:
        if (row.held == DISH).sum() < n_busy_pots and not (row.item == DISH).any():
            row.shaped[cook] = config.for_dish
        row.held[cook] = DISH
    elif tile in (ONIONS, TOMATOES) and held == NOTHING:
        row.held[cook] = ONION if tile == ONIONS else TOMATO


def _tend_pot(config: Config, row: Row, cook: int, x: int, y: int) -> None:
    held, soup = row.held[cook], row.item[x, y]
    if held == NOTHING and soup != NOTHING and row.timer[x, y] == UNLIT:
        row.timer[x, y] = config.cooking_time[soup]
    elif held == DISH and row.timer[x, y] == 0:
        row.held[cook], row.item[x, y], row.timer[x, y] = soup, NOTHING, UNLIT
        row.shaped[cook] = config.for_soup
    elif held in (ONION, TOMATO) and has_room(row, x, y):
        row.held[cook], row.item[x, y] = NOTHING, with_added(soup, held)
        row.shaped[cook] = config.for_filling


def _walk(config: Config, row: Row) -> None:
    """If the two would meet or swap places, both only turn."""

    def cells(cook: int) -> tuple[tuple[int, int], tuple[int, int]]:
        (x, y), (dx, dy) = row.cell[cook], MOVES[row.action[cook]]
        is_free = config.tiles[x + dx, y + dy] == FLOOR
        return (x, y), (x + dx * is_free, y + dy * is_free)

    (first, first_next), (second, second_next) = cells(0), cells(1)
    if first_next != second_next and (first_next, second_next) != (second, first):
        row.cell[0], row.cell[1] = first_next, second_next
    for cook, action in enumerate(row.action):
        row.facing[cook] = action if action < STAY else row.facing[cook]
