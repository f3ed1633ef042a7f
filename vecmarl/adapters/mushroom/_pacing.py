"""How much `VectorCore` has still to collect, and which environments get to move."""

import math

import numpy as np

from vecmarl.core.errors import check_integer


class Quota:
    """A number of steps or a number of episodes, and how much of it is left."""

    def __init__(self, least: int = 0, **limits: int | None) -> None:
        if sum(limit is not None for limit in limits.values()) != 1:
            raise ValueError(f"give exactly one of {' and '.join(limits)}")
        self.limits = [
            math.inf if v is None else check_integer(k, v, least) for k, v in limits.items()
        ]
        self.counts_steps = self.limits[0] < math.inf
        self.restart()

    @property
    def is_met(self) -> bool:
        return min(self.steps_left, self.episodes_left) <= 0

    def restart(self) -> None:
        self.steps_left, self.episodes_left = self.limits

    def count(self, steps: int, episodes: int) -> None:
        self.steps_left -= steps
        self.episodes_left -= episodes


class Turns:
    """When fewer environments are needed than there are, each gets its turn."""

    def __init__(self, n_envs: int, first: int) -> None:
        self.running = np.zeros(n_envs, bool)
        self._next_to_start = self._next_to_step = first

    def start(self, episodes_left: float) -> np.ndarray:
        """The rows that begin an episode, so that no more run than can still be counted."""
        room = min(episodes_left, len(self.running)) - self.running.sum()
        rows = self._in_turn(~self.running, self._next_to_start)[: int(room)]
        self.running[rows] = True
        self._next_to_start = rows[-1] + 1 if len(rows) else self._next_to_start
        return rows

    def choose(self, yields: np.ndarray, steps_left: float) -> np.ndarray:
        """The fewest running rows whose `yields` of samples reach what is due."""
        rows = self._in_turn(self.running, self._next_to_step)
        rows = rows[: np.searchsorted(np.cumsum(yields[rows]), steps_left) + 1]
        self._next_to_step = rows[-1] + 1
        return rows

    @staticmethod
    def _in_turn(chosen: np.ndarray, first: int) -> np.ndarray:
        rows = chosen.nonzero()[0]
        return np.roll(rows, -np.searchsorted(rows, first))
