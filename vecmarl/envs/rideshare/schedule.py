"""A user's schedule, in any of its forms, as checked integer rows."""

import os
from operator import length_hint
from typing import Any

import numpy as np
from torch import Tensor

from vecmarl.envs.datafiles import find_column, listed, plain
from vecmarl.envs.rideshare.columns import SCHEDULE_COLUMNS
from vecmarl.envs.rideshare.config import Config

MAX_FARE = 1_000_000_000
MAX_ROWS, MAX_BYTES = 5_000_000, 256 << 20
_NAMES = [plain(name) for name in SCHEDULE_COLUMNS]


def load_schedule(source: Any, name: str, config: Config) -> np.ndarray:
    """int64 `[N, 7]`. `name` is what errors call rows that come from no file."""
    if isinstance(source, (str, os.PathLike)) or hasattr(source, "columns"):
        name = name if hasattr(source, "columns") else os.fspath(source)
        rows, numbers = _read(source, name)
    else:
        rows, numbers = _as_rows(source, name), range(len(source))

    def refuse(faults: np.ndarray, title: str, fault: str) -> None:
        for row in np.flatnonzero(faults)[:1]:
            raise ValueError(f"{name}, row {numbers[row]}, column {title!r} {fault}")

    for title, values in zip(SCHEDULE_COLUMNS, rows.T):
        refuse(np.isnan(values), title, "is empty or not a plain number")
        refuse(np.abs(values.astype(np.float64)) >= 2**62, title, "is too large")
        refuse(values % 1 != 0, title, "is not a whole number: rescale it, as fares to cents")
        if title.endswith(("y", "x")):
            side = config.grid_height if title.endswith("y") else config.grid_width
            refuse((values < 0) | (values >= side), title, f"is outside the grid, 0..{side - 1}")
        elif title == "fare":
            refuse(np.abs(values) > MAX_FARE, title, f"is beyond the limit of {MAX_FARE:,}")
    return rows.astype(np.int64)


def _as_rows(source: Any, name: str) -> np.ndarray:
    expected = f"{name} must be a CSV path or rows of [{', '.join(SCHEDULE_COLUMNS)}]"
    if length_hint(source) > MAX_ROWS:
        raise ValueError(f"{name} has more than the limit of {MAX_ROWS:,} rows")
    for number, row in enumerate(source if isinstance(source, (list, tuple)) else ()):
        if length_hint(row) != len(_NAMES):
            raise ValueError(f"{expected}, but row {number} is {row!r:.80}")
    rows = np.asarray(source.detach().cpu() if isinstance(source, Tensor) else source)
    if rows.dtype.kind not in "iuf" or rows.ndim == 0:
        raise TypeError(f"{expected} as numbers, got {source!r:.80}")
    if len(rows) and rows.shape[1:] != (len(_NAMES),):
        raise ValueError(f"{expected}, got shape {rows.shape}")
    return rows.reshape(-1, len(_NAMES))


def _read(source: Any, name: str) -> tuple[np.ndarray, Any]:
    """With the numbers of its rows. A frame's seven columns may have other names, in order."""
    from vecmarl.envs.rideshare.tables import read_numbers, read_table  # pandas is slow to import

    def choose(header: list[Any]) -> dict[str, Any]:
        names = [plain(label) for label in header]
        # Passing over "env_id" would silently send each passenger to every environment.
        titles = [t for t in SCHEDULE_COLUMNS if t != "env" or any(n[:3] == t for n in names)]
        for title in titles:
            if (count := names.count(plain(title))) != 1:
                raise ValueError(
                    f"{name}: the column {title!r} {'appears twice' if count else 'is missing'} "
                    f"among {listed(header)}. Real trips go through rideshare.from_trips"
                )
        return {title: find_column(header, title) for title in titles}

    source = source.to_pandas() if hasattr(source, "to_pandas") else source
    own = [plain(label) for label in getattr(source, "columns", ())]
    if len(own) == len(_NAMES) and all(a == b or a not in _NAMES for a, b in zip(own, _NAMES)):
        source = source.set_axis(SCHEDULE_COLUMNS, axis=1)
    table = read_table(source, name, _NAMES, choose, MAX_ROWS, MAX_BYTES)
    table = table.reindex(columns=SCHEDULE_COLUMNS, fill_value=-1)
    return np.column_stack([read_numbers(table[title], name) for title in table]), table.index
