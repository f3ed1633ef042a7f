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
_IN_METRES = re.compile(r".*([\W_]m\W?|met(er|re)s?\W?)", re.IGNORECASE)
_TAG_VALUE = r"""(?:"((?:\\.|[^"\\])*)"|'([^']*)'|([\d.]+))"""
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
        first = "height" if self._column is None else self._column
        heights, values = np.full(len(table), np.nan), tag(table, first)
        if values is not None:
            _fill(
                heights, first, values, self._metres_in_a_unit(first, table, crs, account), account
            )
        elif self._column is not None:
            raise ValueError(
                f"{account.name} has no column {first!r} among {listed(table.columns)}"
            )
        if plain(first) != "height":
            _fill(heights, "height", tag(table, "height"), 1.0, account)
        if count := _fill(heights, _LEVELS[0], tag(table, *_LEVELS), self._level_height, account):
            account.assume(
                f"{self._level_height:g} m a level for {count:,} with levels and no height"
            )
        if count := np.isnan(heights).sum():
            likely = [repr(name) for name in table.columns if _LIKE_A_HEIGHT.search(plain(name))]
            needs_hint = likely and values is None and count == len(table)
            hint = f" (height= names a column, such as {listed(likely)})" if needs_hint else ""
            account.assume(f"{self._default:g} m for {count:,} with no height{hint}")
        return np.nan_to_num(heights, nan=self._default)

    def _metres_in_a_unit(self, name: str, table: Any, crs: Any, account: Account) -> float:
        """OpenStreetMap's are metres, however the map was projected."""
        if (unit := self._unit) is None:
            is_map_in_feet = abs(crs.axis_info[0].unit_conversion_factor - _FOOT) < 1e-3
            says_metres = _IN_METRES.fullmatch(name) or (
                plain(name) == "height" and _is_tagged(table)
            )
            is_feet = _IN_FEET.fullmatch(plain(name)) or (is_map_in_feet and not says_metres)
            unit = "ft" if is_feet else "m"
            if is_map_in_feet or plain(name) != "height":
                account.assume(f"height_unit={unit!r} for {name!r}")
        return _FOOT if unit == "ft" else 1.0


def tag(table: Any, *names: str) -> Any:
    """A column, filled up from the tags that GDAL and Overpass keep in one; or `None`."""
    own, packed = (find_column(table.columns, *each) for each in (names, ("other_tags", "tags")))
    values = None if own is None else table[own]
    if packed is None:
        return values
    pattern = rf"""["']{re.escape(names[0])}["']\s*(?:=>|:)\s*{_TAG_VALUE}"""
    found = table[packed].astype(str).str.extract(pattern).bfill(axis=1)[0].str.replace("\\", "")
    if values is not None:
        return values.astype(object).fillna(found)
    return found if found.notna().any() or names[0] == "building" else None


def _is_tagged(table: Any) -> bool:
    """In OpenStreetMap's manner. A register may have a column of that name for something else."""
    kinds = tag(table, "building")
    return kinds is not None and bool(kinds.astype(str).str.fullmatch("[a-z_]+").any())


def _fill(heights: np.ndarray, name: str, values: Any, unit: float, account: Account) -> int:
    """Gives those that lack a height a usable one of `values`, and counts them."""
    if values is None:
        return 0
    found, wanted = _lengths(values, unit), np.isnan(heights)
    taken = wanted & (found > 0) & (found <= _TALLEST)
    if bad := [text for text in values[wanted & ~taken].dropna().astype(str) if text]:
        account.assume(f"that {len(bad):,} of {name!r} are mistakes, such as {bad[0][:20]!r}")
    heights[taken] = found[taken]
    return int(taken.sum())


def _lengths(values: Any, unit: float) -> np.ndarray:
    """Of several values, as in "3;5", the greatest. NaN where there is none."""

    def read(text: str) -> float:
        if text.startswith("["):  # a list, as OSMnx makes of merged ways
            text = re.sub(r"""[\[\]'"]""", "", text).replace(", ", ";")
        text = re.sub(r"^([1-3]),(?=\d{3}\b)", r"\1", text.lower())  # thousands of feet
        parts = [_LENGTH.fullmatch(part.strip()) for part in re.split(r";|(?<=\d)-", text)]
        return max(map(metres, parts)) if all(parts) else math.nan

    def metres(found: Any) -> float:
        number = float(found["number"].replace(",", ".")) + int(found["inches"] or 0) / 12
        return number * (_FOOT if found["feet"] else 1.0 if found["metres"] else unit)

    codes, distinct = values.astype(str).factorize()
    return np.array([*map(read, distinct), math.nan])[codes]
