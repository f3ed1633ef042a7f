"""The fields, as `[x, y]` flags of the cells that can be walked on."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SIDE = 32
DRY = 2**30  # the depth of ground that a flood has not reached. That of a wall is more
_X, _Y = np.indices((SIDE, SIDE))
_EAST, _NORTH = abs(_X - 15.5), abs(_Y - 15.5)
# The first and last x, from y = 1 on.
_CORRIDOR = [(2, 13), (1, 13), *[(1, 12)] * 8, (1, 13), (2, 14), (11, 25), (12, 26), (13, 27)]
_CORRIDOR += [(13, 28), (12, 29), *[(11, 30)] * 4, *[(y - 10, 30) for y in range(22, 30)], (20, 29)]


def _box(west: int, east: int, south: int, north: int) -> np.ndarray:
    return (west <= _X) & (east >= _X) & (south <= _Y) & (north >= _Y)


FIELDS = {
    "open": _box(0, 31, 0, 31),
    "lane": _box(0, 31, 8, 23),
    "square": _box(3, 28, 3, 28),
    "band": _box(1, 30, 1, 30) & (abs(_X - _Y) <= 9),
    "octagon": _box(5, 26, 5, 26) & (_EAST + _NORTH <= 16),
    "pit": _box(7, 22, 7, 20) & (abs(_X - 14.5) + abs(_Y - 13.5) <= 12),
    "pentagon": _box(7, 20, 7, 24) & (abs(_X - 13.5) <= np.minimum(25.5 - _Y, _Y - 1.5)),
    "ravine": _box(0, 31, 6, 19) & (_EAST + abs(_Y - 12.5) <= 19) & ~_box(4, 27, 12, 12),
    "corridor": np.any([_box(*span, y, y) for y, span in enumerate(_CORRIDOR, 1)], 0),
}


def clearance(walkable: np.ndarray, most: int = 4) -> np.ndarray:
    """By cell, how far one can go from anywhere in it. It has the far borders' cells too."""
    rooms = np.zeros(np.add(walkable.shape, 1), np.uint8)
    for room in range(1, most + 1):
        side = 2 * room + 1
        rooms += sliding_window_view(np.pad(walkable, (room, room + 1)), (side, side)).all((2, 3))
    return rooms


def has_walls(walkable: np.ndarray) -> bool:
    """Whether any wall lies inside the smallest octagon that holds all the ground.

    A passage that is too narrow for a wide unit counts too, since that must squeeze through.
    """
    x, y = np.meshgrid(*map(np.arange, walkable.shape), indexing="ij")
    within = [(v >= v[walkable].min()) & (v <= v[walkable].max()) for v in (x, y, x + y, x - y)]
    return bool((np.all(within, 0) & ~walkable).any() or not clearance(walkable).any())


def dry(walkable: np.ndarray) -> np.ndarray:
    """The depths before a flood: of all cells and a border of walls, column after column."""
    return np.where(np.pad(walkable, 1), DRY, DRY + 1).astype(np.int32).ravel()
