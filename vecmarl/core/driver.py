"""The function that a kernel runs for each row: the book-keeping around a simulator's rules."""

import dataclasses
import keyword
from typing import Any

import numpy as np

from vecmarl.core import episodes
from vecmarl.core.declaration import Declaration
from vecmarl.core.fields import Action
from vecmarl.core.kernels.kernel import Random, Row, Rule, Shared
from vecmarl.core.kernels.linker import written
from vecmarl.core.kernels.random import DRAWS, PURPOSE, derive, to_integer, to_uniform

# What a launch does, in this order. TICK counts the step.
RESET, REDRAW, RESTORE, STEP, TICK, OBSERVE = (1 << bit for bit in range(6))


def nothing(config: Shared, row: Row, random: Random) -> None:
    pass


@dataclasses.dataclass(frozen=True)
class Rules:
    """Plain functions `rule(config, row, random)` of one environment, which write into `row`.

    reset: starts an episode. Saved fields hold their `fill`.
    step: reads the actions, moves the state, and sets `row.reward` and `row.absorbing`.
    observe: follows both, and a restored snapshot. It writes the results from the state.
    restore: rebuilds the `Scratch` that is kept, after a snapshot has replaced the state.
    redraw: draws anew what has not been revealed, for a snapshot that comes with `seeds`.
    """

    reset: Rule
    step: Rule
    observe: Rule
    restore: Rule = nothing
    redraw: Rule = nothing


def driver(rules: Rules, declaration: Declaration) -> Rule:
    reset, step, observe, restore, redraw = vars(rules).values()
    saved = declaration.saved.items()
    clear = written(
        (), *[_clearing(name, field) for name, field in saved if field.fill is not None]
    )
    tame = written(
        (_clip, _police),
        "row.invalid_action[:] = False" if declaration.masks else "pass",
        *[_taming(name, field) for name, field in declaration.of(Action).items() if field.clip],
    )

    def drive(config: Shared, row: Row, random: Random) -> None:
        verbs = config._verbs
        if verbs & RESET:
            _open(row, episodes.RESET)
            clear(config, row, random)
            _no_result(reset(config, row, random))
        if verbs & REDRAW:
            _open(row, episodes.RESET)
            redraw(config, row, random)
        if verbs & RESTORE:
            restore(config, row, random)
        if verbs & STEP:
            _open(row, episodes.STEP)
            tame(config, row, random)
            for agent in range(len(row.reward)):
                row.reward[agent] = 0
            _no_result(step(config, row, random))
        if verbs & TICK:
            row._clock += 1
            row._truncated = row._clock >= config._horizon and not row.absorbing
            row._running = not (row.absorbing or row._truncated)
        if verbs & OBSERVE:
            _open(row, episodes.OBSERVE)
            _no_result(observe(config, row, random))

    return drive


def _no_result(result: Any) -> None:
    if result is not None:
        raise TypeError("a rule returns nothing: it writes into row, as in row.reward[0] = 1")


def _open(row: Row, purpose: int) -> None:
    row._stream[PURPOSE], row._stream[DRAWS] = purpose, 0


def _clearing(name: str, field: Any) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"a field's name must be one that Python allows, got {name!r}")
    return f"row.{name}{'[:]' if field.shape else ''} = {np.asarray(field.fill).item()!r}"


def _taming(name: str, field: Action) -> str:
    action, bounds = f"row._parts_{name}", f"config._low_{name}, config._high_{name}"
    line = f"_clip({action}, {bounds})"
    return (
        f"{line}; _police({action}, {bounds}, row.{field.mask}, row.invalid_action)"
        if field.mask
        else line
    )


def _clip(action: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """`ActionLeaf.clip`, of `[A, parts]`."""
    for agent in range(action.shape[0]):
        for part in range(action.shape[1]):
            if action[agent, part] != action[agent, part]:
                action[agent, part] = 0
            action[agent, part] = min(max(action[agent, part], low[part]), high[part])


def _police(
    action: np.ndarray, low: np.ndarray, high: np.ndarray, legal: np.ndarray, flags: np.ndarray
) -> None:
    """`Actions.police`, of `[A, parts]`."""
    for agent in range(action.shape[0]):
        first = 0
        for part in range(action.shape[1]):
            if not legal[agent, first + action[agent, part] - low[part]]:
                flags[agent], action[agent, part] = True, low[part]
                for choice in range(high[part] - low[part], -1, -1):
                    if legal[agent, first + choice]:
                        action[agent, part] = low[part] + choice
            first += high[part] - low[part] + 1


def _next_sample_key(row: Row) -> Any:
    row._samples += 1
    return derive(derive(derive(row._key, episodes.SAMPLES), row._samples - 1), 0)


def sample_legal(config: Shared, row: Row, random: Random) -> None:
    """`actions.sample_legal`."""
    key = _next_sample_key(row)
    for agent in range(len(row.legal)):
        allowed, count = row.legal[agent], 0
        for choice in range(len(allowed)):
            count += allowed[choice]
        left, choice = to_integer(derive(key, agent), count), 0
        for is_allowed in allowed[:-1]:  # with no branch, which would be mispredicted
            left -= is_allowed
            choice += left >= 0
        row.sample[agent, 0] = config.low + choice


def sample_range(config: Shared, row: Row, random: Random) -> None:
    """`ActionLeaf.sample`, where nothing is forbidden and the bounds are near."""
    key, (n_agents, size) = _next_sample_key(row), row.sample.shape
    for agent in range(n_agents):
        for part in range(size):
            bits, low, high = derive(key, agent * size + part), config.low[part], config.high[part]
            if config.is_continuous:
                row.sample[agent, part] = min(to_uniform(bits, low, high), high)
            else:
                row.sample[agent, part] = low + to_integer(bits, np.int64(high - low) + 1)
