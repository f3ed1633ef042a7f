"""Drivers on a grid claim passengers, fetch them and deliver them for a fare."""

from importlib import import_module
from types import ModuleType

from vecmarl.envs.rideshare import policies
from vecmarl.envs.rideshare.env import Rideshare
from vecmarl.envs.rideshare.trips import from_trips

__all__ = ["Rideshare", "from_trips", "plots", "policies"]


def __getattr__(name: str) -> ModuleType:
    if name == "plots":  # Matplotlib is slow to import
        return import_module(f"{__name__}.plots")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
