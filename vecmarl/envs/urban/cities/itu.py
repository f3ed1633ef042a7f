"""The built-up area of Recommendation ITU-R P.1410: square buildings on a lattice."""

import math

import torch
from torch import Tensor

from vecmarl.core.streams import RandomStreams, to_integer
from vecmarl.envs.urban.cities.skyline import Skyline

RANGES = {"alpha": (0.1, 0.8), "beta": (100.0, 750.0), "gamma": (8.0, 50.0)}
MARGIN = 5  # metres from the low border to the first wall
ROUNDING = 1e-4  # so that a width of exactly 50 m is not floored to 49
MIN_PITCH, MAX_PITCH = 35, 100  # of a building and a street, within RANGES


def plan_lattice(alpha: Tensor, beta: Tensor, side_x: float, side_y: float) -> Tensor:
    """int64 `[..., (building width, street width, buildings along x, buildings along y)]`."""
    exact_width = 1000 * (alpha / beta).sqrt()
    exact_street = 1000 * (1 / beta).sqrt() - exact_width
    width, street = ((w + ROUNDING).floor().clamp(min=1) for w in (exact_width, exact_street))
    inhabited = beta * (side_x * side_y / 1e6) >= 1
    counts = [
        ((side - MARGIN - width) / (width + street)).ceil().clamp(min=0) * inhabited
        for side in (side_x, side_y)
    ]
    return torch.stack([width, street, *counts], -1).long()


def most_buildings(side: float) -> int:
    """Along one side, within RANGES."""
    return max(1, math.floor((side - MARGIN) / MIN_PITCH) + 1)


def draw_heights(random: RandomStreams, gamma: Tensor, shape: tuple[int, int]) -> Tensor:
    """Rayleigh heights `[E, *shape]`."""
    return gamma[:, None, None] * (-2 * (1 - random.uniform(shape)).log()).sqrt()


def lattice_boxes(lattice: Tensor, heights: Tensor, side_x: float, side_y: float) -> Tensor:
    """Rows `[x_min, y_min, x_max, y_max, height]` of one city."""
    width, street = lattice[:2].tolist()
    plots = heights.nonzero()
    low = MARGIN + plots * (width + street) - heights.new_tensor([side_x, side_y]) / 2
    return torch.cat([low, low + width, heights[plots.unbind(1)][:, None]], 1)


def street_squares(bits: Tensor, lattice: Tensor, side_x: float, side_y: float) -> Tensor:
    """A uniformly chosen square metre of street for each of `[E, R]` random bits: `[E, R, 2]`.

    Squares are numbered through the streets that run along y, then between the buildings.
    """
    width, street, count_x, count_y = lattice.split(1, -1)
    cells_x, cells_y = int(side_x), int(side_y)
    in_avenues = (cells_x - count_x * width) * cells_y
    open_y = cells_y - count_y * width
    pick = to_integer(bits, in_avenues + count_x * width * open_y)

    def skip_buildings(place: Tensor, count: Tensor) -> Tensor:
        return place + width * ((place - MARGIN) // street + 1).clamp(min=0).minimum(count)

    built_x, between = (pick - in_avenues) // open_y, (pick - in_avenues) % open_y
    avenue = [skip_buildings(pick // cells_y, count_x), pick % cells_y]
    block = [MARGIN + built_x + street * (built_x // width), skip_buildings(between, count_y)]
    in_avenue = (pick < in_avenues)[..., None]
    return torch.where(in_avenue, torch.stack(avenue, -1), torch.stack(block, -1))


class LatticeSkyline(Skyline):
    """Strips are the rows and columns of buildings. Streets belong to none."""

    def __init__(self, lattice: Tensor, heights: Tensor, side_x: float, side_y: float) -> None:
        self.side = max(side_x, side_y)
        self._heights = heights
        self._first_wall = (MARGIN - side_x / 2, MARGIN - side_y / 2)
        self._width = lattice[:, 0, None, None].float()
        self._pitch = self._width + lattice[:, 1, None, None]

    def strip(self, axis: int, coordinate: Tensor) -> Tensor:
        plot, built = self._locate(axis, coordinate)
        return torch.where(built, plot, -1)

    def walls(
        self, axis: int, origin: Tensor, forward: Tensor, skip: Tensor
    ) -> tuple[Tensor, Tensor]:
        plot, built = self._locate(axis, origin)
        entered = torch.where(forward, plot + 1 + skip, plot - built.long() - skip)
        return entered, self._first_wall[axis] + entered * self._pitch + self._width * ~forward

    def roof(self, strip_x: Tensor, strip_y: Tensor) -> Tensor:
        plot, exists = self.plot_number(strip_x, strip_y)
        return self._heights.flatten(1).gather(1, plot.flatten(1)).view(plot.shape) * exists

    def most_walls(self, axis: int, reach: float) -> int:
        return math.floor(min(self._heights.shape[1 + axis], reach / MIN_PITCH + 2))

    def plot_number(self, strip_x: Tensor, strip_y: Tensor) -> tuple[Tensor, Tensor]:
        """The index into the flattened heights, and whether there is such a plot."""
        _, count_x, count_y = self._heights.shape
        exists = (strip_x >= 0) & (strip_x < count_x) & (strip_y >= 0) & (strip_y < count_y)
        return (strip_x * count_y + strip_y) * exists, exists

    def _locate(self, axis: int, coordinate: Tensor) -> tuple[Tensor, Tensor]:
        offset = coordinate - self._first_wall[axis]
        plot = (offset / self._pitch).floor()
        return plot.long(), offset - plot * self._pitch < self._width
