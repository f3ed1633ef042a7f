"""Wrappers: environments that add to another and keep all six rules."""

from vecmarl.wrappers.base import Wrapper
from vecmarl.wrappers.flatten import Flatten
from vecmarl.wrappers.recorder import Recorder
from vecmarl.wrappers.statistics import EpisodeStatistics

__all__ = ["EpisodeStatistics", "Flatten", "Recorder", "Wrapper"]
