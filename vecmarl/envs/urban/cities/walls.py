"""Walls binned in cells, so that a ray meets only those near it."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vecmarl.envs.urban.cities.cells import cell_of, cells_passed, count_through
from vecmarl.envs.urban.cities.footprints import HEIGHT, OWNER, X0, X1, Y0, Footprints
from vecmarl.envs.urban.cities.grid import past_the_borders

PASSING, SOUTHWARD = range(2)
BEHIND = 5e-4  # metres. Rounding must not let a ray that starts on a wall through it
_WALLS_TO_A_CELL, _WIDEST_CELL, _MOST_CELLS = 3.0, 50.0, 2048
_SPARE = 8  # entries past the last, which a kernel's lanes may load
_MOST_CELLS_OF_BOXES = 1 << 20


class WallTable:
    """Each cell has two lists of walls, in the order of their buildings.

    `PASSING` are those in the cell. `SOUTHWARD` are those that a line due south from a point of it
    may cross, for each building that may hold the point: an odd number of crossings says it does.

    Attributes:
        bins: `[city, (first cell, cells along x, cells along y)]`, and no cells without footprints.
        wall_starts, tops: by `2 * cell + list`, the first entry and the highest roof.
        walls: `[6, entries]`, a row for each column of `Footprints.walls`.
    """

    def __init__(self, cities: Sequence[Footprints | None], sides: tuple[float, ...]) -> None:
        bins, lists, entries, n_cells = [], [], [], 0
        for footprints in cities:
            shape = [0, 0] if footprints is None else _shape_for(len(footprints.walls), sides)
            if footprints is not None:
                walls = footprints.walls.copy()
                for axis in (0, 1):
                    walls[:, axis:HEIGHT:2] = past_the_borders(walls[:, axis:HEIGHT:2], sides[axis])
                number, wall = _listed(torch.from_numpy(walls), sides, shape)
                lists.append(number + 2 * n_cells)
                entries.append(walls[wall])
            bins.append([n_cells, *shape])
            n_cells += math.prod(shape)
        numbers = np.concatenate([np.zeros(0, np.int64), *lists])
        table = np.concatenate([*entries, np.zeros((_SPARE, OWNER + 1), np.float32)]).T.copy()
        tops = np.zeros(2 * n_cells, np.float32)
        np.maximum.at(tops, numbers, table[HEIGHT, :-_SPARE])
        starts = np.searchsorted(numbers, np.arange(2 * n_cells + 1)).astype(np.int32)
        self.tallest = float(tops.max(initial=0))
        self.bins, self.wall_starts, self.tops, self.walls = map(
            torch.from_numpy, (np.array(bins), starts, tops, table)
        )


def are_worth_binning(boxes: np.ndarray, sides: tuple[float, ...]) -> bool:
    """Very many boxes, or long ones, would make a table far larger than their grid."""
    cell = np.divide(sides[:2], _shape_for(4 * len(boxes), sides))
    return bool(((boxes[:, 2:4] - boxes[:, :2]) / cell + 2).prod(1).sum() < _MOST_CELLS_OF_BOXES)


def _shape_for(n_walls: int, sides: tuple[float, ...]) -> list[int]:
    width = min(math.sqrt(sides[0] * sides[1] * _WALLS_TO_A_CELL / max(n_walls, 1)), _WIDEST_CELL)
    return [min(math.ceil(side / width), _MOST_CELLS) for side in sides[:2]]


def _listed(walls: Tensor, sides: tuple[float, ...], shape: list[int]) -> list[np.ndarray]:
    """For each entry in order, the number of its list and that of its wall."""
    passed = cells_passed(walls[:, :HEIGHT], sides, torch.tensor(shape, device="cpu"))
    owner, norths = walls[:, OWNER].long(), cell_of(walls[:, Y0], sides[1], shape[1], 1)
    north = torch.zeros_like(owner).scatter_reduce_(0, owner, norths, "amax")[owner]
    north[walls[:, X0] == walls[:, X1]] = -1  # no line due south crosses these
    numbers, members = [], []
    for kind, last in ((PASSING, passed.last_row), (SOUTHWARD, north[passed.segment])):
        column, row = count_through(passed.first_row, last)
        numbers.append(2 * (passed.column[column] * shape[1] + row) + kind)
        members.append(passed.segment[column])
    number, order = torch.cat(numbers).sort(stable=True)
    return [number.numpy(), torch.cat(members)[order].numpy()]
