"""`Scenario`: a task as tensor code, and the `World` that it sees."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from vecmarl.core.fields import Tensors
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban.config import UrbanConfig
from vecmarl.envs.urban.tensor.cities import CitySource


class Volume:
    """The space that UAVs fly in, as float32 `[3]` tensors."""

    def __init__(self, config: UrbanConfig, device: torch.device) -> None:
        self.size = torch.tensor(config.volume_size, dtype=torch.float32, device=device)
        self.low, self.high = map(self.size.new_tensor, (config.volume_low, config.volume_high))

    def clamp(self, points: Tensor) -> Tensor:
        # Bounds as long as a row's points let torch clamp the row in one vectorized run.
        low, high = (
            bound.expand(points.shape[-2:]).contiguous() for bound in (self.low, self.high)
        )
        return points.clamp(low, high)


class World:
    """The rows that a scenario's hook works on. `world[name]` reads their state: never write to it.

    Beside the scenario's own entries, with `N` UAVs, `M` users and `K` beams:

        position, velocity  [E, N, 3]  metres, m/s
        battery, power      [E, N]     joules left, watts drawn in this step
        collided            [E, N]     bool
        users               [E, M, 3]  metres
        los                 [E, N, M]  bool, line of sight
        lidar               [E, N, K]  shares of the range

    `config` holds the shared options, such as `config.dt`. `volume` has `low`, `high` and `size`.
    """

    def __init__(
        self, state: Mapping[str, Tensor], config: UrbanConfig, volume: Volume, cities: CitySource
    ) -> None:
        self.config: Any = config
        self.volume = volume
        self._state = state
        self._cities = cities

    def __getitem__(self, name: str) -> Tensor:
        return self._state[name]

    def line_of_sight(self, start: Tensor, end: Tensor) -> Tensor:
        """bool `[E, R]` in each row's city. The `[E, R, 3]` ends are clamped to the volume."""
        skyline = self._cities.skyline(self._state)
        return skyline.line_of_sight(self.volume.clamp(start), self.volume.clamp(end))

    def street_points(self, random: RandomStreams, count: int) -> Tensor:
        """`[E, count, 2]` places, uniform over the streets of each row's city."""
        return self._cities.street_points(self._state, random, count)

    def drain(self, watts: Tensor) -> Tensors:
        """The `battery` and `power` that `step` returns to draw `[E, N]` watts beside flight."""
        battery = (self["battery"] - watts * self.config.dt).clamp(0, self.config.battery_capacity)
        return {"battery": battery, "power": self["power"] + watts}


class Scenario:
    """A task for the torch engine. Only `step` is required, and its keywords are options of `make`.

    A step runs: the UAVs fly, `move_users`, sight and lidar, `step`, then the features. Hooks are
    batched tensor code on any number of rows. They keep what changes in the state that they return,
    never in `self`, whose attributes are the configuration that a snapshot must match.

    Attributes:
        has_users: without users, the observation has no `users`.
        start_heights: UAVs start between these shares of the ceiling.
        metrics: the entries of the state that `info` shows.
        shared_metrics: those of them that are not by UAV, even when their first axis is as long.
    """

    has_users: ClassVar[bool] = True
    start_heights: ClassVar[tuple[float, float]] = (0.1, 0.75)
    metrics: ClassVar[tuple[str, ...]] = ()
    shared_metrics: ClassVar[tuple[str, ...]] = ("user_velocity", "server")

    def reset(self, world: World, random: RandomStreams) -> Tensors:
        """The scenario's own `[E, ...]` entries, and `users` to place them. Nothing is seen yet."""
        return {}

    def move_users(self, world: World, random: RandomStreams) -> Tensors:
        """New `users`, and any of the scenario's entries."""
        return {}

    def step(self, world: World, random: RandomStreams) -> tuple[Tensors, Tensor]:
        """The scenario's entries that change, and the reward `[E, N]`."""
        raise NotImplementedError(f"{type(self).__name__} must define step")

    def is_over(self, world: World) -> Tensor | None:
        """bool `[E]`: an ending of the scenario's own, beside collisions and empty batteries."""
        return None

    def features(self, world: World) -> Tensor | None:
        """`[E, N, F]` to append to `obs["self"]`. They are clamped to -1..1."""
        return None

    def global_features(self, world: World) -> Tensor | None:
        """`[E, G]` to append to `info["global_state"]`. They are clamped to -1..1."""
        return None
