"""Drivers on a grid claim passengers, fetch them and deliver them for a fare."""

from vecmarl.core.lazy import on_first_use
from vecmarl.envs.rideshare import policies
from vecmarl.envs.rideshare.demand.trips import from_trips
from vecmarl.envs.rideshare.env import Rideshare

__all__ = ["Rideshare", "from_trips", "plots", "policies"]


__getattr__ = on_first_use(__name__, "plots")  # Matplotlib is slow to import
