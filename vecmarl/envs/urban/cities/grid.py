"""A city as a grid of uneven cells, each with one height."""

from typing import NamedTuple

import numpy as np

MAX_CELLS = 1 << 28
_BORDER = 1e-3
# Float32 can put a ray through a corner just outside both walls. Looking this share of the city's
# side further along the ray closes that gap.
SLACK = 5e-7


class Grid(NamedTuple):
    """float32 edges along x and y, from border to border, and a height for each cell."""

    edges_x: np.ndarray
    edges_y: np.ndarray
    heights: np.ndarray

    @classmethod
    def of_boxes(cls, boxes: np.ndarray, side_x: float, side_y: float) -> "Grid":
        edges_x, edges_y = (
            np.unique(np.append(boxes[:, axis:4:2], np.array([-side, side], np.float32) / 2))
            for axis, side in enumerate((side_x, side_y))
        )
        shape = (len(edges_x) - 1, len(edges_y) - 1)
        check_cells(
            shape, "round the boxes' corners so that they share edges, or use from_polygons"
        )
        heights = np.zeros(shape, np.float32)
        boxes = boxes[np.argsort(boxes[:, 4])]  # where boxes overlap, the tallest is written last
        spans_x = np.searchsorted(edges_x, boxes[:, 0:4:2])
        spans_y = np.searchsorted(edges_y, boxes[:, 1:4:2])
        for span_x, span_y, height in zip(spans_x, spans_y, boxes[:, 4]):
            heights[slice(*span_x), slice(*span_y)] = height
        return cls(edges_x, edges_y, heights)

    @classmethod
    def of_raster(cls, raster: np.ndarray, cell_size: float) -> "Grid":
        """Neighbouring rows or columns that are equal become one, so rays cross fewer cells."""
        firsts = [
            np.flatnonzero(np.append(True, (lines[1:] != lines[:-1]).any(1)))
            for lines in (raster, raster.T)
        ]
        edges_x, edges_y = (
            ((np.append(first, count) - count / 2) * cell_size).astype(np.float32)
            for first, count in zip(firsts, raster.shape)
        )
        return cls(edges_x, edges_y, raster[np.ix_(*firsts)])

    def rectangles(self, built: bool) -> np.ndarray:
        """Rows `[x_min, y_min, x_max, y_max, height]` that tile the buildings, or the streets."""
        wanted = (self.heights > 0) == built
        changes = np.ones((len(wanted), wanted.shape[1] + 1), bool)
        changes[:, 1:-1] = self.heights[:, 1:] != self.heights[:, :-1]
        strip, first = np.nonzero(wanted & changes[:, :-1])
        last = np.nonzero(wanted & changes[:, 1:])[1]
        corners = [self.edges_x[strip], self.edges_y[first]]
        corners += [self.edges_x[strip + 1], self.edges_y[last + 1]]
        return np.stack([*corners, self.heights[strip, first]], 1)

    def integral(self, values: np.ndarray) -> float:
        """The sum over cells of value times area."""
        strips = np.einsum("ij,j->i", values, np.diff(self.edges_y), dtype=np.float64)
        return float((strips * np.diff(self.edges_x)).sum())

    def sample(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The heights at every pair of an x and a y, for pictures."""
        strips = (
            np.searchsorted(edges[1:-1], places, "right")
            for edges, places in ((self.edges_x, x), (self.edges_y, y))
        )
        return self.heights[np.ix_(*strips)]


def past_the_borders(places: np.ndarray, side: float) -> np.ndarray:
    """A UAV held at the border must not slide through the buildings that touch it."""
    half = np.float32(side / 2)
    beyond = np.float32(max(_BORDER, 2 * np.spacing(half)))
    return places + np.sign(places) * (np.abs(places) >= half) * beyond


def check_cells(shape: tuple[int, ...], advice: str) -> None:
    if shape[0] * shape[1] > MAX_CELLS:
        raise ValueError(
            f"the city needs a grid of {shape[0]:,} by {shape[1]:,} cells, "
            f"and the limit is {MAX_CELLS:,}: {advice}"
        )
