"""The shapes of a map, as GDAL and GeoPandas read them."""

import re
import warnings
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from pandas import DataFrame

from vecmarl.core.errors import import_extra
from vecmarl.envs import datafiles
from vecmarl.envs.datafiles import Account, as_text, flat_table, lines_of, listed, local_path

geopandas = import_extra("geopandas", "geo")
LONGITUDE_LATITUDE = "EPSG:4326"
_MAX_BYTES = 2 << 30
_IS_A_PART = "other_tags LIKE '%building:part%'"
_GEOJSON_KEYS = re.compile(r'"(type(?="\s*:\s*"Feature")|geometry|coordinates)"\s*:\s*["{[]')


def read_shapes(source: Any, account: Account) -> DataFrame:
    """A GeoDataFrame that has a coordinate system, and a shape in every row."""
    if isinstance(source, geopandas.GeoSeries):
        source = geopandas.GeoDataFrame(geometry=source)
    if not isinstance(source, geopandas.GeoDataFrame):
        source = _read(local_path(source, _MAX_BYTES), account)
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


def _read(path: Path, account: Account) -> DataFrame:
    try:
        if datafiles.is_parquet(path):
            return geopandas.read_parquet(path)
        files = datafiles.files_in(path, ".shp", ".gpkg", ".geojson", ".geojsonl")
        with warnings.catch_warnings(record=True) as remarks:
            warnings.simplefilter("always", RuntimeWarning)
            table = _read_layer([_name_for_gdal(file) for file in files], account)
    except (RuntimeError, ValueError, EOFError, zipfile.BadZipFile) as error:
        cause = str(error).partition("; It might help")[0]
        raise ValueError(f"{account.name} cannot be read as a map: {cause}") from error
    if faults := [str(r.message) for r in remarks if r.category is RuntimeWarning]:
        account.assume(f"GDAL's reading of {len(faults):,} faults, such as {faults[0][:60]!r}")
    return table


def _name_for_gdal(file: Path | zipfile.Path) -> str:
    name = file.name.lower().removesuffix(".gz")
    source = f"/vsigzip/{file}" if name != file.name.lower() else str(file)
    if name.endswith(".csv") and next(lines_of(file), "").startswith("{"):
        return f"GeoJSONSeq:{source}"  # Microsoft's footprints
    if name.endswith("json"):
        keys = Counter(key for line in lines_of(file) for key in _GEOJSON_KEYS.findall(line))
        if (count := min(keys["geometry"], keys["coordinates"]) - keys["type"]) > 0:
            raise ValueError(f'GDAL would skip {count:,} that lack exactly "type": "Feature"')
    return source if isinstance(file, Path) else f"/vsizip/{source}"


def _read_layer(sources: list[str], account: Account) -> DataFrame:
    layers = pandas.concat(geopandas.list_layers(each).assign(source=each) for each in sources)
    areas = layers[as_text(layers["geometry_type"]).str.contains("Polygon|Unknown")]
    named = areas[areas["name"].str.contains("building", case=False)]
    chosen = layers if len(layers) == 1 else named if len(named) else areas
    if len(chosen) != 1:
        raise ValueError(
            f"it has the layers {listed(layers['name'])}. Pass geopandas.read_file(path, layer=...)"
        )
    source, layer = chosen["source"].item(), chosen["name"].item()
    is_csv = re.fullmatch(r"(?i)/.*\.csv(\.gz)?", source)
    options = {"GEOM_POSSIBLE_NAMES": "*geom*"} if is_csv else {}
    table = geopandas.read_file(source, layer=layer, on_invalid="fix", **options)
    if layer == "multipolygons" and "lines" in set(layers["name"]):
        # To GDAL, a closed way of OpenStreetMap's that is only a building:part is a line.
        parts = geopandas.read_file(source, layer="lines", where=_IS_A_PART)
        return pandas.concat([table, parts])
    if len(layers) > 1:
        account.assume(f"the layer {layer!r}")
    return table
