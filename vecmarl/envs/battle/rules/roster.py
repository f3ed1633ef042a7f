"""Who takes part, and how far apart they are."""

from typing import NamedTuple

import numpy as np

from vecmarl.envs.battle.units import ALLIES
from vecmarl.toolkit import Config, Row


class Side(NamedTuple):
    """One team's point of view. The enemies' is turned half a circle, so their `sign` is -1.

    first, size: its units' numbers, dead or alive. first_foe, n_foes: the other team's.
    team, foes: those who live.
    """

    number: int
    sign: int
    first: int
    size: int
    first_foe: int
    n_foes: int
    team: np.ndarray
    foes: np.ndarray


def side_of(config: Config, row: Row, number: int) -> Side:
    ours, theirs = config.n_allies, config.n_enemies
    if number == ALLIES:
        return Side(number, 1, 0, ours, ours, theirs, allies(row), enemies(row))
    return Side(number, -1, ours, theirs, 0, ours, enemies(row), allies(row))


def muster(config: Config, row: Row) -> None:
    count = ours = 0
    for unit in range(len(row.health)):
        row.living[count] = unit
        count += row.health[unit] > 0
        ours = count if unit < config.n_allies else ours
    row.n_living, row.n_ours, row.has_deaths = count, ours, False


def allies(row: Row) -> np.ndarray:
    return row.living[: row.n_ours]


def enemies(row: Row) -> np.ndarray:
    return row.living[row.n_ours : row.n_living]


def everyone(row: Row) -> np.ndarray:
    return row.living[: row.n_living]


def foes_of(config: Config, row: Row, unit: int) -> np.ndarray:
    return enemies(row) if unit < config.n_allies else allies(row)


def squared_distance(row: Row, one: int, other: int) -> float:
    east, north = row.x[other] - row.x[one], row.y[other] - row.y[one]
    return east * east + north * north
