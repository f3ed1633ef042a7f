"""What a worker asks of an environment, whatever library it comes from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from vecmarl.backends.row import Row
from vecmarl.backends.spec import Spec


@dataclass
class Start:
    """How to begin an episode. `restarts` is true for episode 0 of a random stream."""

    seed: int
    restarts: bool
    options: dict[str, Any]
    state: Any


class Backend(ABC):
    """After an exception in `launch`, `reset` or `step`, only `close` is called."""

    env: Any = None
    # Set by the host. Inside `with self.time_limit(seconds)`, those replace the pool's timeout.
    time_limit: Callable[[float], AbstractContextManager[None]]

    @abstractmethod
    def launch(self, seed: int) -> Spec:
        """Starts whatever has to run. `seed` is that of the coming episode."""

    @abstractmethod
    def reset(self, row: Row, start: Start) -> None:
        """Writes the first observations to a blank row."""

    @abstractmethod
    def step(self, row: Row) -> tuple[bool, bool]:
        """Plays the row's actions, writes what follows, and returns `(terminal, cut short)`.

        The worker also cuts an episode short at the spec's horizon.
        """

    def render(self) -> Any:
        """uint8 `[H, W, 3]`."""
        mode = getattr(self.env, "render_mode", None)
        if mode != "rgb_array":
            raise ValueError(f"make the environment with render_mode='rgb_array', not {mode!r}")
        return self.env.render()

    def member(self, name: str) -> Any:
        """What `Pool.call` reaches, through any wrappers."""
        if hasattr(self.env, "get_wrapper_attr"):
            return self.env.get_wrapper_attr(name)
        holder = self.env if hasattr(self.env, name) else getattr(self.env, "unwrapped", self.env)
        return getattr(holder, name)

    def close(self) -> None:
        if self.env is not None:
            self.env.close()
