"""Reading a table of taxi trips, under the names and in the forms that cities publish."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from vecmarl.core.errors import check_choice, import_extra
from vecmarl.envs.datafiles import Account, find_column, flat_table, listed, local_file

pandas = import_extra("pandas", "geo")
MAX_TRIPS, _MAX_BYTES = 30_000_000, 8 << 30
COORDINATES = ("pickup_longitude", "pickup_latitude", "dropoff_longitude", "dropoff_latitude")
ZONES = ("pickup_zone", "dropoff_zone")
_SPELLINGS = {
    "time": (
        *(f"{fleet}pickup_datetime" for fleet in ("", "tpep_", "lpep_", "trip_")),
        *("trip_start_timestamp", "pickup_time", "start_time", "pickup", "time"),
    ),
    "fare": ("fare", "fare_amount", "fare_amt", "base_passenger_fare"),
    **{
        f"{end}_{axis}": (
            f"{end}_{axis}",
            f"{end}_centroid_{axis}",
            f"{end}_{axis[:3]}",
            f"{old}_{axis[:3]}",
        )
        for end, old in (("pickup", "start"), ("dropoff", "end"))
        for axis in ("longitude", "latitude")
    },
    **{
        f"{end}_zone": (
            f"{short}LocationID",
            f"{end}_location_id",
            f"{end}_community_area",
            f"{end}_zone",
        )
        for end, short in (("pickup", "PU"), ("dropoff", "DO"))
    },
}


def read_trips(source: Any, columns: Any, has_zones: bool, account: Account) -> Any:
    """`time`, `fare`, and `COORDINATES` or `ZONES`. What cannot be read is missing."""
    if not isinstance(columns := columns or {}, Mapping):
        raise TypeError(f"columns must be a dict such as {{'fare': 'price'}}, got {columns!r:.80}")
    for role in columns:
        check_choice("key of columns", role, _SPELLINGS)

    def choose(names: Any) -> dict[str, Any]:
        return _choose(list(names), columns, has_zones, account)

    if isinstance(source, pandas.DataFrame):
        table = flat_table(source)
        chosen = choose(table.columns)
    else:
        table, chosen = _read(local_file(source, _MAX_BYTES, "a data frame"), choose, account)
    _check_count(len(table), account)
    table = pandas.DataFrame({role: table[name].array for role, name in chosen.items()})
    table = table.dropna(how="all")
    if table.empty:
        raise ValueError(f"{account.name} holds no trips")
    for role, name in chosen.items():
        values = table[role]
        read = (
            _times(values, account)
            if role == "time"
            else values
            if role in ZONES
            else _numbers(values, role, account)
        )
        if read.isna().all() and values.notna().any():
            raise ValueError(
                f"{account.name}: no value of {name!r} can be read as the {role}, "
                f"such as {values.dropna().iloc[0]!r:.40}"
            )
        table[role] = read
    return table


def _check_count(count: int, account: Account) -> None:
    if count > MAX_TRIPS:
        raise ValueError(f"{account.name} has more than the limit of {MAX_TRIPS:,} trips")


def _read(path: Path, choose: Any, account: Account) -> tuple[Any, dict[str, Any]]:
    arrow, errors = import_extra("pyarrow", "geo"), pandas.errors
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            with import_extra("pyarrow.parquet", "geo").ParquetFile(path) as file:
                _check_count(file.metadata.num_rows, account)
                chosen = choose(file.schema_arrow.names)
                return file.read(list(set(chosen.values()))).to_pandas(ignore_metadata=True), chosen
        form = {"encoding_errors": "replace", "index_col": False, "skipinitialspace": True}
        headers = {sep: pandas.read_csv(path, sep=sep, nrows=0, **form).columns for sep in ",;\t|"}
        sep = max(headers, key=lambda sep: len(headers[sep]))
        chosen = choose(headers[sep])
        used = {"usecols": list(chosen.values()), "dtype": str, "nrows": MAX_TRIPS + 1}
        return pandas.read_csv(path, sep=sep, **used, **form), chosen
    except (arrow.ArrowException, errors.ParserError, errors.EmptyDataError, EOFError) as error:
        raise ValueError(f"{account.name} cannot be read as CSV or Parquet: {error}") from error


def _choose(names: list[Any], given: Mapping[str, Any], has_zones: bool, account: Account) -> Any:
    found = {role: find_column(names, *spellings) for role, spellings in _SPELLINGS.items()}
    for role, name in given.items():
        found[role] = find_column(names, name)
        if found[role] is None:
            raise ValueError(f"{account.name} has no column {name!r} among {listed(names)}")
    has_ids, has_places = (
        all(found[r] is not None for r in roles) for roles in (ZONES, COORDINATES)
    )
    if has_ids and not (has_places or has_zones):
        raise ValueError(
            f"{account.name} has zone ids ({found[ZONES[0]]}) and no coordinates: give their "
            "shapes as zones=, such as the city's taxi_zones.shp"
        )
    if has_zones and has_places and not has_ids:
        account.assume("the trips' own coordinates, since they have no zone ids")
    roles = ("time", "fare", *(ZONES if has_zones and (has_ids or not has_places) else COORDINATES))
    if missing := [role for role in roles if found[role] is None]:
        raise ValueError(
            f"{account.name} has no column for {listed(missing)} among {listed(names)!r}. Name "
            f"each as in columns={{{missing[0]!r}: NAME}}. A CSV file must be UTF-8, and begin "
            "with its header"
        )
    return {role: found[role] for role in roles}


def _each_distinct(values: Any, read: Any) -> Any:
    codes, distinct = values.factorize()
    results = pandas.Series(
        read(pandas.Series(distinct, dtype=values.dtype).astype(str).str.strip())
    )
    return results.reindex(codes).set_axis(values.index)


def _numbers(values: Any, role: str, account: Account) -> Any:
    """Chicago's fares have a dollar sign, and some spreadsheets a decimal comma."""

    def read(text: Any) -> Any:
        text = text.str.replace(r"[$€£\s]|,(?=\d{3}[.,])|\.(?=\d{3}[.,])", "", regex=True)
        if role == "fare" and (unclear := text[text.str.fullmatch(r"[1-9]\d{0,2},\d{3}")]).size:
            raise ValueError(
                f"{account.name}: the fare {unclear.iloc[0]!r} may have a thousands separator or a "
                "decimal comma. Pass a data frame, as from pandas.read_csv(path, thousands=',')"
            )
        return pandas.to_numeric(
            text.str.replace(",", ".").str.replace("\u2212", "-"), errors="coerce"
        )

    is_read = pandas.api.types.is_numeric_dtype(values)
    numbers = (values if is_read else _each_distinct(values, read)).astype(float)
    return numbers.where(np.isfinite(numbers))


def _times(values: Any, account: Account) -> Any:
    """By the clock on the wall: an offset from UTC is left out."""
    if pandas.api.types.is_datetime64_any_dtype(values):
        return values.dt.tz_localize(None)

    def read(text: Any) -> Any:
        if text.str.fullmatch(r"\d{9,10}(\.\d*)?").mean() > 0.5:
            account.assume("that times are seconds since 1970, on the local clock")
            return pandas.to_datetime(
                pandas.to_numeric(text, errors="coerce"), unit="s", errors="coerce"
            )
        # There are few dates and few times of day, however many trips.
        text = text.where(text.str.contains(r"\d:\d\d"))
        day = text.str.replace(r"[T,\s]*\d{1,2}:.*", "", regex=True)
        clock = text.str.replace(r"^.*?(\d{1,2}:)", r"\1", regex=True)
        clock = clock.str.replace(r"\s*(Z|UTC|[+-]\d\d(:?\d\d)?)$", "", regex=True)
        midnight = pandas.Timestamp("2000-01-01")
        hours = _each_distinct("2000-01-01 " + clock, _parsed) - midnight
        return _each_distinct(day, lambda days: _dates(days, account)) + hours

    return _each_distinct(values, read)


def _parsed(text: Any, is_day_first: bool = False) -> Any:
    return pandas.to_datetime(text, errors="coerce", format="mixed", dayfirst=is_day_first)


def _dates(text: Any, account: Account) -> Any:
    """Those that end in the year are all read one way round."""
    dates, parts = _parsed(text), text.str.extract(r"^(\d\d?)[./-](\d\d?)[./-]").astype(float)
    ends_in_year = parts[0].notna() & dates.notna()
    first, second = (parts[place][ends_in_year] > 12 for place in (0, 1))
    if first.any() and second.any():
        one, other = (text[ends_in_year][flags].iloc[0] for flags in (first, second))
        raise ValueError(f"{account.name} has dates both ways round, such as {one} and {other}")
    if first.any():
        return dates.mask(ends_in_year, _parsed(text, is_day_first=True))
    if ends_in_year.any() and not second.any():
        account.assume(f"that dates such as {text[ends_in_year].iloc[0]} are month first")
    return dates
