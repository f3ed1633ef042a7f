"""SMAC and SMACv2 (WhiRL, Oxford) on StarCraft II, and SMAClite (University of Edinburgh)."""

import copy
import io
import os
import random
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from typing import Any, NoReturn

import numpy as np

from vecmarl.backends.base import Backend, Start
from vecmarl.backends.row import Row, put
from vecmarl.backends.spec import Spec, choice, flags, reals
from vecmarl.core.errors import check_choice, check_keywords

_HOMES = {"smac": "oxwhirl/smac", "smacv2": "oxwhirl/smacv2", "smaclite": "uoe-agents/smaclite"}
# The unit mixes of the SMACv2 paper: types, weights, and the type that a team may not be all of.
_RACES = {
    "protoss": (["stalker", "zealot", "colossus"], [0.45, 0.45, 0.1], []),
    "terran": (["marine", "marauder", "medivac"], [0.45, 0.45, 0.1], ["medivac"]),
    "zerg": (["zergling", "hydralisk", "baneling"], [0.45, 0.45, 0.1], ["baneling"]),
}


class _Battle(Backend):
    """One team, one reward. Only the dead may take action 0."""

    def __init__(self, map_name: str, **options: Any) -> None:
        self._map_name, self._options = map_name, options
        self._battles = self._wins = self._timeouts = 0

    @abstractmethod
    def _play(self, actions: list[int]) -> tuple[Any, float, bool, bool, bool]:
        """Observations, reward, and whether the battle is decided, out of time and won."""

    def step(self, row: Row) -> tuple[bool, bool]:
        obs, reward, is_decided, is_late, is_won = self._play([read() for read in row.action])
        row.reward.fill(reward)
        row.info["battle_won"][...] = is_won
        self._show(row, obs)
        self._battles += is_decided or is_late
        self._wins += is_won
        self._timeouts += is_late and not is_decided
        return is_decided, is_late

    def member(self, name: str) -> Any:
        return self._stats if name == "get_stats" else getattr(self.env, name)

    def _stats(self) -> dict[str, float]:
        """SMAC's own divide by zero before the first battle, and SMAClite has none."""
        return {
            "battles_won": self._wins,
            "battles_game": self._battles,
            "battles_draw": self._timeouts,
            "win_rate": self._wins / max(self._battles, 1),
            "timeouts": self._timeouts,
            "restarts": 0,  # a restart is a failure here, after which the count begins anew
        }

    def _spec(self, team: int, n_actions: int, obs_size: int, state_size: int, limit: int) -> Spec:
        agents = tuple(f"agent_{number}" for number in range(team))
        info = {"global_state": reals(state_size), "battle_won": flags()}
        spaces = reals(obs_size), choice(n_actions), flags(n_actions)
        return Spec(*spaces, agents, {"agent": agents}, info=info, horizon=limit)

    def _show(self, row: Row, obs: Any) -> None:
        for agent, (seen, legal) in enumerate(zip(obs, self.env.get_avail_actions())):
            row.observe[agent](seen)
            row.allow(agent, np.asarray(legal))
            row.info["agent_mask"][agent] = not legal[0]
        put(row.info["global_state"], self.env.get_state(), "get_state()")


class Smac(_Battle):
    _PACKAGE = "smac"

    def launch(self, seed: int) -> Spec:
        self._make(seed)
        try:
            sys.modules[type(self._game).__module__].run_configs.get(self._game.game_version)
        except Exception as error:
            raise FileNotFoundError(
                f"StarCraft II was not found ({error}). Install it and the SMAC maps as "
                f"github.com/{_HOMES[self._PACKAGE]} describes, and set SC2PATH to its folder. "
                "'smaclite' needs no game"
            ) from error
        sizes = self.env.get_env_info()
        names = ("n_agents", "n_actions", "obs_shape", "state_shape", "episode_limit")
        return self._spec(*(int(sizes[name]) for name in names))

    def reset(self, row: Row, start: Start) -> None:
        if start.restarts and start.seed != self._unused_seed:
            self.env.close()
            self._make(start.seed)
        self._unused_seed: int | None = None
        self._reset(start.seed)
        # At 0, SMAC takes a reset for the first: it starts a second game and scales rewards down.
        self._game._episode_count = max(self._game._episode_count, 1)
        self._show(row, self.env.get_obs())

    def render(self) -> Any:
        with _two_argument_shuffle():
            return self.env.render(mode="rgb_array")

    def _make(self, seed: int) -> None:
        # Replays are named by the second, so each game needs a prefix of its own.
        prefix = f"{self._options.get('replay_prefix') or self._map_name}_{seed}"
        self.env = self._construct(seed, {**self._options, "replay_prefix": prefix})
        self._game = getattr(self.env, "env", self.env)
        self._game.full_restart = _refuse_restart
        self._unused_seed = seed

    def _construct(self, seed: int, options: dict[str, Any]) -> Any:
        game = _load(self._PACKAGE, "env").StarCraft2Env
        self._check(game, options)
        return game(map_name=self._map_name, seed=seed, **options)

    def _check(self, game: Any, options: dict[str, Any]) -> None:
        code = game.__init__.__code__
        check_keywords(options, code.co_varnames[1 : code.co_argcount])
        maps = _load(self._PACKAGE, "env.starcraft2.maps.smac_maps").get_smac_map_registry()
        check_choice("map_name", self._map_name, maps)

    def _reset(self, seed: int) -> None:
        self.env.reset()

    def _play(self, actions: list[int]) -> tuple[Any, float, bool, bool, bool]:
        timeouts = self._game.timeouts
        reward, is_over, info = self.env.step(actions)
        is_late = self._game.timeouts > timeouts
        return self.env.get_obs(), reward, is_over and not is_late, is_late, info["battle_won"]


class SmacV2(Smac):
    _PACKAGE = "smacv2"

    def _construct(self, seed: int, options: dict[str, Any]) -> Any:
        package = _load(self._PACKAGE, "env")
        self._check(package.StarCraft2Env, options)
        config = copy.deepcopy(options.pop("capability_config", None)) or self._usual_config()
        return package.StarCraftCapabilityEnvWrapper(
            map_name=self._map_name, seed=seed, capability_config=config, **options
        )

    def _usual_config(self) -> dict[str, Any]:
        race = _RACES.get(self._map_name.removeprefix("10gen_"))
        if race is None:
            raise ValueError(f"the map {self._map_name!r} needs a capability_config")
        teams = dict(zip(("unit_types", "weights", "exception_unit_types"), copy.deepcopy(race)))
        starts = {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": 32, "map_y": 32}
        teams = {"dist_type": "weighted_teams", "observe": True, **teams}  # type: ignore[dict-item]
        return {"n_units": 5, "n_enemies": 5, "team_gen": teams, "start_positions": starts}

    def _reset(self, seed: int) -> None:
        """Teams and starts come from generators that SMACv2 never seeds."""
        seeds = np.random.SeedSequence(seed)
        holders = list(self.env.env_key_to_distribution_map.values())
        for holder in holders:
            if hasattr(holder, "rng"):
                holder.rng = np.random.default_rng(seeds.spawn(1)[0])
            holders += [part for part in vars(holder).values() if hasattr(part, "generate")]
        self.env.reset()


class SmacLite(_Battle):
    def launch(self, seed: int) -> Spec:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # frames need no screen
        options = dict(self._options)
        self._limit = options.pop("episode_limit")
        _load("smaclite", "env")
        gymnasium = import_module("gymnasium")
        maps = [spec.name for spec in gymnasium.registry.values() if spec.namespace == "smaclite"]
        name = f"smaclite/{check_choice('map_name', self._map_name, maps)}-v0"
        with redirect_stdout(io.StringIO()):
            made = gymnasium.make(name, seed=seed, disable_env_checker=True, **options)
        self.env = env = made.unwrapped
        env.render_mode = "rgb_array"
        return self._spec(env.n_agents, env.n_actions, env.obs_size, env.state_size, self._limit)

    def reset(self, row: Row, start: Start) -> None:
        self.env.last_actions = np.zeros_like(self.env.last_actions)  # its reset leaves them
        self._steps = 0
        self._show(row, self.env.reset(seed=start.seed)[0])

    def member(self, name: str) -> Any:
        if name == "save_replay":
            raise NotImplementedError("SMAClite has no replays: record frames with render_all")
        return super().member(name)

    def _play(self, actions: list[int]) -> tuple[Any, float, bool, bool, bool]:
        obs, reward, is_decided, _, info = self.env.step(actions)
        self._steps += 1
        return obs, reward, is_decided, self._steps >= self._limit, info["battle_won"]


def _load(package: str, module: str) -> Any:
    try:
        return import_module(f"{package}.{module}")
    except ImportError as error:
        cause = f"{package} could not be imported ({error})."
        if package == "smac" and package in sys.modules and error.name == "smac.env":
            cause = (
                "The installed 'smac' is SMAC3, an unrelated optimizer that has this name on PyPI. "
                "Remove it with: pip uninstall smac."
            )
        raise ImportError(
            f"{cause} Install {package} from github.com/{_HOMES[package]}, here or in an "
            "interpreter that you pass as python=, as docs/smac.md shows"
        ) from error


def _refuse_restart() -> NoReturn:
    """SMAC would start the game again and pass the crash off as the end of a battle."""
    raise ConnectionError("StarCraft II crashed, or stopped answering")


@contextmanager
def _two_argument_shuffle() -> Iterator[None]:
    """pysc2 mixes its palette with a form of `random.shuffle` that Python 3.11 removed."""

    def shuffle(items: list[Any], draw: Callable[[], float] = random.random) -> None:
        for last in range(len(items) - 1, 0, -1):
            other = int(draw() * (last + 1))
            items[last], items[other] = items[other], items[last]

    original, random.shuffle = random.shuffle, shuffle  # type: ignore[assignment]
    try:
        yield
    finally:
        random.shuffle = original
