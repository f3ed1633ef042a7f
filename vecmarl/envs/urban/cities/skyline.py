"""Exact rays in torch.

A ray that does not descend can enter a building only through a wall. So it is blocked if it starts
inside one, or if it is below the roof where it crosses a wall. Other rays are turned round.
"""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

# Float32 can put a ray through a corner just outside both walls. Looking this share of the city's
# side further along the ray closes that gap.
SLACK = 5e-7
_CROSSINGS_AT_ONCE = 1 << 21


class Skyline(ABC):
    """The city of each of `E` rows. Points are `[E, R, 3]`, and rays start inside the volume.

    Along each axis the ground is cut into strips, and a pair of strips has one roof height.
    """

    side: float

    @abstractmethod
    def strip(self, axis: int, coordinate: Tensor) -> Tensor:
        """The strip that holds each `[E, R, K]` coordinate. Out of range where there is none."""

    @abstractmethod
    def walls(
        self, axis: int, origin: Tensor, forward: Tensor, skip: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The strip that a ray enters after passing `skip` others, and the coordinate where."""

    @abstractmethod
    def roof(self, strip_x: Tensor, strip_y: Tensor) -> Tensor:
        """Heights, with 0 for strips out of range."""

    @abstractmethod
    def most_walls(self, axis: int, reach: float) -> int:
        """A bound on the walls that a ray can cross within `reach` metres."""

    def is_inside(self, point: Tensor) -> Tensor:
        x, y, z = point.split(1, -1)
        return (z < self.roof(self.strip(0, x), self.strip(1, y)))[..., 0]

    def first_hit(self, start: Tensor, delta: Tensor, reach: float = math.inf) -> Tensor:
        """The share of `delta` that lies before the first building: 1 if there is none."""
        first = (~self.is_inside(start)).to(start.dtype)
        at_once = max(1, _CROSSINGS_AT_ONCE // max(1, first.numel()))
        for axis in (0, 1):
            for skip in torch.arange(self.most_walls(axis, reach), device=start.device).split(
                at_once
            ):
                first = first.minimum(self._wall_hits(axis, start, delta, skip).amin(-1))
        return first

    def line_of_sight(self, start: Tensor, end: Tensor, reach: float = math.inf) -> Tensor:
        rises = start[..., 2:] <= end[..., 2:]
        low, high = torch.where(rises, start, end), torch.where(rises, end, start)
        return self.first_hit(low, high - low, reach) >= 1

    def _wall_hits(self, axis: int, start: Tensor, delta: Tensor, skip: Tensor) -> Tensor:
        origin, step = start.split(1, -1), delta.split(1, -1)
        other = 1 - axis
        entered, wall = self.walls(axis, origin[axis], step[axis] > 0, skip)
        share = ((wall - origin[axis]).abs() / step[axis].abs()).nan_to_num(1.0).clamp(max=1)
        nudged = origin[other] + SLACK * self.side * step[other].sign()
        beside = self.strip(other, nudged + share * step[other])
        roof = self.roof(beside, entered) if axis else self.roof(entered, beside)
        return torch.where(origin[2] + share * step[2] < roof, share, 1.0)
