"""Two scripted cooks, for any kitchen. What one cannot use, it leaves where the other can reach."""

import numpy as np

from vecmarl.envs.overcooked import views
from vecmarl.envs.overcooked.rules import (
    COUNTER,
    DISH,
    DISHES,
    FLOOR,
    HATCH,
    INTERACT,
    MOVES,
    N_SOUPS,
    NOTHING,
    ONION,
    ONIONS,
    POT,
    STAY,
    TOMATO,
    TOMATOES,
    UNLIT,
    contents,
    has_room,
    is_soup,
    soup_of,
)
from vecmarl.toolkit import Config, Random, Row

_FAR = 1 << 30
_DETOUR = 6  # steps that the second cook would rather walk than be in the first one's way
_NOISE = 0.25  # the chance of a random step where the two would meet


def cook(config: Config, row: Row, random: Random) -> None:
    _read(config, row)
    for me in range(2):
        _measure(config, row, me)
    for me in range(2):
        row.action[me] = _choose(config, row, me, random)


def _read(config: Config, row: Row) -> None:
    """The state, from the first cook's view. A held item lies on its cook's cell."""
    for x, y in np.ndindex(config.tiles.shape):
        layers = row.view[0, x, y]
        onions, tomatoes = layers[views.IN_UNLIT_POT :][:2] + layers[views.IN_SOUP :][:2]
        loose = layers[views.LOOSE : views.URGENT]
        row.item[x, y] = (
            DISH + loose.argmax() if loose.any() else soup_of(int(onions), int(tomatoes))
        )
        row.timer[x, y] = layers[views.TIME_LEFT] if layers[views.IN_SOUP :][:2].any() else UNLIT
        for me in range(2):
            if layers[views.COOK + me]:
                row.cell[me], row.held[me] = (x, y), row.item[x, y]
                row.facing[me] = layers[views.FACING + 4 * me :][:4].argmax()


def _measure(config: Config, row: Row, me: int) -> None:
    """The steps to each cell, and the move that begins the way there."""
    steps, first, has_changed = row.steps[me], row.first_move[me], True
    steps[:] = _FAR
    steps[row.cell[me, 0], row.cell[me, 1]] = 0
    while has_changed:
        has_changed = False
        for x, y in np.ndindex(steps.shape):
            for move in range(STAY if config.tiles[x, y] == FLOOR and steps[x, y] < _FAR else 0):
                to_x, to_y = x + MOVES[move, 0], y + MOVES[move, 1]
                is_taken = (to_x, to_y) == (row.cell[1 - me, 0], row.cell[1 - me, 1])
                if (length := steps[x, y] + 1 + _DETOUR * me * is_taken) < steps[to_x, to_y]:
                    steps[to_x, to_y], has_changed = length, True
                    first[to_x, to_y] = first[x, y] if steps[x, y] else move


def _choose(config: Config, row: Row, me: int, random: Random) -> int:
    def rank(cell: tuple[int, ...]) -> tuple[int, int]:
        x, y = cell
        is_in_reach = row.steps[me, x, y] < _FAR and config.tiles[x, y] != FLOOR
        return -_urge(config, row, me, x, y) if is_in_reach else 0, row.steps[me, x, y]

    x, y = min(np.ndindex(config.tiles.shape), key=rank)
    move = row.first_move[me, x, y]
    if rank((x, y))[0] == 0:
        return random.integers(STAY)
    if row.steps[me, x, y] == 1:
        return INTERACT if move == row.facing[me] else move
    is_crowded = np.abs(row.cell[me] + MOVES[move] - row.cell[1 - me]).sum() <= 1
    return random.integers(STAY + 1) if is_crowded and random.uniform() < _NOISE else move


def _urge(config: Config, row: Row, me: int, x: int, y: int) -> int:
    """How much it wants to use that cell, where 0 is not at all."""
    tile, held, there = config.tiles[x, y], row.held[me], row.item[x, y]
    if held != NOTHING:
        if _is_use(config, row, held, x, y):
            return 4 + (row.timer[x, y] == 0 if held == DISH else sum(contents(there)))
        is_free = tile == COUNTER and there == NOTHING
        return is_free * (1 + (row.steps[1 - me, x, y] < _FAR))
    if tile == POT:
        is_ready_to_start = not (
            _improves(config, there, ONION) or _improves(config, there, TOMATO)
        )
        return 9 * (there != NOTHING and row.timer[x, y] == UNLIT and is_ready_to_start)
    item = (
        DISH
        if tile == DISHES
        else ONION
        if tile == ONIONS
        else TOMATO
        if tile == TOMATOES
        else there
    )
    if item == NOTHING:
        return 0
    mine, theirs = _n_uses(config, row, me, item), _n_uses(config, row, 1 - me, item)
    urge = 8 if is_soup(item) else 6 if item == DISH else 4
    if mine:
        return urge * (mine > (row.held[1 - me] == item and theirs > 0) or item != DISH)
    is_on_offer = (
        (row.item == item) & (config.tiles == COUNTER) & (row.steps[1 - me] < _FAR)
    ).any()
    return (urge - 3) * (theirs > 0 and not is_on_offer)


def _is_use(config: Config, row: Row, item: int, x: int, y: int) -> bool:
    if is_soup(item):
        return config.tiles[x, y] == HATCH
    if config.tiles[x, y] != POT:
        return False
    if item == DISH:
        return row.timer[x, y] != UNLIT
    return has_room(row, x, y) and _improves(config, row.item[x, y], item)


def _n_uses(config: Config, row: Row, me: int, item: int) -> int:
    cells = np.ndindex(config.tiles.shape)
    return sum(row.steps[me, x, y] < _FAR and _is_use(config, row, item, x, y) for x, y in cells)


def _improves(config: Config, soup: int, ingredient: int) -> bool:
    """Whether the best soup that the pot can still become has one more of that."""
    onions, tomatoes = contents(soup)

    def worth(other: int) -> float:
        more_onions, more_tomatoes = contents(other)
        is_stocked = (more_onions == onions or (config.tiles == ONIONS).any()) and (
            more_tomatoes == tomatoes or (config.tiles == TOMATOES).any()
        )
        can_be = more_onions >= onions and more_tomatoes >= tomatoes and is_stocked
        return config.worth[other] if can_be else -1.0

    kind = ingredient == TOMATO
    return contents(max(range(N_SOUPS), key=worth))[kind] > contents(soup)[kind]
