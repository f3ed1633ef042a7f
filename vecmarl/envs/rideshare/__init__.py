"""Drivers on a grid claim passengers, fetch them and deliver them for a fare."""

from vecmarl.core.lazy import submodules
from vecmarl.envs.rideshare import policies
from vecmarl.envs.rideshare.env import Rideshare
from vecmarl.envs.rideshare.trips import from_trips

__all__ = ["Rideshare", "from_trips", "plots", "policies"]


__getattr__ = submodules(__name__, "plots")  # Matplotlib is slow to import
