"""What the notebooks share."""

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from IPython import display
from PIL import Image

import vecmarl

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import errands as errands
import experiment as experiment
import mappo as mappo
import networks as networks

# The tests set this, to run every cell on a small budget.
QUICK = bool(os.environ.get("VECMARL_QUICK"))


def film(env: Any, policy: Any, seed: int, n_steps: int | None = None) -> list[np.ndarray]:
    """The frames of one episode."""
    frames = []

    def watched(obs: Any, info: Any) -> Any:
        frames.append(env.render(record=True))
        return policy(obs, info)

    vecmarl.evaluate(env, watched, [seed], max_steps=n_steps)
    return [*frames, env.render(record=True)]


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
