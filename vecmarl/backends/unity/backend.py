"""A Unity scene as an environment: when its player is launched and reset, and what slots it has."""

import random
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vecmarl.backends.base import Backend, Start
from vecmarl.backends.row import Row
from vecmarl.backends.spec import Spec
from vecmarl.backends.unity.behaviours import cameras, scene_spec
from vecmarl.backends.unity.channels import Channels
from vecmarl.backends.unity.client import Reports, warn_if_slow
from vecmarl.backends.unity.deadline import Deadline
from vecmarl.backends.unity.episode import UnityEpisode
from vecmarl.backends.unity.player import Launch, Player
from vecmarl.backends.unity.registry import download
from vecmarl.backends.unity.slots import AgentSlots
from vecmarl.core.errors import unknown_name

_SEARCH_STEPS = 1000
_DOWNLOAD_SECONDS = 3600.0
_CLOSE_SECONDS = 30.0


@dataclass(eq=False)
class UnityBackend(Backend):
    """The fields are the options of `make("unity")`. `player` has those of a `Launch`."""

    player: Mapping[str, Any]
    engine: Mapping[str, float]
    registered_name: str | None
    manifest: str | None
    parameters: Mapping[str, float]
    side_channels: Sequence[str]
    max_agents: Mapping[str, int]
    group_map: Mapping[str, Sequence[str]]
    categorical_actions: bool
    ends: str
    horizon: int | None
    relaunch_on_reset: bool
    timeout: float | None

    def __post_init__(self) -> None:
        self._launch = Launch(**self.player)
        self._channels = Channels(self.engine, self.parameters, self.side_channels)
        self._player: Any = None  # a `Player`, while one runs
        self._episode: UnityEpisode | None = None
        self._opening: Reports | None = None
        self._slots: dict[str, AgentSlots] = {}

    def launch(self, seed: int) -> Spec:
        warn_if_slow()
        self._deadline = Deadline(self.timeout, self.time_limit)
        if self.registered_name is not None:
            with self._deadline.paused(_DOWNLOAD_SECONDS):
                self._launch.file_name, arguments = download(self.registered_name, self.manifest)
            self._launch.additional_args = [*self._launch.additional_args, *arguments]
        self._start_player(seed, anew=True)
        self._counts = self._count_agents()
        self._behaviours = {name: self._player.client.behavior_specs[name] for name in self._counts}
        self._warn_of_blank_images()
        self._spec = scene_spec(
            self._behaviours,
            self._counts,
            self.group_map,
            categorical=self.categorical_actions,
            final_obs=self.ends == "never",
            horizon=self.horizon,
        )
        return self._spec

    def reset(self, row: Row, start: Start) -> None:
        self._deadline.start()
        reports, self._opening = self._opening, None
        is_as_launched = start.seed in (None, self._seed) and not start.options
        if reports is None or not is_as_launched or any(self._channels.unsent()):
            if (start.restarts or self.relaunch_on_reset) and self._launch.file_name is not None:
                self._relaunch(start)
            self._channels.set_parameters(start.options)
            reports = self._player.advance(reset=True)
        if not self._slots:
            self._slots = {name: AgentSlots(name, size) for name, size in self._counts.items()}
        self._episode = UnityEpisode(row, self._spec, self._behaviours, self._slots)
        while not self._episode.read(reports):
            reports = self._player.advance()
        self._steps = 0

    def step(self, row: Row) -> tuple[bool, bool]:
        self._deadline.start()
        episode = self._episode
        assert episode is not None
        row.clear_events()
        self._steps += 1
        while True:
            for actions in episode.actions(self.categorical_actions):
                self._player.act(*actions)
            if episode.read(self._player.advance()) or episode.is_over:
                break
        if episode.is_over:
            row.info["agent_mask"][...] = row.info["agent_truncated"]
        elif self._steps == self.horizon:
            episode.cut_short()
        return episode.is_over and not episode.was_interrupted, episode.is_over

    def render(self) -> np.ndarray:
        picture = None if self._episode is None else self._episode.picture
        if picture is None:
            raise ValueError("a scene is rendered from an agent's camera sensor, and this has none")
        colours = picture[:3] if len(picture) >= 3 else picture[[0, 0, 0]]
        return np.rint(colours.clip(0, 1) * 255).astype(np.uint8).transpose(1, 2, 0)

    def member(self, name: str) -> Any:
        self._deadline.start()
        if name == "get_stats":
            return self._channels.take_stats
        holders = [channel for channel in self._channels.own if hasattr(channel, name)]
        return getattr(holders[0] if holders else self._player.client, name)

    def close(self) -> None:
        player, self._player = self._player, None
        if player is not None:
            player.close()

    def _start_player(self, seed: int | None, anew: bool) -> None:
        """Without a seed, the player gets the next of a stream that follows from the last one."""
        if seed is not None:
            self._later_seeds = random.Random(seed)
        self._seed = self._later_seeds.getrandbits(31) if seed is None else seed
        with self._deadline.paused(_CLOSE_SECONDS):
            self.close()
        self._player = Player(self._launch, self._seed, self._channels, self._deadline, anew)
        self._slots = {}

    def _relaunch(self, start: Start) -> None:
        if self._episode is None:  # the caller saw nothing of that player
            self._channels.clear_stats()
        self._start_player(start.seed, anew=start.restarts)

    def _count_agents(self) -> dict[str, int]:
        """Each behaviour's slots. Keeps the first decisions in `_opening`, unless it plays on."""
        reports, opening = self._player.advance(reset=True), None
        for _ in range(_SEARCH_STEPS):
            if opening is None and _deciding(reports):
                opening = reports
            # A behaviour's spaces are known only once one of its agents has reported.
            if opening is not None and reports.keys() >= self.max_agents.keys():
                break
            reports = self._player.advance()
        for name in self.max_agents.keys() - reports.keys():
            raise ValueError(
                f"max_agents names a behaviour that did not appear in {_SEARCH_STEPS} steps: "
                + unknown_name("behaviour", name, reports)
            )
        if opening is None:
            raise RuntimeError("no agent of the scene has asked for a decision")
        self._opening = opening if opening is reports else None
        counts = {**_deciding(reports), **_deciding(opening), **self.max_agents}
        return dict(sorted(counts.items()))

    def _warn_of_blank_images(self) -> None:
        arguments = map(str.lower, self._launch.additional_args)
        is_blind = self._launch.no_graphics or "-nographics" in arguments
        if is_blind and self._launch.file_name is not None and (names := cameras(self._behaviours)):
            warnings.warn(
                f"with no_graphics, a camera's images are blank: {', '.join(names)}. Leave it out, "
                "and on a machine without a display run under a virtual one, such as xvfb-run",
                stacklevel=1,
            )


def _deciding(reports: Reports) -> dict[str, int]:
    return {name: len(deciding) for name, (deciding, _) in reports.items() if len(deciding)}
