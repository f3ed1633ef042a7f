"""Reading a schedule from a CSV file, as spreadsheets and people save it."""

import csv
import io
import itertools
import re
from decimal import Decimal
from pathlib import Path

import numpy as np

from vecmarl.envs.rideshare.columns import SCHEDULE_COLUMNS

MAX_BYTES = 256 * 2**20
MAX_ROWS = 5_000_000
_HEADER_WITHIN = 100
_SEPARATORS = ",;\t| "
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

_TRIPS_ADVICE = "Real taxi trips go through vecmarl.envs.rideshare.from_trips"
FRACTION_ADVICE = "is not a whole number: rescale the column, for example fares to cents"


def read_schedule(path: Path) -> tuple[np.ndarray, list[int]]:
    """int64 `[N, 7]`, and each row's number in the file."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(
            f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB. {_TRIPS_ADVICE}"
        )
    # Only ASCII matters here, so a title or a note in another encoding may be garbled.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if text.count("\n") > MAX_ROWS + _HEADER_WITHIN:
        raise ValueError(f"{path} has more than the limit of {MAX_ROWS:,} rows")
    lines = io.StringIO(text)
    header_row, separator, header = _find_header(path, lines)
    places = find_places(f"{path}, row {header_row}", header)
    lines.seek(0)
    body = itertools.islice(lines, header_row, None)
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=False)
    values: list[int] = []
    numbers: list[int] = []
    try:
        for cells in reader:
            if not "".join(cells).strip() or _is_comment(cells) or _repeats(cells, header):
                continue
            number = header_row + reader.line_num
            where = f"{path}, row {number}"
            if "".join(cells[len(header) :]).strip():
                raise ValueError(
                    f"{where}, column {len(header) + 1}: the header has no such column. "
                    f"Is there a {separator!r} inside a value?"
                )
            if any(
                sum(map(str.isdigit, cell.partition("\n")[2].split(separator))) > 3
                for cell in cells
                if "\n" in cell
            ):
                raise ValueError(f"{where}: a quote that opens above this row swallows other rows")
            cells += [""] * (len(header) - len(cells))
            values += [-1 if i is None else _whole(cells[i], where, name) for name, i in places]
            numbers.append(number)
    except csv.Error as error:
        raise ValueError(f"{path}, row {header_row + reader.line_num}: {error}") from None
    return np.array(values, np.int64).reshape(-1, len(SCHEDULE_COLUMNS)), numbers


def column_name(cell: str) -> str:
    name = re.sub(r"[\s_-]+", "_", cell.strip(" \t\xa0\ufeff#\"'").lower())
    return {"desty": "dest_y", "destx": "dest_x"}.get(name, name)


def _is_comment(cells: list[str]) -> bool:
    """A row of numbers is never one: its first cell may be a spreadsheet's #N/A."""
    return cells[0].startswith("#") and sum(bool(_NUMBER.fullmatch(c.strip())) for c in cells) < 3


def _repeats(cells: list[str], header: list[str]) -> bool:
    """Joined files repeat their header."""
    return not cells[0].isdigit() and [column_name(cell) for cell in cells] == header


def _find_header(path: Path, lines: io.StringIO) -> tuple[int, str, list[str]]:
    """The row, separator and names of the line that names the most columns."""
    best: tuple[int, str, list[str]] = (0, ",", [])
    most = (False, 1, False)
    for row, line in enumerate(itertools.islice(lines, _HEADER_WITHIN), 1):
        line = line[:65536].replace("\0", "\ufffd")
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [column_name(cell) for cell in cells]
            known = set(names) & set(SCHEDULE_COLUMNS)
            # A title in prose may name the columns too, so spaces only count among bare names.
            bare = known == set(names) - {""}
            score = (separator != " " or bare, len(known), bare)
            if len(known) > 1 and score > most:
                best, most = (row, separator, names), score
    if not best[2]:
        raise ValueError(
            f"{path} has no header of a schedule in its first {_HEADER_WITHIN} rows: expected a "
            f"CSV file in UTF-8 with the columns {', '.join(SCHEDULE_COLUMNS)} (env may be left "
            f"out). {_TRIPS_ADVICE}"
        )
    return best


def find_places(where: str, header: list[str]) -> list[tuple[str, int | None]]:
    for name in SCHEDULE_COLUMNS:
        if header.count(name) > 1:
            raise ValueError(f"{where}: the column {name!r} appears twice")
        # Passing over "env_id" would silently send each passenger to every environment.
        needed = name != "env" or any(other.startswith("env") for other in header)
        if needed and name not in header:
            raise ValueError(
                f"{where}: the column {name!r} is missing among {', '.join(header)}. "
                f"{_TRIPS_ADVICE}"
            )
    return [(name, header.index(name) if name in header else None) for name in SCHEDULE_COLUMNS]


def _whole(cell: str, where: str, column: str) -> int:
    if cell.isdecimal() and len(cell) < 18:
        return int(cell)
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(text):
        fault = "is not a plain number" if text else "is empty"
    elif _MAYBE_THOUSANDS.fullmatch(text):
        fault = (
            "may have a thousands separator or a fraction: write a plain whole number "
            "(rescale fractions, for example fares to cents)"
        )
    elif abs(value := Decimal(text.replace(",", "."))) >= 2**62:
        fault = "is too large"
    elif value != int(value):
        fault = FRACTION_ADVICE
    else:
        return int(value)
    raise ValueError(f"{where}, column {column!r}: {cell[:40]!r} {fault}")
