"""The fused engine: the simulation in kernels, and a scenario's hooks on the chosen rows only.

`uav_navigation` has no hook to run, so its step and its reset are one kernel call each. The
offloading task has a kernel for its `step` hook.
"""

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.actions import Actions
from vecmarl.core.engine import Info, State
from vecmarl.core.episodes import Ledger
from vecmarl.core.fused import FusedEngine
from vecmarl.core.kernels.streams import sample_box
from vecmarl.core.kernels.threads import spread
from vecmarl.core.memory import host_zeros
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban.cities.sources import DrawnCities, GivenCities
from vecmarl.envs.urban.kernels import draws, offloading, rays
from vecmarl.envs.urban.kernels import simulate as kernels
from vecmarl.envs.urban.kernels.flight import Fleet, Setup
from vecmarl.envs.urban.kernels.senses import CITY_WIDTH, Results
from vecmarl.envs.urban.kernels.simulate import FLY, OBSERVE, OBSERVE_CROWD, SENSE, START
from vecmarl.envs.urban.kernels.streams import CompiledStreams, next_draw
from vecmarl.envs.urban.observation import Observer
from vecmarl.envs.urban.scenarios import Navigation, Offloading, Scenario
from vecmarl.envs.urban.world import World

_GRAIN = 16
_NO_ACTION = rays.unused(3, np.float32)


class UrbanEngine(FusedEngine):
    """`state`, `obs` and `info` are examples of one row, which give the shapes."""

    def __init__(
        self,
        ledger: Ledger,
        actions: Actions,
        observer: Observer,
        state: State,
        obs: State,
        info: Info,
    ) -> None:
        self.observer, self.rules = observer, observer.rules
        super().__init__(ledger, actions, self.rules.config.n_uavs)
        n_envs, scenario = len(self.reward), self.rules.scenario

        def batch(example: Tensor) -> Tensor:
            return host_zeros((n_envs, *example.shape[1:]), example.dtype)

        self.state = {name: batch(example) for name, example in state.items()}
        self.obs = {name: batch(example) for name, example in obs.items()}
        self.obs["lidar"] = self.state["lidar"]
        self.info = observer.info(self.state, batch(info["global_state"]))
        # By exact type, since a subclass may replace any hook.
        self._has_hooks = type(scenario) is not Navigation
        self._service = offloading.service_of(scenario) if type(scenario) is Offloading else None
        self._users_move = type(scenario).move_users is not Scenario.move_users
        self.reset_rows(np.arange(n_envs))

    def make_arrays(self) -> kernels.Arrays:
        rules, observer, config = self.rules, self.observer, self.rules.config
        vectors = [rules.volume.low, rules.volume.high, self.actions.tree.high]
        vectors += [observer.position_scale, observer.offset_scale, observer.velocity_scale]
        shared = [torch.stack(vectors), rules.beams[None], rules.fixed_uavs, rules.fixed_users]
        low, high = rules.start_heights
        setup = Setup(config.dt, config.battery_capacity, low, high, *_views(shared))
        fleet = Fleet(*_views([self.state[name] for name in Fleet._fields]))
        users = self.obs.get("users", self.reward.new_zeros(0, 0, 0, 0))
        results = [self.obs["self"], self.obs["others"], users, self.info["global_state"]]
        results += [self.reward, self.terminal]
        city = self._city_arrays()
        return kernels.Arrays(self.ledger.views, setup, fleet, *city, Results(*_views(results)))

    def reset_rows(self, rows: np.ndarray) -> None:
        if not self._has_hooks:
            self._launch(rows, START | SENSE | OBSERVE | OBSERVE_CROWD)
        elif len(rows):
            self._launch(rows, START)
            world = _ChosenRows(self, rows)
            random = CompiledStreams.of_scenario(rows, self.ledger.views, at_reset=True)
            world.keep("reset", self.rules.scenario.reset(world, random))
            self._launch(rows, SENSE | OBSERVE | OBSERVE_CROWD)
            self._add_features(world)

    def step_rows(self, rows: np.ndarray, action: np.ndarray) -> None:
        if not self._has_hooks:
            self._launch(rows, FLY | SENSE | OBSERVE, action)
            return
        scenario, world = self.rules.scenario, _ChosenRows(self, rows)
        random = CompiledStreams.of_scenario(rows, self.ledger.views, at_reset=False)
        self._launch(rows, FLY if self._users_move else FLY | SENSE, action)
        if self._users_move:
            world.keep("move_users", scenario.move_users(world, random))
            self._launch(rows, SENSE | OBSERVE_CROWD)
        if self._service is None:
            changes, reward = scenario.step(world, random)
            reward = reward.clone()  # it may be an entry of the state that is about to change
            world.keep("step", changes)
        else:
            reward = world.read(self._offload(rows))
        self._launch(rows, OBSERVE)
        world.write("the reward", self.reward.numpy(), reward)
        if (over := scenario.is_over(world)) is not None:
            world.write("is_over", self.terminal.numpy(), world.read(self.terminal) | over)
        self._add_features(world)

    def observe_rows(self, rows: np.ndarray, redraw: bool) -> None:
        self._launch(rows, OBSERVE | OBSERVE_CROWD)
        if len(rows):
            self._add_features(_ChosenRows(self, rows))

    def sample(self) -> Tensor:
        space = self.actions.tree
        action = np.empty(space.shape, np.float32)
        sample_box(self.ledger.views, space.low.numpy(), space.high.numpy(), action)
        return torch.from_numpy(action)

    def _launch(self, rows: np.ndarray, phases: int, action: np.ndarray = _NO_ACTION) -> None:
        spread(kernels.simulate, _GRAIN, rows, phases, action, *self.arrays)

    def _offload(self, rows: np.ndarray) -> Tensor:
        """Returns the reward of all rows, which is undefined outside `rows`."""
        state = _views([self.state[name] for name in offloading.Servers._fields])
        reward = torch.empty_like(self.reward)
        world = (self.arrays.ledger, self.arrays.setup, self.arrays.fleet)
        task = (self._service, offloading.Servers(*state))
        spread(offloading.offload, _GRAIN, rows, *world, *task, reward.numpy())
        return reward

    def _add_features(self, world: "_ChosenRows") -> None:
        features, global_features = self.observer.scenario_features(world)
        own, whole = self.arrays.results.own, self.arrays.results.global_state
        if features is not None:
            team = whole[:, CITY_WIDTH : CITY_WIDTH + own[0].size].reshape(own.shape)
            for target in (own, team):
                world.write("features", target[..., self.observer.shared_width :], features)
        if global_features is not None:
            first = CITY_WIDTH + own[0].size + 3 * self.rules.config.n_users
            world.write("global_features", whole[:, first:], global_features)

    def _city_arrays(self) -> tuple[rays.Buildings, draws.Planning]:
        cities, state = self.rules.cities, self.state
        plan = {**{name: state[name] for name in cities.metrics}, **self.ledger.options}
        if isinstance(cities, GivenCities):
            buildings = rays.Buildings.given(cities.atlas, state["city"])
            plan.update(profiles=cities.profiles, streets=cities.streets)
            plan.update(street_ends=cities.street_ends)
        else:
            assert isinstance(cities, DrawnCities)
            own = _views([state["lattice"], state["heights"], state["max_height"]])
            buildings = rays.Buildings(True, cities.size[0], cities.size[1], own[0], own[1], own[2])
            plan.update(fixed_starts=cities.fixed_starts)
        return buildings, draws.Planning(**{name: part.numpy() for name, part in plan.items()})


class _ChosenRows(World):
    """Reads and writes some rows of the engine's state. If they are all, nothing is copied."""

    def __init__(self, engine: UrbanEngine, rows: np.ndarray) -> None:
        rules = engine.rules
        super().__init__(engine.state, rules.config, rules.volume, rules.cities)
        self._engine, self._rows = engine, rows
        self._are_all = len(rows) == len(engine.reward)
        self._index = slice(None) if self._are_all else rows

    def __getitem__(self, name: str) -> Tensor:
        return self.read(self._state[name])

    def line_of_sight(self, start: Tensor, end: Tensor) -> Tensor:
        ends = self.volume.clamp(start), self.volume.clamp(end)
        return rays.line_of_sight(self._rows, self._engine.arrays.buildings, *ends)

    def street_points(self, random: RandomStreams, count: int) -> Tensor:
        arrays, (keys, draw) = self._engine.arrays, next_draw(random)
        if len(keys) != len(self._rows):
            raise ValueError("street_points needs the streams that the hook was given, or a fork")
        points = np.empty((len(keys), count, 2), np.float32)
        draws.street_points(self._rows, arrays.buildings, arrays.plan, keys, draw, points)
        return torch.from_numpy(points)

    def read(self, tensor: Tensor) -> Tensor:
        return tensor if self._are_all else torch.from_numpy(tensor.numpy().take(self._rows, 0))

    def write(self, name: str, target: np.ndarray, values: Tensor) -> None:
        shape = (len(self._rows), *target.shape[1:])
        if values.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, got {tuple(values.shape)}")
        target[self._index] = values.numpy(force=True)

    def keep(self, hook: str, changes: State) -> None:
        changes = self._engine.rules.accept(hook, changes, self._engine.rules.own)
        if self._are_all:  # an old entry may come back under another name: copy before any write
            live = {tensor.untyped_storage().data_ptr() for tensor in self._state.values()}
            changes = {
                name: values.clone() if values.untyped_storage().data_ptr() in live else values
                for name, values in changes.items()
            }
        for name, values in changes.items():
            self.write(f"state[{name!r}]", self._state[name].numpy(), values)


def _views(tensors: list[Tensor]) -> list[np.ndarray]:
    return [tensor.numpy() for tensor in tensors]
