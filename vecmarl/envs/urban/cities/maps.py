"""From a map file to footprints in metres."""

import math
from typing import Any

import numpy as np
from pandas import DataFrame

from vecmarl.core.errors import import_extra
from vecmarl.envs.datafiles import Account, check_place
from vecmarl.envs.mapfiles import LONGITUDE_LATITUDE, read_shapes
from vecmarl.envs.urban import checks
from vecmarl.envs.urban.cities.footprints import MAX_SIDE
from vecmarl.envs.urban.cities.heights import Heights, is_osm, tag

shapely = import_extra("shapely", "geo")
_MARGIN = 10  # metres of open ground round a city whose size is not given
_SMALLEST = 0.01  # m²
_SLIVER = 0.25  # metres, half the width of what parts leave of an outline by imprecision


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
    middle = np.median(corners, 0) if sides else ((west + east) / 2, (south + north) / 2)
    centre = centre or middle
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
    if count := (~table.is_valid).sum():
        account.assume(f"what Shapely's make_valid makes of {count:,} with invalid rings")
    mended = shapely.make_valid(table.geometry, method="structure")
    table = table.set_geometry(mended.intersection(border))
    table = account.drop(table, ~(table.area > _SMALLEST), "with no area in the city")
    table = table.assign(_roof=heights.of(table, crs, account))
    table = account.drop(table, table["_roof"] == 0, "with no level above the ground")
    shapes, roofs = _with_parts_in_place(table, table["_roof"].to_numpy(copy=True))
    if count := np.isnan(roofs).sum():
        account.assume(f"{heights.default:g} m for {count:,} with no height")
    roofs = np.nan_to_num(roofs, nan=heights.default)
    pieces, owners = shapely.get_parts(shapes, return_index=True)
    have_area = shapely.area(pieces) > 0
    x, y, z = [*sides, checks.ceiling_over(roofs.max())][:3]
    account.log(
        f"{len(table):,} buildings, up to {roofs.max():.0f} m high, in "
        f"{x:g} by {y:g} m about ({centre[0]:.6f}, {centre[1]:.6f})"
    )
    return pieces[have_area], roofs[owners[have_area]], (x, y, z)


def _read_size(size: Any) -> list[float]:
    if size is None:
        return []
    sides = checks.real_tensor("size", size)
    if sides.shape not in ((), (2,), (3,)):
        raise ValueError(f"size must be a side, (x, y) or (x, y, z) in metres, got {size!r:.80}")
    sides = sides if sides.ndim else sides.expand(2)
    return [checks.check_positive("size", side, MAX_SIDE) for side in sides.tolist()]


def _is_set(table: DataFrame, name: str) -> np.ndarray:
    return ~tag(table, name).str.lower().isin(["", "no", "false", "0", "0.0"]).to_numpy()


def _are_parts(table: DataFrame) -> np.ndarray:
    """As OpenStreetMap and Overture mark them."""
    is_part = _is_set(table, "building:part") | _is_set(table, "building_id")
    return is_part | tag(table, "type").eq("building_part").to_numpy()


def _buildings(table: DataFrame, account: Account) -> DataFrame:
    shapes, is_tagged = table.geometry.to_numpy().copy(), is_osm(table)
    are_built = _is_set(table, "building") | _are_parts(table)
    # Some exports keep a building's closed way as a line.
    outlines = are_built & shapely.is_closed(shapes) & (shapely.get_num_points(shapes) > 3)
    shapes[outlines] = [shapely.Polygon(line) for line in shapes[outlines]]
    are_flat = shapely.get_dimensions(shapes) < 2
    table = account.drop(table.set_geometry(shapes, crs=table.crs), are_flat, "points and lines")
    are_others = ~are_built[~are_flat] & is_tagged
    table = account.drop(table, are_others, "areas that are not tagged as buildings")
    are_below = _is_set(table, "is_underground") | tag(table, "location").eq("underground")
    return account.drop(table, are_below, "underground")


def _with_parts_in_place(table: DataFrame, roofs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A part replaces the outline that holds most of it, and has its height if it has none."""
    shapes, are_parts = table.geometry.to_numpy().copy(), _are_parts(table)
    parts = shapely.STRtree(np.where(are_parts, shapes, None))
    for outline in np.flatnonzero(~are_parts) if are_parts.any() else ():
        near = parts.query(shape := shapes[outline])
        own = near[2 * shapely.area(shape & shapes[near]) > shapely.area(shapes[near])]
        if len(own):
            roofs[own] = np.where(np.isnan(roofs[own]), roofs[outline], roofs[own])
            rest = (shape - shapely.union_all(shapes[own])).buffer(-_SLIVER, join_style="mitre")
            shapes[outline] = rest.buffer(_SLIVER, join_style="mitre") & shape
    return shapes, roofs
