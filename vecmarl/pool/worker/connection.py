"""The worker's end of the channel to the parent."""

import os
import select
import socket
import threading
from collections import deque
from typing import Any

from vecmarl.pool import wire

_PATIENCE_SECONDS = 1.0


class ParentConnection:
    """relays_output: whether the parent is there to write what is printed."""

    def __init__(self, descriptor: int) -> None:
        self.relays_output = False
        self._channel = socket.socket(fileno=descriptor)
        self._channel.setblocking(True)
        self._room = select.poll()
        self._room.register(descriptor, select.POLLOUT)
        self._is_clogged = False
        self._pid, self._lock = os.getpid(), threading.Lock()
        self._received = bytearray()
        self._requests: deque[tuple[str, Any]] = deque()

    @property
    def can_ask(self) -> bool:
        return os.getpid() == self._pid and threading.current_thread() is threading.main_thread()

    def next_request(self) -> tuple[str, Any]:
        """Sleeps until there is one, or raises `ConnectionError` once the parent has no more."""
        while not self._requests:
            self._read()
        return self._requests.popleft()

    def send(self, kind: str, *content: Any) -> None:
        message = wire.frame((kind, content))
        with self._lock:
            self._channel.sendall(message)

    def ask(self, *question: Any) -> Any:
        self.send("question", *question)
        while True:
            for request in self._requests:
                if request[0] == "reply":
                    self._requests.remove(request)
                    return request[1][0]
            self._read()

    def try_send(self, kind: str, *content: Any) -> bool:
        """Sends from any thread, unless that would hold it up for a parent that is not reading."""
        if os.getpid() != self._pid or not self._lock.acquire(timeout=_PATIENCE_SECONDS):
            return False
        try:
            patience = 0 if self._is_clogged else 1000 * _PATIENCE_SECONDS
            self._is_clogged = not self._room.poll(patience)
            if not self._is_clogged:
                self._channel.sendall(wire.frame((kind, content)))
            return not self._is_clogged
        except OSError:
            return False
        finally:
            self._lock.release()

    def _read(self) -> None:
        chunk = self._channel.recv(wire.CHUNK)
        if not chunk:
            raise ConnectionError("the parent has closed the pool")
        self._received += chunk
        self._requests += wire.take_messages(self._received)
