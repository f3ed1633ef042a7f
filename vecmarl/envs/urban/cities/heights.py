"""The heights of a map's buildings, from columns and tags as people fill them in."""

import math
import re
from typing import Any

from pandas import DataFrame, Series

from vecmarl.core.errors import check_choice
from vecmarl.envs.datafiles import Account, as_text, find_column, listed, plain
from vecmarl.envs.urban.checks import check_positive

_FOOT = 0.3048
_TALLEST = 1000.0  # metres. Above it, a height is a mistake
_SLENDEREST = 10  # height over width. Single towers pass it, but no town does
_LEVELS = ("building:levels", "building_l", "levels", "num_floors")  # a shapefile cuts names short
_IN_FEET = re.compile(r".*(ft|feet)|heightroof?")  # the last is New York's
_IN_METRES = re.compile(r".*([\W_]m\W?|met(er|re)s?\W?)", re.IGNORECASE)
_TAG_VALUE = r"""("(?:\\.|[^"\\])*"|'[^']*'|-?[\d.]+)"""
_LIKE_LEVELS = re.compile("stor(ie|ey)s|floors|levels")
_LIKE_A_HEIGHT = re.compile(f"height|hgt|hauteur|h(oe|ö)he|altura|hoogte|{_LIKE_LEVELS.pattern}")
_LENGTH = re.compile(
    r"[~≈]?\s*(?P<number>\d*[.,]?\d+)\s*"
    r"(?:(?P<metres>m|м|meters?|metres?)|(?P<feet>ft|feet|['\u2032])\s*(?:(?P<inches>\d+)\s*(?:in|[\"\u2033]))?)?\.?"
)


class Heights:
    """The arguments of `City.from_footprints` that are about heights."""

    def __init__(
        self, column: str | None, levels: str | None, unit: str | None, level: float, default: float
    ) -> None:
        if _LIKE_LEVELS.search(plain(column)):
            raise ValueError(f"{column!r} counts floors, not metres: give it as levels={column!r}")
        self._column, self._levels = column, levels
        self._unit = unit if unit is None else check_choice("height_unit", unit, ("m", "ft"))
        self._level = check_positive("level_height", level, _TALLEST)
        self.default = check_positive("default_height", default, _TALLEST)

    def of(self, table: DataFrame, crs: Any, account: Account) -> Any:
        """In metres, or NaN. `crs` is the map's own."""
        for name in filter(None, (self._column, self._levels)):
            if find_column(table, name) is None and tag(table, name).eq("").all():
                raise ValueError(f"{account.name} has no column {name!r} among {listed(table)}")
        name = self._column or "height"
        unit = self._unit or _unit_of(name, table, crs, account)
        heights = _lengths(table, name, _FOOT if unit == "ft" else 1, account)
        slenderness = (heights / table.area**0.5).dropna()
        if self._unit is None and len(slenderness) > 2 and slenderness.median() > _SLENDEREST:
            raise ValueError(
                f"{account.name}: {name!r} makes thin towers of {heights.median():.0f} m. If it is "
                "above sea level, name another column as height=. If not, give its height_unit="
            )
        if plain(name) != "height":
            heights = heights.fillna(_lengths(table, "height", 1, account))
        if count := (by_levels := self._by_levels(table, account))[heights.isna()].count():
            account.assume(f"{self._level:g} m a level for {count:,} with levels and no height")
        heights = heights.fillna(by_levels)
        likely = [each for each in table if _LIKE_A_HEIGHT.search(plain(each))]
        if likely and heights.isna().all() and not (find_column(table, name) or is_osm(table)):
            raise ValueError(f"{account.name}: name one of {listed(likely)} as height= or levels=")
        return heights

    def _by_levels(self, table: DataFrame, account: Account) -> Series:
        """OpenStreetMap's count leaves out the roof, so it may be 0."""
        name = self._levels or find_column(table, *_LEVELS) or _LEVELS[0]
        walls = _lengths(table, name, self._level, account, plain(name).startswith("building"))
        attic = _lengths(table, "roof:levels", self._level, account, may_be_zero=True).fillna(0)
        return walls + _lengths(table, "roof:height", 1, account, may_be_zero=True).fillna(attic)


def tag(table: DataFrame, name: str) -> Series:
    """A column as text, filled up from the tags that some exports keep in one. "" is none."""
    own, packed = find_column(table, name), find_column(table, "other_tags", "tags", "properties")
    text = as_text(table.reindex(columns=[own])[own])
    if packed is None:
        return text
    key = rf"""(?:["']{re.escape(name)}["']\s*(?:=>|:)|\('{re.escape(name)}',)\s*"""
    found = as_text(table[packed]).str.extract(key + _TAG_VALUE)[0]
    return text.where(text != "", as_text(found).str.replace(r"""^["']|\\|["']$""", "", regex=True))


def is_osm(table: DataFrame) -> bool:
    """OpenStreetMap's tags are in lower case. A register may have a `Building` for names."""
    value = "[a-z_]+" if find_column(table, "building") in ("building", None) else "(?i)yes"
    return "other_tags" in table or bool(tag(table, "building").str.fullmatch(value).any())


def _unit_of(name: str, table: DataFrame, crs: Any, account: Account) -> str:
    """OpenStreetMap's and Overture's are metres, however the map was projected."""
    is_map_in_feet = abs(crs.axis_info[0].unit_conversion_factor - _FOOT) < 1e-3
    is_standard = plain(name) == "height" and ("has_parts" in table or is_osm(table))
    says_metres = is_standard or _IN_METRES.fullmatch(name)
    unit = "ft" if _IN_FEET.fullmatch(plain(name)) or (is_map_in_feet and not says_metres) else "m"
    if is_map_in_feet or plain(name) != "height":
        account.assume(f"height_unit={unit!r} for {name!r}")
    return unit


def _lengths(
    table: DataFrame, name: str, unit: float, account: Account, may_be_zero: bool = False
) -> Any:
    """Of several values, as in "3;5", the greatest. NaN where there is no usable one."""

    def read(text: str) -> float:
        if text.startswith("["):  # a list, as OSMnx makes of merged ways
            text = re.sub(r"""[\[\]'"]""", "", text).replace(", ", ";")
        text = re.sub(r"^([1-3]),(?=\d{3}\b)", r"\1", text.lower())  # thousands of feet
        parts = [_LENGTH.fullmatch(part.strip()) for part in re.split(r";|(?<=\d)-", text)]
        return max(map(metres, parts)) if all(parts) else math.nan

    def metres(found: Any) -> float:
        number = float(found["number"].replace(",", ".")) + int(found["inches"] or 0) / 12
        return number * (_FOOT if found["feet"] else 1.0 if found["metres"] else unit)

    text = tag(table, name)
    found = text.map({each: read(each) for each in text.unique()})
    usable = found.between(0 if may_be_zero else 0.01, _TALLEST)
    if len(bad := text[~usable & ~text.isin(["", "-1", "-1.0"])]):  # Microsoft's -1 says "unknown"
        account.assume(f"that {len(bad):,} of {name!r} are mistakes, such as {bad.iloc[0][:20]!r}")
    return found.where(usable)
