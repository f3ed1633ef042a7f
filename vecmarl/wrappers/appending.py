"""A file that grows by whole pieces, and is whole after any write, even one that fails."""

import os
import warnings
from pathlib import Path


class GrowingFile:
    """`head`, the pieces, and `tail`. What could not be written waits for the next `flush`."""

    def __init__(self, path: Path, head: bytes = b"", tail: bytes = b"") -> None:
        self.path, self.head, self._tail = path, head, tail
        self._waiting: list[bytes] = []
        self._end = 0  # of the last piece that was written

    def append(self, piece: bytes) -> None:
        self._waiting.append(piece)

    def flush(self) -> None:
        if not self._waiting:
            return
        if self.path.exists() and not self.path.is_file():  # a device or a pipe
            waiting, self._waiting = self._waiting, []
            self._end += self.path.write_bytes(
                b"".join([b"" if self._end else self.head, *waiting])
            )
            return
        self.path.touch()
        with self.path.open("r+b", buffering=0) as file:
            if os.fstat(file.fileno()).st_size < self._end:
                warnings.warn(f"{self.path} was deleted or cut, and starts anew", stacklevel=2)
                self._end = 0
            data = b"".join([b"" if self._end else self.head, *self._waiting, self._tail])
            try:
                file.seek(self._end)
                left = memoryview(data)
                while left:
                    left = left[file.write(left) :]
                self._end, self._waiting = file.tell() - len(self._tail), []
                file.truncate()
            finally:
                if self._waiting:
                    file.truncate(file.seek(self._end))
                    file.write(self._tail if self._end else b"")

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._waiting = []
