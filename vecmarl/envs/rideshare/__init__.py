"""Drivers on a grid claim passengers, fetch them and deliver them for a fare."""

from vecmarl.envs.rideshare import policies
from vecmarl.envs.rideshare.env import Rideshare

__all__ = ["Rideshare", "policies"]
