"""The top view that `render_all` shows: x to the right and y upwards."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageColor, ImageDraw, ImageFont

from vecmarl.envs.urban.cities.city import City
from vecmarl.envs.urban.cities.itu import lattice_boxes
from vecmarl.envs.urban.config import TRAIL, UrbanConfig
from vecmarl.toolkit import Row

# Marks are measured in points, of which the map's longer side has `_SIDE`.
_SIDE, _BAR, _LEGEND = 512, 32, 480
_FINE = 2  # they are drawn this much larger and then shrunk, to smooth their edges
STREET, LOW_ROOF, HIGH_ROOF = (246, 245, 240), (205, 209, 216), (58, 66, 84)
SEEN, UNSEEN, CRASH, INK = "#1b9e5a", "#d1495b", "#e00000", "#1c2028"
HOTSPOT = "#f0b400"
_UAV_COLOURS = ("#0072b2", "#e69f00", "#9b4fc4", "#00a6b8", "#d55e00", "#cc79a7")
# Fields of any task that are drawn: `[M]` gives the links, and `[N, 3]` and `[K, 2]` marks.
DRAWN_ENTRIES = ("server", "goal", "hotspot_position")


class Scene(NamedTuple):
    """Points in metres. `trails` is `[N, T, 3]`, oldest first, and ends at each UAV."""

    trails: np.ndarray
    users: np.ndarray
    links: np.ndarray  # bool [N, M]
    goals: np.ndarray
    collided: np.ndarray
    clock: int
    battery: float  # the lowest
    hotspots: np.ndarray  # [K, 2]

    @classmethod
    def of(cls, row: Row) -> "Scene":
        server, goals, spots = (getattr(row, name, np.zeros(0)) for name in DRAWN_ENTRIES)
        links, clock, has_spots = row.los, int(row.clock), spots.shape[1:] == (2,)
        # Before the first step nobody is served, and sight stands in where it is all that counts.
        if server.shape == links.shape[1:] and (clock or has_spots):
            links = np.arange(len(links))[:, None] == server
        goals = goals if goals.shape == row.position.shape else row.position[:0]
        trails = np.roll(row.trail, TRAIL - 1 - clock % TRAIL, 0).swapaxes(0, 1)
        spots = spots if has_spots else row.users[:0, :2]
        return cls(trails, row.users, links, goals, row.collided, clock, row.battery.min(), spots)


def city_of(config: UrbanConfig, row: Row) -> City:
    if config.given_cities:
        return config.given_cities[row.city]
    boxes = lattice_boxes(row.lattice, row.heights, *config.volume_size[:2])
    return City.from_boxes(boxes, config.volume_size)


def uav_colour(index: int) -> str:
    return _UAV_COLOURS[index % len(_UAV_COLOURS)]


def ground_colours(heights: np.ndarray, ceiling: float) -> np.ndarray:
    """uint8 `[..., 3]`: streets are pale, and roofs darken towards the ceiling."""
    roofs = np.linspace(LOW_ROOF, HIGH_ROOF, 255)
    palette = np.vstack([STREET, roofs]).astype(np.uint8)
    return palette.take(np.ceil(np.minimum(heights / ceiling, 1) * 255).astype(np.uint8), 0)


def draw(city: City, scene: Scene, side: int) -> np.ndarray:
    """uint8 `[H, W, 3]`: a caption and a legend over a map whose longer side has `side` pixels."""
    sides = np.array(city.size[:2])
    # Video encoders like multiples of 16.
    points = np.maximum(np.round(sides / sides.max() * _SIDE / 16), 1) * 16
    width, height, bar = (round(length * side / _SIDE) for length in (*points, _BAR))
    x, y = ((np.arange(n) + 0.5 - n / 2) * metres / n for n, metres in zip((width, height), sides))
    ground = Image.fromarray(ground_colours(city.heights_at(x, y).T[::-1], city.size[2]))
    sheet = _Sheet(ground.resize((width * _FINE, height * _FINE), Image.Resampling.NEAREST), side)
    _paint(sheet, scene, sides, points)
    _scale_bar(sheet, sides[0] / points[0], points)
    strip = Image.new("RGB", (width * _FINE, bar * _FINE), INK)
    words = _Sheet(strip, side * min(1, points[0] / _LEGEND))  # smaller over a narrow map
    _caption(words, scene)
    _legend(words, scene, city)
    return np.vstack([np.asarray(part.reduce(_FINE)) for part in (strip, sheet.image)])


class _Sheet:
    def __init__(self, image: Image.Image, side: float) -> None:
        self.image, self._pen = image, ImageDraw.Draw(image, "RGBA")
        self._zoom = _FINE * side / _SIDE

    def line(self, points: ArrayLike, colour: Any, width: float) -> None:
        self._pen.line((np.ravel(points) * self._zoom).tolist(), colour, self._pixels(width))

    def disc(
        self, centre: Any, radius: float, fill: Any, edge: Any = None, width: float = 0
    ) -> None:
        x, y, reach = centre[0] * self._zoom, centre[1] * self._zoom, radius * self._zoom
        self._pen.ellipse(
            [x - reach, y - reach, x + reach, y + reach], fill, edge, self._pixels(width)
        )

    def text(self, start: Any, words: str, size: int, on_map: bool = False) -> float:
        """From the middle of its left edge. Returns where it ends."""
        font, place = _font(self._pixels(size)), (start[0] * self._zoom, start[1] * self._zoom)
        halo: Any = {"stroke_width": self._pixels(1), "stroke_fill": "white"} if on_map else {}
        self._pen.text(place, words, INK if on_map else "white", font, "lm", **halo)
        return start[0] + font.getlength(words) / self._zoom

    def _pixels(self, length: float) -> int:
        return math.ceil(length * self._zoom)


def _paint(sheet: _Sheet, scene: Scene, sides: np.ndarray, points: np.ndarray) -> None:
    def placed(metres: np.ndarray) -> np.ndarray:
        return (metres[..., :2] / sides * [1, -1] + 0.5) * points

    users, trails = placed(scene.users), placed(scene.trails)
    for centre in placed(scene.hotspots):
        sheet.disc(centre, 14, None, HOTSPOT, 2)
    for uav, user in np.argwhere(scene.links):
        sheet.line([trails[uav, -1], users[user]], (*ImageColor.getrgb(uav_colour(uav)), 90), 1)
    for user, linked in zip(users, scene.links.sum(0)):
        sheet.disc(user, 3.5, SEEN if linked else UNSEEN)
    for uav, goal in enumerate(placed(scene.goals)):
        sheet.disc(goal, 8, None, uav_colour(uav), 3)
    for uav, trail in enumerate(trails):
        sheet.line(trail, uav_colour(uav), 3)
    for uav, here in enumerate(trails[:, -1]):
        if scene.collided[uav]:
            sheet.disc(here, 14, None, CRASH, 3)
        sheet.disc(here, 8, uav_colour(uav), "white", 2)
        beside = np.minimum(np.add(here, [8, 15]), points - [40, 9])
        sheet.text(beside, f"{scene.trails[uav, -1, 2]:.0f} m", 12, on_map=True)


def _scale_bar(sheet: _Sheet, metres_a_point: float, points: np.ndarray) -> None:
    most = metres_a_point * min(_SIDE / 4, points[0] - 12)
    decade = 10 ** math.floor(math.log10(most))
    metres = max(step * decade for step in (1, 2, 5) if step * decade <= most)
    left, right, y = 10, 10 + metres / metres_a_point, points[1] - 9
    sheet.line([left - 1, y, right + 1, y], "white", 6)
    sheet.line([left, y, right, y], INK, 4)
    sheet.text(
        (left, y - 11), f"{metres:g} m" if metres < 1000 else f"{metres / 1000:g} km", 12, True
    )


def _caption(sheet: _Sheet, scene: Scene) -> None:
    caption = f"step {scene.clock}     lowest battery {scene.battery / 1000:.1f} kJ"
    if len(scene.users):
        caption += f"     users linked {scene.links.any(0).sum()} of {len(scene.users)}"
    sheet.text((10, 9), caption, 12)


def _legend(sheet: _Sheet, scene: Scene, city: City) -> None:
    blue, x, y = uav_colour(0), 3.0, 23
    entries: list[tuple[str, int, Any]] = [
        ("UAV", True, (5, blue, "white", 1.5)),
        ("linked", len(scene.users), (4, SEEN)),
        ("unlinked", len(scene.users), (4, UNSEEN)),
        ("hotspot", len(scene.hotspots), (5, None, HOTSPOT, 2)),
        ("goal", len(scene.goals), (5, None, blue, 2)),
        ("crash", True, (5, None, CRASH, 2)),
    ]
    for words, is_shown, mark in entries:
        if is_shown:
            sheet.disc((x + 12, y), *mark)
            x = sheet.text((x + 22, y), words, 12) + 2
    x = sheet.text((x + 8, y), "roofs 0", 12) + 4
    sheet.line([x - 1, y, x + 33, y], "white", 11)
    for step, shade in enumerate(ground_colours(np.arange(1, 9), 8).tolist()):
        sheet.line([x + 4 * step, y, x + 4 * step + 4, y], tuple(shade), 9)
    sheet.text((x + 37, y), f"{city.size[2]:.0f} m", 12)


@functools.cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)
