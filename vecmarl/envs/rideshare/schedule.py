"""A user's schedule, in any of its forms, as checked integer rows."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from vecmarl.envs.rideshare.columns import SCHEDULE_COLUMNS
from vecmarl.envs.rideshare.config import Config
from vecmarl.envs.rideshare.schedule_file import (
    FRACTION_ADVICE,
    MAX_ROWS,
    column_name,
    find_places,
    read_schedule,
)

MAX_FARE = 1_000_000_000


def load_schedule(source: Any, name: str, config: Config) -> np.ndarray:
    """int64 `[N, 7]`. `name` is what errors call rows that come from no file."""
    numbers = None
    if isinstance(source, (str, os.PathLike)):
        name = str(source)
        rows, numbers = read_schedule(Path(source).expanduser())
    else:
        rows = _as_rows(source, name)

    def refuse(faults: np.ndarray, column: int, fault: str) -> None:
        if faults.any():
            row = int(faults.argmax())
            raise ValueError(
                f"{name}, row {row if numbers is None else numbers[row]}, "
                f"column {SCHEDULE_COLUMNS[column]!r}: {rows[row, column]} {fault}"
            )

    for column, (title, values) in enumerate(zip(SCHEDULE_COLUMNS, rows.T)):
        refuse(~(np.abs(values.astype(np.float64)) < 2**62), column, "is not a usable number")
        refuse(values != np.floor(values), column, FRACTION_ADVICE)
        if title.endswith(("y", "x")):
            side = config.grid_height if title.endswith("y") else config.grid_width
            refuse((values < 0) | (values >= side), column, f"is outside the grid, 0..{side - 1}")
        elif title == "fare":
            refuse(np.abs(values) > MAX_FARE, column, f"is beyond the limit of {MAX_FARE:,}")
    return rows.astype(np.int64)


def _as_rows(source: Any, name: str) -> np.ndarray:
    expected = f"{name} must be a CSV path or rows of [{', '.join(SCHEDULE_COLUMNS)}]"
    width = len(SCHEDULE_COLUMNS)
    if isinstance(source, Tensor):
        source = source.detach().cpu()
    if not hasattr(source, "__len__"):
        raise TypeError(f"{expected}, got {source!r:.80}")
    if len(source) > MAX_ROWS:
        raise ValueError(f"{name} has more than the limit of {MAX_ROWS:,} rows")
    if len(source) == 0:
        return np.zeros((0, width), np.int64)
    if isinstance(source, (list, tuple)):
        for number, row in enumerate(source):
            if not hasattr(row, "__len__") or len(row) != width:
                raise ValueError(f"{expected}, but row {number} is {row!r:.80}")
    rows = _from_frame(source, name) if hasattr(source, "columns") else np.asarray(source)
    if rows.dtype.kind not in "iuf":
        raise TypeError(f"{expected} as numbers, got {rows.dtype}")
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(f"{expected}, got shape {rows.shape}")
    return rows


def _from_frame(frame: Any, name: str) -> np.ndarray:
    """By its names, as a file is read. Seven columns of other names are taken in their order."""
    labels = list(frame.columns)
    header = [column_name(str(label)) for label in labels]
    unknown = [place for place, name in enumerate(header) if name not in SCHEDULE_COLUMNS]
    # One other column is a note, unless it stands in for a needed one, or in env's place.
    has_note = len(unknown) == 1 and unknown != [1] and "env" not in header
    if len(labels) == len(SCHEDULE_COLUMNS) and unknown and not has_note:
        return np.asarray(frame)
    places = [place for _, place in find_places(name, header)]
    everyone = np.full(len(frame), -1)
    return np.column_stack([everyone if i is None else frame[labels[i]] for i in places])
