"""What the readers of real data share. The `geo` extra's libraries parse the files."""

import logging
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from vecmarl.core.errors import check_number, import_extra

LONGITUDE_LATITUDE = "EPSG:4326"
_MAX_MAP_BYTES = 2 << 30
_log = logging.getLogger("vecmarl")


class Account:
    """What became of the rows of a source, for one line of the log."""

    def __init__(self, source: Any, argument: str) -> None:
        self.name = os.fspath(source) if isinstance(source, (str, os.PathLike)) else argument
        self._dropped: list[str] = []
        self._assumed: list[str] = []

    def drop(self, table: Any, faulty: Any, why: str) -> Any:
        """The other rows. If none is left, an error tells where they went."""
        if not (count := int(np.sum(faulty))):
            return table
        self._dropped.append(f"{count:,} {why}")
        if count == len(table):
            raise ValueError(f"{self.name}: nothing is left. Dropped {'; '.join(self._dropped)}")
        return table[~np.asarray(faulty)]

    def assume(self, what: str) -> None:
        self._assumed.append(what)

    def log(self, outcome: str) -> None:
        lists = {"Dropped": self._dropped, "Assumed": self._assumed}
        told = [f"{verb} {'; '.join(parts)}" for verb, parts in lists.items() if parts]
        _log.log(
            logging.WARNING if told else logging.INFO,
            "%s: %s",
            self.name,
            ". ".join([outcome, *told]),
        )


def plain(name: Any) -> str:
    """A column's name, without what files differ in: case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name)).lower()


def find_column(columns: Iterable[Any], *names: str) -> Any:
    """The one that has the first of these names that any has, or `None`."""
    columns = list(columns)
    by_name = {plain(column): column for column in reversed(columns)}
    found = (name if name in columns else by_name.get(plain(name)) for name in names)
    return next((column for column in found if column is not None), None)


def listed(columns: Iterable[Any]) -> str:
    return f"{', '.join(map(str, columns))!s:.600}"


def flat_table(table: Any) -> Any:
    """With a named index as columns, and of several columns of one name the first."""
    table = table.loc[:, ~table.columns.duplicated()]
    named = [name for name in table.index.names if name is not None and name not in table.columns]
    return (table.reset_index(named) if named else table).reset_index(drop=True)


def local_file(source: Any, most_bytes: int, otherwise: str) -> Path:
    """Never an address, which the libraries would download."""
    if not isinstance(source, (str, os.PathLike)):
        raise TypeError(f"expected a path or {otherwise}, got {source!r:.80}")
    path = Path(source).expanduser().absolute()
    if path.stat().st_size > most_bytes:
        raise ValueError(
            f"{source} is larger than the limit of {most_bytes >> 30} GiB: take a part"
        )
    return path


def check_place(name: str, longitude: Any, latitude: Any) -> tuple[float, float]:
    return (
        check_number(f"the longitude of {name}", longitude, -180, 180),
        check_number(f"the latitude of {name}", latitude, -90, 90),
    )


def read_shapes(source: Any, account: Account) -> Any:
    """A GeoDataFrame that has a coordinate system, and a shape in every row."""
    geopandas = import_extra("geopandas", "geo")
    if isinstance(source, geopandas.GeoSeries):
        source = geopandas.GeoDataFrame(geometry=source)
    if not isinstance(source, geopandas.GeoDataFrame):
        source = _read(geopandas, local_file(source, _MAX_MAP_BYTES, "a GeoDataFrame"), account)
    if getattr(source, "active_geometry_name", None) is None or source.empty:
        raise ValueError(f"{account.name} holds no shapes")
    source = flat_table(source)
    source = account.drop(source, source.geometry.isna() | source.is_empty, "with no shape")
    places = source.get_coordinates()
    are_broken = source.index.isin(places.index[~np.isfinite(places).all(axis=1)])
    source = account.drop(source, are_broken, "with a coordinate that is no number")
    west, south, east, north = source.total_bounds
    are_degrees = max(-west, east) <= 180 and max(-south, north) <= 90
    if not are_degrees and (source.crs is None or source.crs.is_geographic):
        raise ValueError(
            f"{account.name} has coordinates such as {east:.0f}, {north:.0f}, which are not "
            "degrees, and does not name their system. Keep a shapefile's .prj beside it, or "
            "pass geopandas.read_file(path).set_crs(SYSTEM, allow_override=True)"
        )
    if source.crs is None:
        account.assume("longitude and latitude, as no coordinate system is named")
        source = source.set_crs(LONGITUDE_LATITUDE)
    return source


def _read(geopandas: Any, path: Path, account: Account) -> Any:
    suffix = path.suffix.lower()
    try:
        if suffix in (".parquet", ".geoparquet"):
            return geopandas.read_parquet(path)
        options = {"GEOM_POSSIBLE_NAMES": "*geom*"} if suffix == ".csv" else {}
        layer = _choose_layer(geopandas.list_layers(path), account)
        with warnings.catch_warnings(record=True) as remarks:
            warnings.simplefilter("always", RuntimeWarning)
            table = geopandas.read_file(path, layer=layer, on_invalid="fix", **options)
    except (RuntimeError, ValueError) as error:
        cause = str(error).partition("; It might help")[0]
        raise ValueError(f"{account.name} cannot be read as a map: {cause}") from error
    if faults := [
        str(r.message).partition(". ")[0] for r in remarks if r.category is RuntimeWarning
    ]:
        account.assume(f"GDAL's reading of {len(faults):,} faults, such as {faults[0][:80]!r}")
    return table


def _choose_layer(layers: Any, account: Account) -> Any:
    if len(layers) < 2:
        return None
    areas = layers[layers["geometry_type"].str.contains("Polygon|Unknown", na=False)]
    named = areas[areas["name"].str.contains("building", case=False)]
    if len(chosen := named if len(named) else areas) != 1:
        raise ValueError(
            f"it has the layers {listed(layers['name'])}. Pass geopandas.read_file(path, layer=...)"
        )
    account.assume(f"the layer {chosen['name'].item()!r}")
    return chosen["name"].item()
