"""Tables and their numbers, as publishers, spreadsheets and people save them."""

import csv
import re
import zipfile
from collections.abc import Callable, Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from pandas import DataFrame, Series

from vecmarl.core.errors import import_extra
from vecmarl.envs import datafiles
from vecmarl.envs.datafiles import as_text, files_in, is_parquet, lines_of, plain

_HEADER_WITHIN = 100
_SEPARATORS = ",;\t| "
_WITH_A_POINT = r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?"


def read_table(
    source: Any, name: str, known: Iterable[str], choose: Callable, most_rows: int, most_bytes: int
) -> DataFrame:
    """A column for each role to which `choose(header)` maps a name. `known` names mark a header."""

    def check_count(count: int) -> None:
        if count > most_rows:
            raise ValueError(f"{name} has more than the limit of {most_rows:,} rows")

    if isinstance(source, DataFrame):
        check_count(len(source))
        chosen = choose(list(table := datafiles.flat_table(source)))
    elif is_parquet(path := datafiles.local_path(source, most_bytes)):
        parquet = import_extra("pyarrow.dataset", "geo").dataset(path, partitioning="hive")
        check_count(parquet.count_rows())
        chosen = choose(parquet.schema.names)
        table = parquet.to_table(list(set(chosen.values()))).to_pandas(ignore_metadata=True)
    else:
        try:
            files = files_in(path, ".csv")
            lines = islice(chain(*map(lines_of, files)), _HEADER_WITHIN + most_rows + 1)
            check_count(sum(1 for _ in lines) - _HEADER_WITHIN)
            return pandas.concat(_read_csv(file, name, known, choose) for file in files)
        except (csv.Error, zipfile.BadZipFile, EOFError, OSError) as error:
            raise ValueError(f"{name} cannot be read as CSV: {error}") from error
    return table[list(chosen.values())].set_axis(list(chosen), axis=1)


def _read_csv(
    file: Path | zipfile.Path, name: str, known: Iterable[str], choose: Callable
) -> DataFrame:
    """Text, whose index is each row's number in the file."""
    separator, top, header = _find_header([*islice(lines_of(file), _HEADER_WITHIN)], known)
    chosen = choose(header)
    places, numbers, values = [header.index(label) for label in chosen.values()], [], []
    for number, cells in islice(_rows(lines_of(file), separator), top, None):
        if not (line := "".join(cells).strip()) or cells == header or _is_comment(cells):
            continue
        if "".join(cells[len(header) :]).strip():
            raise ValueError(f"{name}, row {number} has too many cells: is {separator!r} in one?")
        if line.partition("\n")[2].count(separator) >= len(header) - 1:
            raise ValueError(f"{name}, row {number}: an open quote swallows the rows below")
        values += [cells[place] if place < len(cells) else "" for place in places]
        numbers.append(number)
    return DataFrame(np.array(values, object).reshape(-1, len(places)), numbers, [*chosen])


def _find_header(lines: list[str], known: Iterable[str]) -> tuple[str, int, list[str]]:
    """The separator, number and cells of the first row that has the most known names."""
    if not lines or "\0" in lines[0]:
        raise csv.Error("it has no header in UTF-8")
    wanted = set(map(plain, known))

    def merit(reading: tuple[str, int, list[str]]) -> tuple[int, bool, int]:
        names = {plain(cell) for cell in reading[2] if re.search("[a-zA-Z]", cell)}
        return len(names & wanted), reading[0] != " ", len(names)  # a title may name them too

    return max(((sep, *row) for sep in _SEPARATORS for row in _rows(lines, sep)), key=merit)


def _rows(lines: Iterable[str], separator: str) -> Iterable[tuple[int, list[str]]]:
    unmarked = (line.lstrip("\ufeff") for line in lines)  # joined files each bring a mark
    return enumerate(csv.reader(unmarked, delimiter=separator, skipinitialspace=True), 1)


def _is_comment(cells: list[str]) -> bool:
    """A row of numbers is never one: its first cell may be a spreadsheet's #N/A."""
    return cells[0][:1] == "#" and sum(bool(re.fullmatch(r"[-\d. ]+", c)) for c in cells) < 3


def read_numbers(values: Series, where: str, decimal: str | None = None) -> Series:
    """NaN for what is none. Without `decimal`, the rest of the column tells what 1,200 is."""
    if pandas.api.types.is_numeric_dtype(values):
        return values.astype(float)
    codes, distinct = as_text(values).factorize()
    text = Series(distinct, dtype=object).str.replace("\N{MINUS SIGN}", "-")
    text = text.str.replace(r"^\$(\d+),(\d{3})$", r"\1\2", regex=True)
    text = text.str.replace(r"[$€£]\s*|\s+(?=\d{3}|[$€£])", "", regex=True)
    swapped = text.str.translate(str.maketrans(".,", ",."))
    point, comma = _with_a_point(text), _with_a_point(swapped)
    if decimal is None and point.count() != comma.count():
        decimal = "." if point.count() > comma.count() else ","
    if decimal is None and (unclear := (point - comma).abs().gt(0).to_numpy()[codes]).any():
        row = unclear.argmax()
        raise ValueError(
            f"{where}, row {values.index[row]}, column {values.name!r}: {values.iloc[row]!r} may "
            "have a thousands separator. Write it plainly, or give from_trips decimal='.' or ','"
        )
    numbers = comma.fillna(point) if decimal == "," else point.fillna(comma)
    return Series(numbers.to_numpy()[codes], values.index)


def _with_a_point(text: Series) -> Series:
    digits = text.where(text.str.fullmatch(_WITH_A_POINT), "").str.replace(",", "")
    return pandas.to_numeric(digits, errors="coerce").astype(float)
