"""One Unity player, or the Editor, behind Unity's client."""

import atexit
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from vecmarl.backends.unity.channels import Channels
from vecmarl.backends.unity.client import ActionTuple, Reports, UnityEnvironment
from vecmarl.backends.unity.deadline import Deadline
from vecmarl.backends.unity.server import PlayerServer

_QUIT_SECONDS = 5


@dataclass
class Launch:
    """What to start. Without a `file_name`, the Editor is awaited."""

    file_name: str | None
    editor_port: int = 5004
    no_graphics: bool = False
    additional_args: Sequence[str] = ()
    num_areas: int = 1


class _Client(UnityEnvironment):
    """Unity's client on our server. It leaves no process, port or exit handler behind."""

    _process: subprocess.Popen[bytes] | None = None

    def __init__(self, server: PlayerServer, **keywords: Any) -> None:
        self._server = server
        try:
            super().__init__(base_port=server.port, **keywords)
        except BaseException:
            self._close(0)
            raise

    def _get_communicator(self, *_: Any) -> PlayerServer:
        return self._server

    def _close(self, timeout: float = _QUIT_SECONDS) -> None:
        atexit.unregister(self._close)
        process, self._process, self._loaded = self._process, None, False
        if process is not None and self._server.is_overdue:  # it would not hear the order to quit
            _end(process, 0)
        self._server.close()
        if process is not None:
            _end(process, timeout)


class Player:
    def __init__(
        self, launch: Launch, seed: int, channels: Channels, deadline: Deadline, anew: bool = True
    ) -> None:
        """Unless `anew`, the user's channels are those of the player before."""
        self._channels = channels
        side_channels = channels.open(anew)
        self.client = _Client(
            PlayerServer(launch.editor_port if launch.file_name is None else 0, deadline),
            file_name=launch.file_name,
            seed=seed,
            no_graphics=launch.no_graphics,
            additional_args=list(launch.additional_args),
            side_channels=side_channels,
            num_areas=launch.num_areas,
        )

    def act(self, behaviour: str, continuous: np.ndarray, discrete: np.ndarray) -> None:
        self.client.set_actions(behaviour, ActionTuple(continuous, discrete))

    def advance(self, reset: bool = False) -> Reports:
        self.client.reset() if reset else self.client.step()
        self._channels.collect()
        return {name: self.client.get_steps(name) for name in self.client.behavior_specs}

    def close(self) -> None:
        self.client._close()


def _end(process: subprocess.Popen[bytes], patience: float) -> None:
    try:
        process.wait(patience)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # a launcher's children too
        process.wait()
