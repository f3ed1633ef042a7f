"""A picture of one rideshare environment."""

import functools
import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vecmarl.envs.rideshare.columns import ACCEPTED_BY, DEST_X, DEST_Y, PAD, RIDING_BY, X, Y
from vecmarl.envs.rideshare.config import RideshareConfig
from vecmarl.toolkit import Row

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
    def of(cls, config: RideshareConfig, row: Row) -> "Scene":
        cars = _spread(row.drivers.tolist(), _CAR_SPOTS)
        listed = row.passengers[: row.count].tolist()
        afoot = [task for task in listed if task[RIDING_BY] == PAD]
        spots = _spread([[task[Y], task[X]] for task in afoot], _PERSON_SPOTS)
        standing = [Trip(s, (t[DEST_X], t[DEST_Y]), t[ACCEPTED_BY]) for s, t in zip(spots, afoot)]
        aboard = [task for task in listed if task[RIDING_BY] != PAD]
        riding = [Trip(cars[t[RIDING_BY]], (t[DEST_X], t[DEST_Y]), t[RIDING_BY]) for t in aboard]
        waiting = sum(trip.driver == PAD for trip in standing)
        counts = f"waiting {waiting}    riding {len(riding)}    delivered {row.delivered}"
        time = f"step {row.clock} of {config.max_steps}"
        return cls(config.grid_height, config.grid_width, cars, standing, riding, time, counts)


def _spread(cells: list[list[int]], spots: tuple[Point, ...]) -> list[Point]:
    """Moved apart where they share a cell."""
    taken: Counter[tuple[int, int]] = Counter()
    points = []
    for y, x in cells:
        dx, dy = spots[taken[y, x] % len(spots)]
        taken[y, x] += 1
        points.append((x + dx, y + dy))
    return points


WIDTH, HEIGHT = 512, 576
_TOP, _MARGIN = 40, 16
_FINE = 2  # drawn large and shrunk, for smooth edges
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_DRIVERS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b")


def draw(scene: Scene, width: int) -> np.ndarray:
    sheet, riders = _Sheet(scene, width), Counter(trip.driver for trip in scene.riding)
    sheet.grid()
    for start, goal, driver in scene.standing:
        sheet.line(sheet.at(start), sheet.at(goal), "#c9ced7", 1)
        sheet.flag(sheet.at(goal), _colour(driver), sheet.cell * 0.08)
        if driver != PAD:
            sheet.dots(sheet.at(scene.cars[driver]), sheet.at(start), _colour(driver))
    for start, goal, driver in scene.riding:
        sheet.line(sheet.at(start), sheet.at(goal), _colour(driver), 2)
        sheet.flag(sheet.at(goal), _colour(driver), sheet.cell * 0.16)
    for start, _, driver in scene.standing:
        sheet.person(sheet.at(start), _colour(driver), sheet.cell * 0.13)
    for driver, spot in enumerate(scene.cars):
        sheet.car(sheet.at(spot), _colour(driver), sheet.cell * 0.24, driver + 1, riders[driver])
    sheet.text((_MARGIN, 20), scene.time, 16, "lm")
    sheet.text((WIDTH - _MARGIN, 20), scene.counts, 16, "rm")
    sheet.legend()
    return np.array(sheet.image.reduce(_FINE))


def _colour(driver: int) -> str:
    return WAITING if driver == PAD else _DRIVERS[driver % len(_DRIVERS)]


@functools.cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


class _Sheet:
    """Marks, placed in points, of which the picture has `WIDTH` across."""

    def __init__(self, scene: Scene, width: int) -> None:
        self.image = Image.new("RGB", (width * _FINE, width * HEIGHT // WIDTH * _FINE), "white")
        self.zoom = _FINE * width / WIDTH
        self.pen = ImageDraw.Draw(self.image)
        self.rows, self.columns = scene.rows, scene.columns
        side = WIDTH - 2 * _MARGIN
        self.pitch = side / max(self.rows, self.columns)
        self.cell = min(max(self.pitch, 28), 80)  # marks stay legible on any grid
        self.left = (WIDTH - self.pitch * self.columns) / 2
        self.top = _TOP + (side - self.pitch * self.rows) / 2

    def at(self, cell: Point) -> Point:
        return self.left + (cell[0] + 0.5) * self.pitch, self.top + (cell[1] + 0.5) * self.pitch

    def grid(self) -> None:
        stride = math.ceil(8 / self.pitch)
        for y in {*range(0, self.rows, stride), self.rows}:
            self.line(self.at((-0.5, y - 0.5)), self.at((self.columns - 0.5, y - 0.5)), LINES, 1)
        for x in {*range(0, self.columns, stride), self.columns}:
            self.line(self.at((x - 0.5, -0.5)), self.at((x - 0.5, self.rows - 0.5)), LINES, 1)

    def legend(self) -> None:
        y, blue = HEIGHT - 28, _DRIVERS[0]
        self.car((30, y), blue, 11, 1, 2)
        self.person((178, y), WAITING, 6)
        self.person((268, y), blue, 6)
        self.flag((372, y), blue, 7)
        words = {48: "driver, 2 riders", 190: "waiting", 280: "accepted", 385: "destination"}
        for x, word in words.items():
            self.text((x, y), word, 14, "lm")

    def text(self, point: Point, words: str, size: int, anchor: str, colour: str = INK) -> None:
        self.pen.text(self._zoomed(point), words, colour, _font(self._pixels(size)), anchor)

    def line(self, start: Point, end: Point, colour: str, width: int) -> None:
        self.pen.line([self._zoomed(start), self._zoomed(end)], colour, self._pixels(width))

    def dots(self, start: Point, end: Point, colour: str) -> None:
        for x, y in np.linspace(start, end, int(math.dist(start, end) / 6) + 2):
            self.pen.ellipse(self._box((x, y), 1.1, 1.1), colour)

    def person(self, point: Point, colour: str, radius: float) -> None:
        self.pen.ellipse(self._box(point, radius, radius), colour, INK, self._pixels(1))

    def flag(self, point: Point, colour: str, radius: float) -> None:
        x, y = point
        corners = ((x - radius, y), (x, y - radius), (x + radius, y), (x, y + radius))
        self.pen.polygon([self._zoomed(corner) for corner in corners], colour)

    def car(self, point: Point, colour: str, half: float, number: int, riders: int) -> None:
        self.pen.rounded_rectangle(
            self._box(point, half * 1.15, half), half * self.zoom / 2, colour, INK, self._pixels(1)
        )
        self.text(point, str(number), round(half * 1.3), "mm", "white")
        shown = min(riders, 6)
        for seat in range(shown):
            seat_x = point[0] + (seat - (shown - 1) / 2) * half * 0.62
            self.person((seat_x, point[1] + half), "white", half * 0.28)

    def _pixels(self, length: float) -> int:
        return math.ceil(length * self.zoom)

    def _zoomed(self, point: Point) -> Point:
        return point[0] * self.zoom, point[1] * self.zoom

    def _box(self, centre: Point, half_width: float, half_height: float) -> tuple[Point, Point]:
        x, y = centre
        low, high = (x - half_width, y - half_height), (x + half_width, y + half_height)
        return self._zoomed(low), self._zoomed(high)
