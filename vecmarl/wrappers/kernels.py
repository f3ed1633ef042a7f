"""`Flatten`'s scaling as a rule, from each part's `[A, N]` into `row.flat` `[A, D]`."""

from typing import Any

import numpy as np

from vecmarl.core.kernels.kernel import Rule
from vecmarl.core.kernels.lanes import WIDTH, load, prefetch_range, store, upcoming, where
from vecmarl.core.kernels.linker import written

_AHEAD = 64  # values of a part that are prefetched: the processor guesses a longer run


def rule(parts: list[int]) -> Rule:
    """For each number, it reads `row.part_N`, `config.scales_N` and `config.layout[N]`."""
    lines = [f"_fetch(later.part_{n}, config.layout[{n}], later.flat)" for n in parts]
    lines += [
        f"_scale(row.part_{n}, config.scales_{n}, config.layout[{n}], row.flat)" for n in parts
    ]
    return written((_fetch, _scale, upcoming), "later = upcoming(row, 2)", *lines)


def _fetch(source: np.ndarray, layout: np.ndarray, flat: np.ndarray) -> None:
    for agent in range(len(source)):
        prefetch_range(source[agent], min(source.shape[1], _AHEAD))
        prefetch_range(flat[agent, layout[0] :], min(source.shape[1], _AHEAD))


def _scale(source: np.ndarray, scales: np.ndarray, layout: np.ndarray, flat: np.ndarray) -> None:
    """`scales` has centres and spans. `layout` is the start, and a table's row size and padding."""
    start, step, padding, size = layout[0], layout[1], layout[2], source.shape[1]
    for agent in range(len(source)):
        values, target, used = source[agent], flat[agent, start:], 0 if step else size
        while used < size and values[used] != padding:
            used += step
        for first in range(0, used, WIDTH):
            count = min(WIDTH, used - first)
            scaled = _scaled(values, scales, first, count)
            store(target, first, count, (where(scaled < 0, -1, scaled) if step else scaled,))
        while used < size and target[used] != -1:  # until a row that was padding before
            for column in range(used, used + step):
                target[column] = -1
            used += step


def _scaled(values: np.ndarray, scales: np.ndarray, first: int, count: int) -> Any:
    centre, span = load(scales[0], first, 1, count), load(scales[1], first, 1, count)
    return (load(values, first, 1, count) - centre) / span
