"""Exact rays in torch.

A ray that does not descend can enter a building only through a wall. So it is blocked if it starts
inside one, or if it is below the roof where it crosses a wall. Other rays are turned round.
"""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from vecmarl.core.masks import on_host

# Float32 can put a ray through a corner just outside both walls. Looking this share of the city's
# side further along the ray closes that gap.
SLACK = 5e-7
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
    return torch.arange(n_walls, device=rays.device).split(
        max(1, crossings // max(1, rays.numel()))
    )
