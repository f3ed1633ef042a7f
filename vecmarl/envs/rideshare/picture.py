"""A picture of one rideshare environment."""

import functools
import math
from collections import Counter
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vecmarl.envs.rideshare.columns import PAD
from vecmarl.envs.rideshare.config import Config

WIDTH, HEIGHT = 512, 576
_TOP, _MARGIN = 40, 16
_ZOOM = 2  # drawn large and shrunk, for smooth edges
_INK, _LINES, _WAITING = "#22262e", "#dfe2e8", "#9aa1ad"
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_DRIVERS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b")
# Where several marks stand within one cell.
_PERSON_SPOTS = ((-0.3, -0.3), (0.3, -0.3), (-0.3, 0.3), (0.3, 0.3), (0, -0.33), (0, 0.33))

Point = tuple[float, float]


def draw(config: Config, state: Any) -> np.ndarray:
    sheet = _Sheet(config)
    sheet.grid()
    cars = _spread(state.drivers.tolist(), ((0, 0), (0.2, 0.16), (-0.2, -0.16), (0.2, -0.16)))
    listed = state.passengers[: state.count].tolist()
    standing = [row for row in listed if row[5] == PAD]
    spots = _spread([row[:2] for row in standing], _PERSON_SPOTS)
    riders = Counter(row[5] for row in listed if row[5] != PAD)
    for (_, _, to_y, to_x, accepted_by, *_), spot in zip(standing, spots):
        sheet.line(sheet.at(spot), sheet.at((to_x, to_y)), "#c9ced7", 1)
        sheet.flag(sheet.at((to_x, to_y)), _colour(accepted_by), sheet.cell * 0.08)
        if accepted_by != PAD:
            sheet.dots(sheet.at(cars[accepted_by]), sheet.at(spot), _colour(accepted_by))
    for _, _, to_y, to_x, _, riding_by, *_ in listed:
        if riding_by != PAD:
            sheet.line(sheet.at(cars[riding_by]), sheet.at((to_x, to_y)), _colour(riding_by), 2)
            sheet.flag(sheet.at((to_x, to_y)), _colour(riding_by), sheet.cell * 0.16)
    for row, spot in zip(standing, spots):
        sheet.person(sheet.at(spot), _colour(row[4]), sheet.cell * 0.13)
    for driver, spot in enumerate(cars):
        sheet.car(sheet.at(spot), _colour(driver), sheet.cell * 0.24, driver + 1, riders[driver])
    waiting = sum(row[4] == PAD for row in standing)
    sheet.text((_MARGIN, 20), f"step {state.clock} of {config.max_steps}", 16, "lm")
    counts = f"waiting {waiting}    riding {riders.total()}    delivered {state.delivered}"
    sheet.text((WIDTH - _MARGIN, 20), counts, 16, "rm")
    sheet.legend()
    return np.array(sheet.image.reduce(_ZOOM))


def _colour(driver: int) -> str:
    return _WAITING if driver == PAD else _DRIVERS[driver % len(_DRIVERS)]


def _spread(cells: list[list[int]], spots: tuple[Point, ...]) -> list[Point]:
    """`(x, y)` in cells, moved apart where they share one."""
    taken: Counter[tuple[int, int]] = Counter()
    points = []
    for y, x in cells:
        dx, dy = spots[taken[y, x] % len(spots)]
        taken[y, x] += 1
        points.append((x + dx, y + dy))
    return points


@functools.cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size * _ZOOM)


class _Sheet:
    """Marks, placed in pixels of the final picture."""

    def __init__(self, config: Config) -> None:
        self.image = Image.new("RGB", (WIDTH * _ZOOM, HEIGHT * _ZOOM), "white")
        self.pen = ImageDraw.Draw(self.image)
        self.rows, self.columns = config.grid_height, config.grid_width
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
            self.line(self.at((-0.5, y - 0.5)), self.at((self.columns - 0.5, y - 0.5)), _LINES, 1)
        for x in {*range(0, self.columns, stride), self.columns}:
            self.line(self.at((x - 0.5, -0.5)), self.at((x - 0.5, self.rows - 0.5)), _LINES, 1)

    def legend(self) -> None:
        y, blue = HEIGHT - 28, _DRIVERS[0]
        self.car((30, y), blue, 11, 1, 2)
        self.person((178, y), _WAITING, 6)
        self.person((268, y), blue, 6)
        self.flag((372, y), blue, 7)
        for x, word in (
            (48, "driver, 2 riders"),
            (190, "waiting"),
            (280, "accepted"),
            (385, "destination"),
        ):
            self.text((x, y), word, 14, "lm")

    def text(self, point: Point, words: str, size: int, anchor: str, colour: str = _INK) -> None:
        self.pen.text(_zoomed(point), words, colour, _font(size), anchor)

    def line(self, start: Point, end: Point, colour: str, width: int) -> None:
        self.pen.line([_zoomed(start), _zoomed(end)], colour, width * _ZOOM)

    def dots(self, start: Point, end: Point, colour: str) -> None:
        for x, y in np.linspace(start, end, int(math.dist(start, end) / 6) + 2):
            self.pen.ellipse(_box((x, y), 1.1, 1.1), colour)

    def person(self, point: Point, colour: str, radius: float) -> None:
        self.pen.ellipse(_box(point, radius, radius), colour, _INK, _ZOOM)

    def flag(self, point: Point, colour: str, radius: float) -> None:
        x, y = point
        corners = ((x - radius, y), (x, y - radius), (x + radius, y), (x, y + radius))
        self.pen.polygon([_zoomed(corner) for corner in corners], colour)

    def car(self, point: Point, colour: str, half: float, number: int, riders: int) -> None:
        self.pen.rounded_rectangle(_box(point, half * 1.15, half), half, colour, _INK, _ZOOM)
        self.text(point, str(number), round(half * 1.3), "mm", "white")
        shown = min(riders, 6)
        for seat in range(shown):
            seat_x = point[0] + (seat - (shown - 1) / 2) * half * 0.62
            self.person((seat_x, point[1] + half), "white", half * 0.28)


def _zoomed(point: Point) -> Point:
    return point[0] * _ZOOM, point[1] * _ZOOM


def _box(centre: Point, half_width: float, half_height: float) -> tuple[Point, Point]:
    x, y = centre
    return _zoomed((x - half_width, y - half_height)), _zoomed((x + half_width, y + half_height))
