"""The options that all tasks share, and the numbers and arrays that the rules read of them."""

import itertools
import math
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
from torch import Tensor

from vecmarl import setting
from vecmarl.envs.urban import checks
from vecmarl.envs.urban.cities.atlas import city_tables
from vecmarl.envs.urban.cities.city import MAKERS, City, atlas_of
from vecmarl.envs.urban.cities.itu import RANGES
from vecmarl.envs.urban.task import Task
from vecmarl.toolkit import check_integer, check_number

MAX_UAVS, MAX_USERS, MAX_PAIRS, MAX_BEAMS = 1024, 30_000, 2_000_000, 4096
MAX_DRAWN_SIDE = 10_000.0
USER_HEIGHT = 1.5
CONTACT = 2.0  # metres between two UAVs that count as a collision
TRAIL = 16  # positions kept for pictures
_CRUISE, _CLIMB, _SHARES = 0.25, 0.5, (1.0, 0.7, 0.4)  # of their greatest, in discrete moves
_STARTS = {"uav_positions": "n_uavs", "user_positions": "n_users"}


@dataclass(eq=False)
class UrbanConfig:
    """Metres, seconds, watts and joules. `scenario` arrives as an instance."""

    scenario: Any = "uav_navigation"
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
    uav_positions: Any = None
    user_positions: Any = None
    action_format: Literal["continuous", "discrete"] = "continuous"
    frame_size: int = setting(512, 128, 4096, cosmetic=True)
    city: Any = None
    cities: Any = None
    alpha: float | None = setting(None, *RANGES["alpha"])
    beta: float | None = setting(None, *RANGES["beta"])
    gamma: float | None = setting(None, *RANGES["gamma"])

    def __post_init__(self) -> None:
        self._read_cities()
        for name, count in _STARTS.items():
            if (starts := getattr(self, name)) is not None:
                self._check_starts(name, starts, count)
        if not self.scenario.has_users:
            self.n_users, self.user_positions = 0, None
        check_integer("n_uavs times n_users", self.n_uavs * self.n_users, 0, MAX_PAIRS)
        self._lay_out()
        if isinstance(self.scenario, Task):
            self._take_in(self.scenario)

    def _read_cities(self) -> None:
        self.given_cities = cities = _listed(self.city, self.cities)
        if cities and (fixed := [name for name in RANGES if getattr(self, name) is not None]):
            raise ValueError(f"{', '.join(fixed)} shape drawn cities: leave out city and cities")
        self.volume_size = size = checks.check_size("volume_size", self.volume_size)
        if len(sizes := {size, *(city.size for city in cities)}) > 1:
            raise ValueError(
                f"a city's size is the volume, so cities and volume_size must agree: got {sizes}"
            )
        for side in size:
            check_number(
                "a side of the volume", side, 2, checks.MAX_SIDE if cities else MAX_DRAWN_SIDE
            )
        self.atlas = atlas_of(cities) if cities else None
        vars(self).update(city_tables(size, self.atlas, [city.street_patches() for city in cities]))
        profiles = [[city.built_share, city.mean_height] for city in cities]
        self.profiles = np.array(profiles, np.float32).reshape(-1, 2)

    def _check_starts(self, name: str, starts: Tensor, count: str) -> None:
        if getattr(self, count) != len(starts):
            raise ValueError(
                f"{count} is {getattr(self, count)}, and {name} has {len(starts)} rows"
            )
        x, y, z = size = self.volume_size
        outside = (starts.abs() > starts.new_tensor([x / 2, y / 2, z])).any(1) | (starts[:, 2] < 0)
        checks.refuse_rows(
            name, starts, outside, f"is outside the volume {size}, centred on x and y"
        )
        for index, city in enumerate(self.given_cities):
            inside = ~city.line_of_sight(starts, starts)
            checks.refuse_rows(name, starts, inside, f"is inside a building of city {index}")

    def _lay_out(self) -> None:
        """Scales are reciprocals in float32, whose product with a bound never rounds above 1."""
        size = np.array(self.volume_size, np.float32)
        self.volume_high = size * np.array([0.5, 0.5, 1], np.float32)
        self.volume_low = self.volume_high - size
        self.position_scale, self.offset_scale = 1 / self.volume_high, 1 / size
        self.crowd_scale = np.tile(self.position_scale, self.n_users)
        speed, climb = self.max_horizontal_speed, self.max_vertical_speed
        self.velocity_scale = 1 / np.array([speed, speed, climb], np.float32)
        self.start_altitudes = [self.volume_size[2] * s for s in self.scenario.start_heights]
        self.fixed_uavs, self.fixed_users = (
            np.zeros((0, 3), np.float32) if starts is None else starts.numpy()
            for starts in (self.uav_positions, self.user_positions)
        )
        angles = np.arange(self.num_lidar_beams) * 2 * math.pi / self.num_lidar_beams
        beams = np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1).round(12)
        self.beams = (beams * self.lidar_max_range).astype(np.float32)
        self.n_shares = self.scenario.n_shares if isinstance(self.scenario, Task) else 0
        # Hover, eight headings from +x, up and down; and all of them again for each lower share.
        level = [
            (_CRUISE * speed, math.remainder(k * math.pi / 4, math.tau), 0.0) for k in range(8)
        ]
        flights = [(0.0, 0.0, 0.0), *level, (0.0, 0.0, _CLIMB * climb), (0.0, 0.0, -_CLIMB * climb)]
        shares = itertools.product(_SHARES, repeat=self.n_shares)
        self.moves = np.array([(*move, *share) for share in shares for move in flights], np.float32)
        self.is_discrete = self.action_format == "discrete"

    def _take_in(self, task: Task) -> None:
        """Its options, properties and constants."""
        for name in sorted(set(dir(task)) - set(dir(Task))):
            if name[0] != "_" and not callable(value := getattr(task, name)):
                if name in vars(self) or name in ("seed", "n_envs"):
                    raise ValueError(
                        f"{type(task).__name__}.{name} would hide the simulation's config.{name}: "
                        "call it something else"
                    )
                setattr(self, name, value)


OPTIONS = tuple(field.name for field in fields(UrbanConfig))


def with_implied(options: dict[str, Any]) -> dict[str, Any]:
    """Without those that are `None`, and with the counts and the volume that others imply."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(gamma := given.get("gamma"), (int, float)) and 0 <= gamma <= 1:
        low, high = RANGES["gamma"]
        raise ValueError(
            f"gamma is the buildings' height, in {low:g}..{high:g}: did you mean discount={gamma}?"
        )
    if cities := _listed(given.get("city"), given.get("cities")):
        given.setdefault("volume_size", cities[0].size)
    if "cities" in given:
        given["cities"] = cities  # as a tuple, since a list would be copied with all that it holds
    for name in given.keys() & _STARTS:
        given[name] = checks.check_rows(name, given[name], "x, y, z")
        given.setdefault(_STARTS[name], len(given[name]))
    return given


def _listed(city: City | None, cities: object) -> tuple[City, ...]:
    if city is not None and cities is not None:
        raise ValueError("give city or cities, not both")
    if cities is not None and not (isinstance(cities, (list, tuple)) and cities):
        raise ValueError(f"cities must be a list of one City or more, got {cities!r:.80}")
    cities = tuple(cities or ()) if city is None else (city,)
    for each in cities:
        if not isinstance(each, City):
            raise TypeError(f"a city must come from {MAKERS}, got {each!r:.80}")
    return cities
