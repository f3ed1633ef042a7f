"""The interpreter that workers run under, and what may be sent to it."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from vecmarl.pool.wire import pack_plain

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
        self._is_foreign = python is not None
        self.variables = {**_DEFAULTS, **os.environ}
        self.folder = os.getcwd()
        self.pack: Callable[[Any], bytes] = cloudpickle.dumps
        self.path: list[str | None] = [*map(os.path.abspath, sys.path), None]
        executable = sys.executable
        if python is not None:
            executable = _find(python)
            self.pack = pack_plain
            script = getattr(sys.modules["__main__"], "__file__", None)
            own = [self.folder, *([os.path.dirname(os.path.abspath(script))] if script else [])]
            inherited = self.variables.pop("PYTHONPATH", "").split(os.pathsep)
            self.variables.pop("PYTHONHOME", None)
            self.path = [*filter(_is_own_code, inherited), None, *filter(_is_own_code, own)]
        self.command = [executable, str(_BOOT)]

    def recipes(self, env_fn: Any, n_envs: int, keywords: Any) -> list[bytes]:
        """For each environment, its factory and that factory's keywords."""
        if not isinstance(keywords, (Mapping, type(None))):
            raise TypeError(f"env_kwargs must be a dict, got {keywords!r:.80}")
        if not isinstance(env_fn, (list, tuple)):
            return [self._recipe(env_fn, keywords)] * n_envs
        if len(env_fn) != n_envs:
            raise ValueError(f"env_fn lists {len(env_fn)} factories, but n_envs is {n_envs}")
        return [self._recipe(factory, keywords) for factory in env_fn]

    def _recipe(self, factory: Any, keywords: Any) -> bytes:
        if isinstance(factory, str):
            if not all(factory.partition(":")):
                raise ValueError(f"env_fn as text must be 'module:callable', got {factory!r}")
        elif self._is_foreign:
            raise TypeError(
                "with python=, env_fn must be 'module:callable', since code cannot be sent to "
                f"another interpreter. Got {factory!r:.80}"
            )
        elif not callable(factory):
            raise TypeError(
                "env_fn must be a callable that makes an environment, a list of them or "
                f"'module:callable', got {factory!r:.80}"
            )
        return self.pack((factory, dict(keywords or {})))


def _find(python: Any) -> str:
    if not isinstance(python, (str, os.PathLike)):
        raise TypeError(f"python must be the path of an interpreter, got {python!r}")
    found = shutil.which(os.path.expanduser(python))
    if found is None:
        raise FileNotFoundError(f"python={os.fspath(python)!r} is not an executable file")
    return os.path.abspath(found)  # not resolved: a virtual environment's is a link


def _is_own_code(folder: str) -> bool:
    return bool(folder) and not {"site-packages", "dist-packages"} & set(Path(folder).parts)
