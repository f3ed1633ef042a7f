"""Where an episode's city comes from: a fresh ITU draw, or one of the user's."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.engine import State
from vecmarl.core.options import Option
from vecmarl.core.streams import RandomStreams, draw_bits, to_integer
from vecmarl.envs.urban.checks import Size
from vecmarl.envs.urban.cities import itu
from vecmarl.envs.urban.cities.atlas import Atlas, AtlasSkyline
from vecmarl.envs.urban.cities.city import City
from vecmarl.envs.urban.cities.skyline import Skyline
from vecmarl.envs.urban.kernels.rays import buildings

CLEARANCE = 0.1  # metres that a drawn point keeps from the walls
PICKS = 2**31


class CitySource(ABC):
    """`metrics` names the state's entries that `info` shows."""

    options: dict[str, Option]
    metrics: tuple[str, ...]
    size: Size
    atlas: Atlas | None = None

    @abstractmethod
    def draw(self, random: RandomStreams, options: Mapping[str, Tensor]) -> State:
        """Each row's city, with its `built_share` and `mean_height`."""

    @abstractmethod
    def skyline(self, state: Mapping[str, Tensor]) -> Skyline: ...

    @abstractmethod
    def city_of(self, row: State) -> City: ...

    def sound(self, state: State) -> dict[str, Tensor]:
        """What a restored state must meet, beside its bounds."""
        return {}

    def tables(self) -> dict[str, Any]:
        """What the rules read of `config`. Those of the other kind of source are empty."""
        none = torch.zeros(0, 0, dtype=torch.float32, device="cpu")
        empty = dict.fromkeys(("fixed_starts", "profiles", "streets"), none)
        empty["street_ends"] = none.long().flatten()
        own = {name: getattr(self, name, value) for name, value in empty.items()}
        return {**own, **buildings(self.size, self.atlas)}

    @abstractmethod
    def configuration(self) -> Any: ...

    @abstractmethod
    def _street_patches(self, state: Mapping[str, Tensor], bits: Tensor) -> tuple[Tensor, Tensor]:
        """The low corners and sides `[E, R, 2]` of rectangles of street, chosen by area."""

    def street_points(
        self, state: Mapping[str, Tensor], random: RandomStreams, count: int
    ) -> Tensor:
        """`[E, count, 2]`. A draw's high half picks a rectangle, and its low half a place in it."""
        bits = draw_bits(random, count)
        corner, sides = self._street_patches(state, bits)
        within = (torch.stack([bits >> 16, bits], -1) & 0xFFFF).float() / 0x10000
        inset = (sides / 4).clamp(max=CLEARANCE)
        return corner + (inset + within * (sides - 2 * inset))


class DrawnCities(CitySource):
    """A building that would hold one of `fixed_starts` `[P, 3]` is left out."""

    metrics = ("built_share", "mean_height", "n_buildings", "urban_params")

    def __init__(self, size: Size, parameters: Mapping[str, float], fixed_starts: Tensor) -> None:
        self.size = size
        self.fixed_starts = fixed_starts
        self.plots = (itu.most_buildings(size[0]), itu.most_buildings(size[1]))
        self.options = {
            name: Option(parameters.get(name, -1.0), *limits) for name, limits in itu.RANGES.items()
        }
        self._corner = fixed_starts.new_tensor(size[:2]) / -2

    def draw(self, random: RandomStreams, options: Mapping[str, Tensor]) -> State:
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

    def skyline(self, state: Mapping[str, Tensor]) -> itu.LatticeSkyline:
        return itu.LatticeSkyline(state["lattice"], state["heights"], *self.size[:2])

    def city_of(self, row: State) -> City:
        boxes = itu.lattice_boxes(row["lattice"], row["heights"], *self.size[:2])
        return City.from_boxes(boxes, self.size)

    def sound(self, state: State) -> dict[str, Tensor]:
        alpha, beta, _ = state["urban_params"].unbind(1)
        widths, planned = state["lattice"][:, :2], itu.plan_lattice(alpha, beta, *self.size[:2])
        pitch = widths.sum(1, keepdim=True)
        fits = (widths > 0) & (pitch >= itu.MIN_PITCH) & (pitch <= itu.MAX_PITCH)
        return {
            "lattice": torch.cat([fits, state["lattice"] == planned], 1),
            "max_height": state["max_height"] == state["heights"].flatten(1).amax(1),
        }

    def configuration(self) -> Any:
        return {name: option.default for name, option in self.options.items()}

    def _street_patches(self, state: Mapping[str, Tensor], bits: Tensor) -> tuple[Tensor, Tensor]:
        corner = self._corner + itu.street_squares(bits, state["lattice"], *self.size[:2])
        return corner, torch.ones_like(corner)

    def _make_room(self, lattice: Tensor, heights: Tensor) -> Tensor:
        if len(self.fixed_starts) == 0:
            return heights
        skyline = self.skyline({"lattice": lattice, "heights": heights})
        starts = self.fixed_starts.expand(len(heights), -1, -1)
        plot, is_inside = skyline.building_at(starts)
        return (
            heights.flatten(1)
            .scatter_reduce(1, plot, (~is_inside).float(), "prod")
            .view_as(heights)
        )


class GivenCities(CitySource):
    """Street rectangle `k` is picked by the numbers from `street_ends[k - 1]` up to its own end."""

    metrics = ("built_share", "mean_height", "city")
    atlas: Atlas

    def __init__(self, cities: Sequence[City], device: torch.device) -> None:
        self.cities, self.size = list(cities), cities[0].size
        self.options = {"city": Option(-1, 0, len(cities) - 1)}
        self.atlas = Atlas(cities, device)
        streets, ends = [], []
        for index, city in enumerate(cities):
            patches = city.street_patches()
            if len(patches) == 0:
                raise ValueError(f"city {index} has no street to start on: buildings cover it all")
            patches[:, 2:] -= patches[:, :2]
            area = np.cumsum(patches[:, 2] * patches[:, 3], dtype=np.float64)
            streets.append(patches)
            ends.append((area / area[-1] * PICKS).astype(np.int64) + index * PICKS)
        self.streets = torch.from_numpy(np.concatenate(streets)).to(device)
        self.street_ends = torch.from_numpy(np.concatenate(ends)).to(device)
        self.profiles = self.streets.new_tensor([[c.built_share, c.mean_height] for c in cities])

    def draw(self, random: RandomStreams, options: Mapping[str, Tensor]) -> State:
        drawn = random.integers((), 0, len(self.cities))
        city = torch.where(options["city"] >= 0, options["city"], drawn)
        built_share, mean_height = self.profiles[city].unbind(1)
        return {"city": city, "built_share": built_share, "mean_height": mean_height}

    def skyline(self, state: Mapping[str, Tensor]) -> Skyline:
        return AtlasSkyline(self.atlas, state["city"])

    def city_of(self, row: State) -> City:
        return self.cities[int(row["city"])]

    def configuration(self) -> Any:
        return [list(city.footprints or city.grid) for city in self.cities]

    def _street_patches(self, state: Mapping[str, Tensor], bits: Tensor) -> tuple[Tensor, Tensor]:
        pick = to_integer(bits, PICKS) + state["city"][:, None] * PICKS
        patch = self.streets[torch.searchsorted(self.street_ends, pick, right=True)]
        return patch[..., :2], patch[..., 2:]
