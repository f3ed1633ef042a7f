"""A scripted team. Each player goes by its own view alone."""

import numpy as np

from vecmarl.envs.lbf.rules import FOODS, LOAD, MOVES, PLAYERS, steps_between
from vecmarl.toolkit import Config, Random, Row

_NOISE = 0.1  # the chance of a random move, which parts two who want the same cell


def gather(config: Config, row: Row, random: Random) -> None:
    """All go to the food that is nearest to those in sight together, and load it."""
    for me, view in enumerate(row.view):
        n_foods, n_players, y, x = _read(config, row, view)
        foods, players = row.seen_foods[:n_foods], row.seen_players[:n_players]
        row.action[me] = random.integers(1, LOAD)
        if n_foods:
            nearest = min(range(n_foods), key=lambda food: _way(players, foods[food]))
            if steps_between(foods[nearest], y, x) == 1:
                row.action[me] = LOAD
            elif random.uniform() > _NOISE:
                row.action[me] = _toward(foods[nearest], players, y, x, random)


def _way(players: np.ndarray, food: np.ndarray) -> int:
    return sum(steps_between(food, y, x) for y, x in players)


def _toward(food: np.ndarray, players: np.ndarray, y: int, x: int, random: Random) -> int:
    def cost(move: int) -> float:
        """The steps from there to a side of the food that nobody has taken."""
        to_y, to_x = y + MOVES[move, 0], x + MOVES[move, 1]
        steps = 1000
        for side in MOVES[1:LOAD]:
            side_y, side_x = food + side
            if all(steps_between(player, side_y, side_x) for player in players):
                steps = min(steps, abs(side_y - to_y) + abs(side_x - to_x))
        is_taken = not all(steps_between(player, to_y, to_x) for player in players)
        return steps + 3 * is_taken + random.uniform()

    return min(range(1, LOAD), key=cost)


def _read(config: Config, row: Row, view: np.ndarray) -> tuple[int, int, int, int]:
    """Lists the cells of foods and players in `row`. Returns their counts and one's own cell."""
    n_foods = n_players = 0
    if view.ndim == 3:
        for y, x in np.ndindex(view.shape[1:]):
            if view[FOODS, y, x]:
                row.seen_foods[n_foods], n_foods = (y, x), n_foods + 1
            if view[PLAYERS, y, x]:
                row.seen_players[n_players], n_players = (y, x), n_players + 1
        return n_foods, n_players, config.sight, config.sight
    for food in view[: 3 * len(row.seen_foods)].reshape(-1, 3):
        row.seen_foods[n_foods], n_foods = food[:2], n_foods + (food[0] >= 0)
    for player in view[3 * len(row.seen_foods) :].reshape(len(row.seen_players), -1):
        row.seen_players[n_players], n_players = player[:2], n_players + (player[0] >= 0)
    return n_foods, n_players, row.seen_players[0, 0], row.seen_players[0, 1]
