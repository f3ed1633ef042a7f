"""The parent's handle on one worker. Nothing here blocks, except ending it."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import weakref
from contextlib import suppress
from typing import Any

from vecmarl.pool import wire
from vecmarl.pool.interpreter import Interpreter

_KILL_SECONDS = 5.0
_LIVE: "weakref.WeakSet[WorkerProcess]" = weakref.WeakSet()


class WorkerProcess:
    """A worker under its supervisor, in a session that the terminal's Ctrl-C does not reach."""

    def __init__(self, interpreter: Interpreter, memory: int) -> None:
        self._scratch = os.path.join(tempfile.gettempdir(), f"vecmarl-{secrets.token_hex(8)}")
        self._channel, theirs = socket.socketpair()
        with theirs:
            try:
                self._supervisor = subprocess.Popen(
                    interpreter.command(self._scratch, theirs.fileno(), memory),
                    stdin=subprocess.PIPE,
                    pass_fds=(theirs.fileno(), memory),
                    env=interpreter.variables,
                    cwd=interpreter.folder if os.path.isdir(interpreter.folder) else None,
                    start_new_session=True,
                )
            except BaseException:
                self._channel.close()
                raise
        self._channel.setblocking(False)
        self.descriptor = self._channel.fileno()
        self.unsent = bytearray()
        self._received = bytearray()
        _LIVE.add(self)

    def send(self, request: str, *arguments: Any) -> None:
        self.unsent += wire.frame((request, arguments))
        self.flush()

    def flush(self) -> None:
        try:
            del self.unsent[: self._channel.send(self.unsent)]
        except BlockingIOError:
            pass
        except ConnectionError:  # `receive` reports the death
            self.unsent.clear()

    def receive(self) -> list[tuple[str, Any]] | None:
        """The messages that have come in whole, or `None` if the worker is gone."""
        try:
            chunk = self._channel.recv(wire.CHUNK)
        except BlockingIOError:
            return []
        except ConnectionError:
            return None
        self._received += chunk
        return wire.take_messages(self._received) if chunk else None

    def ask_to_exit(self) -> None:
        """Tells the worker to close its environments and exit. It can still be heard."""
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    def close_stdin(self) -> None:
        """From now on the supervisor's patience is short."""
        if self._supervisor.stdin is not None:
            self._supervisor.stdin.close()

    def close_pipes(self) -> None:
        """Closes our ends of everything."""
        self._channel.close()
        self.close_stdin()

    def end(self, patience: float) -> str:
        """Kills what is left after `patience` seconds, and says how the worker ended."""
        supervisor = self._supervisor
        try:
            with suppress(subprocess.TimeoutExpired):
                supervisor.wait(patience)
        finally:
            supervisor.terminate()
            with suppress(subprocess.TimeoutExpired):
                supervisor.wait(_KILL_SECONDS)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(supervisor.pid, signal.SIGKILL)  # in case it was itself killed
            self.close_pipes()
            shutil.rmtree(self._scratch, ignore_errors=True)
        code = supervisor.wait()
        if code >= 0:
            return f"died with exit code {code}"
        names = {number.value: number.name for number in signal.Signals}
        return f"was killed by {names.get(-code, 'a signal')} (exit code {code})"


def _close_in_fork() -> None:
    """A fork of the parent must not keep its workers alive."""
    for process in _LIVE:
        process.close_pipes()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_fork)
