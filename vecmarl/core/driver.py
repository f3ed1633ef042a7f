"""The function that a kernel runs for each row: the book-keeping around a simulator's rules."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from vecmarl.core import episodes
from vecmarl.core.declaration import Declaration
from vecmarl.core.fields import Action, Field
from vecmarl.core.kernels.kernel import Random, Row, Rule, Shared
from vecmarl.core.kernels.lanes import copy_values, fill_values, prefetch_range
from vecmarl.core.kernels.linker import survey, written
from vecmarl.core.kernels.random import DRAWS, KEY, PURPOSE, REPEAT

# What a launch does, in this order. BLANK fills new tensors for the results that are not kept,
# OPEN counts an episode, and TICK a step.
BLANK, OPEN, RESET, REDRAW, RESTORE, STEP, TICK, OBSERVE = (1 << bit for bit in range(8))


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


def check_unkept(rules: Rules, declaration: Declaration) -> None:
    for name in ("reset", "step", "restore", "redraw") if declaration.unkept else ():
        if used := declaration.unkept.keys() & survey(getattr(rules, name)).attributes:
            raise ValueError(
                f"{min(used)!r} has kept=False, so observe may use that name, but not {name}, "
                "whether on row or on config"
            )


def driver(rules: Rules, declaration: Declaration) -> Rule:
    reset, step, observe, restore, redraw = vars(rules).values()
    unkept = declaration.unkept
    clear = _filling({n: f for n, f in declaration.saved.items() if f.fill is not None})
    blank = _filling(unkept)
    # The memory of new results arrives while the rules run.
    fetch = written(
        (prefetch_range,),
        *[f"prefetch_range(row.{n}, row.{n}.size)" for n, f in unkept.items() if f.shape],
    )
    tame = written(
        (copy_values, fill_values, _clip, _police),
        "fill_values(row.invalid_action, False)" if declaration.masks else "pass",
        *[_taming(name, field) for name, field in declaration.of(Action).items()],
    )

    def drive(config: Shared, row: Row, random: Random) -> None:
        verbs = config._verbs
        if verbs & BLANK:
            fetch(config, row, random)
        if verbs & STEP:
            fill_values(row.reward, 0)
        if not row._chosen or (verbs & STEP and not row._running):
            verbs = 0
        if verbs & BLANK:
            row._is_whole = False  # until its rules have run without raising
        if verbs & OPEN:
            row._episode += 1
            row._clock, row._running, row.absorbing, row._truncated = 0, True, False, False
        if verbs & RESET:
            _open_stream(row, episodes.RESET)
            clear(config, row, random)
            _no_result(reset(config, row, random))
        if verbs & REDRAW:
            _open_stream(row, episodes.RESET)
            redraw(config, row, random)
        if verbs & RESTORE:
            restore(config, row, random)
        if verbs & STEP:
            _open_stream(row, episodes.STEP)
            tame(config, row, random)
            _no_result(step(config, row, random))
        if verbs & TICK:
            row._clock += 1
            row._truncated = row._clock >= config._horizon and not row.absorbing
            row._running = not (row.absorbing or row._truncated)
        if config._verbs & BLANK:
            blank(config, row, random)
        if verbs & OBSERVE or (config._verbs & BLANK and row._is_whole):
            # A row that stands still shows the same again, even if it has been given a new seed.
            _open_stream(row, episodes.OBSERVE if verbs else REPEAT)
            row._stream[KEY] = row._observed_key if config._verbs & BLANK else 0
            _no_result(observe(config, row, random))
        if verbs & BLANK:
            row._is_whole, row._observed_key = True, row._stream[KEY]

    return drive


def _no_result(result: Any) -> None:
    if result is not None:
        raise TypeError("a rule returns nothing: it writes into row, as in row.reward[0] = 1")


def _open_stream(row: Row, purpose: int) -> None:
    row._stream[PURPOSE], row._stream[DRAWS] = purpose, 0


def _filling(fields: Mapping[str, Field]) -> Rule:
    lines = []
    for name, field in fields.items():
        fill = repr(np.asarray(field.fill or 0).item())
        lines.append(f"fill_values(row.{name}, {fill})" if field.shape else f"row.{name} = {fill}")
    return written((fill_values,), *lines)


def _taming(name: str, field: Action) -> str:
    action, bounds = f"row._parts_{name}", f"config._low_{name}, config._high_{name}"
    calls = [f"copy_values(row.{name}, row._given_{name}, row.{name}.size)"]
    if field.clip:
        calls.append(f"_clip({action}, {bounds})")
    if field.clip and field.mask:
        calls.append(f"_police({action}, {bounds}, row.{field.mask}, row.invalid_action)")
    return "; ".join(calls)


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


def inspector(declaration: Declaration) -> Rule:
    """Raises where a step's input would be refused. The host then finds the words for it."""
    line = "_inspect(row, row._given_{0}, config._low_{0}, config._high_{0}, {1})"
    actions = declaration.of(Action).items()
    return written((_inspect,), *[line.format(n, f.dtype.is_floating_point) for n, f in actions])


def _inspect(
    row: Row, action: np.ndarray, low: np.ndarray, high: np.ndarray, is_real: bool
) -> None:
    is_bad = not (row._running or row.absorbing or row._truncated)
    for place in range(action.size if row._running else 0):
        value, part = action.flat[place], place % len(low)
        is_bad |= value != value if is_real else not low[part] <= value <= high[part]
    if is_bad:
        raise ValueError
