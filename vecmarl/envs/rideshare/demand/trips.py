"""From real taxi trips to the options of rideshare."""

import math
from typing import Any

import numpy as np

from vecmarl.core.errors import check_number
from vecmarl.envs.datafiles import Account, check_place
from vecmarl.envs.rideshare.config import DEFAULT_TASKS_CAP, MAX_SIDE
from vecmarl.envs.rideshare.demand.schedules import MAX_FARE

_DAY, _METRES_A_DEGREE = 86_400, 111_195.0
_FARTHEST = 100_000.0  # metres from the middle of the trips
_DEAREST, _RAREST_DAY = 100, 0.01  # times the median fare, and the trips of a usual day
_BASE_FARE, _FARE_A_KM = 3.0, 2.0
_ROUNDINGS, _ENOUGH_TO_TELL = (3600, 1800, 900, 600, 300, 60), 20  # seconds, and trips
_FLEET, _STOPS = 4, 3  # the default drivers; a trip's steps to accept, pick up and drop
_DRIVING, _WAITING = 0.25, 0.125  # what these may cost, as shares of what serving trips brings in


def from_trips(
    source: Any,
    bounds: Any = None,
    cell_size: float = 500,
    step_seconds: float = 120,
    zones: Any = None,
    columns: Any = None,
    *,
    decimal: str | None = None,
    date_format: str | None = None,
) -> dict[str, Any]:
    """Keywords for `make("rideshare", **options)`, with a schedule for each day and fares in cents.

    Parquet files and `zones` need the `geo` extra. One log line counts what was dropped or assumed.

    Args:
        source: a CSV or Parquet file, or a data frame. New York's and Chicago's columns are known.
        bounds: `(west, south, east, north)` in degrees. By default, all trips but stray ones.
        cell_size: in metres. A driver crosses one cell in a step of `step_seconds`.
        zones: a map file or GeoDataFrame with the shapes of the trips' zone ids.
        columns: the names of columns that are not known, as in `{"time": "start", "fare": "eur"}`.
        decimal, date_format: settle what fares such as 12.500 and dates such as 15/01/05 mean.
    """
    from vecmarl.envs.rideshare.demand.trip_table import COORDINATES, ZONES, read_trips

    cell_size = check_number("cell_size", cell_size, 1, _FARTHEST)
    step_seconds = check_number("step_seconds", step_seconds, 0.1, _DAY)
    area = None if bounds is None else _check_bounds(bounds)
    account = Account(source, "the trips")
    trips = read_trips(source, columns, zones is not None, decimal, date_format, account)
    count, trips = len(trips), _with_time_and_fare(trips, account)
    if ZONES[0] in trips:
        from vecmarl.envs.rideshare.demand.zones import place_in_zones

        trips = place_in_zones(trips, zones, account)
    trips, area = _within(trips, list(COORDINATES), area, account)
    day = trips["time"].dt.normalize()
    sizes = day.map(day.value_counts())
    trips = account.drop(trips, sizes < _RAREST_DAY * sizes.median(), "on days with few others")

    scale = _scale(area.mean(0)) / cell_size
    width, height = np.ceil((area[1] - area[0]) * scale).clip(1).astype(int).tolist()
    if max(width, height) > MAX_SIDE:
        raise ValueError(
            f"the grid would have {height:,} by {width:,} cells, and a side may have "
            f"{MAX_SIDE:,}: raise cell_size"
        )
    places = np.abs(_ends(trips, list(COORDINATES)) - [area[0, 0], area[1, 1]]) * scale
    cells = places.astype(np.int64).clip(0, [width - 1, height - 1])[..., ::-1].reshape(-1, 4)
    kilometres = np.abs(places[:, 1] - places[:, 0]).sum(1) * cell_size / 1000
    cents = np.round(100 * trips.get("fare", _BASE_FARE + _FARE_A_KM * kilometres))
    seconds = trips["time"].to_numpy().astype("datetime64[s]").astype(np.int64)
    rows = np.column_stack([seconds, np.full_like(seconds, -1), cells, cents]).astype(np.int64)
    rows = rows[np.lexsort([cents, cells @ MAX_SIDE ** np.arange(4), seconds])]
    rows = _spread_in_time(rows, step_seconds, account)
    days, seconds = np.divmod(rows[:, 0], _DAY)
    rows[:, 0] = seconds // step_seconds
    dates, firsts = np.unique(days, return_index=True)
    first, last = dates[[0, -1]].astype("datetime64[D]")
    account.log(
        f"{len(rows):,} of {count:,} trips, on {len(dates):,} of the days {first} to {last}, in "
        f"{height} by {width} cells with bounds={tuple(area.ravel().round(5).tolist())}"
    )
    grid = {"grid_height": height, "grid_width": width, "max_steps": math.ceil(_DAY / step_seconds)}
    costs = _costs(rows, len(dates), height + width)
    return {"schedules": np.split(rows, firsts[1:]), **grid, **costs}


def _check_bounds(bounds: Any) -> np.ndarray:
    if np.shape(bounds) == (4,):
        west, south, east, north = bounds
        area = np.array([check_place("bounds", west, south), check_place("bounds", east, north)])
        if (area[0] < area[1]).all():
            return area
    raise ValueError(f"bounds must be (west, south, east, north) in degrees, got {bounds!r:.80}")


def _with_time_and_fare(trips: Any, account: Account) -> Any:
    trips = account.drop(trips, trips["time"].isna(), "with no readable time")
    if "fare" not in trips:
        account.assume(f"fares of {_BASE_FARE:.2f} and {_FARE_A_KM:.2f} a km, as there are none")
        return trips
    trips = account.drop(trips, trips["fare"].isna(), "with no readable fare")
    trips = account.drop(trips, trips["fare"] < 0.01, "with a fare of 0 or less")
    most = min(_DEAREST * trips["fare"].median(), MAX_FARE / 100)
    return account.drop(trips, trips["fare"] > most, f"with a fare above {most:,.0f}")


def _spread_in_time(rows: np.ndarray, step_seconds: float, account: Account) -> np.ndarray:
    """Times that are rounded, as Chicago's are, would bring their passengers in bursts."""
    seconds = rows[:, 0]
    interval = next((each for each in _ROUNDINGS if np.mean(seconds % each == 0) > 0.95), 0)
    if interval <= step_seconds or len(rows) < _ENOUGH_TO_TELL:
        return rows
    account.assume(f"times spread over the {interval // 60} minutes that they are rounded to")
    delays = np.random.RandomState(0).randint(interval, size=len(rows))
    rows[:, 0] += np.where(seconds % interval == 0, delays, 0)
    return rows[np.argsort(rows[:, 0], kind="stable")]


def _ends(trips: Any, names: list[str]) -> np.ndarray:
    """`[trip, end, (longitude, latitude)]`."""
    return trips[names].to_numpy().reshape(-1, 2, 2)


def _scale(place: np.ndarray) -> np.ndarray:
    """Metres to a degree east and north."""
    return _METRES_A_DEGREE * np.array([math.cos(math.radians(place[1])), 1])


def _within(trips: Any, names: list[str], area: Any, account: Account) -> tuple[Any, np.ndarray]:
    """The trips whose ends are both in the area, which is found if it is not given."""

    def keep(low: Any, high: Any, why: str) -> Any:
        ends = _ends(trips, names)
        return account.drop(trips, ((ends < low) | (ends > high)).any((1, 2)), why)

    trips = account.drop(trips, trips[names].isna().any(axis=1), "with an end missing")
    trips = account.drop(trips, (_ends(trips, names) == 0).all(2).any(1), "with an end at 0, 0")
    trips = keep([-180, -90], [180, 90], "whose coordinates are no longitude and latitude")
    middle = np.quantile(_ends(trips, names), 0.5, (0, 1), method="lower")
    if area is not None:
        where = "outside bounds (most trips are near longitude {:.3f}, latitude {:.3f})"
        return keep(area[0], area[1], where.format(*middle)), area
    reach = _FARTHEST / _scale(middle)
    trips = keep(middle - reach, middle + reach, f"over {_FARTHEST / 1000:g} km from the rest")
    low, high = np.quantile(_ends(trips, names), [0.005, 0.995], (0, 1))
    trips = keep(low - (high - low) / 4, high + (high - low) / 4, "far from the rest")
    return trips, np.quantile(_ends(trips, names), [0, 1], (0, 1))


def _costs(rows: np.ndarray, n_days: int, across: int) -> dict[str, Any]:
    """On the scale of `income`, the cents a step of one driver who took the trips in turn."""
    starts, ends = rows[:, 2:4], rows[:, 4:6]
    ride, approach = np.abs(ends - starts).sum(1), np.abs(starts - np.roll(ends, 1, 0)).sum(1)
    from_the_corners = n_days * _FLEET * across / 2
    income = rows[:, 6].sum() / ((ride + approach + _STOPS).sum() + from_the_corners)
    # Every driver pays for every late passenger, so it is a full list that must be bearable.
    waiting = float(f"{-_WAITING * income / DEFAULT_TASKS_CAP:.3g}")
    fetch, carry = (max(1, math.ceil(np.quantile(steps, 0.9))) for steps in (approach, ride))
    return {
        "move_cost": float(f"{-_DRIVING * income:.3g}"),
        "noop_cost": 0.0,
        "pick_cost": 0.0,
        "pool_limit_cost": float(f"{-income:.3g}"),
        "general_wait_cost": waiting,
        "long_wait_cost": waiting,
        "wait_limit": (5, fetch + _STOPS, carry + _STOPS),
    }
