"""The ground cut into equal cells, and which of them a segment passes."""

from typing import NamedTuple

import torch
from torch import Tensor

MAX_ENTRIES = 1 << 26


class Crossings(NamedTuple):
    """An entry for each column of cells that a segment passes. `entry` is its share before that."""

    segment: Tensor
    column: Tensor
    first_row: Tensor
    last_row: Tensor
    entry: Tensor


def check_entries(total: int) -> int:
    if total > MAX_ENTRIES:
        raise ValueError(
            f"the footprints are too intricate, or overlap too much: they need a table of "
            f"{total:,} entries, and the limit is {MAX_ENTRIES:,}. Simplify them, or take fewer"
        )
    return total


def count_through(first: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
    """Every number of each range `first..last`: the range's index, and the number."""
    counts = (last - first + 1).clamp(min=0)
    total = check_entries(int(counts.sum()))
    index = torch.repeat_interleave(counts, output_size=total)
    return index, torch.arange(total, device=first.device) + (last + 1 - counts.cumsum(0))[index]


def cell_of(coordinate: Tensor, side: float, count: Tensor | int, outward: int = 0) -> Tensor:
    """Along one axis. With `outward` at -1 or 1, that of a point a margin further."""
    moved = coordinate.double() + outward * _margin(side)
    return ((moved / side + 0.5) * count).floor().clamp(min=0).clamp(max=count - 1).long()


def cells_passed(segments: Tensor, sides: tuple[float, ...], shape: Tensor) -> Crossings:
    """Of rows `[x0, y0, x1, y1]`, with the margin. `shape` counts the cells along x and y."""
    x0, y0, x1, y1 = segments.double().unbind(1)
    count_x, count_y = shape.expand(len(segments), 2).unbind(1)
    segment, column = count_through(
        cell_of(x0.minimum(x1), sides[0], count_x, -1),
        cell_of(x0.maximum(x1), sides[0], count_x, 1),
    )
    x0, y0, dx, dy = (part[segment] for part in (x0, y0, x1 - x0, y1 - y0))
    width, margin = sides[0] / count_x[segment].double(), _margin(sides[0])
    west = column * width - sides[0] / 2 - x0
    ends = torch.stack([west - margin, west + width + margin]) / dx
    low, high = ends.amin(0).nan_to_num(0).clamp(0, 1), ends.amax(0).nan_to_num(1).clamp(0, 1)
    south, north = (y0 + torch.stack([low, high]) * dy).aminmax(dim=0)
    rows = (cell_of(y, sides[1], count_y[segment], way) for y, way in ((south, -1), (north, 1)))
    return Crossings(segment, column, next(rows), next(rows), low)


def _margin(side: float) -> float:
    """More than float32 can misplace a point."""
    return max(0.01, side * 1e-6)
