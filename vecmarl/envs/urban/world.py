"""What a scenario sees of the simulation."""

from collections.abc import Mapping

import torch
from torch import Tensor

from vecmarl.core.engine import State
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban.cities.sources import CitySource
from vecmarl.envs.urban.config import Config


class Volume:
    """The space that UAVs fly in, as float32 `[3]` tensors."""

    def __init__(self, size: tuple[float, float, float], device: torch.device) -> None:
        self.size = torch.tensor(size, dtype=torch.float32, device=device)
        self.high = self.size * self.size.new_tensor([0.5, 0.5, 1])
        self.low = self.high - self.size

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
        self, state: Mapping[str, Tensor], config: Config, volume: Volume, cities: CitySource
    ) -> None:
        self.config = config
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

    def drain(self, watts: Tensor) -> State:
        """The `battery` and `power` that `step` returns to draw `[E, N]` watts beside flight."""
        battery = (self["battery"] - watts * self.config.dt).clamp(0, self.config.battery_capacity)
        return {"battery": battery, "power": self["power"] + watts}
