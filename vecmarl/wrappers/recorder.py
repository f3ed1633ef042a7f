"""Recording what is played."""

import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import EnvError, check_choice, check_integer, check_number
from vecmarl.core.fields import State
from vecmarl.core.trees import Info, Tree
from vecmarl.core.viewer import tile
from vecmarl.wrappers.base import Step, Wrapper
from vecmarl.wrappers.films import VIDEO_CODECS, Gif, Video
from vecmarl.wrappers.step_log import StepLog

MAX_FILMED = 64


class WriteError(EnvError, OSError):
    """No environment has failed, and `result` has what the call would have returned."""


class Recorder(Wrapper):
    """Writes a film, a CSV log of steps, or both. Files are replaced when recording begins.

    Args:
        path: its suffix chooses: `.gif`, a video (`.mp4`, `.mkv`, `.mov`, `.webm`) or `.csv`.
        log: a CSV log to write beside a film.
        env_ids: the environments to record. By default the film shows the default environment,
            and the log holds all.
    """

    def __init__(
        self,
        env: VectorizedEnvironment,
        path: str | os.PathLike[str],
        *,
        log: str | os.PathLike[str] | None = None,
        env_ids: Sequence[int] | None = None,
        fps: float = 10,
    ) -> None:
        counts = {"length": State((), np.int64, 0), "episode": State((), np.int64, -1, fill=-1)}
        super().__init__(env, counts)
        self._scored = self._row_state.state["episode"].clone()  # the numbers `evaluate` has used
        path, fps = Path(path).expanduser().absolute(), check_number("fps", fps, 0.01, 100)
        suffix = check_choice("file type", path.suffix.lower(), (".gif", ".csv", *VIDEO_CODECS))
        log_path = None if log is None else Path(log).expanduser().absolute()
        if log_path is not None and (suffix == ".csv" or log_path == path):
            raise ValueError("log is for a second file, beside a film")
        self._chosen: Tensor | None = None
        if env_ids is not None:
            ids = [check_integer("env_ids", i, 0, env.number - 1) for i in env_ids]
            most = env.number if suffix == ".csv" else MAX_FILMED
            check_integer("the number of env_ids", len(ids), 1, most)
            self._chosen = torch.zeros_like(self._batch.all_rows)
            self._chosen[ids] = True
        self._pictures: dict[int, np.ndarray] = {}
        self._film: Gif | Video | None = None
        if suffix == ".csv":
            log_path = path
        else:
            self._film = Gif(path, fps) if suffix == ".gif" else Video(path, fps)
        for file in filter(None, (path, log_path)):  # now, and not after a step has been taken
            file.parent.mkdir(parents=True, exist_ok=True)
            if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
                raise ValueError(f"{file} cannot be written")
        self._log = log_path and StepLog(log_path, env.info.agents, self._batch.actions)
        self._files = [file for file in (self._film, self._log) if file]
        weakref.finalize(self, _write, self._files, "close")

    def close(self) -> None:
        try:
            _write(self._files, "close")
        finally:
            super().close()

    def begin(self, obs: Tree, info: Info) -> dict[str, Tensor]:
        return {"episode": self._row_state.state["episode"].maximum(self._scored) + 1}

    def advance(self, obs: Tree, reward: Tensor, info: Info) -> dict[str, Tensor]:
        return {"length": self._row_state.state["length"] + 1}

    def _label(self) -> str:
        return type(self).__name__  # recorders around each other count alike

    @contextmanager
    def _scoring(self, rows: Tensor) -> Iterator[None]:
        with super()._scoring(rows):
            try:
                yield
            finally:
                self._scored = self._row_state.state["episode"].maximum(self._scored)

    def _finished(self, call: Callable[[], Any], finish: Callable[..., Any], rows: Tensor) -> Any:
        try:
            result = super()._finished(call, finish, rows)
        except EnvError:
            with suppress(WriteError):  # the next call tries again
                _write(self._files, "flush")
            raise
        _write(self._files, "flush", result)
        return result

    def _stepped(self, moved: Tensor, action: Tree, *result: Tree) -> Step:
        step = super()._stepped(moved, action, *result)
        if self._log:
            logged = moved if self._chosen is None else moved & self._chosen
            counts = self._row_state.state["episode"], self._row_state.state["length"]
            taken = self._batch.actions.check(action, moved, validate=False)
            self._log.add(logged.nonzero()[:, 0].tolist(), *counts, taken, step)
        return step

    def _shown(self, changed: Tensor, obs: Tree, info: Info) -> tuple[Tree, Info]:
        self._shoot(changed, info)
        return super()._shown(changed, obs, info)

    def _shoot(self, changed: Tensor, info: Info) -> None:
        if self._film is None:
            return
        filmed = self._batch.default_mask() if self._chosen is None else self._chosen
        # A failed environment cannot be drawn, so it keeps its last picture.
        due = changed & filmed & ~self._wrapped.failures(info)
        if due.any():
            frames = self.env.render_all(due, record=True)
            assert frames is not None
            drawn = {**self._pictures, **dict(zip(due.nonzero()[:, 0].tolist(), frames))}
            blank = np.zeros_like(frames[0])
            self._pictures = {env: drawn.get(env, blank) for env in filmed.nonzero()[:, 0].tolist()}
            self._film.add(tile(np.stack(list(self._pictures.values()))))


def _write(files: list[Any], verb: str, result: Tree = None) -> None:
    faults = []
    for file in files:
        try:
            getattr(file, verb)()
        except OSError as error:
            faults.append(f"{file.path} could not be written: {error.strerror or error}")
    if faults:
        raise WriteError("\n".join(faults), result=result)
