"""What the standard tasks' pictures are drawn on."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = Any  # as Pillow takes it
_FINER = 2  # it is drawn finer and shrunk, for smooth edges


class Canvas:
    """A square frame, with a board of `width` by `height` in its middle. `y` grows downward."""

    def __init__(self, frame_size: int, width: float, height: float, colour: Colour) -> None:
        side = frame_size * _FINER
        self._image = Image.new("RGB", (side, side), colour)
        self._pen = ImageDraw.Draw(self._image, "RGBA")
        self._scale = side / max(width, height)
        self._corner = (side - self._scale * np.array([width, height])) / 2

    def disc(self, centre: Any, radius: float, colour: Colour) -> None:
        self._pen.ellipse(self._box(centre, radius), colour)

    def square(self, centre: Any, radius: float, colour: Colour) -> None:
        self._pen.rectangle(self._box(centre, radius), colour)

    def text(self, centre: Any, height: float, words: object, colour: Colour = "white") -> None:
        font = ImageFont.load_default(max(1, height * self._scale))
        self._pen.text(self._box(centre, 0)[:2], str(words), colour, font, anchor="mm")

    def pixels(self) -> np.ndarray:
        return np.array(self._image.reduce(_FINER))

    def _box(self, centre: Any, radius: float) -> Any:
        corners = np.add(centre, [[-radius], [radius]]) * self._scale + self._corner
        return tuple(corners.ravel().tolist())
