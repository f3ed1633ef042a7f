"""Frames to a GIF or a video, written as they come so that memory stays flat."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import GifImagePlugin, Image

from vecmarl.core.errors import import_extra

VIDEO_CODECS = {".mp4": "libx264", ".mkv": "libx264", ".mov": "libx264", ".webm": "libvpx-vp9"}
_GIF_TRAILER = b";"


class Gif:
    """The file is a whole GIF after every frame."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._milliseconds = path, 1000 / fps
        self._started = False

    def add(self, frame: np.ndarray) -> None:
        picture = Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE)
        with self._path.open("r+b" if self._started else "wb") as file:
            if self._started:
                file.seek(-len(_GIF_TRAILER), os.SEEK_END)
            else:
                file.writelines(GifImagePlugin.getheader(picture, info={"loop": 0})[0])
            pieces = GifImagePlugin.getdata(
                picture, duration=self._milliseconds, include_color_table=True
            )
            file.writelines([*pieces, _GIF_TRAILER])
        self._started = True

    def close(self) -> None:
        pass


class Video:
    def __init__(self, path: Path, fps: float) -> None:
        import_extra("imageio_ffmpeg", "video")
        self._path, self._fps = path, fps
        self._encoder: Any = None

    def add(self, frame: np.ndarray) -> None:
        # Most players need even sides.
        frame = np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")
        if self._encoder is None:
            self._encoder = import_extra("imageio_ffmpeg", "video").write_frames(
                str(self._path),
                (frame.shape[1], frame.shape[0]),
                fps=self._fps,
                codec=VIDEO_CODECS[self._path.suffix.lower()],
                macro_block_size=2,
            )
            self._encoder.send(None)
        self._encoder.send(frame)

    def close(self) -> None:
        if self._encoder is not None:
            self._encoder.close()
