"""What a worker asks of an environment, whatever library it comes from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from vecmarl.backends.row import Row
from vecmarl.backends.spec import Spec, describe

TimeLimit = Callable[[float], AbstractContextManager[None]]


@dataclass
class Start:
    """How to begin an episode. `restarts` is true for episode 0 of a random stream.

    `seed` is `None` where the environment is to go on with the generators that it has.
    """

    seed: int | None
    restarts: bool
    options: dict[str, Any]
    state: np.ndarray | None


class Backend(ABC):
    """After an exception in `launch`, `reset` or `step`, only `close` is called."""

    env: Any = None
    # Set by the host. Inside `with self.time_limit(seconds)`, those replace the pool's timeout.
    time_limit: TimeLimit

    def __init__(self, env: Any) -> None:
        self.env = env

    @abstractmethod
    def launch(self, seed: int) -> Spec:
        """Starts whatever has to run. `seed` is that of the coming episode."""

    @abstractmethod
    def reset(self, row: Row, start: Start) -> None:
        """Writes the first observations to a blank row."""

    @abstractmethod
    def step(self, row: Row) -> tuple[bool, bool]:
        """Plays the row's actions, writes what follows, and returns `(terminal, cut short)`.

        The worker also cuts an episode short at the horizon.
        """

    def current_horizon(self) -> float | None:
        """The step at which the worker is to cut an episode short, if not the spec's horizon."""
        return None

    def render(self) -> np.ndarray:
        """uint8 `[H, W, 3]`."""
        mode = getattr(self.env, "render_mode", None)
        if mode != "rgb_array":
            raise ValueError(f"make the environment with render_mode='rgb_array', not {mode!r}")
        return self.env.render()

    def member(self, name: str) -> Any:
        """What `Pool.call` reaches, through any wrappers."""
        if hasattr(self.env, "get_wrapper_attr"):
            return self.env.get_wrapper_attr(name)
        holders = (layer for layer in layers(self.env) if hasattr(layer, name))
        return getattr(next(holders, getattr(self.env, "unwrapped", self.env)), name)

    def has(self, name: str) -> bool:
        try:
            self.member(name)
        except AttributeError:
            return False
        return True

    def wrappers(self) -> list[tuple[str, str]]:
        """The module and name of each wrapper's class, and of their bases."""
        kinds = (kind for layer in list(layers(self.env))[:-1] for kind in type(layer).__mro__)
        return [(kind.__module__, kind.__qualname__) for kind in kinds]

    def assign(self, name: str, value: Any) -> None:
        """Sets an attribute where it lives: on a wrapper, it would only hide the real one."""
        if self.env is None:
            raise AttributeError(f"this game has no attributes to set, so no {name!r}")
        if hasattr(self.env, "set_wrapper_attr"):
            self.env.set_wrapper_attr(name, value)
            return
        nested = list(layers(self.env))
        owners = [layer for layer in nested if name in vars(layer) or hasattr(type(layer), name)]
        for owner in owners or nested[-1:]:  # PettingZoo's wrappers keep copies of some
            setattr(owner, name, value)

    def close(self) -> None:
        if self.env is not None:
            self.env.close()


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the environment."""
    while env is not None:
        yield env
        if getattr(env, "unwrapped", None) is env:
            return
        env = vars(env).get("aec_env", vars(env).get("env"))


class FixedActions:
    """Refuses an action space that has changed, since actions are held to the first one."""

    def __init__(self, space: Any) -> None:
        self._seen, self._first = space, describe(space)

    def check(self, space: Any) -> None:
        if space is not self._seen and describe(space) != self._first:
            raise ValueError(
                f"the action space has become {space}, and a pool's spaces are fixed: "
                "declare the widest one, and give an action_mask"
            )
        self._seen = space
