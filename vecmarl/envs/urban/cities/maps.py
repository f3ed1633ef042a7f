"""From a map file to footprints in metres."""

import math
from typing import Any

import numpy as np

from vecmarl.core.errors import import_extra
from vecmarl.envs.datafiles import LONGITUDE_LATITUDE, Account, check_place, read_shapes
from vecmarl.envs.urban import checks
from vecmarl.envs.urban.cities.footprints import MAX_SIDE
from vecmarl.envs.urban.cities.heights import Heights, tag

shapely = import_extra("shapely", "geo")
_MARGIN = 10  # metres of open ground round a city whose size is not given
_SMALLEST = 0.01  # m²


def read_map(source: Any, centre: Any, size: Any, heights: Heights) -> tuple[Any, Any, checks.Size]:
    """The arguments of `City.from_polygons`."""
    sides, account = _read_size(size), Account(source, "the map")
    if centre is not None:
        if np.shape(centre) != (2,):
            raise ValueError(f"centre must be (longitude, latitude), got {centre!r:.80}")
        centre = check_place("centre", *centre)
    table = read_shapes(source, account)
    crs = table.crs
    table = _buildings(table.set_geometry(table.geometry.force_2d()), account)
    corners = table.geometry.to_crs(LONGITUDE_LATITUDE).bounds.to_numpy().reshape(-1, 2)
    (west, south), (east, north) = corners.min(0), corners.max(0)
    # The middle of the bounds makes the smallest city, but one stray building would move it.
    centre = centre or (
        np.median(corners, 0) if sides else ((west + east) / 2, (south + north) / 2)
    )
    extent = f"longitudes {west:.4f} to {east:.4f} and latitudes {south:.4f} to {north:.4f}"
    table = table.to_crs("+proj=aeqd +datum=WGS84 +lon_0={:.9f} +lat_0={:.9f}".format(*centre))
    if not sides:
        reach = np.abs(table.total_bounds).reshape(2, 2).max(0)
        if not reach.max() + _MARGIN <= MAX_SIDE / 2:
            raise ValueError(
                f"{account.name} spans {extent}, which from the centre is more than a city's limit "
                f"of {MAX_SIDE / 1000:g} km a side: give centre=(longitude, latitude) and size"
            )
        sides = [2 * math.ceil(metres + _MARGIN) for metres in reach]
    half = np.array(sides[:2]) / 2
    border = shapely.box(*-half, *half)
    outside = f"outside the city (the map has {extent})"
    table = account.drop(table, ~table.envelope.intersects(border), outside)
    table = table.set_geometry(_mended(table.geometry, account).intersection(border))
    table = account.drop(table, ~(table.area > _SMALLEST), "with no area in the city")
    roofs = heights.of(table, crs, account)
    polygons, owners = _polygons_in(table.geometry.to_numpy())
    x, y, z = [*sides, checks.ceiling_over(roofs.max())][:3]
    account.log(
        f"{len(table):,} buildings, up to {roofs.max():.0f} m high, in "
        f"{x:g} by {y:g} m about ({centre[0]:.6f}, {centre[1]:.6f})"
    )
    return polygons, roofs[owners], (x, y, z)


def _read_size(size: Any) -> list[float]:
    if size is None:
        return []
    sides = checks.real_tensor("size", size)
    if sides.shape not in ((), (2,), (3,)):
        raise ValueError(f"size must be a side, (x, y) or (x, y, z) in metres, got {size!r:.80}")
    sides = sides if sides.ndim else sides.expand(2)
    return [checks.check_positive("size", side, MAX_SIDE) for side in sides.tolist()]


def _buildings(table: Any, account: Account) -> Any:
    shapes, are_others = table.geometry.to_numpy().copy(), np.zeros(len(table), bool)
    tags = [t for name in ("building", "building:part") if (t := tag(table, name)) is not None]
    if tags:
        are_others = np.all(
            [t.isna() | t.astype(str).str.lower().isin(["", "no"]) for t in tags], 0
        )
        # Some exports keep a building's closed way as a line.
        outlines = ~are_others & shapely.is_closed(shapes) & (shapely.get_num_points(shapes) > 3)
        shapes[outlines] = [shapely.Polygon(line) for line in shapes[outlines]]
    are_flat = shapely.get_dimensions(shapes) < 2
    table = account.drop(table.set_geometry(shapes, crs=table.crs), are_flat, "points and lines")
    table = account.drop(table, are_others[~are_flat], "areas that are not tagged as buildings")
    if (location := tag(table, "location")) is None:
        return table
    return account.drop(table, location.astype(str).isin(["underground"]), "underground")


def _mended(shapes: Any, account: Account) -> Any:
    if count := (~shapes.is_valid).sum():
        account.assume(f"what Shapely's make_valid makes of {count:,} with invalid rings")
        # Parts that overlap are mended one by one, or what they share would count as a hole.
        return shapes.where(shapes.is_valid, shapes[~shapes.is_valid].map(_mend))
    return shapes


def _mend(shape: Any) -> Any:
    return shapely.union_all(_polygons_in(shapely.make_valid(shapely.get_parts(shape)))[0])


def _polygons_in(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With the index of the shape that each is from."""
    owners = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) > shapely.GeometryType.POLYGON).any():
        shapes, index = shapely.get_parts(shapes, return_index=True)
        owners = owners[index]
    have_area = shapely.area(shapes) > 0
    return shapes[have_area], owners[have_area]
