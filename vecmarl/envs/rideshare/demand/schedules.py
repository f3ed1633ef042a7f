"""A user's schedules, in any of their forms, as one checked table that all rows share."""

import os
from operator import length_hint
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.envs.datafiles import find_column, listed, plain
from vecmarl.envs.rideshare.columns import LISTS, NEVER, SCHEDULE_COLUMNS, TRIP_SIZE
from vecmarl.toolkit import check_integer

MAX_FARE, MAX_SCHEDULES = 1_000_000_000, 100_000
MAX_ROWS, MAX_BYTES = 5_000_000, 256 << 20
_NAMES = [plain(name) for name in SCHEDULE_COLUMNS]


class Schedules:
    """All trips, sorted by schedule, env, time and position. `sources` may be none.

    Attributes:
        lists: for each trip, the list that it is in. ranks: its place among all, by time.
        most: the passengers of the longest episode.
    """

    def __init__(self, sources: dict[str, Any], grid: tuple[int, int], max_steps: int) -> None:
        self.count = check_integer("the number of schedules", len(sources), 0, MAX_SCHEDULES)
        loaded = [_load(source, name, grid) for name, source in sources.items()]
        rows = np.concatenate([np.zeros((0, len(_NAMES)), np.int64), *loaded])
        time, env = rows[:, 0], rows[:, 1]
        # Rows of environments outside the batch stay: a snapshot may bring one in.
        kept = (time >= 0) & (time <= max_steps) & (env >= -1) & (env < LISTS - 2)
        schedule = np.repeat(np.arange(self.count), [len(part) for part in loaded])
        rows, lists = rows[kept], (schedule * LISTS + np.where(kept, env, 0) + 1)[kept]
        by_time = np.argsort(rows[:, 0], kind="stable")
        ranks = np.argsort(lists[by_time], kind="stable")
        rows, lists = rows[by_time][ranks], lists[by_time][ranks]
        trips = np.column_stack([rows[:, 2:], rows[:, 0]]).astype(np.int32)

        names, sizes = np.unique(lists, return_counts=True)
        shared, own = np.zeros((2, self.count), np.int64)
        shared[names[names % LISTS == 0] // LISTS] = sizes[names % LISTS == 0]
        np.maximum.at(own, names // LISTS, np.where(names % LISTS == 0, 0, sizes))
        self.n_given, self.n_trips = len(kept), len(trips)
        self.most = int(max(shared + own, default=0))
        self.fares = (int(rows[:, 6].min(initial=0)), int(rows[:, 6].max(initial=1)))
        # A last trip that never enters keeps every index valid, even for an empty schedule.
        self.trips = torch.from_numpy(np.vstack([trips, np.full(TRIP_SIZE, NEVER, np.int32)]))
        self.lists = torch.from_numpy(np.append(lists, np.iinfo(np.int64).max))
        self.ranks = torch.from_numpy(np.append(ranks, np.iinfo(np.int64).max))

    def n_firing(self, envs: range) -> int:
        """How many trips enter in one of these environments."""
        env = self.lists[:-1].numpy() % LISTS - 1
        return int(((env == -1) | ((env >= envs.start) & (env < envs.stop))).sum())


def _load(source: Any, name: str, grid: tuple[int, int]) -> np.ndarray:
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
            side = grid[title.endswith("x")]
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
    from vecmarl.envs.rideshare.demand import tables  # pandas is slow to import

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
    table = tables.read_table(source, name, _NAMES, choose, MAX_ROWS, MAX_BYTES)
    table = table.reindex(columns=SCHEDULE_COLUMNS, fill_value=-1)
    columns = [tables.read_numbers(table[title], name) for title in table]
    return np.column_stack(columns), table.index
