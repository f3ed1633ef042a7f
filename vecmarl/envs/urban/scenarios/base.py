"""The hooks that make a task out of the simulation."""

from typing import Any, ClassVar

from torch import Tensor

from vecmarl.core.engine import State
from vecmarl.core.errors import check_number
from vecmarl.core.settings import checked
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban.world import World


class Scenario:
    """A task. Only `step` is required, and the constructor's keywords become options of `make`.

    A step runs: the UAVs fly, `move_users`, sight and lidar, `step`, then the features. Hooks are
    batched tensor code on any number of rows. They keep what changes in the state that they return,
    never in `self`, whose attributes are the configuration that a snapshot must match.

    Attributes:
        has_users: without users, the observation has no `users`.
        start_heights: UAVs start between these shares of the ceiling.
        metrics: the entries of the state that `info` shows.
        shared_metrics: those of them that are not by UAV, even when their first axis is as long.
    """

    has_users: ClassVar[bool] = True
    start_heights: ClassVar[tuple[float, float]] = (0.1, 0.75)
    metrics: ClassVar[tuple[str, ...]] = ()
    shared_metrics: ClassVar[tuple[str, ...]] = ("user_velocity", "server")

    def reset(self, world: World, random: RandomStreams) -> State:
        """The scenario's own `[E, ...]` entries, and `users` to place them. Nothing is seen yet."""
        return {}

    def move_users(self, world: World, random: RandomStreams) -> State:
        """New `users`, and any of the scenario's entries."""
        return {}

    def step(self, world: World, random: RandomStreams) -> tuple[State, Tensor]:
        """The scenario's entries that change, and the reward `[E, N]`."""
        raise NotImplementedError(f"{type(self).__name__} must define step")

    def is_over(self, world: World) -> Tensor | None:
        """bool `[E]`: an ending of the scenario's own, beside collisions and empty batteries."""
        return None

    def features(self, world: World) -> Tensor | None:
        """`[E, N, F]` to append to `obs["self"]`. They are clamped to -1..1."""
        return None

    def global_features(self, world: World) -> Tensor | None:
        """`[E, G]` to append to `info["global_state"]`. They are clamped to -1..1."""
        return None


class CompiledScenario(Scenario):
    """A task whose rules are kernels alone, and so has no torch engine.

    Attributes:
        n_features: what the kernels append to `obs["self"]`.
        n_shares: the further parts of an action, each in 0..1.
    """

    n_features: ClassVar[int] = 0
    n_shares: ClassVar[int] = 0

    def __init_subclass__(cls) -> None:
        for hook in ("reset", "move_users", "step", "features", "global_features"):
            if getattr(cls, hook) is not getattr(Scenario, hook):
                raise TypeError(
                    f"{cls.__name__} cannot have its own {hook}, since its base is compiled: "
                    "it may change options and is_over. Change rewards in a Wrapper"
                )


def check_settings(scenario: Any, kind: type) -> None:
    """Those of `kind`, and any weights. Reals become floats, so 1 and 1.0 are one configuration."""
    values = vars(scenario)
    values.update({n: v for n, v in checked(kind, values).items() if not isinstance(v, bool)})
    values.update({n: check_number(n, v, -1e6, 1e6) for n, v in values.items() if n[:2] == "w_"})


def check_order(scenario: Any, least: str, most: str) -> None:
    if getattr(scenario, least) > getattr(scenario, most):
        raise ValueError(f"{least} must not be above {most}, which is {getattr(scenario, most)}")
