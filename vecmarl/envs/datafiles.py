"""What the readers of maps and tables share."""

import logging
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vecmarl.core.errors import check_number

_log = logging.getLogger("vecmarl")


class Account:
    """What became of the rows of a source, for one line of the log."""

    def __init__(self, source: object, argument: str) -> None:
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
        level = logging.WARNING if told else logging.INFO
        _log.log(level, "%s: %s", self.name, ". ".join([outcome, *told]))


def plain(name: object) -> str:
    """A column's name, without what files differ in: case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name)).lower()


def find_column(columns: Iterable[Any], *names: str) -> Any:
    """The one that has the first of these names that any has, or `None`."""
    columns = list(columns)
    by_name = {plain(column): column for column in reversed(columns)}
    found = (name if name in columns else by_name.get(plain(name)) for name in names)
    return next((column for column in found if column is not None), None)


def listed(columns: Iterable[object]) -> str:
    return f"{', '.join(map(str, columns))!s:.600}"


def flat_table(table: Any) -> Any:
    """With a named index as columns, and of several columns of one name the first."""
    table = table.loc[:, ~table.columns.duplicated()]
    named = [name for name in table.index.names if name is not None and name not in table.columns]
    return (table.reset_index(named) if named else table).reset_index(drop=True)


def as_text(values: Any) -> Any:
    """With "" for what is missing, which pandas 2 and 3 each spell in their own way."""
    return values.astype("string").fillna("").astype(str).str.strip()


def local_path(source: object, most_bytes: int) -> Path:
    """Never an address, which the libraries would download."""
    if not isinstance(source, (str, os.PathLike)):
        raise TypeError(f"expected a path or a GeoDataFrame or data frame, got {source!r:.80}")
    path = Path(source).expanduser().absolute()
    if sum(file.stat().st_size for file in (path, *path.rglob("*"))) > most_bytes:
        raise ValueError(f"{source} is larger than the limit of {most_bytes >> 20:,} MiB")
    return path


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".geoparquet", ".pq") or any(path.rglob("*.parquet"))


def files_in(path: Path, *suffixes: str) -> Sequence[Path | zipfile.Path]:
    """A zip's files, or else the path. GDAL and pandas both balk at the copies that a Mac adds."""
    if path.suffix.lower() != ".zip":
        return [path]
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    return [zipfile.Path(path, name) for name in names if name.lower().endswith(suffixes)] or [path]


def lines_of(file: Path | zipfile.Path) -> Iterator[str]:
    """Only ASCII matters to the readers, so a note in another encoding may be garbled."""
    from pandas.io.common import get_handle

    source = file if isinstance(file, Path) else file.open("rb")
    with get_handle(
        source, "r", encoding="utf-8-sig", compression="infer", errors="replace"
    ) as opened:
        yield from iter(opened.handle.readline, "")


def check_place(name: str, longitude: object, latitude: object) -> tuple[float, float]:
    return (
        check_number(f"the longitude of {name}", longitude, -180, 180),
        check_number(f"the latitude of {name}", latitude, -90, 90),
    )
