"""Buildings as rings of walls, at any angle."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from vecmarl.core.errors import check_integer
from vecmarl.envs.urban import checks
from vecmarl.envs.urban.cities.cells import cells_passed, check_entries, count_through
from vecmarl.envs.urban.cities.grid import Grid

X0, Y0, X1, Y1, HEIGHT, OWNER = range(6)
MAX_WALLS, MAX_SIDE = 2_000_000, 20_000.0
_FINEST_SQUARE, _MOST_SQUARES = 0.5, 2500  # in metres, and along a side


class Footprints(NamedTuple):
    """float32 `walls` `[W, 6]`, building by building and ring by ring.

    A point is in a building if it is inside an odd number of its rings. So a ring may run either
    way round, and may cross itself.
    """

    walls: np.ndarray

    @classmethod
    def of_polygons(cls, polygons: Any, heights: Any, size: checks.Size) -> "Footprints":
        checks.check_positive("a side of a city of polygons", max(size[:2]), MAX_SIDE)
        if isinstance(polygons, (str, dict)) or not hasattr(polygons, "__len__"):
            raise TypeError(f"polygons must be a list of footprints, got {polygons!r:.80}")
        check_integer("the number of polygons", len(polygons), 0, MAX_WALLS // 3)
        roofs = checks.real_tensor("heights", heights).to("cpu", torch.float32).numpy()
        if roofs.shape not in ((), (len(polygons),)):
            raise ValueError(f"heights must be one number or {len(polygons)}, got {roofs.shape}")
        roofs = np.broadcast_to(roofs, len(polygons))
        for owner in np.flatnonzero((roofs < 0) | (roofs > checks.MAX_SIDE))[:1]:
            raise ValueError(f"heights[{owner}] must be in 0..{checks.MAX_SIDE:g}: {roofs[owner]}")
        rings = [(k, ring) for k, polygon in enumerate(polygons) for ring in _rings(polygon, k)]
        sizes = np.array([len(ring) for _, ring in rings], np.int64)
        check_integer("the number of walls", sizes.sum(), 0, MAX_WALLS)
        owners = np.repeat(np.array([owner for owner, _ in rings], np.int64), sizes)
        corners = np.concatenate([np.zeros((0, 2), np.float32), *(ring for _, ring in rings)])
        inside = (np.abs(corners) <= np.array(size[:2], np.float32) / 2).all(1)
        for corner in np.flatnonzero(~inside)[:1]:
            raise ValueError(
                f"polygons[{owners[corner]}] has the corner {corners[corner].tolist()}, which is "
                f"not in the volume {size}. That is centred on x and y"
            )
        footprints = cls._of_corners(corners, sizes, owners, roofs)
        # `squares` would find this out too, but only after a long sort.
        x0, y0, x1, y1 = footprints.walls[:, :HEIGHT].T.astype(np.float64)
        area = np.abs(np.bincount(owners, x0 * y1 - x1 * y0)).sum() / 2
        check_entries(int(area / _square_for(size) ** 2))
        return footprints

    @classmethod
    def of_boxes(cls, boxes: np.ndarray) -> "Footprints":
        corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2)
        owners = np.arange(len(boxes)).repeat(4)
        return cls._of_corners(corners, np.full(len(boxes), 4), owners, boxes[:, 4])

    @classmethod
    def _of_corners(
        cls, corners: np.ndarray, sizes: np.ndarray, owners: np.ndarray, roofs: np.ndarray
    ) -> "Footprints":
        following = np.arange(len(corners)) + 1
        following[sizes.cumsum() - 1] -= sizes
        walls = np.column_stack([corners, corners[following], roofs[owners], owners])
        return cls(walls.astype(np.float32))

    def sample(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The heights at every pair of an x and a y, which both ascend."""
        x0, y0, x1, y1, height, owner = self.walls.T.astype(np.float64)
        first, stop = np.searchsorted(x, [np.minimum(x0, x1), np.maximum(x0, x1)])
        wall, line = _count_through(first, stop - 1)
        crossing = y0[wall] + (x[line] - x0[wall]) / (x1 - x0)[wall] * (y1 - y0)[wall]
        # Along a line, a building's crossings enter and leave it by turns.
        order = np.lexsort([crossing, line, owner[wall]])
        places = np.searchsorted(y, crossing[order]) + line[order] * len(y)
        enters, leaves = places.reshape(-1, 2).T
        span, place = _count_through(enters, leaves - 1)
        heights = np.zeros(len(x) * len(y), np.float32)
        np.maximum.at(heights, place, height[wall[order[::2]]].astype(np.float32)[span])
        return heights.reshape(len(x), len(y))

    def squares(self, size: checks.Size) -> Grid:
        """The heights at the centres of small squares."""
        square = _square_for(size)
        x, y = (np.linspace(-s / 2, s / 2, max(1, round(s / square)) + 1) for s in size[:2])
        heights = self.sample((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2)
        return Grid(x.astype(np.float32), y.astype(np.float32), heights)

    def streets(self, squares: Grid, size: checks.Size) -> np.ndarray:
        """`Grid.rectangles` of the `squares` that no building touches."""
        taken, standing = squares.heights > 0, self.walls[self.walls[:, HEIGHT] > 0]
        shape = torch.tensor(taken.shape, device="cpu")
        passed = cells_passed(torch.from_numpy(standing[:, :HEIGHT]), size, shape)
        entry, row = count_through(passed.first_row, passed.last_row)
        taken[passed.column[entry].numpy(), row.numpy()] = True
        return squares._replace(heights=taken).rectangles(built=False)

    def roofs(self) -> np.ndarray:
        """Trapezoids `[n, 4, 3]` that tile the roofs, cut due south at each corner."""
        x0, y0, x1, y1, height, owner = self.walls.T.astype(np.float64)
        shift = owner * 2 * MAX_SIDE  # which gives each building a stretch of the axis to itself
        cuts = np.unique(x0 + shift)
        first, stop = np.searchsorted(
            cuts, [np.minimum(x0, x1) + shift, np.maximum(x0, x1) + shift]
        )
        wall, strip = _count_through(first, stop - 1)
        x = np.stack([cuts[strip], cuts[strip + 1]]) - shift[wall]
        y = y0[wall] + (x - x0[wall]) / (x1 - x0)[wall] * (y1 - y0)[wall]
        edges = np.stack([x, y, height[wall] + 0 * x]).T[np.lexsort([y.sum(0), strip])]
        return np.concatenate([edges[::2], edges[1::2, ::-1]], 1)


def _square_for(size: checks.Size) -> float:
    return max(_FINEST_SQUARE, max(size[:2]) / _MOST_SQUARES)


def _count_through(first: np.ndarray, last: np.ndarray) -> list[np.ndarray]:
    return [part.numpy() for part in count_through(*map(torch.from_numpy, (first, last)))]


def _rings(polygon: Any, owner: int) -> Iterator[np.ndarray]:
    """Of a ring, a list of rings, or a Shapely polygon: float32 `[n, 2]`, not closed."""
    if hasattr(polygon, "exterior"):
        polygon = [ring.coords for ring in (polygon.exterior, *polygon.interiors)]
    try:
        given = [polygon] if np.ndim(polygon[0][0]) == 0 else polygon
        rings = [np.asarray(ring, np.float32) for ring in given]
    except (TypeError, ValueError, LookupError):
        rings = [np.zeros(0, np.float32)]
    for ring in rings:
        if ring.ndim != 2 or ring.shape[1] not in (2, 3) or len(ring) < 3:
            raise ValueError(
                f"polygons[{owner}] must be three or more corners [x, y], or a list of such rings "
                f"with the holes last, or one Shapely Polygon: got {polygon!r:.80}"
            )
        yield ring[: len(ring) - (ring[0] == ring[-1]).all(), :2]
