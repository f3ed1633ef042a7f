"""Showing frames: inline in a notebook, else in a window."""

import math
import sys
import warnings
from typing import Any

import numpy as np

_MAX_SIDE = 2048


def tile(frames: np.ndarray) -> np.ndarray:
    """`[N, H, W, 3]` as one picture, in a grid that is about square."""
    count, height, width, _ = frames.shape
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    cells = np.full((rows * columns, height, width, 3), 255, np.uint8)
    cells[:count] = frames
    grid = cells.reshape(rows, columns, height, width, 3).swapaxes(1, 2)
    return grid.reshape(rows * height, columns * width, 3)


class Viewer:
    """Each picture replaces the last one, so a loop plays as an animation."""

    def __init__(self) -> None:
        self._output: Any = None
        self._cell: int | None = None
        self._image: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Viewer, ()

    def show(self, frames: np.ndarray) -> None:
        from PIL import Image

        if len(frames) == 0:
            return
        picture = Image.fromarray(tile(frames))
        picture.thumbnail((_MAX_SIDE, _MAX_SIDE))
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if hasattr(shell, "kernel"):
            self._show_inline(picture, shell)
        else:
            self._show_in_window(np.asarray(picture))

    def _show_inline(self, picture: Any, shell: Any) -> None:
        from IPython.display import display

        if self._cell == shell.execution_count:
            self._output.update(picture)
        else:
            self._output, self._cell = display(picture, display_id=True), shell.execution_count

    def _show_in_window(self, picture: np.ndarray) -> None:
        from matplotlib import pyplot

        if self._image is None or not pyplot.fignum_exists(self._image.figure.number):
            figure = pyplot.figure(figsize=(7, 7 * picture.shape[0] / picture.shape[1]))
            axes = figure.add_axes((0, 0, 1, 1))
            axes.set_axis_off()
            self._image = axes.imshow(picture)
            if figure.canvas.required_interactive_framework is None:
                warnings.warn(
                    "there is no screen to render on: pass record=True to get the frames",
                    stacklevel=4,
                )
            else:
                figure.show()
        self._image.set_data(picture)
        self._image.figure.canvas.draw_idle()
        self._image.figure.canvas.flush_events()

    def close(self) -> None:
        if self._image is not None:
            from matplotlib import pyplot

            pyplot.close(self._image.figure)
        self._output = self._cell = self._image = None
