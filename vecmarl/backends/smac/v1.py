"""SMAC, and all that SMACv2 has in common with it."""

import functools
import random
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from vecmarl.backends.base import Start
from vecmarl.backends.smac.battle import BattleBackend, Outcome
from vecmarl.backends.smac.game import MAX_LOOPS, find_starcraft, mixed_into
from vecmarl.backends.smac.packages import HOMES, load, warn_of_slow_protobuf
from vecmarl.backends.spec import Space, Spec
from vecmarl.core.errors import check_choice, check_flag, check_integer, check_keywords

_COUNT = Space.of("Box", (), np.int64, 0, np.iinfo(np.int64).max)
_IMPORT_SECONDS = 60.0


class Smac(BattleBackend):
    _PACKAGE = "smac"
    METRICS: ClassVar[Mapping[str, Space]] = {
        **BattleBackend.METRICS,
        "dead_allies": _COUNT,
        "dead_enemies": _COUNT,
    }

    def __init__(self, map_name: str, launch_timeout: float, **options: Any) -> None:
        super().__init__(map_name, **options)
        self._launch_timeout = launch_timeout
        if (continues := options.get("continuing_episode")) is not None:
            self._limit_absorbs = not check_flag("continuing_episode", continues)
        self._step_mul = check_integer("step_mul", options.get("step_mul", 8), 1, MAX_LOOPS // 2)

    def launch(self, seed: int) -> Spec:
        """The game itself starts in the first reset, which knows its seed."""
        with self.time_limit(max(self._launch_timeout, _IMPORT_SECONDS)):
            package = load(self._PACKAGE, "env")
        warn_of_slow_protobuf()
        code = package.StarCraft2Env.__init__.__code__
        check_keywords(self._options, [*code.co_varnames[1 : code.co_argcount], "launch_timeout"])
        maps = load(self._PACKAGE, "env.starcraft2.maps.smac_maps")
        check_choice("map_name", self._map_name, maps.get_smac_map_registry())
        self._seeds = np.random.default_rng(seed)
        prefix = self._options.get("replay_prefix") or self._map_name
        options = {**self._options, "replay_prefix": f"{prefix}_{seed}"}
        self.env = self._construct(package, map_name=self._map_name, seed=seed, **options)
        find_starcraft(self._game, HOMES[self._PACKAGE])
        pysc2_map = getattr(maps, self._map_name, lambda: self._map_name)()
        self._game.__class__ = mixed_into(self._game.__class__)
        self._game.set_up(pysc2_map, self._step_mul, prefix, self._launch_timeout)
        if self._game.battle_loops > MAX_LOOPS:
            warnings.warn(
                f"at step_mul={self._step_mul} a battle can outlast StarCraft II's limit of "
                f"{MAX_LOOPS} loops, so its time is up after about {MAX_LOOPS // self._step_mul} "
                "steps",
                stacklevel=1,
            )
        sizes = self.env.get_env_info()
        names = ("n_agents", "n_actions", "obs_shape", "state_shape", "episode_limit")
        return self._spec(*(int(sizes[name]) for name in names))

    def render(self) -> Any:
        original, random.shuffle = random.shuffle, _two_argument_shuffle  # type: ignore[assignment]
        try:
            return self.env.render(mode="rgb_array")
        finally:
            random.shuffle = original

    @property
    def _game(self) -> Any:
        """The `StarCraft2Env`."""
        return self.env

    def _construct(self, package: Any, **options: Any) -> Any:
        return package.StarCraft2Env(**options)

    def _begin(self, start: Start) -> Any:
        # After a crash the first object plays on, with its counters, scale and distributions.
        self.env = self._history.env = self._history.env or self.env
        game = self._game
        game.force_restarts = self._history.restarts
        if start.seed is None:
            game.next_seed = int(self._seeds.integers(2**31))
        else:
            game.next_seed, self._seeds = start.seed, np.random.default_rng(start.seed)
        self._prepare(game.next_seed, start.restarts)
        game.launching = functools.partial(self.time_limit, self._launch_timeout)
        try:
            self.env.reset()
        finally:
            del game.launching  # SMAC's exit handler keeps the game, which must not keep the pool
        return self.env.get_obs()

    def _prepare(self, seed: int, restarts: bool) -> None:
        if restarts:
            self._game.start_over()

    def _play(self, actions: list[int]) -> Outcome:
        game = self._game
        timeouts = game.timeouts
        reward, is_over, info = self._step(actions)
        is_decided = is_over and game.timeouts == timeouts
        is_late = not is_decided and (is_over or game.is_spent)
        return Outcome(self.env.get_obs(), reward, is_decided, is_late, info)

    def _step(self, actions: list[int]) -> Any:
        return self.env.step(actions)


def _two_argument_shuffle(items: list[Any], draw: Callable[[], float] = random.random) -> None:
    """pysc2 mixes its palette with a form of `random.shuffle` that Python 3.11 removed."""
    for last in range(len(items) - 1, 0, -1):
        other = int(draw() * (last + 1))
        items[last], items[other] = items[other], items[last]
