"""Exact rays in torch.

A ray that does not descend can enter a building only through a wall. So it is blocked if it starts
inside one, or if it is below the roof where it crosses a wall. Other rays are turned round.
"""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from vecmarl.core.masks import on_host
from vecmarl.envs.urban.cities.grid import SLACK
from vecmarl.envs.urban.cities.itu import MARGIN, MIN_PITCH

# A CPU wants its tensors in the cache, and an accelerator wants few launches.
_CROSSINGS_ON_HOST, _CROSSINGS_ON_DEVICE = 1 << 17, 1 << 24


class Skyline(ABC):
    """The city of each of `E` rows. Points are `[E, R, 3]`, and rays start inside the volume."""

    @abstractmethod
    def first_hit(self, start: Tensor, delta: Tensor, reach: float = math.inf) -> Tensor:
        """The share of `delta` before the first building, or 1. No ray is longer than `reach`."""

    def line_of_sight(self, start: Tensor, end: Tensor, reach: float = math.inf) -> Tensor:
        rises = start[..., 2] <= end[..., 2]
        pairs = list(zip(start.unbind(-1), end.unbind(-1)))
        # Axis by axis in memory too, so that all later work is on long runs.
        low = torch.stack([torch.where(rises, one, other) for one, other in pairs]).movedim(0, -1)
        high = torch.stack([torch.where(rises, other, one) for one, other in pairs]).movedim(0, -1)
        return self.first_hit(low, high - low, reach) >= 1


def in_turns(n_walls: int, rays: Tensor) -> tuple[Tensor, ...]:
    """The numbers up to `n_walls`, in runs that are worth one operation on all of `rays`."""
    crossings = _CROSSINGS_ON_HOST if on_host(rays) else _CROSSINGS_ON_DEVICE
    run = max(1, crossings // max(1, rays.numel()))
    return torch.arange(n_walls, device=rays.device).split(run)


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
