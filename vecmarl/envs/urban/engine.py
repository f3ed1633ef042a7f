"""Running the rules, and between their stages a scenario's tensor hooks on the chosen rows."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.driver import OBSERVE, RESET, RESTORE, STEP, TICK, Rules
from vecmarl.core.engine import State
from vecmarl.core.errors import check_shape
from vecmarl.core.rule_engine import RuleEngine
from vecmarl.core.streams import RandomStreams, Shape, next_draw
from vecmarl.envs.urban.kernels import draws, rays, senses
from vecmarl.envs.urban.kernels.entry import FLY, GROUND, PAY, RULES, SENSE
from vecmarl.envs.urban.observation import Observer
from vecmarl.envs.urban.scenarios import Scenario
from vecmarl.envs.urban.world import World

_OPTIONAL = ("reset", "move_users", "is_over", "features", "global_features")


def _keeps(scenario: Scenario, base: type, *names: str) -> bool:
    return all(getattr(type(scenario), name) is getattr(base, name) for name in names)


def twin_of(scenario: Scenario) -> Rules | None:
    """Rules that do what `step` does, unless a subclass has replaced that or its helpers."""
    for base, rules in RULES.items():
        helpers = [name for name in dir(base) if name[0] == "_" != name[1]]
        if isinstance(scenario, base) and _keeps(scenario, base, "step", *helpers):
            return rules
    return None


class UrbanEngine(RuleEngine):
    def __init__(self, observer: Observer, *arguments: Any) -> None:
        self.observer, self.rules, scenario = observer, observer.rules, observer.rules.scenario
        self._hooks = {name for name in _OPTIONAL if not _keeps(scenario, Scenario, name)}
        self._hooks.update(() if twin_of(scenario) else ["step"])
        super().__init__(*arguments)

    def reset_rows(self, rows: np.ndarray) -> None:
        verbs = RESET
        if "reset" in self._hooks and len(rows):
            self.launch(rows, RESET)
            world, verbs = _ChosenRows(self, rows), 0
            world.keep("reset", self.rules.scenario.reset(world, world.streams()))
        self._finish(rows, verbs | RESTORE, SENSE | GROUND)

    def step_rows(self, rows: np.ndarray) -> None:
        hooks, scenario, stages, reward = self._hooks, self.rules.scenario, FLY | SENSE | PAY, None
        if hooks.isdisjoint(("move_users", "step", "is_over")) or not len(rows):
            self._finish(rows, STEP | TICK, stages)
            return
        world, draw = _ChosenRows(self, rows), {}
        if "move_users" in hooks or "step" in hooks:
            self.launch(rows, STEP, stages=FLY if "move_users" in hooks else FLY | SENSE)
            random, stages = world.streams(), PAY
        if "move_users" in hooks:
            world.keep("move_users", scenario.move_users(world, random))
            stages = SENSE | PAY | GROUND
            if "step" in hooks:
                self.launch(rows, STEP, stages=SENSE)
            else:
                draw["draw"] = next_draw(random)[1]
        if "step" in hooks:
            changes, reward = scenario.step(world, random)
            reward = reward.clone()  # it may be an entry of the state that is about to change
            world.keep("step", changes)
            stages &= GROUND
        if "is_over" in hooks:
            self.launch(rows, STEP, stages=stages, **draw)
            if (over := scenario.is_over(world)) is not None:
                absorbing = self.ledger.rows.absorbing
                world.write("is_over", absorbing.numpy(), world.read(absorbing) | over)
        self._finish(rows, TICK if "is_over" in hooks else STEP | TICK, stages, **draw)
        if reward is not None:
            world.write("the reward", self.reward.numpy(), reward)

    def restore_rows(self, rows: np.ndarray, redraw: bool) -> None:
        self._finish(rows, 0, GROUND)

    def _finish(self, rows: np.ndarray, verbs: int, stages: int, **values: int) -> None:
        self.launch(rows, verbs | OBSERVE, stages=stages, **values)
        if self._hooks.isdisjoint(("features", "global_features")) or not len(rows):
            return
        world = _ChosenRows(self, rows)
        features, global_features = self.observer.scenario_features(world)
        own, whole = self.tensors["own"].numpy(), self.tensors["whole"].numpy()
        first_user = senses.CITY_WIDTH + own[0].size
        if features is not None:
            for target in (own, whole[:, senses.CITY_WIDTH : first_user].reshape(own.shape)):
                world.write("features", target[..., self.observer.shared_width :], features)
        if global_features is not None:
            last = whole[:, first_user + 3 * self.rules.config.n_users :]
            world.write("global_features", last, global_features)


class _Streams(RandomStreams):
    """The same numbers, hashed in one pass instead of a dozen tensor operations."""

    def __init__(self, keys: Tensor, engine: UrbanEngine) -> None:
        self._keys, self._draws, self._engine = keys, 0, engine

    def fork(self) -> RandomStreams:
        return _Streams(self._next_keys(), self._engine)

    def uniform(
        self, shape: Shape = (), low: Tensor | float = 0.0, high: Tensor | float = 1.0
    ) -> Tensor:
        if isinstance(low, Tensor) or isinstance(high, Tensor):
            return super().uniform(shape, low, high)
        shape, (keys, draw) = (shape,) if isinstance(shape, int) else tuple(shape), next_draw(self)
        own = {"keys": keys, "drawn": _floats(len(keys), math.prod(shape))}
        limits = {"low": float(low), "high": float(high)}
        self._engine.run(draws.uniform, np.arange(len(keys)), own, draw=draw, **limits)
        return own["drawn"].view(len(keys), *shape)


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

    def streams(self) -> RandomStreams:
        return _Streams(self.read(self._engine.tensors["key"]), self._engine)

    def line_of_sight(self, start: Tensor, end: Tensor) -> Tensor:
        own = rays.segments(len(self._rows), self.volume.clamp(start), self.volume.clamp(end))
        self._engine.run(rays.trace, self._rows, own)
        return own["clear"]

    def street_points(self, random: RandomStreams, count: int) -> Tensor:
        keys, draw = next_draw(random)
        if len(keys) != len(self._rows):
            raise ValueError("street_points needs the streams that the hook was given, or a fork")
        own = {"keys": keys, "drawn": _floats(len(keys), count, 2)}
        self._engine.run(draws.street_points, self._rows, own, draw=draw)
        return own["drawn"]

    def read(self, tensor: Tensor) -> Tensor:
        return tensor if self._are_all else torch.from_numpy(tensor.numpy().take(self._rows, 0))

    def write(self, name: str, target: np.ndarray, values: Tensor) -> None:
        check_shape(name, values, (len(self._rows), *target.shape[1:]))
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


def _floats(*shape: int) -> Tensor:
    return torch.from_numpy(np.empty(shape, np.float32))
