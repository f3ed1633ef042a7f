"""Walls binned in cells, so that a ray meets only those near it, and such rays in torch."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vecmarl.envs.urban.cities.cells import cell_of, cells_passed, count_through
from vecmarl.envs.urban.cities.footprints import HEIGHT, OWNER, X0, X1, Y0, Y1, Footprints
from vecmarl.envs.urban.cities.grid import past_the_borders

PASSING, SOUTHWARD = range(2)
BEHIND = 5e-4  # metres. Rounding must not let a ray that starts on a wall through it
_WALLS_TO_A_CELL, _WIDEST_CELL, _MOST_CELLS = 3.0, 50.0, 2048
_SPARE = 8  # entries past the last, which a kernel's lanes may load
_MOST_CELLS_OF_BOXES = 1 << 20
_CELLS_AT_ONCE = 1 << 19


class WallTable:
    """Each cell has two lists of walls, in the order of their buildings.

    `PASSING` are those in the cell. `SOUTHWARD` are those that a line due south from a point of it
    may cross, for each building that may hold the point: an odd number of crossings says it does.

    Attributes:
        bins: `[city, (first cell, cells along x, cells along y)]`, and no cells without footprints.
        wall_starts, tops: by `2 * cell + list`, the first entry and the highest roof.
        walls: `[6, entries]`, a row for each column of `Footprints.walls`.
    """

    def __init__(
        self, cities: Sequence[Footprints | None], sides: tuple[float, ...], device: torch.device
    ) -> None:
        self._sides, bins, lists, entries, n_cells = sides, [], [], [], 0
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
        self.bins, self.wall_starts, self.tops, self.walls = (
            torch.from_numpy(part).to(device) for part in (np.array(bins), starts, tops, table)
        )

    def first_hit(self, city: Tensor, start: Tensor, delta: Tensor) -> Tensor:
        """`Skyline.first_hit`. How many walls there are to test is counted on the host."""
        first = start.new_ones(start.shape[:2])
        if start.is_meta:
            return first
        bins = self.bins[city].repeat_interleave(start.shape[1], 0)
        start, delta = start.reshape(-1, 3), delta.reshape(-1, 3)
        low = ((start[:, 2] < self.tallest) & (bins[:, 1] > 0)).nonzero()[:, 0]
        for rays in low.split(max(1, _CELLS_AT_ONCE // int(self.bins[:, 1:].sum(1).max()))):
            hits = self._crossings(bins[rays], start[rays], delta[rays])
            first.view(-1)[rays] = hits * ~self._is_inside(bins[rays], start[rays])
        return first

    def _walls_above(self, lists: Tensor, height: Tensor) -> tuple[Tensor, Tensor]:
        """For those lists that reach above their `height`: an index into them, and each wall."""
        first, stop = self.wall_starts[lists].long(), self.wall_starts[lists + 1].long()
        index, entry = count_through(first, torch.where(height < self.tops[lists], stop, first) - 1)
        return index, self.walls[:, entry]

    def _is_inside(self, bins: Tensor, point: Tensor) -> Tensor:
        i, j = (cell_of(point[:, axis], self._sides[axis], bins[:, 1 + axis]) for axis in (0, 1))
        ray, wall = self._walls_above(
            2 * (bins[:, 0] + i * bins[:, 2] + j) + SOUTHWARD, point[:, 2]
        )
        x, y, z = point[ray].unbind(1)
        x0, y0, x1, y1 = wall[X0] - x, wall[Y0] - y, wall[X1] - x, wall[Y1] - y
        crossed = ((x0 > 0) != (x1 > 0)) & ((x0 * y1 > x1 * y0) == (x1 > 0)) & (z < wall[HEIGHT])
        pairs, count = (ray << 32 | wall[OWNER].long())[crossed].unique_consecutive(
            return_counts=True
        )
        return point.new_zeros(len(point), dtype=torch.bool).index_fill_(
            0, pairs[count % 2 == 1] >> 32, True
        )

    def _crossings(self, bins: Tensor, start: Tensor, delta: Tensor) -> Tensor:
        # Above the tallest roof there is nothing to meet.
        useful = ((self.tallest - start[:, 2:]) / delta[:, 2:].abs()).clamp(max=1)
        ground = torch.cat([start[:, :2], start[:, :2] + useful * delta[:, :2]], 1)
        passed = cells_passed(ground, self._sides, bins[:, 1:])
        column, row = count_through(passed.first_row, passed.last_row)
        ray = passed.segment[column]
        cell = bins[ray, 0] + passed.column[column] * bins[ray, 2] + row
        lowest = start[ray, 2] + passed.entry[column] * (useful * delta)[ray, 2]
        visit, wall = self._walls_above(2 * cell + PASSING, lowest)
        ray = ray[visit]
        (x, y, z), (dx, dy, dz) = start[ray].unbind(1), delta[ray].unbind(1)
        x0, y0, x1, y1 = wall[X0] - x, wall[Y0] - y, wall[X1] - x, wall[Y1] - y
        left0, left1, squared = dx * y0 - dy * x0, dx * y1 - dy * x1, dx * dx + dy * dy
        along = ((dx * x0 + dy * y0) * left1 - (dx * x1 + dy * y1) * left0) / (left1 - left0)
        share = (along / squared).clamp(min=0)
        hits = ((left0 > 0) != (left1 > 0)) & (along > squared.sqrt() * -BEHIND)
        share = torch.where(hits & (z + share * dz < wall[HEIGHT]), share, 1)
        return start.new_ones(len(start)).scatter_reduce_(0, ray, share, "amin")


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
