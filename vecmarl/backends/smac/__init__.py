"""SMAC and SMACv2 (WhiRL, Oxford) on StarCraft II, and SMAClite (University of Edinburgh)."""

from vecmarl.backends.smac.lite import SmacLite
from vecmarl.backends.smac.v1 import Smac
from vecmarl.backends.smac.v2 import SmacV2

__all__ = ["Smac", "SmacLite", "SmacV2"]
