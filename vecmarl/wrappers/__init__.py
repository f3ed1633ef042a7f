"""Wrappers: environments that add to another."""

from vecmarl.wrappers.base import Wrapper
from vecmarl.wrappers.flatten import Flatten
from vecmarl.wrappers.frames import FrameStack
from vecmarl.wrappers.normalize import Normalize
from vecmarl.wrappers.recorder import Recorder
from vecmarl.wrappers.rescale import RescaleAction
from vecmarl.wrappers.statistics import EpisodeStatistics

__all__ = [
    "EpisodeStatistics",
    "Flatten",
    "FrameStack",
    "Normalize",
    "Recorder",
    "RescaleAction",
    "Wrapper",
]
