"""The interpreter that workers run under, and what may be sent to it."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

from vecmarl.pool.wire import is_own_code, pack_plain

_BOOT = Path(__file__).parent / "worker" / "boot.py"
# The same for any number of workers, so that neither sums nor the order of sets depend on it.
_DEFAULTS = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
}


class Interpreter:
    """The parent's own, or with `python` another that shares none of its packages.

    path: the worker's `sys.path`, in which `None` stands for the entries that it starts with.
    """

    def __init__(self, python: str | os.PathLike[str] | None) -> None:
        self.is_foreign = python is not None
        self.variables = {**_DEFAULTS, **os.environ}
        self.folder = os.getcwd()
        self.pack: Callable[[Any], bytes] = cloudpickle.dumps
        self.path: list[str | None] = [*map(os.path.abspath, sys.path), None]
        self._executable = sys.executable if python is None else _find(python)
        if python is not None:
            self.pack = pack_plain
            script = getattr(sys.modules["__main__"], "__file__", None)
            own = [self.folder, *([os.path.dirname(os.path.abspath(script))] if script else [])]
            inherited = self.variables.pop("PYTHONPATH", "").split(os.pathsep)
            self.variables.pop("PYTHONHOME", None)
            self.path = [*filter(is_own_code, inherited), None, *filter(is_own_code, own)]

    def command(self, scratch: str, *descriptors: int) -> list[str]:
        """Starts a supervisor, and under it a worker whose C libraries hold back no output."""
        flags = ["-u", *["-O"] * sys.flags.optimize]
        worker = [self._executable, *flags, str(_BOOT), "work", *map(str, descriptors)]
        return [self._executable, "-S", str(_BOOT), "supervise", scratch, *worker]


def _find(python: object) -> str:
    if not isinstance(python, (str, os.PathLike)):
        raise TypeError(f"python must be the path of an interpreter, got {python!r}")
    found = shutil.which(os.path.expanduser(python))
    if found is None:
        raise FileNotFoundError(f"python={os.fspath(python)!r} is not an executable file")
    return os.path.abspath(found)  # not resolved: a virtual environment's is a link
