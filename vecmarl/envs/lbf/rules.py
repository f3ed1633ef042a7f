"""The rules of one field. A cell is (row, column), and food that is gone has level 0."""

import numpy as np

from vecmarl.toolkit import Config, Random, Row

WAIT, NORTH, SOUTH, WEST, EAST, LOAD = range(6)
MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)])
PLAYERS, FOODS, OPEN = range(3)  # the layers of a view that is a grid
_TRIES = 1000  # after which a crowded field starts with less food


def steps_between(cell: np.ndarray, y: int, x: int) -> int:
    return abs(cell[0] - y) + abs(cell[1] - x)


def reset(config: Config, row: Row, random: Random) -> None:
    _draw_levels(config, row, random)
    placed = 0
    while placed < len(row.player):
        y, x = random.integers(config.rows), random.integers(config.columns)
        if all(steps_between(other, y, x) for other in row.player[:placed]):
            row.player[placed] = y, x
            placed += 1
    placed = 0
    for _ in range(_TRIES):
        y, x = random.integers(1, config.rows - 1), random.integers(1, config.columns - 1)
        # With foods three steps apart, no player stands beside two.
        is_apart = all(steps_between(other, y, x) > 2 for other in row.food[:placed])
        if is_apart and all(steps_between(player, y, x) for player in row.player):
            # Views list the foods in reading order, so they are kept in it.
            place = sum((other[0], other[1]) < (y, x) for other in row.food[:placed])
            row.food[place + 1 : placed + 1] = row.food[place:placed]
            row.food[place] = y, x
            placed += 1
            if placed == len(row.food):
                break
    row.food_level[placed:] = 0
    row.all_food = row.food_level.sum()


def _draw_levels(config: Config, row: Row, random: Random) -> None:
    for player, (low, high) in enumerate(config.player_levels):
        row.level[player] = random.integers(low, high + 1)
    row.level.sort()
    for food, (low, high) in enumerate(config.food_levels):
        if config.food_follows_players:
            high = row.level[:3].sum()
        if config.force_coop or low == high:
            row.food_level[food] = high
        else:
            row.food_level[food] = random.integers(low, high if config.v1_food else high + 1)
    random.shuffle(row.level)
    random.shuffle(row.food_level)


def step(config: Config, row: Row, random: Random) -> None:
    for player, action in enumerate(row.action):
        y, x = row.player[player] + MOVES[action]
        is_open = (0 <= y < config.rows) & (0 <= x < config.columns)
        for food, level in zip(row.food, row.food_level):
            is_open &= (level == 0) | (steps_between(food, y, x) > 0)
        row.target[player] = row.player[player] + MOVES[action] * is_open
    for player, (y, x) in enumerate(row.target):
        # Those who want the same cell all stay, and so may be walked onto.
        if sum(steps_between(other, y, x) == 0 for other in row.target) == 1:
            row.player[player] = y, x
    for food in range(len(row.food)):
        if row.food_level[food]:
            _lift(config, row, food)
    # To lbforaging, the last step is terminal too.
    row.absorbing = not row.food_level.any() or row.clock + 1 >= config.max_episode_steps


def _lift(config: Config, row: Row, food: int) -> None:
    (y, x), weight, players = row.food[food], row.food_level[food], range(len(row.player))

    def helps(player: int) -> bool:
        return (row.action[player] == LOAD) & (steps_between(row.player[player], y, x) == 1)

    if strength := sum(row.level[player] * helps(player) for player in players):
        whole = strength * row.all_food if config.normalize_reward else 1
        for player in players:
            if helps(player):
                share = row.level[player] * weight / whole
                row.reward[player] += share if strength >= weight else -config.penalty
        if strength >= weight:
            row.food_level[food] = 0


def observe(config: Config, row: Row, random: Random) -> None:
    for me, view in enumerate(row.view):
        if view.ndim == 1:
            _list(config, row, me, view)
        else:
            _paint(config, row, me, view)


def _list(config: Config, row: Row, me: int, view: np.ndarray) -> None:
    """Foods, then oneself and the others. Cells count from the corner of the part in sight."""
    (my_y, my_x), sight, width = row.player[me], config.sight, 2 + config.observe_agent_levels
    top, left = max(my_y - sight, 0), max(my_x - sight, 0)
    end = 0
    for (y, x), level in zip(row.food, row.food_level):
        if level and abs(y - my_y) <= sight and abs(x - my_x) <= sight:
            end = _put(view, end, 3, y - top, x - left, level)
    while end < 3 * len(row.food):
        end = _put(view, end, 3, -1, -1, 0)
    end = _put(view, end, width, my_y - top, my_x - left, row.level[me])
    for other, (y, x) in enumerate(row.player):
        # At the top and the left, the window for players is moved into the field, and not cut.
        if other != me and 0 <= y - top <= 2 * sight and 0 <= x - left <= 2 * sight:
            end = _put(view, end, width, y - top, x - left, row.level[other])
    while end < len(view):
        end = _put(view, end, width, -1, -1, 0)


def _put(view: np.ndarray, start: int, width: int, y: int, x: int, level: int) -> int:
    view[start], view[start + 1] = y, x
    if width == 3:
        view[start + 2] = level
    return start + width


def _paint(config: Config, row: Row, me: int, view: np.ndarray) -> None:
    (top, left), side = row.player[me] - config.sight, view.shape[1]
    view[:] = 0
    view[OPEN, max(-top, 0) : config.rows - top, max(-left, 0) : config.columns - left] = 1
    for layer, cells, levels in (
        (PLAYERS, row.player, row.level),
        (FOODS, row.food, row.food_level),
    ):
        for (y, x), level in zip(cells, levels):
            if level and 0 <= y - top < side and 0 <= x - left < side:
                shows_level = layer == FOODS or config.observe_agent_levels
                view[layer, y - top, x - left] = level if shows_level else 1
                view[OPEN, y - top, x - left] = 0
