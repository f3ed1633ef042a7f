"""What the three packages share: one team, one reward, and a count of battles."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from vecmarl.backends.base import Backend, Start
from vecmarl.backends.row import Row
from vecmarl.backends.spec import Space, Spec, choice, flags, reals
from vecmarl.backends.values import put


class Outcome(NamedTuple):
    """One step. A battle that `is_decided` has a side with no units left."""

    obs: Any
    reward: float
    is_decided: bool
    is_late: bool
    info: Mapping[str, Any]


@dataclass
class History:
    """What outlasts a failure. `env` is the package's object, if it can play on after one."""

    battles: int = 0
    wins: int = 0
    timeouts: int = 0
    restarts: int = 0
    env: Any = None

    def stats(self) -> dict[str, float]:
        """SMAC's own divide by zero before the first battle, and SMAClite has none."""
        return {
            "battles_won": self.wins,
            "battles_game": self.battles,
            "battles_draw": self.timeouts,
            "win_rate": self.wins / max(self.battles, 1),
            "timeouts": self.timeouts,
            "restarts": self.restarts,
        }


# A failure replaces a row's backend, but not the row.
_histories: WeakKeyDictionary[Row, History] = WeakKeyDictionary()


class BattleBackend(Backend):
    """Only the dead may take action 0."""

    # What the package's `info` has at every step.
    METRICS: ClassVar[Mapping[str, Space]] = {"battle_won": flags()}
    _limit_absorbs = False

    def __init__(self, map_name: str, **options: Any) -> None:
        self._map_name, self._options = map_name, options
        self._history = History()

    @abstractmethod
    def _begin(self, start: Start) -> Any:
        """Starts a battle, and returns its observations."""

    @abstractmethod
    def _play(self, actions: list[int]) -> Outcome:
        """Plays one step."""

    def reset(self, row: Row, start: Start) -> None:
        history = _histories.setdefault(row, self._history)
        history.restarts += history is not self._history
        self._history = history
        self._show(row, self._begin(start))

    def step(self, row: Row) -> tuple[bool, bool]:
        obs, reward, is_decided, is_late, info = self._play([read() for read in row.action])
        row.reward.fill(reward)
        for name in self.METRICS.keys() & info.keys():
            put(row.info[name], info[name], f"info[{name!r}]")
        row.report({name: value for name, value in info.items() if name not in self.METRICS})
        self._show(row, obs)
        self._history.battles += is_decided or is_late
        self._history.wins += bool(info["battle_won"])
        self._history.timeouts += is_late and not is_decided
        return is_decided or (is_late and self._limit_absorbs), is_late

    def member(self, name: str) -> Any:
        return self._history.stats if name == "get_stats" else getattr(self.env, name)

    def _spec(self, team: int, n_actions: int, obs_size: int, state_size: int, limit: int) -> Spec:
        agents = tuple(f"agent_{number}" for number in range(team))
        info = {"global_state": reals(state_size), **self.METRICS}
        spaces = reals(obs_size), choice(n_actions), flags(n_actions)
        return Spec(*spaces, agents, {"agent": agents}, info=info, horizon=limit)

    def _show(self, row: Row, obs: Any) -> None:
        for agent, (seen, legal) in enumerate(zip(obs, self.env.get_avail_actions())):
            row.observe[agent](seen)
            row.allow(agent, np.asarray(legal))
            row.info["agent_mask"][agent] = not legal[0]
        put(row.info["global_state"], self.env.get_state(), "get_state()")
