"""Rays among the binned walls of `cities/walls.py`."""

import torch
from torch import Tensor

from vecmarl.envs.urban.cities.cells import cell_of, cells_passed, count_through
from vecmarl.envs.urban.cities.footprints import HEIGHT, OWNER, X0, X1, Y0, Y1
from vecmarl.envs.urban.cities.walls import BEHIND, PASSING, SOUTHWARD, WallTable

_CELLS_AT_ONCE = 1 << 19


class Walls:
    def __init__(self, table: WallTable, sides: tuple[float, ...], device: torch.device) -> None:
        self._sides, self.tallest = sides, table.tallest
        self.bins, self.wall_starts = table.bins.to(device), table.wall_starts.to(device)
        self.tops, self.walls = table.tops.to(device), table.walls.to(device)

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
        cell = bins[:, 0] + i * bins[:, 2] + j
        ray, wall = self._walls_above(2 * cell + SOUTHWARD, point[:, 2])
        x, y, z = point[ray].unbind(1)
        x0, y0, x1, y1 = wall[X0] - x, wall[Y0] - y, wall[X1] - x, wall[Y1] - y
        crossed = ((x0 > 0) != (x1 > 0)) & ((x0 * y1 > x1 * y0) == (x1 > 0)) & (z < wall[HEIGHT])
        pairs = (ray << 32 | wall[OWNER].long())[crossed]
        pairs, count = pairs.unique_consecutive(return_counts=True)
        is_inside = point.new_zeros(len(point), dtype=torch.bool)
        return is_inside.index_fill_(0, pairs[count % 2 == 1] >> 32, True)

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
