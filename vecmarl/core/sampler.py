"""`sample_actions` as a rule, number for number as `Actions.sample` draws them."""

from typing import Any

import numpy as np

from vecmarl.core.episodes import SAMPLES
from vecmarl.core.kernels.kernel import Row, Rule
from vecmarl.core.kernels.linker import written
from vecmarl.core.kernels.random import derive, to_integer, to_uniform


def sampler(kinds: dict[str, str]) -> Rule:
    """`kinds` has "legal", "whole" or "real" for each action. It fills `row.sample_NAME`."""
    lines = ["key = next_key(row)"]
    for draw, (name, kind) in enumerate(kinds.items()):
        limit = f"config._high_{name}" + f", row._legal_{name}" * (kind == "legal")
        lines.append(
            f"_draw_{kind}(row.sample_{name}, derive(key, {draw}), config._low_{name}, {limit})"
        )
    return written((next_key, derive, _draw_legal, _draw_whole, _draw_real), *lines)


def next_key(row: Row) -> Any:
    row._samples += 1
    return derive(derive(row._key, SAMPLES), row._samples - 1)


def any_legal(bits: int, allowed: np.ndarray) -> Any:
    count = 0
    for choice in range(len(allowed)):
        count += allowed[choice]
    left, choice = to_integer(bits, count), 0
    for is_allowed in allowed[:-1]:  # with no branch, which would be mispredicted
        left -= is_allowed
        choice += left >= 0
    return choice


def _draw_legal(
    sample: np.ndarray, key: int, low: np.ndarray, high: np.ndarray, legal: np.ndarray
) -> None:
    for agent in range(len(sample)):
        stop = 0
        for part in range(len(low)):
            first, stop, place = stop, stop + high[part] - low[part] + 1, agent * len(low) + part
            sample.flat[place] = low[part] + any_legal(derive(key, place), legal[agent][first:stop])


def _draw_whole(sample: np.ndarray, key: int, low: np.ndarray, high: np.ndarray) -> None:
    for agent in range(len(sample)):
        for part in range(len(low)):
            place, count = agent * len(low) + part, high[part] - low[part] + 1
            sample.flat[place] = low[part] + to_integer(derive(key, place), count)


def _draw_real(sample: np.ndarray, key: int, low: np.ndarray, high: np.ndarray) -> None:
    for agent in range(len(sample)):
        for part in range(len(low)):
            place, width = agent * len(low) + part, high[part] - low[part]
            drawn = to_uniform(derive(key, place), 0, 1) * width + low[part]
            sample.flat[place] = min(drawn, high[part])
