"""One city, which never changes."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from vecmarl.core.errors import check_integer, check_number
from vecmarl.core.kernels.kernel import Config, Kernel, Row, Target
from vecmarl.core.kernels.table import Column
from vecmarl.core.masks import as_tensor
from vecmarl.core.simulator import choose_engine
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban import checks
from vecmarl.envs.urban.cities import itu
from vecmarl.envs.urban.cities.atlas import Atlas, city_tables
from vecmarl.envs.urban.cities.footprints import Footprints
from vecmarl.envs.urban.cities.grid import Grid, check_cells
from vecmarl.envs.urban.cities.walls import are_worth_binning
from vecmarl.envs.urban.rules import sight

_MAX_BOXES = 1_000_000
_FARTHEST = 1e12  # float64 still resolves a millimetre there
_CPU = torch.device("cpu")
MAKERS = "City.itu, City.from_boxes, City.from_heights, City.from_polygons or City.from_footprints"


class City:
    """Buildings with flat roofs, in a volume centred on x and y whose ground is z = 0.

    Make one with a class method. All lengths are in metres.
    """

    def __init__(
        self,
        grid: Grid,
        size: checks.Size,
        boxes: np.ndarray | None = None,
        footprints: Footprints | None = None,
    ) -> None:
        if not isinstance(grid, Grid):
            raise TypeError(f"make a city with {MAKERS}")
        self.grid, self._size, self._boxes, self.footprints = grid, size, boxes, footprints

    @classmethod
    def itu(
        cls,
        alpha: float,
        beta: float,
        gamma: float,
        size: ArrayLike = (500, 500, 200),
        seed: int | None = None,
    ) -> "City":
        """A city after ITU-R P.1410.

        Args:
            alpha: the share of land that is built on.
            beta: buildings per km².
            gamma: the scale of the heights, which follow Rayleigh's law.
        """
        side_x, side_y, _ = size = checks.check_size("size", size)
        given = [checks.check_positive("alpha", alpha, 1), checks.check_positive("beta", beta, 1e6)]
        given.append(checks.check_positive("gamma", gamma, 1e4))
        numbers = torch.tensor(given, dtype=torch.float64, device=_CPU)
        lattice = itu.plan_lattice(numbers[0], numbers[1], side_x, side_y)
        count_x, count_y = lattice[2:].tolist()
        check_integer("the number of buildings", count_x * count_y, 0, _MAX_BOXES)
        heights = itu.draw_heights(RandomStreams(seed), numbers[2:], (count_x, count_y))[0]
        boxes = itu.lattice_boxes(lattice.numpy(), heights.numpy(), side_x, side_y)
        return cls.from_boxes(boxes, size)

    @classmethod
    def from_boxes(cls, boxes: ArrayLike, size: ArrayLike) -> "City":
        """`boxes` are rows `[x_min, y_min, x_max, y_max, height]`, and may overlap."""
        size = checks.check_size("size", size)
        rows = checks.check_rows("boxes", boxes, "x_min, y_min, x_max, y_max, height")
        check_integer("the number of boxes", len(rows), 0, _MAX_BOXES)
        half = rows.new_tensor(size[:2]) / 2
        low, high, height = rows.split(2, 1)
        faults = {
            "needs x_min < x_max and y_min < y_max": low >= high,
            f"needs a height in 0..{checks.MAX_SIDE:g}": (height < 0) | (height > checks.MAX_SIDE),
            f"leaves the volume {size}, which is centred on x and y": (low < -half) | (high > half),
        }
        for fault, faulty in faults.items():
            checks.refuse_rows("boxes", rows, faulty.any(1), fault)
        return cls(Grid.of_boxes(rows.numpy(), *size[:2]), size, rows.numpy())

    @classmethod
    def from_heights(
        cls, raster: ArrayLike, cell_size: float = 1.0, ceiling: float | None = None
    ) -> "City":
        """`raster[i, j]` is the height of the `i`-th cell along x and `j`-th along y; 0 is street.

        Args:
            ceiling: the volume's height. By default 200, or 20 above the tallest roof if more.
        """
        heights = as_tensor("raster", raster)
        if heights.ndim != 2 or heights.numel() == 0:
            raise ValueError(f"raster must be a 2D array of heights, got {tuple(heights.shape)}")
        check_cells(heights.shape, "use larger cells")
        cell_size = check_number("cell_size", cell_size, 0.01)
        heights = checks.real_tensor("raster", heights).to(_CPU, torch.float32)
        for extreme in heights.aminmax():
            tallest = check_number("a raster's height", float(extreme), 0, checks.MAX_SIDE)
        ceiling = (
            checks.ceiling_over(tallest) if ceiling is None else check_number("ceiling", ceiling)
        )
        sides = [count * cell_size for count in heights.shape]
        size = checks.check_size("the raster's size", [*sides, ceiling])
        return cls(Grid.of_raster(heights.numpy(), cell_size), size)

    @classmethod
    def from_polygons(cls, polygons: Any, heights: ArrayLike, size: ArrayLike) -> "City":
        """Footprints at any angle, which may overlap, and a height for each or one for all.

        Args:
            polygons: each is corners `[x, y]`, or a list of such rings with the holes after the
                outline, or a Shapely `Polygon`.
        """
        size = checks.check_size("size", size)
        footprints = Footprints.of_polygons(polygons, heights, size)
        return cls(Grid.of_boxes(np.zeros((0, 5), np.float32), *size[:2]), size, None, footprints)

    @classmethod
    def from_footprints(
        cls,
        source: Any,
        centre: ArrayLike | None = None,
        size: ArrayLike | None = None,
        level_height: float = 3,
        default_height: float = 9,
        height: str | None = None,
        *,
        height_unit: str | None = None,
        levels: str | None = None,
    ) -> "City":
        """From a map file or a GeoDataFrame, with the `geo` extra. It logs what it assumed.

        Args:
            centre: `(longitude, latitude)` of the origin. True north is +y.
            size: a side, `(x, y)` or `(x, y, z)`. Buildings are cut at the border. By default it
                holds them all, under a ceiling of 200, or 20 above the tallest roof if more.
            height: the column of heights. Where that has none, a building takes `height`, or else
                its levels times `level_height`, or else `default_height`.
            height_unit: "m" or "ft", for plain numbers in that column.
            levels: the column of floors, if it is not OpenStreetMap's or Overture's.
        """
        from vecmarl.envs.urban.cities.heights import Heights
        from vecmarl.envs.urban.cities.maps import read_map

        heights = Heights(height, levels, height_unit, level_height, default_height)
        return cls.from_polygons(*read_map(source, centre, size, heights))

    @property
    def size(self) -> checks.Size:
        return self._size

    @property
    def boxes(self) -> Tensor:
        """The buildings, as `from_boxes` takes them. A raster or polygons are cut into strips."""
        boxes = self._cells.rectangles(built=True) if self._boxes is None else self._boxes.copy()
        return torch.from_numpy(boxes)

    @functools.cached_property
    def built_share(self) -> float:
        """The share of the ground that buildings cover."""
        return min(1.0, self._cells.integral(self._cells.heights > 0) / math.prod(self.size[:2]))

    @functools.cached_property
    def mean_height(self) -> float:
        """Over the built ground."""
        built_area = self.built_share * math.prod(self.size[:2])
        return self._cells.integral(self._cells.heights) / built_area if built_area else 0.0

    def heights_at(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """At every pair of an x and a y, which both ascend."""
        return (self.footprints or self.grid).sample(x, y)

    def street_patches(self) -> np.ndarray:
        """Rows `[x_min, y_min, x_max, y_max]` of open ground."""
        if self.footprints is None:
            return self.grid.rectangles(built=False)[:, :4].copy()
        return self.footprints.streets(self._cells, self.size)[:, :4].copy()

    def walls_for_rays(self) -> Footprints | None:
        """`None` where rays walk through the grid."""
        if self._boxes is not None and are_worth_binning(self._boxes, self.size):
            return Footprints.of_boxes(self._boxes)
        return self.footprints

    def line_of_sight(self, start: ArrayLike, end: ArrayLike, *, engine: str = "auto") -> Tensor:
        """Whether no building lies on each segment: `[..., 3]` twice, broadcast, to bool `[...]`.

        An end inside a building is blocked. The ground and the borders block nothing.
        """
        start, end = _check_segments(start, end)
        shape, device, (x, y, _) = start.shape[:-1], start.device, self.size
        low, high = start.new_tensor([[-x / 2, -y / 2, 0], [x / 2, y / 2, self._atlas.tallest]])
        start, end, meets = _clip(start.reshape(1, -1, 3), end.reshape(1, -1, 3), low, high)
        city = torch.zeros(1, dtype=torch.int64, device=device)
        if (engine := choose_engine(engine, device)) == "torch":
            from vecmarl.envs.urban.tensor.atlas import AtlasSkyline, DeviceAtlas

            skyline = AtlasSkyline(DeviceAtlas(self._atlas, self.size, device), city)
            return (skyline.line_of_sight(start, end) | ~meets).reshape(shape)
        if device != _CPU:
            raise ValueError(f"a City's own rays need engine='torch' on {device}")
        clear, none = torch.empty_like(meets), start.new_zeros(1, 0, 0)
        row = {"start": start.contiguous(), "end": end.contiguous(), "clear": clear, "city": city}
        row.update(lattice=city[:, None], heights=none, max_height=none.flatten())
        columns = {name: Column(tensor) for name, tensor in row.items()}
        config = city_tables(self.size, self._atlas)
        target = Target("cpu" if engine == "fused" else "python")
        Kernel(_trace, config, columns, target, is_fixed=True).run(city.numpy())
        return (clear | ~meets).reshape(shape)

    def __repr__(self) -> str:
        return f"City(size={self.size}, built_share={self.built_share:.3f})"

    @functools.cached_property
    def _atlas(self) -> Atlas:
        return atlas_of([self])

    @functools.cached_property
    def _cells(self) -> Grid:
        return self.grid if self.footprints is None else self.footprints.squares(self.size)


def atlas_of(cities: Sequence[City]) -> Atlas:
    grids, walls = [city.grid for city in cities], [city.walls_for_rays() for city in cities]
    return Atlas(grids, walls, cities[0].size, any(city.footprints for city in cities))


def _trace(config: Config, row: Row, random: object) -> None:
    sight.mark_clear(config, row, row.start, row.end, row.clear)


def _check_segments(start: ArrayLike, end: ArrayLike) -> tuple[Tensor, Tensor]:
    ends = []
    for name, value in (("start", start), ("end", end)):
        points = checks.real_tensor(name, value).double()
        if points.shape[-1:] != (3,):
            raise ValueError(f"{name} must be [..., 3] points, got shape {tuple(points.shape)}")
        if (points.abs() > _FARTHEST).any():
            raise ValueError(f"{name} must lie within {_FARTHEST:g} m of the city")
        ends.append(points)
    try:
        return torch.broadcast_tensors(ends[0], ends[1].to(ends[0].device))
    except RuntimeError:
        shapes = " and ".join(str(tuple(points.shape)) for points in ends)
        raise ValueError(f"start and end must broadcast together, got {shapes}") from None


def _clip(start: Tensor, end: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The float32 ends of the part of each segment inside a box, and whether there is any."""
    delta = end - start
    to_low, to_high = (low - start) / delta, (high - start) / delta
    enter = to_low.minimum(to_high).masked_fill(delta == 0, 0).amax(-1, keepdim=True).clamp(min=0)
    leave = to_low.maximum(to_high).masked_fill(delta == 0, 1).amin(-1, keepdim=True).clamp(max=1)
    passes_by = ((delta == 0) & ((start < low) | (start > high))).any(-1)
    first, last = ((start + t.clamp(0, 1) * delta).clamp(low, high).float() for t in (enter, leave))
    return first, last, (enter <= leave)[..., 0] & ~passes_by
