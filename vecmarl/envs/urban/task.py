"""`Task`: what makes a problem out of UAVs that fly over a city."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from vecmarl import Option, setting
from vecmarl.toolkit import Field, Random, checked_options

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
        checks_bounds: whether its rules raise at a wrong index or a division by zero.
    """

    has_users: ClassVar[bool] = True
    start_heights: ClassVar[tuple[float, float]] = (0.1, 0.75)
    n_shares: ClassVar[int] = 0
    checks_bounds: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        for name in ("reset", "move_users", "step", "observe"):
            if "self" in inspect.signature(getattr(cls, name)).parameters:
                raise TypeError(
                    f"{cls.__name__}.{name} must be a @staticmethod of (config, row, random), "
                    "whose config has the task's options. For tensor code, subclass Scenario"
                )
        for name in vars(cls).keys() & {"is_over", "features", "global_features", "metrics"}:
            raise TypeError(
                f"{cls.__name__}.{name} belongs to a Scenario. A Task declares its metrics and "
                "features in fields, and sets row.absorbing in step"
            )

    def __post_init__(self) -> None:
        """Checks the options. Reals become floats, so that 1 and 1.0 are one configuration."""
        checked = checked_options(type(self), vars(self))
        vars(self).update({n: value for n, value in checked.items() if not isinstance(value, bool)})

    def fields(self, config: Any) -> Mapping[str, Field | Option]:
        """What the task adds to `row`.

        A `Scratch` called `features`, `[N, F]`, is appended to `obs["self"]`, and one called
        `global_features`, `[G]`, to the global state. Both are clamped to -1..1.
        """
        return {}

    @staticmethod
    def reset(config: Any, row: Any, random: Random) -> None:
        """Starts its fields. The city is built and all are placed, but nothing is seen yet."""

    @staticmethod
    def move_users(config: Any, row: Any, random: Random) -> None:
        """Changes `row.users`, after the UAVs have flown and before they look."""

    @staticmethod
    def step(config: Any, row: Any, random: Random) -> None:
        """Writes `row.reward`, and `row.absorbing` for an ending of its own."""
        raise NotImplementedError("a Task must define step")

    @staticmethod
    def observe(config: Any, row: Any, random: Random) -> None:
        """Writes its features, which start at 0, and any results of its own, from the state."""
