"""Reading a table of trips, under the names and in the forms that cities publish."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import pandas
from pandas import DataFrame, Series

from vecmarl.core.errors import check_choice
from vecmarl.envs.datafiles import Account, as_text, find_column, listed, plain
from vecmarl.envs.rideshare.demand.tables import read_numbers, read_table

MAX_TRIPS, _MAX_BYTES = 30_000_000, 8 << 30
COORDINATES = ("pickup_longitude", "pickup_latitude", "dropoff_longitude", "dropoff_latitude")
ZONES = ("pickup_zone", "dropoff_zone")
_DATE_FORMATS = ("%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%y/%m/%d")
_LIKE_A_FARE = re.compile("fare|price|preis|prix|cost|amount")
_CLOCK = r"(\d\d?:\d\d.*?)\s*(?:Z|UTC|[+-]\d\d(?::?\d\d)?)?$"
_DATES = ("pickup_date", "start_date", "trip_date", "date")
_KINDS_OF_ZONE = ("location_id", "community_area", "zone")
_SPELLINGS = {
    "time": (
        *(f"{fleet}pickup_datetime" for fleet in ("", "tpep_", "lpep_", "trip_")),
        *("trip_start_timestamp", "pickup_time", "start_time", "started_at", "pickup", "time"),
        *_DATES,
    ),
    "date": _DATES,
    "fare": ("fare", "fare_amount", "fare_amt", "base_passenger_fare"),
    **{
        f"{end}_{axes[0]}": [
            f"{place}_{axis}"
            for place in (end, f"{end}_centroid", other, f"{other}_station")
            for axis in axes
        ]
        for end, other in (("pickup", "start"), ("dropoff", "end"))
        for axes in (("longitude", "lon", "lng", "long"), ("latitude", "lat"))
    },
    **{
        f"{end}_zone": [f"{short}LocationID", *(f"{end}_{kind}" for kind in _KINDS_OF_ZONE)]
        for end, short in (("pickup", "PU"), ("dropoff", "DO"))
    },
}


def read_trips(
    source: Any,
    columns: Any,
    has_zones: bool,
    decimal: str | None,
    date_format: str | None,
    account: Account,
) -> DataFrame:
    """`time`, `COORDINATES` or `ZONES`, and any `fare`. What cannot be read is missing."""
    if not isinstance(columns := columns or {}, Mapping):
        raise TypeError(f"columns must be a dict such as {{'fare': 'price'}}, got {columns!r:.80}")
    for role in columns:
        check_choice("key of columns", role, _SPELLINGS)
    check_choice("decimal", decimal or ".", (".", ","))
    check_choice("date_format", date_format or _DATE_FORMATS[0], _DATE_FORMATS)
    known = [name for names in (columns.values(), *_SPELLINGS.values()) for name in names]
    choose = functools.partial(_choose, columns, has_zones, account)
    table = read_table(source, account.name, known, choose, MAX_TRIPS, _MAX_BYTES)
    if (table := table.dropna(how="all")).empty:
        raise ValueError(f"{account.name} holds no trips")
    trips = {"time": _times(table, date_format, account)}
    trips |= {role: table[role] for role in ZONES if role in table}
    trips |= {role: _degrees(table[role]) for role in COORDINATES if role in table}
    if "fare" in table and table["fare"].replace("", None).notna().any():
        trips["fare"] = read_numbers(table["fare"], account.name, decimal)
    for role, values in trips.items():
        if values.isna().all():
            raise ValueError(f"{account.name}: no {role} can be read, as {table[role].iloc[0]!r}")
    return DataFrame({role: values.array for role, values in trips.items()})


def _choose(given: Any, has_zones: bool, account: Account, names: list[Any]) -> dict[str, Any]:
    found = {role: find_column(names, *spellings) for role, spellings in _SPELLINGS.items()}
    for role, name in given.items():
        found[role] = None if name is None else find_column(names, name)
        if found[role] is None and name is not None:
            raise ValueError(f"{account.name} has no column {name!r} among {listed(names)}")
    found = {role: name for role, name in found.items() if name is not None}
    has_ids, has_places = set(ZONES) <= set(found), set(COORDINATES) <= set(found)
    if has_ids and not (has_places or has_zones):
        raise ValueError(
            f"{account.name} has zone ids ({found[ZONES[0]]}) and no coordinates: give their "
            "shapes as zones=, such as the city's taxi_zones.zip"
        )
    if has_zones and has_places and not has_ids:
        account.assume("the trips' own coordinates, since they have no zone ids")
    needed = ["time", *(ZONES if has_zones and (has_ids or not has_places) else COORDINATES)]
    if "fare" not in given and any(_LIKE_A_FARE.search(plain(name)) for name in names):
        needed.append("fare")
    if missing := [role for role in needed if role not in found]:
        raise ValueError(
            f"{account.name} has no column for {listed(missing)} among {listed(names)!r}. Name "
            f"each as in columns={{{missing[0]!r}: NAME}}, or None for no fare"
        )
    return {role: name for role, name in found.items() if role in (*needed, "date", "fare")}


def _degrees(values: Series) -> Series:
    """They have no thousands, so a comma is a decimal one."""
    if not pandas.api.types.is_numeric_dtype(values):
        values = as_text(values).str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    return pandas.to_numeric(values, errors="coerce").astype(float)


def _each_distinct(text: Series, read: Callable[[Series], Series]) -> Series:
    codes, distinct = text.factorize()
    return read(Series(distinct, dtype=str)).reindex(codes).set_axis(text.index)


def _times(table: DataFrame, date_format: str | None, account: Account) -> Series:
    """By the clock on the wall: an offset from UTC is left out."""
    if pandas.api.types.is_datetime64_any_dtype(table["time"]):
        return table["time"].dt.tz_localize(None)
    text = as_text(table["time"])
    if (are_seconds := text.str.fullmatch(r"\d{9,10}(\.\d*)?")).mean() > 0.5:
        account.assume("that times are seconds since 1970, on the local clock")
        return pandas.to_datetime(pandas.to_numeric(text.where(are_seconds)), unit="s")
    day = text.str.replace(r"[T,\s]*\d\d?:.*", "", regex=True)
    if "date" in table:
        day = day.where(day != "", as_text(table["date"]).str.replace(r"[T ]0+:.*", "", regex=True))
    # There are few dates and few times of day, however many trips.
    clock = text.str.replace(r"^.*?(\d\d?:|$)", r"\1", regex=True)
    hours = _each_distinct(clock, lambda each: _parsed("2000-01-01 " + each.str.extract(_CLOCK)[0]))
    dates = _each_distinct(day, lambda days: _dates(days, date_format, account))
    return dates + (hours - hours.dt.normalize())


def _parsed(text: Series, form: str = "mixed") -> Series:
    return pandas.to_datetime(text, errors="coerce", format=form)


def _dates(text: Series, date_format: str | None, account: Account) -> Series:
    """Those that do not begin with a full year are all read in one format."""
    short = text[text.str.fullmatch(r"\d\d?[./-]\d\d?[./-]\d+")]
    slashed = short.str.replace("[.-]", "/", regex=True)
    forms = [date_format] if date_format else _DATE_FORMATS
    readings = DataFrame({form: _parsed(slashed, form) for form in forms}).dropna(how="all")
    fitting, others = readings.dropna(axis=1), _parsed(text.drop(short.index))
    if readings.empty:
        return others
    # Formats that agree on the years and on the order of the days give the same schedules.
    if len({(*dates.dt.year, *dates.rank()) for _, dates in fitting.items()}) != 1:
        raise ValueError(
            f"{account.name}: dates such as {listed(short[:3])} are unclear, or both ways round. "
            f"Give date_format= as one of {list(fitting) or list(readings)}"
        )
    if fitting.shape[1] > 1:
        account.assume(f"date_format={fitting.columns[0]!r}")
    return pandas.concat([fitting.iloc[:, 0], others])
