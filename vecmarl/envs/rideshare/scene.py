"""What a picture shows of one row's state, and in which colours."""

from collections import Counter
from typing import Any, NamedTuple

from vecmarl.envs.rideshare.columns import ACCEPTED_BY, DEST_X, DEST_Y, PAD, RIDING_BY, X, Y
from vecmarl.envs.rideshare.config import Config

INK, LINES, WAITING = "#22262e", "#dfe2e8", "#9aa1ad"
Point = tuple[float, float]  # (x, y), in cells
# Where several marks stand within one cell.
_CAR_SPOTS = ((0, 0), (0.2, 0.16), (-0.2, -0.16), (0.2, -0.16))
_PERSON_SPOTS = ((-0.3, -0.3), (0.3, -0.3), (-0.3, 0.3), (0.3, 0.3), (0, -0.33), (0, 0.33))


class Trip(NamedTuple):
    """`start` is where its passenger stands, or its car. `driver` is `PAD` until one accepts."""

    start: Point
    goal: Point
    driver: int


class Scene(NamedTuple):
    rows: int
    columns: int
    cars: list[Point]
    standing: list[Trip]
    riding: list[Trip]
    time: str
    counts: str

    @classmethod
    def of(cls, config: Config, row: Any) -> "Scene":
        cars, listed = (
            _spread(row.drivers.tolist(), _CAR_SPOTS),
            row.passengers[: row.count].tolist(),
        )
        afoot = [task for task in listed if task[RIDING_BY] == PAD]
        spots = _spread([[task[Y], task[X]] for task in afoot], _PERSON_SPOTS)
        standing = [Trip(s, (t[DEST_X], t[DEST_Y]), t[ACCEPTED_BY]) for s, t in zip(spots, afoot)]
        aboard = [task for task in listed if task[RIDING_BY] != PAD]
        riding = [Trip(cars[t[RIDING_BY]], (t[DEST_X], t[DEST_Y]), t[RIDING_BY]) for t in aboard]
        waiting = sum(trip.driver == PAD for trip in standing)
        counts = f"waiting {waiting}    riding {len(riding)}    delivered {row.delivered}"
        time = f"step {row.clock} of {config.max_steps}"
        return cls(config.grid_height, config.grid_width, cars, standing, riding, time, counts)

    def riders(self) -> Counter[int]:
        return Counter(trip.driver for trip in self.riding)


def _spread(cells: list[list[int]], spots: tuple[Point, ...]) -> list[Point]:
    """Moved apart where they share a cell."""
    taken: Counter[tuple[int, int]] = Counter()
    points = []
    for y, x in cells:
        dx, dy = spots[taken[y, x] % len(spots)]
        taken[y, x] += 1
        points.append((x + dx, y + dy))
    return points
