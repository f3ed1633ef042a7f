"""The top view that `render_all` shows: x to the right and y upwards."""

import functools
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from vecmarl.envs.urban import scene as style
from vecmarl.envs.urban.cities.city import City
from vecmarl.envs.urban.scene import Scene

_SIDE, _BAR = 512, 32  # pixels; video encoders like multiples of 16
_FINE = 2  # marks are drawn this much larger and then shrunk, to smooth their edges


def top_view(city: City, scene: Scene) -> np.ndarray:
    """uint8 `[H, W, 3]`, whose longer side shows the volume's."""
    sides = np.array(city.size[:2])
    pixels = np.maximum(np.round(sides / sides.max() * _SIDE / 16), 1).astype(int) * 16
    x, y = (
        (np.arange(count) + 0.5 - count / 2) * side / count for count, side in zip(pixels, sides)
    )
    ground = style.ground_colours(city.grid.sample(x, -y).T, city.size[2])
    canvas = Image.fromarray(ground).resize(tuple(pixels * _FINE), Image.Resampling.NEAREST)
    _Painter(canvas, sides).paint(scene)
    frame = Image.new("RGB", (pixels[0], pixels[1] + _BAR), style.INK)
    frame.paste(canvas.reduce(_FINE), (0, _BAR))
    caption = f"step {scene.clock}     lowest battery {scene.battery / 1000:.1f} kJ"
    if len(scene.users):
        caption += f"     users linked {scene.links.any(0).sum()} of {len(scene.users)}"
    ImageDraw.Draw(frame).text((10, 8), caption, "white", _font(14))
    return np.array(frame)


class _Painter:
    def __init__(self, canvas: Image.Image, sides: np.ndarray) -> None:
        self.draw = ImageDraw.Draw(canvas, "RGBA")
        self.size, self.sides = np.array(canvas.size), sides

    def paint(self, scene: Scene) -> None:
        users, trails = self._pixels(scene.users), self._pixels(scene.trails)
        for uav, user in np.argwhere(scene.links):
            tint = (*ImageColor.getrgb(style.uav_colour(uav)), 90)
            self.draw.line([*trails[uav][-1], *users[user]], tint, _FINE)
        for user, linked in zip(users, scene.links.sum(0)):
            self._disc(user, 3.5, fill=style.SEEN if linked else style.UNSEEN)
        for uav, goal in enumerate(self._pixels(scene.goals)):
            self._disc(goal, 8, outline=style.uav_colour(uav), width=3 * _FINE)
        for uav, trail in enumerate(trails):
            self.draw.line([tuple(point) for point in trail], style.uav_colour(uav), 3 * _FINE)
        for uav, trail in enumerate(trails):
            if scene.collided[uav]:
                self._disc(trail[-1], 14, outline=style.CRASH, width=3 * _FINE)
            self._disc(trail[-1], 8, fill=style.uav_colour(uav), outline="white", width=2 * _FINE)
            self._label(trail[-1], f"{scene.trails[uav, -1, 2]:.0f} m")

    def _pixels(self, points: np.ndarray) -> list[Any]:
        return ((points[..., :2] / self.sides * [1, -1] + 0.5) * self.size).tolist()

    def _disc(self, centre: list[float], radius: float, **paint: Any) -> None:
        (x, y), reach = centre, radius * _FINE
        self.draw.ellipse([x - reach, y - reach, x + reach, y + reach], **paint)

    def _label(self, beside: list[float], text: str) -> None:
        x, y = np.minimum(np.add(beside, 8 * _FINE), self.size - np.multiply([40, 16], _FINE))
        font = _font(12 * _FINE)
        self.draw.text((x, y), text, style.INK, font, stroke_width=_FINE, stroke_fill="white")


@functools.cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)
