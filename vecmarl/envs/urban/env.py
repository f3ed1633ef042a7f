"""The urban UAV simulation as a `Simulator`."""

import dataclasses
import inspect
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl import Option, Simulator
from vecmarl.envs.urban import fields, picture, policies, tasks
from vecmarl.envs.urban.cities import itu
from vecmarl.envs.urban.cities.city import City
from vecmarl.envs.urban.config import OPTIONS, UrbanConfig, with_implied
from vecmarl.envs.urban.rules.turn import RulesOfTask
from vecmarl.envs.urban.task import Task
from vecmarl.toolkit import Field, Policy, Row, Stamps, Tensors, cosmetic_of, defaults_of

# The fingerprint of version 1 holds these options. Later ones have stamps of their own.
_FIRST = OPTIONS[OPTIONS.index("n_uavs") : OPTIONS.index("user_positions") + 1]


class UrbanUAV(Simulator):
    __doc__ = """UAVs over a city, with exact line of sight, collisions and lidar.

Observation: float32 `self`, `others`, `lidar` and, in tasks about users, `users`, within -1..1.
Action: `[v_h, phi, v_z]`: speed in m/s, heading in radians from +x towards +y, climb in m/s.
    With `action_format="discrete"`, the number of one of `moves`.
Ending: absorbing when any UAV collides or empties its battery; truncated at `max_steps`.

`scenario` is one of `scenario_names()`, or a `Task` or `Scenario` as a class or an instance.
docs/urban.md explains the options.

""" + tasks.options_help()

    Config = UrbanConfig

    def __init__(self, n_envs: int = 1, seed: int | None = None, **options: Any) -> None:
        scenario = options.pop("scenario", UrbanConfig.scenario)
        task, shared = tasks.make_task(scenario, options)
        if task is not scenario:
            self._further_keywords = [*inspect.signature(type(task)).parameters]
        if isinstance(task, Task):
            self.rules = RulesOfTask(type(task))
            self.checks_bounds = vars(type(task)).get("checks_bounds", True)
        elif shared.setdefault("engine", "auto") == "auto":
            shared["engine"] = "torch"
        elif shared["engine"] in ("fused", "python"):
            raise ValueError("a Scenario is tensor code: use engine='torch', or write it as a Task")
        if not isinstance(task, Task) or type(task) in tasks.WITH_TENSOR_CODE:
            self.tensor_code = "vecmarl.envs.urban.tensor.engine:hooks"
        self._device = shared.get("device", "cpu")
        super().__init__(n_envs, seed, scenario=task, **with_implied(shared))
        as_given = {"scenario": scenario, "cities": shared.get("cities")}
        self.config.update(as_given, n_users=self.config["n_users"] or None)
        self.config.update({} if task is scenario else vars(task))
        self._repr_options = {"engine": self._engine_name, **as_given, **options}

    @property
    def moves(self) -> Tensor:
        """The continuous action that each choice of `action_format="discrete"` stands for."""
        return torch.tensor(self._config.moves, device=self.info.device)

    def city(self, env: int = 0) -> City:
        """The city of that environment's current episode."""
        return picture.city_of(*self.inspect_row(env))

    def fields(self, config: UrbanConfig) -> dict[str, Field | Option]:
        if isinstance(config.scenario, Task):
            return fields.declare(config, config.scenario.fields(config))
        from vecmarl.envs.urban.tensor.engine import fields_of_scenario

        return fields.declare(config, fields_of_scenario(config, torch.device(self._device)))

    def mdp(self, config: UrbanConfig) -> dict[str, Any]:
        agents = [f"uav_{index}" for index in range(config.n_uavs)]
        groups = {"uav": agents}
        return {"horizon": config.max_steps, "dt": config.dt, "agents": agents, "groups": groups}

    def baselines(self) -> dict[str, Policy]:
        task = self._config.scenario
        found = {"hover": policies.hover, "climb": policies.climb, **policies.for_task(type(task))}
        if width := self._config.n_shares:
            found = {name: policies.with_shares(policy, width) for name, policy in found.items()}
        if self._config.is_discrete:
            found = {name: policies.discrete(policy, self.moves) for name, policy in found.items()}
        return {**found, **(task.baselines() if isinstance(task, Task) else {})}

    def picture(self, config: UrbanConfig, row: Row) -> np.ndarray:
        return picture.draw(picture.city_of(config, row), picture.Scene.of(row), config.frame_size)

    def stamps(self, config: UrbanConfig) -> Stamps:
        kind, (name, _), *rest = _first_fingerprint(config)
        older = [[kind, [name, own], *rest] for own in _earlier_options(config.scenario)]
        covered = (*_FIRST, "scenario", "city", "cities", *itu.RANGES)
        return Stamps(self._configuration(), config, covered, older)

    def _configuration(self) -> object:
        return _first_fingerprint(self._config)

    def conditions(self, config: UrbanConfig, state: Tensors, clock: Tensor) -> Tensors:
        if config.given_cities:
            return {}
        (alpha, beta, _), lattice = state["urban_params"].unbind(1), state["lattice"]
        pitch = lattice[:, :2].sum(1, keepdim=True)
        fits = (lattice[:, :2] > 0).all(1, keepdim=True) & (pitch >= itu.MIN_PITCH)
        planned = itu.plan_lattice(alpha, beta, *config.volume_size[:2])
        return {
            "lattice": fits & (pitch <= itu.MAX_PITCH) & (lattice == planned),
            "max_height": state["max_height"] == state["heights"].flatten(1).amax(1),
        }


def _earlier_options(task: Any) -> Iterator[dict[str, Any]]:
    """A task's options from before it gained a run of others, which have their defaults."""
    own, usual = vars(task), defaults_of(task) if dataclasses.is_dataclass(task) else {}
    unset = {name for name in own.keys() & usual if np.array_equal(own[name], usual[name])}
    for first, stop in itertools.combinations(range(len(own) + 1), 2):
        if unset.issuperset(gained := list(own)[first:stop]):
            yield {name: value for name, value in own.items() if name not in gained}


def _first_fingerprint(config: UrbanConfig) -> list[Any]:
    task = config.scenario
    drawn = {parameter: getattr(config, parameter) or -1.0 for parameter in itu.RANGES}
    cities = [list(city.footprints or city.grid) for city in config.given_cities] or drawn
    first = {name: getattr(config, name) for name in _FIRST}
    unseen = cosmetic_of(task) if isinstance(task, Task) else ()
    own = {name: value for name, value in vars(task).items() if name not in unseen}
    return ["urban_uav", [type(task).__name__, own], first, cities]
