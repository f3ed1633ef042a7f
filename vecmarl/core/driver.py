"""`drive` is what a kernel runs for each row: the book-keeping around a simulator's rules."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from vecmarl.core import episodes
from vecmarl.core.declaration import Declaration
from vecmarl.core.fields import Action, Field
from vecmarl.core.kernels.kernel import Config, Row, Rule
from vecmarl.core.kernels.lanes import Array, copy_values, prefetch_range
from vecmarl.core.kernels.linker import names_in, written
from vecmarl.core.kernels.mistakes import call_rule
from vecmarl.core.kernels.random import GIVEN, KEY, Random, open_stream
from vecmarl.core.ports import Port

# What a launch does to its rows, before it observes them. PLACEHOLDER is a reset that opens no
# episode, for rows to show until their first. REDRAW goes on to restore.
NOTHING, PLACEHOLDER, RESET, STEP, RESTORE, REDRAW = range(6)
_ENDS_AT_ONCE = (
    "reset or observe set row.absorbing before the episode's first step: "
    "draw another start, or set it only in step"
)


def nothing(config: Config, row: Row, random: Random) -> None:
    pass


@dataclasses.dataclass(frozen=True)
class Rules:
    """Plain functions `rule(config, row, random)` of one environment, which write into `row`.

    reset: starts an episode. Saved fields hold their `fill`.
    step: reads the actions, moves the state, and sets `row.reward` and `row.absorbing`.
    observe: follows both, and a restored snapshot. It writes the results from the state.
    restore: rebuilds the `Scratch` that is kept, after a snapshot has replaced the state.
    redraw: draws anew what has not been revealed, for a snapshot that comes with `seeds`.
    sample: writes a random action into each `Action`, where not every one is worth drawing.
    """

    reset: Rule
    step: Rule
    observe: Rule
    restore: Rule = nothing
    redraw: Rule = nothing
    sample: Rule | None = None

    def functions(self) -> list[Any]:
        return [getattr(self, field.name) for field in dataclasses.fields(Rules)]


def check_unkept(rules: Rules, declaration: Declaration) -> None:
    for name in ("reset", "step", "restore", "redraw", "sample") if declaration.unkept else ():
        if used := declaration.unkept.keys() & names_in(getattr(rules, name)):
            raise ValueError(
                f"{min(used)!r} has kept=False, so observe may use that name, but not {name}, "
                "whether on row or on config"
            )


def driver(rules: Rules, declaration: Declaration) -> Rule:
    reset, step, observe, restore, redraw, _ = rules.functions()
    # These have a line for each field, which `written` turns into a function.
    fill_state = filling({n: f for n, f in declaration.saved.items() if f.fill is not None})
    filled = {n: f for n, f in declaration.unkept.items() if f.fill is not None}
    fill_unkept, blank_unkept = filling(filled), filling(declaration.unkept)
    # The memory of new results arrives while the rules run.
    fetches = [f"prefetch_range(row.{n}, row.{n}.size)" for n, f in filled.items() if f.shape]
    fetch_unkept = written((prefetch_range,), *fetches)
    take_actions = _taking(declaration)
    ports = declaration.ports
    fill_ports = copying([*ports.observations, *ports.masks])

    def drive(config: Config, row: Row, random: Random) -> None:
        call = config._call
        if config._has_unkept:
            fetch_unkept(config, row, random)
        if call == STEP:
            row.reward[:] = 0
        if not row._chosen or (call == STEP and not row._running):
            call = NOTHING
        elif config._has_unkept:
            row._is_whole = False  # until its rules have run without raising
        was_absorbing = row.absorbing
        if call == STEP:
            open_stream(row, episodes.STEP)
            take_actions(config, row, random)
            call_rule(step, config, row, random)
            row._clock += 1
        elif call in (RESET, PLACEHOLDER):
            if call == RESET:
                row._episode += 1
                row._clock, row._running, row.absorbing, row._truncated = 0, True, False, False
            open_stream(row, episodes.RESET)
            fill_state(config, row, random)
            call_rule(reset, config, row, random)
        elif call != NOTHING:
            if call == REDRAW:
                open_stream(row, episodes.RESET)
                redraw(config, row, random)
            restore(config, row, random)
        if call != NOTHING or (config._has_unkept and row._is_whole):
            if config._has_unkept:
                fill_unkept(config, row, random)
            # A row that stands still shows the same again, even if it has been given a new seed.
            open_stream(row, episodes.OBSERVE if call != NOTHING else GIVEN)
            row._stream[KEY] = row._observed_key if config._has_unkept else 0
            call_rule(observe, config, row, random)
            if config._has_unkept:
                row._is_whole, row._observed_key = True, row._stream[KEY]
            fill_ports(config, row, random)
        elif config._has_unkept:
            blank_unkept(config, row, random)
        if call == STEP:  # observe may have ended the episode too
            row._truncated = row._clock >= config._horizon and not row.absorbing
            row._running = not (row.absorbing or row._truncated)
        elif call == RESET and row.absorbing:
            raise ValueError(_ENDS_AT_ONCE)
        elif call != RESET:
            row.absorbing = was_absorbing

    return drive


def filling(fields: Mapping[str, Field]) -> Rule:
    lines = []
    for name, field in fields.items():
        fill = repr(np.asarray(field.fill or 0).item())
        lines.append(f"row.{name}{'[:]' * bool(field.shape)} = {fill}")
    return written((), *lines)


def copying(ports: Iterable[Port], backwards: bool = False) -> Rule:
    """From the fields into those ports that are not fields themselves."""
    line = "row.{1}[there] = row.{0}[here]" if backwards else "row.{0}[here] = row.{1}[there]"
    lines = [
        f"for here, there in {places}: {line.format(port.name, name)}"
        for port in ports
        for name, places in port.sources.items()
        if not port.is_a_field
    ]
    return written((), *lines)


def _taking(declaration: Declaration) -> Rule:
    """Copies the caller's actions into `row`, inside their space and legal."""
    lines = ["row.invalid_action[:] = False"] if declaration.masks else []
    for port in declaration.ports.actions:
        given = f"row._given_{port.name}"
        for name, places in port.sources.items():
            whole = f"copy_values(row.{name}, {given}, row.{name}.size)"
            by_agent = f"for here, there in {places}: row.{name}[there] = {given}[here]"
            lines.append(whole if port.is_a_field else by_agent)
    for name, field in declaration.of(Action).items():
        action = f"row._parts_{name}, config._low_{name}, config._high_{name}"
        if field.clip:
            lines.append(f"_clip({action})")
        if field.clip and field.mask:
            flags = f"row.invalid_action, config._columns_{name}"
            lines.append(f"_police({action}, row.{field.mask}, {flags})")
    return written((copy_values, _clip, _police), *lines)


def _clip(action: Array, low: Array, high: Array) -> None:
    """`ActionLeaf.clip`, of `[A, parts]`."""
    for agent in range(action.shape[0]):
        for part in range(action.shape[1]):
            if action[agent, part] != action[agent, part]:
                action[agent, part] = 0
            action[agent, part] = min(max(action[agent, part], low[part]), high[part])


def _police(
    action: Array, low: Array, high: Array, legal: Array, flags: Array, columns: Array
) -> None:
    """`Actions.police`, of `[A, parts]`."""
    for agent in range(action.shape[0]):
        first = 0
        for part in range(action.shape[1]):
            if not legal[agent, first + action[agent, part] - low[part]]:
                flags[columns[agent]], action[agent, part] = True, low[part]
                for choice in range(high[part] - low[part], -1, -1):
                    if legal[agent, first + choice]:
                        action[agent, part] = low[part] + choice
            first += high[part] - low[part] + 1


def inspector(declaration: Declaration) -> Rule:
    """Raises where a step's input would be refused. The host then finds the words for it."""
    line = "_inspect(row, row._given_{0}, config._low_{0}, config._high_{0}, {1})"
    ports = declaration.ports.actions
    return written(
        (_inspect,), *[line.format(p.name, p.field.dtype.is_floating_point) for p in ports]
    )


def _inspect(row: Row, action: Array, low: Array, high: Array, is_real: bool) -> None:
    is_bad = not (row._running or row.absorbing or row._truncated)
    for place in range(action.size if row._running else 0):
        value, part = action.flat[place], place % len(low)
        is_bad |= value != value if is_real else not low[part] <= value <= high[part]
    if is_bad:
        raise ValueError
