"""Where an episode's city comes from: a fresh ITU draw, or one of the user's."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.streams import RandomStreams, to_integer
from vecmarl.envs.urban.cities import itu
from vecmarl.envs.urban.cities.atlas import CLEARANCE, PICKS
from vecmarl.envs.urban.cities.itu import MARGIN
from vecmarl.envs.urban.config import UrbanConfig
from vecmarl.envs.urban.tensor.atlas import AtlasSkyline, DeviceAtlas
from vecmarl.envs.urban.tensor.skyline import LatticeSkyline, Skyline
from vecmarl.toolkit import Tensors


class CitySource(ABC):
    """`metrics` names the state's entries that `info` shows."""

    metrics: tuple[str, ...]

    @abstractmethod
    def draw(self, random: RandomStreams, options: Mapping[str, Tensor]) -> Tensors:
        """Each row's city, with its `built_share` and `mean_height`."""

    @abstractmethod
    def skyline(self, state: Mapping[str, Tensor]) -> Skyline: ...

    @abstractmethod
    def _street_patches(self, state: Mapping[str, Tensor], bits: Tensor) -> tuple[Tensor, Tensor]:
        """The low corners and sides `[E, R, 2]` of rectangles of street, chosen by area."""

    def street_points(
        self, state: Mapping[str, Tensor], random: RandomStreams, count: int
    ) -> Tensor:
        """`[E, count, 2]`. A draw's high half picks a rectangle, and its low half a place in it."""
        bits = random.bits(count)
        corner, sides = self._street_patches(state, bits)
        within = (torch.stack([bits >> 16, bits], -1) & 0xFFFF).float() / 0x10000
        inset = (sides / 4).clamp(max=CLEARANCE)
        return corner + (inset + within * (sides - 2 * inset))


class DrawnCities(CitySource):
    """A building that would hold one of `fixed_starts` `[P, 3]` is left out."""

    metrics = ("built_share", "mean_height", "n_buildings", "urban_params")

    def __init__(self, config: UrbanConfig, device: torch.device) -> None:
        self.size = size = config.volume_size
        starts = np.concatenate([config.fixed_uavs, config.fixed_users])
        self.fixed_starts = torch.tensor(starts, device=device)
        self.plots = (itu.most_buildings(size[0]), itu.most_buildings(size[1]))
        self._corner = self.fixed_starts.new_tensor(size[:2]) / -2

    def draw(self, random: RandomStreams, options: Mapping[str, Tensor]) -> Tensors:
        alpha, beta, gamma = (
            torch.where(options[name] > 0, options[name], random.uniform((), low, high))
            for name, (low, high) in itu.RANGES.items()
        )
        lattice = itu.plan_lattice(alpha, beta, *self.size[:2])
        along_x, along_y = (
            torch.arange(count, device=lattice.device) < lattice[:, 2 + axis, None]
            for axis, count in enumerate(self.plots)
        )
        heights = itu.draw_heights(random, gamma, self.plots)
        heights = torch.where(along_x[:, :, None] & along_y[:, None], heights, 0.0)
        heights = self._make_room(lattice, heights)
        count = (heights > 0).flatten(1).sum(1)
        return {
            "urban_params": torch.stack([alpha, beta, gamma], 1),
            "lattice": lattice,
            "heights": heights,
            "max_height": heights.flatten(1).amax(1),
            "n_buildings": count,
            "built_share": (count * lattice[:, 0].square()).float() / (self.size[0] * self.size[1]),
            "mean_height": heights.sum(2).sum(1) / count.clamp(min=1),
        }

    def skyline(self, state: Mapping[str, Tensor]) -> LatticeSkyline:
        return LatticeSkyline(state["lattice"], state["heights"], *self.size[:2])

    def _street_patches(self, state: Mapping[str, Tensor], bits: Tensor) -> tuple[Tensor, Tensor]:
        corner = self._corner + _street_squares(bits, state["lattice"], *self.size[:2])
        return corner, torch.ones_like(corner)

    def _make_room(self, lattice: Tensor, heights: Tensor) -> Tensor:
        if len(self.fixed_starts) == 0:
            return heights
        skyline = self.skyline({"lattice": lattice, "heights": heights})
        starts = self.fixed_starts.expand(len(heights), -1, -1)
        plot, is_inside = skyline.building_at(starts)
        kept = heights.flatten(1).scatter_reduce(1, plot, (~is_inside).float(), "prod")
        return kept.view_as(heights)


class GivenCities(CitySource):
    metrics = ("built_share", "mean_height", "city")

    def __init__(self, config: Any, device: torch.device) -> None:
        self.atlas = DeviceAtlas(config.atlas, config.volume_size, device)
        self.streets, self.street_ends = config.streets.to(device), config.street_ends.to(device)
        self.profiles = torch.tensor(config.profiles, device=device)

    def draw(self, random: RandomStreams, options: Mapping[str, Tensor]) -> Tensors:
        drawn = random.integers((), 0, len(self.profiles))
        city = torch.where(options["city"] >= 0, options["city"], drawn)
        built_share, mean_height = self.profiles[city].unbind(1)
        return {"city": city, "built_share": built_share, "mean_height": mean_height}

    def skyline(self, state: Mapping[str, Tensor]) -> Skyline:
        return AtlasSkyline(self.atlas, state["city"])

    def _street_patches(self, state: Mapping[str, Tensor], bits: Tensor) -> tuple[Tensor, Tensor]:
        pick = to_integer(bits, PICKS) + state["city"][:, None] * PICKS
        patch = self.streets[torch.searchsorted(self.street_ends, pick, right=True)]
        return patch[..., :2], patch[..., 2:]


def _street_squares(bits: Tensor, lattice: Tensor, side_x: float, side_y: float) -> Tensor:
    """A uniformly chosen square metre of street for each of `[E, R]` random bits: `[E, R, 2]`.

    Squares are numbered through the streets that run along y, then between the buildings.
    """
    width, street, count_x, count_y = lattice.split(1, -1)
    cells_x, cells_y = int(side_x), int(side_y)
    in_avenues = (cells_x - count_x * width) * cells_y
    open_y = cells_y - count_y * width
    pick = to_integer(bits, in_avenues + count_x * width * open_y)

    def skip_buildings(place: Tensor, count: Tensor) -> Tensor:
        return place + width * ((place - MARGIN) // street + 1).clamp(min=0).minimum(count)

    built_x, between = (pick - in_avenues) // open_y, (pick - in_avenues) % open_y
    avenue = [skip_buildings(pick // cells_y, count_x), pick % cells_y]
    block = [MARGIN + built_x + street * (built_x // width), skip_buildings(between, count_y)]
    in_avenue = (pick < in_avenues)[..., None]
    return torch.where(in_avenue, torch.stack(avenue, -1), torch.stack(block, -1))
