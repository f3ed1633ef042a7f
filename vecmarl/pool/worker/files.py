"""Keeps a worker's import of a module from undoing what the script has written.

A module may empty its log or clear its output folder as it is imported. That has happened once
already, in the script. So while a worker imports it, the script's files are left as they are.
"""

import glob
import io
import logging
import math
import os
import pathlib
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, update_wrapper
from typing import Any

from vecmarl.pool import wire

# Each method of the guard, and the functions that it stands in for.
_STAND_INS = {
    "open": "builtins.open io.open bz2._builtin_open tarfile.bltn_open",
    "os_open": "os.open",
    "destroy": "os.remove os.unlink os.truncate os.rmdir",
    "move": "os.rename os.replace",
    "mkdir": "os.mkdir",
    "save": "torch.save",
    "connect": "sqlite3.connect sqlite3.dbapi2.connect",
    "open_hdf5": "h5py._hl.files.make_fid",
    "command": "os.system subprocess.call subprocess.check_call subprocess.run",
    "at_exit": "atexit.register",
}
_open, _os_open, _remove = open, os.open, os.remove


class FileGuard:
    """`on_append` hears of each guarded file that a module keeps open for writing."""

    def __init__(self, on_append: Callable[[str], object]) -> None:
        self._since, self._on_append = math.inf, on_append
        self._made: set[tuple[int, int]] = set()
        self.undo: ExitStack | None = None  # while it is guarding

    @contextmanager
    def guarding(self, since: float) -> Iterator[None]:
        """Guards the files that have changed `since` then, except those that imports make here."""
        with ExitStack() as stack:
            stack.callback(setattr, self, "_since", self._since)
            self._since = min(self._since, since)
            if self.undo is None:  # else one module is importing another
                self.undo = stack
                stack.callback(setattr, self, "undo", None)
                stack.callback(self._keep_delayed_logs)
            self._install()
            yield
            self._install()  # for the importer, as this may have been torch

    def open(self, real: Any, file: Any, mode: str = "r", *more: Any, **keywords: Any) -> Any:
        is_read = "r" in mode and ("b" in mode or "+" not in mode)  # or is shared, as by mmap
        if is_read or isinstance(file, int) or len(more) > 5 or keywords.get("opener"):
            return real(file, mode, *more, **keywords)
        is_scripts = os.path.isfile(file) and self._guards(file)
        opener = partial(self.os_open, _os_open, mode=0o666, copies="r" in mode)
        opened = real(file, mode, *more, **{**keywords, "opener": opener})
        if is_scripts:
            self._later(self._go_on_at_the_end, opened, os.path.abspath(file), mode)
        return opened

    def os_open(
        self, real: Any, path: Any, flags: int, *more: Any, copies: bool = False, **keywords: Any
    ) -> int:
        if not (copies or flags & (os.O_CREAT | os.O_TRUNC | os.O_APPEND)):
            return real(path, flags, *more, **keywords)
        if not (os.path.isfile(path) and self._guards(path)):
            self._own(os.fstat(descriptor := real(path, flags, *more, **keywords)))
            return descriptor
        with tempfile.TemporaryFile() as scratch, _open(path, "rb") as original:
            scratch.writelines(original if copies else ())
            scratch.seek(0)
            return os.dup(scratch.fileno())

    def destroy(self, real: Any, path: Any, *more: Any, **keywords: Any) -> None:
        if not self._guards(path, keywords.get("dir_fd")):
            real(path, *more, **keywords)

    def move(self, real: Any, src: Any, dst: Any, **keywords: Any) -> None:
        if self._guards(dst):
            self.destroy(_remove, src)
        else:
            self.destroy(real, src, dst, **keywords)

    def mkdir(self, real: Any, path: Any, *more: Any, **keywords: Any) -> None:
        if not self._guards(path, keywords.get("dir_fd")):
            real(path, *more, **keywords)
            self._own(os.stat(path, dir_fd=keywords.get("dir_fd")))

    def save(self, real: Any, obj: Any, f: Any, *more: Any, **keywords: Any) -> None:
        real(obj, io.BytesIO() if self._guards(f) else f, *more, **keywords)

    def connect(self, real: Any, database: Any, *more: Any, **keywords: Any) -> Any:
        """A database is refused any change, as none can be taken back or passed over."""
        is_guarded, connection = self._guards(database), real(database, *more, **keywords)
        if is_guarded:
            connection.execute("PRAGMA query_only = ON")
            self._later(_allow_changes, connection)
        return connection

    def open_hdf5(self, real: Any, name: Any, mode: str, *more: Any, **keywords: Any) -> Any:
        if mode != "r" and self._guards(name):
            _refuse(name)
        return real(name, mode, *more, **keywords)

    def command(self, real: Any, *arguments: Any, **keywords: Any) -> Any:
        """One of the user's that names a guarded file is passed over, unless its output is read."""
        is_read = keywords.get("capture_output") or keywords.get("stdout") == subprocess.PIPE
        if is_read or not _is_users_call():
            return real(*arguments, **keywords)
        command = arguments[0] if arguments else keywords.get("args") or keywords["command"]
        if not any(map(self._guards, _paths_in(command, keywords.get("cwd") or ""))):
            return real(*arguments, **keywords)
        return subprocess.CompletedProcess(command, 0) if real.__name__ == "run" else 0

    def at_exit(self, real: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """What a user's module saves as the script ends is the script's to save."""
        if not _is_users_call():
            real(function, *arguments, **keywords)
        return function

    def _install(self) -> None:
        accessor = getattr(pathlib, "_NormalAccessor", None)  # of Python 3.10
        for method, places in _STAND_INS.items():
            for module, _, name in (place.rpartition(".") for place in places.split()):
                real = getattr(sys.modules.get(module), "__dict__", {}).get(name)
                if real is None or isinstance(real, _Guarded):
                    continue
                for holder in (sys.modules[module], accessor):
                    if getattr(holder, name, None) is real:
                        self._later(setattr, holder, name, real)
                        setattr(holder, name, _Guarded(self, method, real))

    def _later(self, function: Callable[..., object], *arguments: Any) -> None:
        assert self.undo is not None
        self.undo.callback(function, *arguments)

    def _go_on_at_the_end(self, file: Any, path: str, mode: str) -> None:
        if file.closed:
            return
        file.flush()
        if "b" in mode and ("a" not in mode or file.tell()):  # it has a layout, or a header
            file.write = file.writelines = partial(_refuse, path)
            return
        self._on_append(path)
        with _open(path, "ab+") as real:
            os.dup2(real.fileno(), file.fileno(), inheritable=False)

    def _keep_delayed_logs(self) -> None:
        for handler in (reference() for reference in getattr(logging, "_handlerList")):  # noqa: B009
            if isinstance(handler, logging.FileHandler) and self._guards(handler.baseFilename):
                handler.mode = "a"
                self._on_append(handler.baseFilename)

    def _guards(self, path: Any, dir_fd: int | None = None) -> bool:
        try:
            found = os.stat(path, dir_fd=dir_fd)
        except (OSError, TypeError, ValueError):  # there is none, or it is no path
            return False
        return found.st_ctime >= self._since and (found.st_dev, found.st_ino) not in self._made

    def _own(self, made: os.stat_result) -> None:
        self._made.add((made.st_dev, made.st_ino))


def _is_users_call() -> bool:
    caller = sys._getframe(3).f_globals  # past the stand-in and its `_Guarded`
    return wire.is_own_module(caller.get("__name__", ""), caller.get("__file__") or "")


def _paths_in(command: Any, folder: Any) -> list[str]:
    """The files and folders that its words name, apart from the program."""
    is_line = isinstance(command, (str, bytes, os.PathLike))
    line = os.fsdecode(command) if is_line else shlex.join(map(os.fsdecode, command))
    quoted = [text for _, text in re.findall(r"""(['"])(.+?)\1""", line)]
    words = re.findall(r"""[^\s;|&<>()='"]+""", line)[1:] + quoted
    patterns = (os.path.expanduser(os.path.expandvars(word)) for word in words)
    paths = (os.path.join(folder, p) for each in patterns for p in glob.glob(each, root_dir=folder))
    return [path for path in paths if os.path.isfile(path) or os.path.isdir(path)]


def _refuse(path: Any, *_: Any) -> None:
    raise PermissionError(
        f"{os.fsdecode(path)} is opened for writing on import, so a worker would spoil the "
        "script's copy. Open it in the script, or open one for each environment in env_fn"
    )


def _allow_changes(connection: Any) -> None:
    with suppress(sys.modules["sqlite3"].ProgrammingError):  # it is closed
        connection.execute("PRAGMA query_only = OFF")


class _Guarded:
    """The stand-in during an import, and else the real function, for a module that has kept it."""

    def __init__(self, guard: FileGuard, method: str, real: Any) -> None:
        update_wrapper(self, real)
        self._guard, self._stand_in, self._real = guard, getattr(guard, method), real

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if self._guard.undo is None:
            return self._real(*arguments, **keywords)
        return self._stand_in(self._real, *arguments, **keywords)

    def __reduce__(self) -> Any:
        return partial, (self._real,)
