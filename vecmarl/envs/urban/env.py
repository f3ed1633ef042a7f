"""The urban UAV simulation behind the masked interface."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vecmarl.core.engine import Engine, Info, State
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.episodes import Episode
from vecmarl.core.errors import check_integer
from vecmarl.core.fused import choose_engine
from vecmarl.core.mdp_info import MDPInfo, check_device
from vecmarl.core.memory import check_fits
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban.cities.city import City
from vecmarl.envs.urban.config import OPTIONS, TRAIL, Config, read_options
from vecmarl.envs.urban.observation import Observer
from vecmarl.envs.urban.rules import Rules
from vecmarl.envs.urban.scenarios import Scenario, make_scenario

_COMMON = ("n_envs", "seed", "device", "engine", "copy", "validate", "first_env", "scenario")
# Copies of state and results that can be alive at once. The torch engine also has temporaries.
_COPIES = {"fused": 2, "torch": 6}
# Not one for each UAV, though they may be as long as the team by chance.
_SHARED_METRICS = ("volume_size", "urban_params", "user_position", "user_velocity", "server")


class UrbanUAV(VectorizedEnvironment):
    """UAVs over a city, with exact line of sight, collisions and lidar. See `docs/urban.md`.

    Observation: float32 `self`, `others`, `lidar` and, in tasks about users, `users`, within -1..1.
    Action: `[v_h, phi, v_z]`: speed in m/s, heading in radians from +x towards +y, climb in m/s.
    Ending: absorbing when any UAV collides or empties its battery; truncated at `max_steps`.

    Args:
        scenario: a name from `scenario_names()`, or a `Scenario` class or instance.
        options: the shared ones, such as `n_uavs`, `n_users` and `city`, and the scenario's own.
    """

    def __init__(
        self,
        n_envs: int = 1,
        seed: int | None = None,
        device: torch.device | str = "cpu",
        engine: str = "auto",
        copy: bool = True,
        validate: bool = True,
        first_env: int = 0,
        *,
        scenario: str | Scenario | type[Scenario] = "uav_navigation",
        **options: Any,
    ) -> None:
        device = check_device(device)
        self._engine_name = choose_engine(engine, device)
        task = make_scenario(scenario, options, [*OPTIONS, *_COMMON])
        shared = {name: value for name, value in options.items() if name in OPTIONS}
        with torch.inference_mode(False):
            config, cities = read_options(shared, task.has_users, device)
            size = _COPIES[self._engine_name] * (_bytes_per_env(config) + cities.bytes_per_env)
            check_fits(check_integer("n_envs", n_envs, 1), size, device)
            self._rules = Rules(config, task, cities, device)
            self._observer = Observer(self._rules)
            self._example = self._example_row(device)
        agents = [f"uav_{index}" for index in range(config.n_uavs)]
        observation_space, state_space = self._observer.spaces(*self._example[1:])
        limits = [config.max_horizontal_speed, math.pi, config.max_vertical_speed]
        high = np.array(limits, np.float32)
        info = MDPInfo(
            observation_space,
            spaces.Box(-high, high),
            horizon=config.max_steps,
            dt=config.dt,
            device=device,
            agents=agents,
            groups={"uav": agents},
            state_space=state_space,
            shared_metrics=_SHARED_METRICS,
        )
        common: dict[str, Any] = {"copy": copy, "validate": validate, "first_env": first_env}
        super().__init__(info, n_envs, seed=seed, options=cities.options, **common)
        self._live_engine()

    def city(self, env: int = 0) -> City:
        """The city of that environment's current episode."""
        return self._rules.cities.city_of(self._row(env))

    def _row(self, env: int) -> State:
        env = check_integer("env", env, 0, self.number - 1)
        return {name: tensor[env].cpu() for name, tensor in self._live_engine().state.items()}

    def _example_row(self, device: torch.device) -> tuple[State, State, Info]:
        """The state, observation and info of one row, from which all shapes follow."""
        options = {
            name: torch.full((1,), option.default, dtype=option._dtype, device=device)
            for name, option in self._rules.cities.options.items()
        }
        state = self._rules.reset(RandomStreams(0, device=device), options)
        for name in self._rules.scenario.metrics:
            if name not in state:
                raise ValueError(f"the scenario's metric {name!r} is not an entry of its state")
        return state, *self._observer.observe(state)

    def _make_engine(self) -> Engine:
        if self._engine_name == "torch":
            return super()._make_engine()
        from vecmarl.envs.urban.fused import UrbanEngine

        return UrbanEngine(self._ledger, self._actions, self._observer, *self._example)

    def _reset(self, episode: Episode) -> State:
        return self._rules.reset(episode.random, episode.options)

    def _step(self, state: State, action: Tensor, episode: Episode) -> tuple[State, Tensor, Tensor]:
        return self._rules.step(state, action, episode.clock, episode.random)

    def _observe(self, state: State, episode: Episode) -> tuple[State, Info]:
        return self._observer.observe(state)

    def _picture(self, state: State, episode: Episode) -> np.ndarray:
        from vecmarl.envs.urban.rendering import top_view

        return top_view(self._rules.cities.city_of(state), state, int(episode.clock))

    def _configuration(self) -> Any:
        rules = self._rules
        task = [type(rules.scenario).__name__, vars(rules.scenario)]
        return ["urban_uav", task, vars(rules.config), rules.cities.configuration()]

    def _sound_state(self, state: State, episode: Episode) -> dict[str, Tensor]:
        rules = self._rules
        sound = {name: part.isfinite() for name, part in state.items() if name not in rules.own}
        for name in ("position", "users"):
            sound[name] = state[name] == rules.volume.clamp(state[name])
        return {**sound, **rules.cities.sound(state)}


def _bytes_per_env(config: Config) -> int:
    per_uav = 6 * config.n_users + 3 * config.n_uavs + config.num_lidar_beams + 3 * TRAIL + 48
    return 4 * (config.n_uavs * per_uav + 12 * config.n_users)
