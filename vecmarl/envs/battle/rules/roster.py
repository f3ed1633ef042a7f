"""Who takes part, and how far apart they are."""

import numpy as np

from vecmarl.toolkit import Config, Row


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


def squared_distance(row: Row, one: int, other: int) -> float:
    east, north = row.x[other] - row.x[one], row.y[other] - row.y[one]
    return east * east + north * north
