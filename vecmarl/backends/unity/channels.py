"""An environment's side channels, which outlast each of its players."""

import pkgutil
import warnings
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vecmarl.backends.unity.client import (
    EngineConfigurationChannel,
    EnvironmentParametersChannel,
    IncomingMessage,
    SideChannel,
    StatsSideChannel,
)

_KEPT_STATS = 10_000


class _MergedChannels:
    """Channels of one id as a single channel, since the client takes only one for each."""

    def __init__(self, channels: list[SideChannel]) -> None:
        self._channels, self.channel_id = channels, channels[0].channel_id

    @property
    def message_queue(self) -> list[bytes]:
        return [message for channel in self._channels for message in channel.message_queue]

    @message_queue.setter
    def message_queue(self, emptied: list[bytes]) -> None:
        for channel in self._channels:
            channel.message_queue = list(emptied)

    def on_message_received(self, message: IncomingMessage) -> None:
        for channel in self._channels:
            channel.on_message_received(IncomingMessage(message.buffer))


class Channels:
    """own: the user's channels, built by `factories`."""

    def __init__(
        self, engine: Mapping[str, float], parameters: Mapping[str, float], factories: Sequence[str]
    ) -> None:
        self._settings, self._first_parameters, self._factories = engine, parameters, factories
        self.own: list[SideChannel] = []
        # For each of `own`: what it queued when it was built, and how many replies it has queued.
        self._first_messages: list[list[bytes]] = []
        self._n_replies = [0] * len(factories)
        self._stats: dict[str, deque[float]] = {}
        self._overflowed: set[str] = set()

    def open(self, anew: bool) -> list[SideChannel]:
        """The channels for a new player, with all that it has to be told."""
        unsent = self.unsent() or [[]] * len(self._factories)
        if anew:
            self.own = [pkgutil.resolve_name(name)() for name in self._factories]
            self._first_messages = [list(channel.message_queue) for channel in self.own]
        for channel, first, rest in zip(self.own, self._first_messages, unsent):
            channel.message_queue = first + rest
        engine = EngineConfigurationChannel()
        engine.set_configuration_parameters(**self._settings)
        self._parameters, self._stats_channel = EnvironmentParametersChannel(), StatsSideChannel()
        self.set_parameters(self._first_parameters)
        by_id: dict[Any, list[SideChannel]] = {}
        for channel in (*self.own, engine, self._parameters, self._stats_channel):
            by_id.setdefault(channel.channel_id, []).append(channel)
        return [_MergedChannels(channels) for channels in by_id.values()]

    def unsent(self) -> list[list[bytes]]:
        """What the user has queued on each own channel since the latest report."""
        return [channel.message_queue[n:] for channel, n in zip(self.own, self._n_replies)]

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        for name, value in parameters.items():
            if not name.isascii() or abs(value) > float(np.finfo(np.float32).max):
                raise ValueError(
                    f"a parameter needs an ASCII name and a float32 value, got {name!r}: {value}"
                )
            if value == int(value) != (arrives := int(np.float32(value))):
                message = f"parameters are float32, so {name!r} arrives as {arrives}, not {value}"
                warnings.warn(message, stacklevel=1)
            self._parameters.set_float_parameter(name, float(value))

    def collect(self) -> None:
        """Takes in what came with a report."""
        self._n_replies = [len(channel.message_queue) for channel in self.own]
        for name, entries in self._stats_channel.get_and_reset_stats().items():
            kept = self._stats.setdefault(name, deque(maxlen=_KEPT_STATS))
            if len(kept) + len(entries) > _KEPT_STATS:
                self._overflowed.add(name)
            kept.extend(value for value, _ in entries)

    def take_stats(self) -> dict[str, list[float]]:
        stats = {name: list(values) for name, values in self._stats.items()}
        if self._overflowed:
            warnings.warn(
                f"only the latest {_KEPT_STATS:,} values of {sorted(self._overflowed)} were kept: "
                "call get_stats more often",
                stacklevel=1,
            )
        self.clear_stats()
        return stats

    def clear_stats(self) -> None:
        self._stats, self._overflowed = {}, set()
