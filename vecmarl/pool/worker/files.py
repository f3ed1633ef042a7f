"""Keeps a worker's import of a module from undoing what the script has written.

A module may empty its log or clear its output folder as it is imported. That has happened once
already, in the script. So while a worker imports it, files that exist are left as they are.
"""

import builtins
import io
import math
import os
import pathlib
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, update_wrapper
from itertools import product
from typing import Any

# Python 3.10's pathlib keeps its own references to these functions.
_HOLDERS: Any = (builtins, io, os, getattr(pathlib, "_NormalAccessor", None))
_open, _os_open, _remove = open, os.open, os.remove


class FileGuard:
    """`on_append` hears of each guarded file that a module keeps open for writing."""

    def __init__(self, on_append: Callable[[str], object]) -> None:
        self.is_active, self._since, self._on_append = False, math.inf, on_append
        self._made: set[tuple[int, int]] = set()
        self._kept_folders: set[str] = set()
        self._diverted: list[tuple[int, os.stat_result, str]] = []
        self._opened: list[Any] = []

    @contextmanager
    def guarding(self, since: float) -> Iterator[None]:
        """Guards the files that have changed `since` then, except those that the import makes."""
        with ExitStack() as undo:
            undo.callback(setattr, self, "_since", self._since)
            self._since = min(self._since, since)
            if not self.is_active:  # else one module is importing another
                self._install(undo)
            yield

    def _install(self, undo: ExitStack) -> None:
        stand_ins: dict[Any, Any] = {_open: self._open, _os_open: self._os_open}
        stand_ins |= {os.mkdir: self._mkdir, os.rmdir: self._rmdir}
        stand_ins |= dict.fromkeys((os.remove, os.unlink, os.truncate), self._destroy)
        stand_ins |= dict.fromkeys((os.rename, os.replace), self._move)
        for holder, (real, stand_in) in product(_HOLDERS, stand_ins.items()):
            if getattr(holder, real.__name__, None) is real:
                undo.callback(setattr, holder, real.__name__, real)
                setattr(holder, real.__name__, _Either(self, stand_in, real))
        self.is_active = True
        undo.callback(self._finish)

    def _finish(self) -> None:
        """A file that the module keeps open goes on at the end of the real one, as after a fork."""
        self.is_active = False
        for file in self._opened:
            with suppress(ValueError):  # it is closed
                file.flush()
        for descriptor, scratch, path in self._diverted:
            with suppress(OSError):
                if os.path.samestat(os.fstat(descriptor), scratch):
                    self._on_append(path)
                    with _open(path, "ab+") as real:
                        os.dup2(real.fileno(), descriptor, inheritable=False)
        self._opened, self._diverted = [], []

    def _guards(self, path: Any, dir_fd: int | None = None) -> bool:
        try:
            found = os.stat(path, dir_fd=dir_fd)
        except OSError:
            return False
        return found.st_ctime >= self._since and (found.st_dev, found.st_ino) not in self._made

    def _open(self, real: Any, file: Any, mode: str = "r", *more: Any, **keywords: Any) -> Any:
        if isinstance(file, int) or "r" in mode or len(more) > 5 or keywords.get("opener"):
            return real(file, mode, *more, **keywords)
        opener = partial(self._os_open, _os_open, mode=0o666)
        self._opened.append(real(file, mode, *more, **{**keywords, "opener": opener}))
        return self._opened[-1]

    def _os_open(self, real: Any, path: Any, flags: int, *more: Any, **keywords: Any) -> int:
        if not flags & (os.O_CREAT | os.O_TRUNC | os.O_APPEND):
            return real(path, flags, *more, **keywords)
        if os.path.isfile(path) and self._guards(path):
            with tempfile.TemporaryFile() as scratch:
                descriptor = os.dup(scratch.fileno())
            self._diverted.append((descriptor, os.fstat(descriptor), os.path.abspath(path)))
            return descriptor
        descriptor = real(path, flags, *more, **keywords)
        self._own(os.fstat(descriptor))
        return descriptor

    def _own(self, made: os.stat_result) -> None:
        self._made.add((made.st_dev, made.st_ino))

    def _destroy(self, real: Any, path: Any, *more: Any, **keywords: Any) -> None:
        if not self._guards(path, keywords.get("dir_fd")):
            real(path, *more, **keywords)

    def _move(self, real: Any, src: Any, dst: Any, **keywords: Any) -> None:
        if self._guards(dst):
            self._destroy(_remove, src)
        else:
            self._destroy(real, src, dst, **keywords)

    def _rmdir(self, real: Any, path: Any, **keywords: Any) -> None:
        self._kept_folders.add(os.path.basename(os.path.normpath(path)))
        with suppress(OSError):  # what it holds may have been guarded
            self._destroy(real, path, **keywords)

    def _mkdir(self, real: Any, path: Any, *more: Any, **keywords: Any) -> None:
        is_kept = os.path.basename(os.path.normpath(path)) in self._kept_folders
        if not (is_kept and os.path.isdir(path)):
            real(path, *more, **keywords)
            self._own(os.stat(path, dir_fd=keywords.get("dir_fd")))


class _Either:
    """The stand-in during the import, and the real function for a module that has kept it."""

    def __init__(self, guard: FileGuard, stand_in: Any, real: Any) -> None:
        self._guard, self._stand_in, self._real = guard, stand_in, real
        update_wrapper(self, real)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        function = partial(self._stand_in, self._real) if self._guard.is_active else self._real
        return function(*arguments, **keywords)

    def __reduce__(self) -> Any:
        return partial, (self._real,)
