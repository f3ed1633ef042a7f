"""Places for trips that name only a zone at each end."""

from typing import Any

import numpy as np
import pandas
from pandas import DataFrame

from vecmarl.envs.datafiles import Account, find_column, listed
from vecmarl.envs.mapfiles import LONGITUDE_LATITUDE, read_shapes
from vecmarl.envs.rideshare.demand.trip_table import COORDINATES, ZONES

_IDS = ("LocationID", "zone_id", "area_numbe", "area_number", "zone", "id")
_PLACES = 64  # in each zone, among which its trips are spread


def place_in_zones(trips: DataFrame, zones: Any, account: Account) -> DataFrame:
    """`trips` with `COORDINATES`, which do not depend on the order of its rows."""
    (column, names, places), unknown = _places_by_zone(zones), []
    for role in ZONES:
        codes, distinct = trips[role].replace("", None).factorize()
        keys = _keys(distinct)
        unknown += [*keys.difference(names)]
        trips = trips.assign(**{role: np.append(names.get_indexer(keys), -1)[codes]})
    why = f"in a zone that has no shape, such as {[*unknown, ''][0]!r:.30} in the zones' {column!r}"
    trips = account.drop(trips, (trips[list(ZONES)] < 0).any(axis=1), why)
    account.assume("places spread evenly over each zone")
    trips = trips.sort_values([name for name in ("time", "fare", *ZONES) if name in trips])
    picks = np.random.RandomState(0).randint(_PLACES, size=(2, len(trips)), dtype=np.uint8)
    ends = np.hstack([places[trips[role], pick] for role, pick in zip(ZONES, picks)])
    return trips.drop(columns=list(ZONES)).assign(**dict(zip(COORDINATES, ends.T)))


def _keys(ids: Any) -> pandas.Index:
    """So that 7, 7.0 and "07" are one zone."""
    text = pandas.Index(ids).astype(str).str.strip().str.lower()
    return text.str.replace(r"^0*(\d+)([.,]0*)?$", r"\1", regex=True)


def _places_by_zone(zones: Any) -> tuple[Any, Any, np.ndarray]:
    """The column of ids, their keys, and `[zone, _PLACES, (longitude, latitude)]`."""
    own = Account(zones, "zones")
    table = read_shapes(zones, own)
    if (column := find_column(table.columns, *_IDS)) is None:
        raise ValueError(f"{own.name} has no ids among {listed(table)}: rename one to zone_id")
    shapes = table.geometry.force_2d().to_crs(LONGITUDE_LATITUDE).make_valid()
    by_key = {key: parts.union_all() for key, parts in shapes.groupby(_keys(table[column]))}
    return column, pandas.Index(list(by_key)), np.array([*map(_spread_over, by_key.values())])


def _spread_over(shape: Any) -> np.ndarray:
    """The first points of Roberts's even sequence that fall in it, or else one of its own."""
    import shapely

    low, high = np.reshape(shape.bounds, (2, 2))
    points = low + (high - low) * (np.arange(64 * _PLACES)[:, None] * [0.75487767, 0.56984029] % 1)
    inside = points[shapely.contains_xy(shape, points)]
    return np.resize(inside if len(inside) else shape.representative_point().coords, (_PLACES, 2))
