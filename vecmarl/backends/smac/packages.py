"""Importing the three packages, and saying what is wrong with an install."""

import sys
import warnings
from importlib import import_module
from typing import Any

HOMES = {"smac": "oxwhirl/smac", "smacv2": "oxwhirl/smacv2", "smaclite": "uoe-agents/smaclite"}


def load(package: str, module: str) -> Any:
    try:
        return import_module(f"{package}.{module}")
    except ImportError as error:
        cause = f"{package} could not be imported ({error})."
        if package == "smac" and package in sys.modules and error.name == "smac.env":
            cause = (
                "The installed 'smac' is SMAC3, an unrelated optimizer that has this name on PyPI. "
                "Remove it with: pip uninstall smac."
            )
        raise ImportError(
            f"{cause} Install {package} from github.com/{HOMES[package]}, here or in an "
            "interpreter that you pass as python=, as docs/games.md shows"
        ) from error


def warn_of_slow_protobuf() -> None:
    implementation = sys.modules.get("google.protobuf.internal.api_implementation")
    if implementation is not None and implementation.Type() == "python":
        warnings.warn(
            f"protobuf is pure Python in {sys.executable}, which slows every step of StarCraft II. "
            "The protobuf that SMAC needs is compiled only up to Python 3.10: install SMAC under "
            "3.10 and pass that interpreter as python=, as docs/games.md shows",
            stacklevel=1,
        )
