"""Battles in SMAC's form, without StarCraft. The units move and fight as SMAClite's do."""

from vecmarl.envs.battle import policies
from vecmarl.envs.battle.env import Battle
from vecmarl.envs.battle.maps import map_names

__all__ = ["Battle", "map_names", "policies"]
