"""The options that all scenarios share."""

from dataclasses import dataclass, fields
from typing import Any, Literal

import torch
from torch import Tensor

from vecmarl.core.errors import check_integer, check_number
from vecmarl.core.settings import checked, setting
from vecmarl.envs.urban import checks
from vecmarl.envs.urban.cities import itu
from vecmarl.envs.urban.cities.city import MAKERS, City
from vecmarl.envs.urban.cities.sources import CitySource, DrawnCities, GivenCities

MAX_UAVS, MAX_USERS, MAX_PAIRS, MAX_BEAMS = 1024, 30_000, 2_000_000, 4096
MAX_DRAWN_SIDE = 10_000.0
USER_HEIGHT = 1.5
CONTACT = 2.0  # metres between two UAVs that count as a collision
TRAIL = 16  # positions kept for pictures


@dataclass(frozen=True, eq=False)
class Config:
    """Metres, seconds, watts and joules."""

    n_uavs: int = setting(3, 1, MAX_UAVS)
    n_users: int = setting(50, 1, MAX_USERS)
    volume_size: checks.Size = (500.0, 500.0, 200.0)
    max_steps: int = setting(100, 1, 2**31)
    dt: float = setting(1.0, 1e-3, 1e3)
    max_horizontal_speed: float = setting(49.0, 1e-3, 1e3)
    max_vertical_speed: float = setting(12.0, 1e-3, 1e3)
    max_transmit_power: float = setting(5.0, 0, 1e6)
    battery_capacity: float = setting(60_000.0, 1e-3, 1e15)
    num_lidar_beams: int = setting(8, 1, MAX_BEAMS)
    lidar_max_range: float = setting(60.0, 1e-3, checks.MAX_SIDE)
    uav_positions: Tensor | None = None
    user_positions: Tensor | None = None
    action_format: Literal["continuous", "discrete"] = "continuous"
    frame_size: int = setting(512, 128, 4096, cosmetic=True)


OPTIONS = (*(field.name for field in fields(Config)), "city", "cities", *itu.RANGES)
_STARTS = {"uav_positions": "n_uavs", "user_positions": "n_users"}


def read_options(
    options: dict[str, Any], has_users: bool, device: torch.device
) -> tuple[Config, CitySource]:
    """Checks `options`, whose names are among `OPTIONS`. `None` stands for the default."""
    given = {name: value for name, value in options.items() if value is not None}
    cities = _read_cities(given.pop("city", None), given.pop("cities", None))
    if isinstance(gamma := given.get("gamma"), (int, float)) and 0 <= gamma <= 1:
        low, high = itu.RANGES["gamma"]
        raise ValueError(
            f"gamma is the buildings' height, in {low:g}..{high:g}: did you mean discount={gamma}?"
        )
    parameters = {
        name: check_number(name, given.pop(name), *limits)
        for name, limits in itu.RANGES.items()
        if name in given
    }
    if cities and parameters:
        raise ValueError(f"{', '.join(parameters)} shape drawn cities: leave out city and cities")
    size = given["volume_size"] = _read_volume(given.get("volume_size"), cities)
    for name in given.keys() & _STARTS:
        given[name] = _read_starts(name, given[name], size, cities)
        count = _STARTS[name]
        if given.setdefault(count, len(given[name])) != len(given[name]):
            raise ValueError(f"{count} is {given[count]}, and {name} has {len(given[name])} rows")
    given.update(checked(Config, given))
    if not has_users:
        given.update(n_users=0, user_positions=None)
    config = Config(**given)
    check_integer("n_uavs times n_users", config.n_uavs * config.n_users, 0, MAX_PAIRS)
    if cities:
        return config, GivenCities(cities, device)
    starts = [given[name] for name in _STARTS if given.get(name) is not None]
    none = torch.zeros(0, 3, dtype=torch.float32, device="cpu")
    return config, DrawnCities(size, parameters, torch.cat([none, *starts]).to(device))


def _read_cities(city: Any, cities: Any) -> list[City]:
    if city is not None and cities is not None:
        raise ValueError("give city or cities, not both")
    if cities is not None and not (isinstance(cities, (list, tuple)) and cities):
        raise ValueError(f"cities must be a list of one City or more, got {cities!r:.80}")
    cities = list(cities or ()) if city is None else [city]
    for each in cities:
        if not isinstance(each, City):
            raise TypeError(f"a city must come from {MAKERS}, got {each!r:.80}")
    return cities


def _read_volume(volume_size: Any, cities: list[City]) -> checks.Size:
    sizes = {city.size for city in cities}
    if volume_size is not None:
        sizes.add(checks.check_size("volume_size", volume_size))
    if len(sizes) > 1:
        raise ValueError(
            f"a city's size is the volume, so all cities and volume_size must agree: got {sizes}"
        )
    size = sizes.pop() if sizes else Config.volume_size
    for side in size:
        check_number("a side of the volume", side, 2, checks.MAX_SIDE if cities else MAX_DRAWN_SIDE)
    return size


def _read_starts(name: str, value: Any, size: checks.Size, cities: list[City]) -> Tensor:
    starts = checks.check_rows(name, value, "x, y, z")
    reach = starts.new_tensor([size[0] / 2, size[1] / 2, size[2]])
    outside = (starts.abs() > reach).any(1) | (starts[:, 2] < 0)
    checks.refuse_rows(name, starts, outside, f"is outside the volume {size}, centred on x and y")
    for index, city in enumerate(cities):
        inside = ~city.line_of_sight(starts, starts, engine="torch")
        checks.refuse_rows(name, starts, inside, f"is inside a building of city {index}")
    return starts
