"""`sample_actions` as a rule, number for number as `Actions.sample` draws them."""

from collections.abc import Container, Mapping

import numpy as np

from vecmarl.core.actions import ActionLeaf
from vecmarl.core.episodes import SAMPLES
from vecmarl.core.kernels.kernel import Config, Row, Rule
from vecmarl.core.kernels.linker import written
from vecmarl.core.kernels.mistakes import call_rule
from vecmarl.core.kernels.random import (
    GIVEN,
    KEY,
    Random,
    any_legal,
    derive,
    open_stream,
    to_integer,
    to_uniform,
)

KEEPS_FLOAT32 = True


def seeded(rule: Rule, then: Rule) -> Rule:
    """Runs it on the row's stream for samples."""

    def sample(config: Config, row: Row, random: Random) -> None:
        open_stream(row, GIVEN)
        row._stream[KEY] = derive(derive(row._key, SAMPLES), row._samples)
        row._samples += 1
        call_rule(rule, config, row, random)
        then(config, row, random)

    return sample


def uniform(leaves: Mapping[str, ActionLeaf], masks: Container[str]) -> Rule:
    """`masks` has "_legal_NAME" for each action that has a mask."""
    lines = []
    for name, leaf in leaves.items():
        given = f"row.{name}, random.bits(), config._low_{name}, config._high_{name}"
        if f"_legal_{name}" in masks:
            lines.append(f"_draw_legal({given}, row._legal_{name})")
        else:
            lines.append(f"_draw_{'real' if leaf.continuous else 'whole'}({given})")
    return written((_draw_legal, _draw_whole, _draw_real), *lines)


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
