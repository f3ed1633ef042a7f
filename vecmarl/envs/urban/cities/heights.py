"""The heights of a map's buildings, from columns and tags as people fill them in."""

import math
import re
from typing import Any

import numpy as np

from vecmarl.core.errors import check_choice
from vecmarl.envs.datafiles import Account, find_column, listed, plain
from vecmarl.envs.urban.checks import check_positive

_FOOT = 0.3048
_TALLEST = 1000.0  # metres. Above it, a height is a mistake
_LEVELS = ("building:levels", "building_l", "levels")  # a shapefile's names have ten letters
_IN_FEET = re.compile(r".*(ft|feet)|heightroof?")  # the last is New York's
_LIKE_A_HEIGHT = re.compile(r"height|hgt|hauteur|h(oe|ö)he|altura|hoogte|stories|floors")
_LENGTH = re.compile(
    r"[~≈]?\s*(?P<number>\d*[.,]?\d+)\s*"
    r"(?:(?P<metres>m|м|meters?|metres?)|(?P<feet>ft|feet|['\u2032])\s*(?:(?P<inches>\d+)\s*(?:in|[\"\u2033]))?)?\.?"
)


class Heights:
    """The arguments of `City.from_footprints` that are about heights."""

    def __init__(self, column: Any, unit: Any, level_height: Any, default: Any) -> None:
        self._column = column
        self._unit = unit if unit is None else check_choice("height_unit", unit, ("m", "ft"))
        self._level_height = check_positive("level_height", level_height, _TALLEST)
        self._default = check_positive("default_height", default, _TALLEST)

    def of(self, table: Any, crs: Any, account: Account) -> np.ndarray:
        """In metres, from the first source that has a usable one. `crs` is the map's own."""
        sources = [("height", tag(table, "height"), 1.0)]
        if self._column is not None:
            if (named := tag(table, self._column)) is None:
                raise ValueError(
                    f"{account.name} has no column {self._column!r} among {listed(table.columns)}"
                )
            sources = [(self._column, named, 1.0), *sources[plain(self._column) == "height" :]]
        if sources[0][1] is not None:
            sources[0] = (
                *sources[0][:2],
                self._metres_in_a_unit(sources[0][0], table, crs, account),
            )
        sources.append((_LEVELS[0], tag(table, *_LEVELS), self._level_height))
        heights = np.full(len(table), np.nan)
        for name, values, unit in sources:
            if values is not None:
                found, wanted = _lengths(values, unit), np.isnan(heights)
                is_usable = (found > 0) & (found <= _TALLEST)
                if len(
                    bad := values[wanted & ~is_usable]
                    .dropna()
                    .astype(str)
                    .replace("", None)
                    .dropna()
                ):
                    account.assume(
                        f"that {len(bad):,} of {name!r} are mistakes, such as {bad.iloc[0][:20]!r}"
                    )
                heights[wanted & is_usable] = found[wanted & is_usable]
                if name == _LEVELS[0] and (count := (wanted & is_usable).sum()):
                    account.assume(f"{unit:g} m a level for {count:,} with levels and no height")
        if count := np.isnan(heights).sum():
            likely = [repr(name) for name in table.columns if _LIKE_A_HEIGHT.search(plain(name))]
            hint = f" (height= names a column, such as {listed(likely)})" if likely else ""
            account.assume(
                f"{self._default:g} m for {count:,} with no height"
                + hint * int(count == len(table))
            )
        return np.nan_to_num(heights, nan=self._default)

    def _metres_in_a_unit(self, name: str, table: Any, crs: Any, account: Account) -> float:
        """OpenStreetMap's are metres, however the map was projected."""
        unit, is_register = self._unit, tag(table, "building") is None
        if unit is None:
            is_map_in_feet = is_register and math.isclose(
                crs.axis_info[0].unit_conversion_factor, _FOOT, rel_tol=1e-3
            )
            unit = "ft" if is_map_in_feet or _IN_FEET.fullmatch(plain(name)) else "m"
            if unit == "ft" or plain(name) != "height":
                account.assume(f"height_unit={unit!r} for {name!r}")
        return _FOOT if unit == "ft" else 1.0


def tag(table: Any, *names: str) -> Any:
    """A column, or else a tag among those that GDAL and Overpass keep in one; or `None`."""
    if (column := find_column(table.columns, *names)) is not None:
        return table[column]
    if (column := find_column(table.columns, "other_tags", "tags")) is None:
        return None
    pattern = rf"""["']{re.escape(names[0])}["']\s*(?:=>|:)\s*(?:"((?:\\.|[^"\\])*)"|'([^']*)')"""
    quoted = table[column].astype(str).str.extract(pattern)
    values = quoted[0].fillna(quoted[1]).str.replace("\\", "")
    return values if values.notna().any() else None


def _lengths(values: Any, unit: float) -> np.ndarray:
    """Of several values, as in "3;5", the greatest. NaN where there is none."""

    def read(text: str) -> float:
        parts = [_LENGTH.fullmatch(part.strip()) for part in re.split(r";|(?<=\d)-", text.lower())]
        return max(map(metres, parts)) if all(parts) else math.nan

    def metres(found: Any) -> float:
        number = float(found["number"].replace(",", ".")) + int(found["inches"] or 0) / 12
        return number * (_FOOT if found["feet"] else 1.0 if found["metres"] else unit)

    codes, distinct = values.astype(str).factorize()
    return np.array([*map(read, distinct), math.nan])[codes]
