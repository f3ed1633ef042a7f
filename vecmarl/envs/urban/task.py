"""`Task`: what makes a problem out of UAVs that fly over a city."""

import difflib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from vecmarl import Option, setting
from vecmarl.toolkit import (
    Config,
    Field,
    Policy,
    Random,
    Row,
    checked_options,
    defaults_of,
    names_in,
)

# The type and bounds of a field that may hold any number, but neither NaN nor infinity.
FINITE = np.float32, np.finfo(np.float32).min, np.finfo(np.float32).max


def weight(default: float) -> Any:
    """An option that weighs a term of the reward."""
    return setting(default, -1e6, 1e6)


@dataclass(frozen=True)
class Task:
    """A frozen dataclass, whose fields are options of `make`. docs/urban-tasks.md teaches it.

    Its rules are static methods of one environment, as a `Simulator`'s are, and only `step` is
    required. Their `config` has the task's options and properties beside the simulation's.
    `rules/turn.py` has the order in which they run.

    Attributes:
        has_users: without users, the observation has no `users`.
        start_heights: UAVs start between these shares of the ceiling.
        n_shares: further parts of an action, each in 0..1, from `row.action[uav, 3]` on.
        checks_bounds: whether its rules raise at a wrong index or a division by zero. It is not
            inherited, since a subclass has new rules.
    """

    has_users: ClassVar[bool] = True
    start_heights: ClassVar[tuple[float, float]] = (0.1, 0.75)
    n_shares: ClassVar[int] = 0
    checks_bounds: ClassVar[bool] = True

    def __post_init__(self) -> None:
        """Checks the options. Reals become floats, so that 1 and 1.0 are one configuration."""
        checked = checked_options(type(self), vars(self))
        vars(self).update({n: value for n, value in checked.items() if not isinstance(value, bool)})

    def baselines(self) -> dict[str, Policy]:
        """Scripted `policy(obs, info)` by name, with the best under "scripted"."""
        return {}

    def fields(self, config: Config) -> Mapping[str, Field | Option]:
        """What the task adds to `row`.

        A `Scratch` called `features`, `[N, F]`, is appended to `obs["self"]`, and one called
        `global_features`, `[G]`, to the global state. Both are clamped to -1..1.
        """
        return {}

    @staticmethod
    def reset(config: Config, row: Row, random: Random) -> None:
        """Starts its fields. The city is built and all are placed, but nothing is seen yet."""

    @staticmethod
    def move_users(config: Config, row: Row, random: Random) -> None:
        """Changes `row.users`, after the UAVs have flown and before they look."""

    @staticmethod
    def step(config: Config, row: Row, random: Random) -> None:
        """Writes `row.reward`, and `row.absorbing` for an ending of its own."""

    @staticmethod
    def observe(config: Config, row: Row, random: Random) -> None:
        """Writes its features, which start at 0, and any results of its own, from the state."""

    @staticmethod
    def restore(config: Config, row: Row, random: Random) -> None:
        """Rebuilds any `Scratch` that is kept, after a snapshot has replaced the state."""

    @staticmethod
    def redraw(config: Config, row: Row, random: Random) -> None:
        """Draws anew what it has not revealed, for a snapshot that comes with `seeds`."""


def check_task(kind: type[Task]) -> None:
    """Refuses what would otherwise be passed over in silence."""
    members, title = [name for name in dir(Task) if name[0] != "_"], kind.__name__
    for name in set(dir(kind)) - set(members) - defaults_of(kind).keys():
        if name in ("is_over", "features", "global_features", "metrics"):
            raise TypeError(
                f"{title}.{name} belongs to a Scenario. A Task declares its metrics and features "
                "in fields, and sets row.absorbing in step"
            )
        if name[0] != "_" and (meant := difflib.get_close_matches(name, members, 1, 0.9)):
            raise TypeError(f"{title}.{name} would do nothing: did you mean {meant[0]}?")
    for name, hint in inspect.get_annotations(kind).items():
        if "__dataclass_fields__" not in vars(kind) and "ClassVar" not in str(hint):
            raise TypeError(f"{title} needs @dataclass(frozen=True), or {name} is no option")
    if kind.step is Task.step:
        raise TypeError(f"{title} must define step(config, row, random)")
    for name in ("reset", "move_users", "step", "observe", "restore", "redraw"):
        rule = getattr(kind, name)
        if inspect.ismethod(rule) or "self" in inspect.signature(rule).parameters:
            raise TypeError(
                f"{title}.{name} must be a @staticmethod of (config, row, random), "
                "whose config has the task's options. For tensor code, subclass Scenario"
            )
        used = names_in(rule)
        if name != "observe" and used & {"features", "global_features"}:
            raise TypeError(f"{title}.{name} uses features, which only observe can write")
        if name not in ("move_users", "step") and "action" in used:
            raise TypeError(f"{title}.{name} has no action: let step copy it into a State")
    if not 0 <= kind.start_heights[0] <= kind.start_heights[1] <= 1:
        raise ValueError(f"{title}.start_heights must be two shares of the ceiling, in 0..1")
