"""The built-up area of Recommendation ITU-R P.1410: square buildings on a lattice."""

import math

import torch
from torch import Tensor

from vecmarl.core.streams import RandomStreams, to_integer
from vecmarl.envs.urban.cities.skyline import SLACK, Skyline, in_turns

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
    """Lengths on the ground are in pitches here, so building `i` spans `i..i + fill`.

    A CPU is several times slower at flags, integers and `where` than at floats, so walls are
    crossed in floats alone, as `[E, walls, R]`.
    """

    def __init__(self, lattice: Tensor, heights: Tensor, side_x: float, side_y: float) -> None:
        self._heights = heights
        self._first_wall = (MARGIN - side_x / 2, MARGIN - side_y / 2)
        width = lattice[:, 0, None, None].float()
        pitch = width + lattice[:, 1, None, None]
        self._scale, self._fill = 1 / pitch, width / pitch
        self._slack = SLACK * max(side_x, side_y) / pitch

    def building_at(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """`[E, R]` each: an index into a row's flat heights, and whether the point is inside."""
        _, count_x, count_y = self._heights.shape
        x, y = self._in_pitches(points)
        i, j = x.floor(), y.floor()
        exists = (i >= 0) & (i < count_x) & (j >= 0) & (j < count_y)
        plot = ((i * count_y + j) * exists).long()[:, 0]
        is_over = (exists & (x - i < self._fill) & (y - j < self._fill))[:, 0]
        return plot, is_over & (points[..., 2] < self._heights.flatten(1).gather(1, plot))

    def first_hit(self, start: Tensor, delta: Tensor, reach: float = math.inf) -> Tensor:
        first = (~self.building_at(start)[1]).to(start.dtype)
        origin, step = self._in_pitches(start), [delta[:, None, :, a] * self._scale for a in (0, 1)]
        z, rise = (part[:, None, :, 2].contiguous() for part in (start, delta))
        for axis, heights in enumerate((self._heights, self._heights.mT)):
            _, n_strips, n_plots = heights.shape
            # A street follows each plot, and there is open ground all around.
            roofs = heights.new_zeros(len(heights), n_strips + 2, 2 * n_plots + 1)
            roofs[:, 1:-1, 1::2] = heights
            width, roofs, other = roofs.shape[2], roofs.flatten(1), 1 - axis
            strip, way, to_first, pace = self._next_wall(origin[axis], step[axis])
            line, way = (strip + 1) * width + 1, way * width
            nudged = origin[other] + self._slack * step[other].sign()
            for walls in in_turns(math.floor(min(n_strips, reach / MIN_PITCH + 2)), first):
                walls = walls[:, None].to(first.dtype)
                share = (pace * walls).add_(to_first)
                beside = (share * step[other]).add_(nudged)
                place = (beside - self._fill).floor_().add_(beside.floor_()).add_(1)
                place = place.clamp_(-1, 2 * n_plots - 1).add_(way * walls).add_(line)
                place = place.clamp_(0, roofs.shape[1] - 1).long()
                roof = roofs.gather(1, place.flatten(1)).view(place.shape)
                misses = (share * rise).add_(z).ge_(roof)
                first = first.minimum(share.maximum(misses).amin(1))
        return first

    def _in_pitches(self, points: Tensor) -> list[Tensor]:
        return [(points[:, None, :, a] - self._first_wall[a]) * self._scale for a in (0, 1)]

    def _next_wall(self, origin: Tensor, step: Tensor) -> tuple[Tensor, ...]:
        """The strip entered next, the way to later ones, and the shares to it and between them."""
        plot, back = origin.floor(), (step <= 0).to(origin.dtype)
        strip = plot + 1 - back * (1 + (origin - plot < self._fill))
        pace = 1 / step.abs()
        share = ((strip + back * self._fill - origin).abs() * pace).nan_to_num(1.0).clamp(max=1)
        return strip, 1 - 2 * back, share, pace.clamp(max=1)
