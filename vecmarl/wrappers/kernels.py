"""`Flatten`'s scaling as a rule, from each part's `[A, N]` into `row.flat` `[A, D]`."""

from typing import Any

import numpy as np

from vecmarl.core.kernels.kernel import Rule
from vecmarl.core.kernels.lanes import WIDTH, load, store, where
from vecmarl.core.kernels.linker import written

KEEPS_FLOAT32 = True


def rule(parts: list[int]) -> Rule:
    """For each number, it reads `row.part_N`, `config.scales_N` and `config.layout[N]`."""
    line = "_scale(row.part_{0}, config.scales_{0}, config.layout[{0}], row.flat)"
    return written((_scale,), *map(line.format, parts))


def _scale(source: np.ndarray, scales: np.ndarray, layout: np.ndarray, flat: np.ndarray) -> None:
    """`scales` has centres and spans. `layout` is the start, and a table's row size and padding."""
    start, step, padding, size = layout[0], layout[1], layout[2], source.shape[1]
    for agent in range(len(source)):
        values, target, used = source[agent], flat[agent, start:], 0
        if not step:
            _scale_span(values, scales, target, 0, size, False)
            continue
        while used < size and values[np.uint64(used)] != padding:
            _scale_span(values, scales, target, used, used + step, True)
            used += step
        for place in range(used, size):
            target[np.uint64(place)] = -1


def _scale_span(
    values: np.ndarray, scales: np.ndarray, target: np.ndarray, first: int, stop: int, pads: bool
) -> None:
    while first + WIDTH <= stop:
        centre, span = load(scales[0], first, 1, WIDTH), load(scales[1], first, 1, WIDTH)
        scaled: Any = (load(values, first, 1, WIDTH) - centre) / span
        store(target, first, WIDTH, (where(scaled < 0, -1, scaled) if pads else scaled,))
        first += WIDTH
    while first < stop:
        place = np.uint64(first)
        scaled = (np.float32(values[place]) - scales[0, place]) / scales[1, place]
        target[place] = -1 if pads and scaled < 0 else scaled
        first += 1
