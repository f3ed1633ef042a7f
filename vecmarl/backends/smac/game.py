"""The life of a StarCraft II process: launched, replaced before it runs out of loops, and closed.

SMAC has no options for any of this. So one `StarCraft2Env` gets a subclass of its own, and the
package stays as it is for whatever else lives in the process.
"""

import functools
import math
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NoReturn

# The game ends after 2**19 loops. pysc2's own environment stops here.
MAX_LOOPS = 524_000
# SMACv2 waits 1,000 loops for its units before it tries again, and a usual reset takes 3.
_SLOW_RESET_LOOPS, _USUAL_RESET_LOOPS = 4096, 3

if TYPE_CHECKING:
    StarCraft2Env = Any
else:
    StarCraft2Env = object


class Game(StarCraft2Env):
    """Comes before SMAC's `StarCraft2Env`, whose `reset` launches when `_episode_count` is 0.

    next_seed: for the game, if the coming reset has to launch one.
    launching: the context that a launch runs in.
    """

    next_seed: int
    launching: Callable[[], AbstractContextManager[None]] = nullcontext
    map_name: Any
    max_reward: float
    _episode_count: int
    _obs: Any = None
    _sc2_proc: Any = None
    _folder: str | None = None  # while a game runs
    _loops = 0
    _scale: float | None = None

    def set_up(self, pysc2_map: Any, step_mul: int, prefix: str, patience: float) -> None:
        """`patience` is the seconds that a launch may take, and `prefix` begins replays' names."""
        self._map, self._prefix, self._patience = pysc2_map, prefix, patience
        self._step_loops, self._bare_reward = step_mul, self.max_reward
        self.battle_loops = step_mul * self.get_env_info()["episode_limit"]

    def has_room(self, loops: int) -> bool:
        return self._folder is not None and self._loops + loops <= MAX_LOOPS

    @property
    def is_spent(self) -> bool:
        return not self.has_room(self._step_loops)

    def start_over(self) -> None:
        """The next reset launches a game, and takes the scale of rewards from its enemies."""
        self.close()
        self._scale, self.max_reward = None, self._bare_reward

    def reset(self, *args: Any, **keywords: Any) -> Any:
        """SMACv2 comes here again for each retry."""
        reset = functools.partial(super().reset, *args, **keywords)
        is_ready = self.has_room(_SLOW_RESET_LOOPS + self.battle_loops)
        if is_ready:
            result = self._timed(reset, _USUAL_RESET_LOOPS)
        if not (is_ready and self.has_room(self.battle_loops)):
            with self.launching():
                result = self._in_new_game(reset)
        self.max_reward = self._scale = self._scale or self.max_reward
        return result

    def step(self, actions: list[int]) -> Any:
        return self._timed(functools.partial(super().step, actions), self._step_loops)

    def init_units(self, *args: Any, **keywords: Any) -> None:
        super().init_units(*args, **keywords)
        # SMAC adds the enemies' health once for each time that it looks whether all have appeared.
        health = sum(unit.health_max + unit.shield_max for unit in self.enemies.values())
        self.max_reward = self._bare_reward + health

    def full_restart(self) -> NoReturn:
        """SMAC would start the game again and pass the crash off as the end of a battle."""
        raise ConnectionError("StarCraft II crashed, or stopped answering")

    def close(self) -> None:
        self.renderer = None  # closing it would quit pygame under every other game's
        folder, self._folder = self._folder, None
        try:
            super().close()
        except OSError:  # pysc2 gives up if its farewell meets a broken socket
            self._sc2_proc._controller = None
            super().close()
        finally:
            if folder is not None:
                shutil.rmtree(folder, ignore_errors=True)

    def _timed(self, play: Callable[[], Any], loops: int) -> Any:
        """Keeps the game's clock, which runs ahead of `loops` while units are slow to appear."""
        try:
            return play()
        finally:
            reported = self._obs.observation.game_loop if self._obs else 0
            self._loops = max(self._loops + loops, reported)

    def _in_new_game(self, reset: Callable[[], Any]) -> Any:
        self.close()
        self._folder = tempfile.mkdtemp(prefix="sc-", dir=os.environ.get("VECMARL_SCRATCH") or None)
        self._seed, self._obs = self.next_seed, None
        self._loops = 0
        # Replays are named by the second, and two rows can have one seed.
        self.replay_prefix = f"{self._prefix}_{self._seed}_{secrets.token_hex(3)}"
        episodes, self._episode_count = self._episode_count, 0
        try:
            return self._timed(reset, _USUAL_RESET_LOOPS)
        finally:
            self._episode_count = max(episodes, 1)

    def _launch(self) -> None:
        # pysc2 finds no map by its name once both SMAC and SMACv2 are imported.
        name, self.map_name = self.map_name, self._map
        try:
            super()._launch()
        finally:
            self.map_name = name
            _restore_library_path()
        # pysc2 would hold every later request to the launch's limit, and not to the pool's.
        self._controller._client._sock.settimeout(None)

    @property
    def _run_config(self) -> Any:
        return self._config

    @_run_config.setter
    def _run_config(self, config: Any) -> None:
        config.tmp_dir = self._folder
        # Whole seconds, and one more, so that the pool's limit comes first.
        seconds = math.ceil(self._patience) + 1
        config.start = functools.partial(config.start, timeout_seconds=seconds)
        self._config = config


def find_starcraft(env: Any, home: str) -> None:
    """Raises unless the game that a `StarCraft2Env` would launch is installed."""
    try:
        sys.modules[type(env).__module__].run_configs.get(env.game_version)
    except Exception as error:
        raise FileNotFoundError(
            f"StarCraft II was not found ({error}). Install it and the SMAC maps as "
            f"github.com/{home} describes, and set SC2PATH to its folder. 'smaclite' needs no game"
        ) from error
    finally:
        _restore_library_path()


@functools.cache
def mixed_into(base: type) -> type:
    return type(base.__name__, (Game, base), {})


def _restore_library_path() -> None:
    """pysc2 writes to a copy of `os.environ`, which reaches all later children of this process."""
    if (path := os.environ.get("LD_LIBRARY_PATH")) is None:
        os.unsetenv("LD_LIBRARY_PATH")
    else:
        os.putenv("LD_LIBRARY_PATH", path)
