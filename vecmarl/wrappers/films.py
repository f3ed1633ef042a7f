"""Frames to a GIF or a video, written as they come so that memory stays flat."""

import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from PIL import GifImagePlugin, Image

from vecmarl.core.errors import import_extra
from vecmarl.wrappers.appending import GrowingFile

VIDEO_CODECS = {".mp4": "libx264", ".mkv": "libx264", ".mov": "libx264", ".webm": "libvpx-vp9"}


class Gif(GrowingFile):
    def __init__(self, path: Path, fps: float) -> None:
        super().__init__(path, tail=b";")
        self._milliseconds = 1000 / fps

    def add(self, frame: np.ndarray) -> None:
        picture = Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE)
        self.head = self.head or b"".join(GifImagePlugin.getheader(picture, info={"loop": 0})[0])
        details: Any = {"duration": self._milliseconds, "include_color_table": True}
        self.append(b"".join(GifImagePlugin.getdata(picture, **details)))


class Video:
    """FFmpeg is run from here, because `imageio_ffmpeg` does not say how it ended."""

    def __init__(self, path: Path, fps: float) -> None:
        self._program = import_extra("imageio_ffmpeg", "video").get_ffmpeg_exe()
        self.path, self._fps = path, fps
        self._encoder: Any = None
        self._frame: np.ndarray | None = None

    def add(self, frame: np.ndarray) -> None:
        # Most players need even sides.
        odd = [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)]
        self._frame = np.pad(frame, odd, "edge")

    def flush(self) -> None:
        frame, self._frame = self._frame, None
        if frame is None:
            return
        self._encoder = self._encoder or self._start(*frame.shape[:2])
        try:
            self._encoder.stdin.write(frame.tobytes())
        except (BrokenPipeError, ValueError):  # it has ended, just now or before
            self.close()
            raise OSError("FFmpeg has ended") from None

    def close(self) -> None:
        if self._encoder is not None and not self._encoder.stdin.closed:
            complaint = self._encoder.communicate()[1].decode(errors="replace").strip()
            if complaint or self._encoder.returncode:
                raise OSError(f"FFmpeg ended with code {self._encoder.returncode}. {complaint}")

    def _start(self, height: int, width: int) -> Any:
        options = f"-y -v error -xerror -f rawvideo -pix_fmt rgb24 -s {width}x{height} "
        options += f"-r {self._fps} -i - -pix_fmt yuv420p -crf 25 -vcodec"
        command = [self._program, *options.split(), VIDEO_CODECS[self.path.suffix.lower()]]
        pipes: Any = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
        # In a session of its own it outlives a Ctrl-C, and ends with its input.
        return subprocess.Popen([*command, f"file:{self.path}"], start_new_session=True, **pipes)
