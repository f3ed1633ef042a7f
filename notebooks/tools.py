"""What the notebooks share."""

import io
import os
from collections.abc import Sequence

import numpy as np
from IPython import display
from PIL import Image

# The tests set this, to run every cell on a small budget.
QUICK = bool(os.environ.get("VECMARL_QUICK"))


def animate(frames: Sequence[np.ndarray], width: int = 380, fps: float = 8) -> display.Image:
    """A GIF that is small enough to be kept in a notebook."""
    pictures = [Image.fromarray(frame) for frame in frames]
    size = (width, pictures[0].height * width // pictures[0].width)
    pictures = [picture.resize(size, Image.Resampling.BOX) for picture in pictures]
    # With one palette, only the pixels that change are stored.
    sample = Image.fromarray(np.concatenate(pictures[:: max(1, len(pictures) // 6)]))
    palette = sample.quantize(48, Image.Quantize.FASTOCTREE)
    first, *rest = (p.quantize(palette=palette, dither=Image.Dither.NONE) for p in pictures)
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)
    return display.Image(file.getvalue())
