"""The urban UAV simulation behind the masked interface."""

import dataclasses
import itertools
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core import settings
from vecmarl.core.engine import Engine, Info, State
from vecmarl.core.episodes import Episode
from vecmarl.core.errors import check_integer
from vecmarl.core.fields import Field
from vecmarl.core.options import default_options
from vecmarl.core.policies import Policy
from vecmarl.core.rule_engine import Program
from vecmarl.core.simulator import Simulator
from vecmarl.core.snapshots import Stamps, fingerprint
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban import fields, policies
from vecmarl.envs.urban.cities.city import City
from vecmarl.envs.urban.cities.itu import RANGES
from vecmarl.envs.urban.config import OPTIONS, Config, read_options
from vecmarl.envs.urban.engine import UrbanEngine
from vecmarl.envs.urban.kernels.entry import twin_of
from vecmarl.envs.urban.observation import Observer
from vecmarl.envs.urban.rules import Rules
from vecmarl.envs.urban.scenarios import (
    BUILT_IN,
    Scenario,
    find_scenario,
    make_scenario,
    own_options,
)
from vecmarl.envs.urban.scenarios.base import CompiledScenario
from vecmarl.envs.urban.scene import Scene

# The fingerprint of version 1 holds these options. Later ones have stamps of their own.
_FIRST = OPTIONS[: OPTIONS.index("user_positions") + 1]
# A scenario with an option of one of these names keeps it to itself.
_LATER = ("action_format", "frame_size")


class UrbanUAV(Simulator):
    """UAVs over a city, with exact line of sight, collisions and lidar. See `docs/urban.md`.

    Observation: float32 `self`, `others`, `lidar` and, in tasks about users, `users`, within -1..1.
    Action: `[v_h, phi, v_z]`: speed in m/s, heading in radians from +x towards +y, climb in m/s.
        With `action_format="discrete"`, the number of one of `moves`.
    Ending: absorbing when any UAV collides or empties its battery; truncated at `max_steps`.

    Args:
        scenario="uav_navigation": one of `scenario_names()`, or a `Scenario` class or instance.
    """

    Config = Config
    checks_bounds = False
    _grain = 16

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
        options.update(device=device, engine=engine, copy=copy, validate=validate)
        super().__init__(n_envs, seed, first_env=first_env, scenario=scenario, **options)

    @property
    def moves(self) -> Tensor:
        """The continuous action that each choice of `action_format="discrete"` stands for."""
        return self._rules.moves.clone()

    def city(self, env: int = 0) -> City:
        """The city of that environment's current episode."""
        return self._rules.cities.city_of(self._row(env))

    def scene(self, env: int = 0) -> Scene:
        """What a picture shows of that environment, beside its city."""
        return Scene.of(self._row(env), int(self._ledger.rows.clock[env]))

    def _row(self, env: int) -> State:
        env = check_integer("env", env, 0, self.number - 1)
        return {name: tensor[env].cpu() for name, tensor in self._batch().engine.state.items()}

    @classmethod
    def _options_help(cls) -> str:
        names = {kind: name for name, kind in reversed(BUILT_IN.items())}
        own = (settings.listing(f"Options of {names[kind]!r}", kind) for kind in reversed(names))
        cities = "Options of the city: city=None, cities=None, or to fix what is drawn: "
        cities += ", ".join(f"{n}=None ({low:g} to {high:g})" for n, (low, high) in RANGES.items())
        return "\n\n".join(
            [super()._options_help(), textwrap.fill(cities, 92), "".join(own).rstrip()]
        )

    def _own_options(self, options: dict[str, Any]) -> list[str]:
        return own_options(options["scenario"])

    def _has_tensor_code(self, options: dict[str, Any]) -> bool:
        return not issubclass(find_scenario(options["scenario"]), CompiledScenario)

    def _configure(self, options: dict[str, Any], batch: range, device: torch.device) -> Any:
        self._asked = dict(options)
        scenario = options.pop("scenario")
        task = make_scenario(scenario, options, [*OPTIONS, *settings.COMMON, "scenario"])
        ours = set(OPTIONS) - set(_LATER).intersection(own_options(scenario))
        shared = {name: value for name, value in options.items() if name in ours}
        config, cities = read_options(shared, task.has_users, device)
        self._rules = Rules(config, task, cities, device)
        self._observer = Observer(self._rules)
        self._resets_any_rows = type(self) is UrbanUAV
        return config

    def _options(self) -> dict[str, Any]:
        scenario, shared = self._asked["scenario"], super()._options()
        cities = {name: self._asked.get(name) for name in OPTIONS if name not in shared}
        own = {} if isinstance(scenario, Scenario) else vars(self._rules.scenario)
        users = shared["n_users"] or None
        return {"scenario": scenario, **shared, "n_users": users, **cities, **own}

    def fields(self, config: Any) -> dict[str, Field]:
        rules, device = self._rules, self._rules.beams.device
        options = default_options(rules.cities.options, 1, device)
        state = rules.reset(RandomStreams(0, device=device), options)
        for name in rules.scenario.metrics:
            if name not in state:
                raise ValueError(f"the scenario's metric {name!r} is not an entry of its state")
        declared = fields.declare(self._observer, state, *self._observer.observe(state))
        self.rules, self._twinned, self._of_task, spare = twin_of(rules.scenario, config, declared)
        return {**declared, **spare}

    def mdp(self, config: Any) -> dict[str, Any]:
        agents = [f"uav_{index}" for index in range(config.n_uavs)]
        shared = ["volume_size", "urban_params", "user_position"]
        shared += self._rules.scenario.shared_metrics
        team = {"agents": agents, "groups": {"uav": agents}, "shared_metrics": shared}
        return {"horizon": config.max_steps, "dt": config.dt, **team}

    def baselines(self) -> dict[str, Policy]:
        scripted = policies.for_task(type(self._rules.scenario))
        found = {"hover": policies.hover, "climb": policies.climb, "scripted": scripted}
        if self._rules.is_discrete:
            return {name: policies.discrete(policy, self.moves) for name, policy in found.items()}
        return found

    def _shared(self) -> dict[str, Any]:
        rules, shared = self._rules, dict(self._of_task)
        shared.update(super()._shared(), **rules.cities.tables(), stages=0, draw=0)
        shared.update(volume_low=rules.volume.low, volume_high=rules.volume.high)
        for name in ("beams", "fixed_uavs", "fixed_users", "start_heights", "is_discrete", "moves"):
            shared[name] = getattr(rules, name)
        for name in ("position_scale", "offset_scale", "velocity_scale"):
            shared[name] = getattr(self._observer, name)
        return shared

    def _rule_engine(self, program: Program) -> Engine:
        return UrbanEngine(self._observer, self._twinned, program, self._ledger, self._gate)

    def _reset(self, episode: Episode) -> State:
        return self._rules.reset(episode.random, episode.options)

    def _step(self, state: State, action: Tensor, episode: Episode) -> tuple[State, Tensor, Tensor]:
        return self._rules.step(state, action, episode.clock, episode.random)

    def _observe(self, state: State, episode: Episode) -> tuple[State, Info]:
        return self._observer.observe(state)

    def _picture(self, state: State, episode: Episode) -> np.ndarray:
        from vecmarl.envs.urban.rendering import top_view

        scene = Scene.of(state, int(episode.clock))
        return top_view(self._rules.cities.city_of(state), scene, self._config.frame_size)

    def _configuration(self) -> Any:
        return self._configuration_with(vars(self._rules.scenario))

    def _configuration_with(self, own: dict[str, Any]) -> Any:
        task, shared = self._rules.scenario, {name: vars(self._config)[name] for name in _FIRST}
        return ["urban_uav", [type(task).__name__, own], shared, self._rules.cities.configuration()]

    def _make_stamps(self) -> Stamps:
        return Stamps(self._configuration(), self._settings(*_FIRST), self._older_configurations)

    def _older_configurations(self) -> Iterator[Any]:
        """From before the scenario gained a run of options, which have their defaults."""
        task, own = self._rules.scenario, vars(self._rules.scenario)
        is_ours = fingerprint(self._configuration()) == fingerprint(self._configuration_with(own))
        usual: Any = settings.defaults(task) if dataclasses.is_dataclass(task) and is_ours else {}
        optional = [n for n in own if usual.get(n, dataclasses.MISSING) is not dataclasses.MISSING]
        unset = {n for n in optional if fingerprint(usual[n]) == fingerprint(own[n])}
        for first, stop in itertools.combinations(range(len(own) + 1), 2):
            if unset.issuperset(gained := list(own)[first:stop]):
                yield self._configuration_with({n: v for n, v in own.items() if n not in gained})

    def _sound_state(self, state: State, episode: Episode) -> dict[str, Tensor]:
        return {**super()._sound_state(state, episode), **self._rules.cities.sound(state)}
