"""Several cities packed into flat tensors, which all rows share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from vecmarl.envs.urban.cities.footprints import Footprints
from vecmarl.envs.urban.cities.grid import Grid, past_the_borders
from vecmarl.envs.urban.cities.walls import WallTable

CLEARANCE = 0.1  # metres that a drawn point keeps from the walls
PICKS = 2**31  # the numbers among which a city's streets are shared by area


class Atlas:
    """`layout` is `[city, (first x edge, first y edge, x strips, y strips, first roof)]`."""

    def __init__(
        self,
        grids: Sequence[Grid],
        walls: Sequence[Footprints | None],
        size: tuple[float, ...],
        has_polygons: bool,
    ) -> None:
        axes = [past_the_borders(edges, 2 * edges[-1]) for grid in grids for edges in grid[:2]]
        self.table, self.has_polygons = WallTable(walls, size), has_polygons
        counts = np.array([len(edges) for edges in axes])
        cells = np.array([grid.heights.size for grid in grids])
        first_edges = (counts.cumsum() - counts).reshape(-1, 2)
        layout = np.column_stack([first_edges, counts.reshape(-1, 2) - 1, cells.cumsum() - cells])
        roofs = [grid.heights.reshape(-1) for grid in grids]
        self.layout = torch.from_numpy(layout.astype(np.int64))
        self.edges = torch.from_numpy(np.concatenate(axes))
        self.roofs = torch.from_numpy(np.concatenate(roofs) if roofs[1:] else roofs[0])
        self.tallest = max(self.table.tallest, *(float(roof.max()) for roof in roofs))


def city_tables(
    size: tuple[float, ...], atlas: Atlas | None, streets: Sequence[np.ndarray] = ()
) -> dict[str, Any]:
    """What rays and draws read of `config`. Without an atlas they use each row's lattice.

    `streets` has each city's `street_patches`. They become rows `[x, y, side_x, side_y]`, of which
    row `k` is picked by the numbers from `street_ends[k - 1]` up to its own end.
    """
    rectangles, ends = [np.zeros((0, 4), np.float32)], [np.zeros(0, np.int64)]
    for index, patches in enumerate(streets):
        if len(patches) == 0:
            raise ValueError(f"city {index} has no street to start on: buildings cover it all")
        patches[:, 2:] -= patches[:, :2]
        area = np.cumsum(patches[:, 2] * patches[:, 3], dtype=np.float64)
        rectangles.append(patches)
        ends.append((area / area[-1] * PICKS).astype(np.int64) + index * PICKS)
    none = torch.zeros(0, dtype=torch.float32, device="cpu")
    empty = {"layout": none.long()[:, None], "edges": none, "roofs": none, "tallest": 0.0}
    table = WallTable([None], size) if atlas is None else atlas.table
    return {
        **{name: getattr(atlas, name, value) for name, value in empty.items()},
        **{name: getattr(table, name) for name in ("bins", "wall_starts", "tops", "walls")},
        "streets": torch.from_numpy(np.concatenate(rectangles)),
        "street_ends": torch.from_numpy(np.concatenate(ends)),
        "are_drawn": atlas is None,
        "side_x": size[0],
        "side_y": size[1],
    }
