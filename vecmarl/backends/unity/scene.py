"""A Unity scene, whose agents report when they please, as episodes of a fixed set of slots."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from vecmarl.backends.base import Backend, Start
from vecmarl.backends.row import Row
from vecmarl.backends.spec import Spec
from vecmarl.backends.unity.behaviours import agent_name, scene_spec, sensor_names
from vecmarl.backends.unity.player import CHANNELS_LAST, Launch, Player
from vecmarl.backends.unity.roster import Roster
from vecmarl.core.errors import unknown_name

_SCOUTING_STEPS = 1000


class Scene(Backend):
    """The arguments are those of `make("unity")`."""

    def __init__(
        self,
        max_agents: Mapping[str, int],
        group_map: Mapping[str, Sequence[str]],
        categorical_actions: bool,
        ends: str,
        horizon: int | None,
        **launch: Any,
    ) -> None:
        self._launch = Launch(**launch)
        self._max_agents, self._group_map = max_agents, group_map
        self._categorical, self._horizon = categorical_actions, horizon
        self._goes_on = ends == "never"
        self._player: Any = None
        self._picture: np.ndarray | None = None
        self._rosters: dict[str, Roster] = {}

    def launch(self, seed: int) -> Spec:
        self._start_player(seed)
        self._opening = reports = self._player.advance(reset=True)
        counts = {name: len(deciding) for name, (deciding, _) in reports.items()}
        # A behaviour's spaces are known only once one of its agents has reported.
        for _ in range(_SCOUTING_STEPS):
            if reports and reports.keys() >= self._max_agents.keys():
                break
            self._opening, reports = None, self._player.advance()
        for name in self._max_agents.keys() - reports.keys():
            raise ValueError(
                f"max_agents names a behaviour that did not appear in {_SCOUTING_STEPS} steps: "
                + unknown_name("behaviour", name, reports)
            )
        counts = {name: counts.get(name) or len(steps[0]) for name, steps in reports.items()}
        self._counts = {
            n: count for n, count in sorted({**counts, **self._max_agents}.items()) if count
        }
        if not self._counts:
            raise RuntimeError("no agent of the scene has asked for a decision")
        self._behaviours = dict(self._player.client.behavior_specs)
        self._sensors = {name: sensor_names(spec) for name, spec in self._behaviours.items()}
        self._spec = scene_spec(
            self._behaviours,
            self._counts,
            self._group_map,
            channels_last=CHANNELS_LAST,
            categorical=self._categorical,
            final_obs=self._goes_on,
            horizon=self._horizon,
        )
        self._firsts = {name: self._spec.agents.index(agent_name(name, 0)) for name in self._counts}
        return self._spec

    def reset(self, row: Row, start: Start) -> None:
        is_fresh = self._opening is not None and start.seed == self._seed and not start.options
        if start.restarts and not is_fresh and not self._launch.is_editor:
            self._start_player(start.seed)
        self._player.set_parameters(start.options)
        reports = self._opening if is_fresh else self._player.advance(reset=True)
        self._opening, self._steps = None, 0
        self._rosters = self._rosters or {n: Roster(n, size) for n, size in self._counts.items()}
        for name, roster in self._rosters.items():
            roster.start_episode(reports[name][0].agent_id.tolist() if name in reports else [])
        self._final_writers = row.writers(row.info["final_obs"]) if self._goes_on else []
        self._playing: set[int] = set()
        self._ended: dict[int, bool] = {}  # the agents that sit out, and whether each was cut short
        # Terminal steps that come with a reset belong to the episode before.
        self._read(row, {name: (deciding, ()) for name, (deciding, _) in reports.items()})
        while not self._playing:
            self._read(row, self._player.advance())
        row.has_masks = bool(self._spec.masks)
        # A reset pays nothing, so what came with it is paid by the first step.
        self._owed = row.reward.copy(), row.info["group_reward"].copy()
        row.clear_events()

    def step(self, row: Row) -> tuple[bool, bool]:
        row.clear_events()
        if self._steps == 0:
            row.reward[...], row.info["group_reward"][...] = self._owed
        self._steps += 1
        while True:
            self._act(row)
            decides = self._read(row, self._player.advance())
            is_over = not self._playing and not self._goes_on
            if decides or is_over:
                break
        truncated = row.info["agent_truncated"]
        if is_over:
            row.info["agent_mask"][...] = truncated
        elif self._steps == self._horizon:
            truncated[list(self._playing)] = True
            truncated &= ~row.info["agent_absorbing"]
        return is_over and not any(self._ended.values()), is_over

    def render(self) -> np.ndarray:
        if self._picture is None:
            raise ValueError("a scene is rendered from an agent's camera sensor, and this has none")
        colours = self._picture[:3] if len(self._picture) >= 3 else self._picture[[0, 0, 0]]
        return np.rint(colours.clip(0, 1) * 255).astype(np.uint8).transpose(1, 2, 0)

    def member(self, name: str) -> Any:
        if name == "get_stats":
            return self._player.take_stats
        holders = [channel for channel in self._player.own_channels if hasattr(channel, name)]
        return getattr(holders[0] if holders else self._player.client, name)

    def close(self) -> None:
        player, self._player = self._player, None
        if player is not None:
            player.close()

    def _start_player(self, seed: int) -> None:
        self.close()
        self._player, self._seed = Player(self._launch, seed), seed
        self._rosters = {}

    def _act(self, row: Row) -> None:
        """Agents that sit out take no continuous action, and their first legal choices."""
        for name, (agents, forbidden) in self._deciding.items():
            action_spec = self._behaviours[name].action_spec
            branches = action_spec.discrete_branches
            continuous = np.zeros((len(agents), action_spec.continuous_size), np.float32)
            discrete = np.zeros((len(agents), len(branches)), np.int32)
            for place, agent in enumerate(agents):
                if agent in self._ended:
                    discrete[place] = [branch[place].argmin() for branch in forbidden]
                    continue
                action = row.action[agent]()
                continuous[place] = action.get("continuous", 0)
                if branches and self._categorical:
                    discrete[place] = action["discrete"]
                elif branches:
                    discrete[place] = action["discrete"].nonzero()[0] - np.cumsum(
                        [0, *branches[:-1]]
                    )
            self._player.act(name, continuous, discrete)

    def _read(self, row: Row, reports: Mapping[str, Any]) -> bool:
        """Enters one report, and returns whether an agent that plays has to decide."""
        self._deciding: dict[str, tuple[list[int], Any]] = {}
        acts = row.info["agent_mask"]
        acts.fill(False)
        for name, (deciding, ending) in reports.items():
            if name not in self._rosters and (len(deciding) or len(ending)):
                raise RuntimeError(
                    f"the behaviour {name!r} appeared after the first reset: "
                    f"leave room with max_agents={{{name!r}: n}}"
                )
            if len(ending):
                self._read_endings(row, name, ending)
            if len(deciding):
                agents, forbidden = self._seat(name, deciding), deciding.action_mask or []
                self._deciding[name] = agents, forbidden
                legal = ~np.concatenate(forbidden, axis=1) if forbidden else None
                for place, agent in enumerate(agents):
                    if agent not in self._ended:
                        self._enter(row, name, deciding, place, agent, row.observe[agent])
                        self._playing.add(agent)
                        acts[agent] = True
                        if legal is not None:
                            row.allow(agent, legal[place])
        return bool(acts.any())

    def _read_endings(self, row: Row, name: str, ending: Any) -> None:
        for place, agent in enumerate(self._seat(name, ending)):
            if agent in self._ended:
                continue
            writers = [row.observe[agent], *self._final_writers[agent : agent + 1]]
            self._enter(row, name, ending, place, agent, *writers)
            is_cut = bool(ending.interrupted[place])
            row.info["agent_absorbing"][agent] = not is_cut
            row.info["agent_truncated"][agent] = is_cut
            self._playing.discard(agent)
            if not self._goes_on:
                self._ended[agent] = is_cut
        self._rosters[name].end(ending.agent_id.tolist())

    def _seat(self, name: str, steps: Any) -> list[int]:
        first = self._firsts[name]
        return [first + slot for slot in self._rosters[name].seat(steps.agent_id.tolist())]

    def _enter(
        self, row: Row, name: str, steps: Any, place: int, agent: int, *writers: Callable
    ) -> None:
        obs = {sensor: batch[place] for sensor, batch in zip(self._sensors[name], steps.obs)}
        for sensor, value in reversed(obs.items()):
            if value.ndim == 3:
                self._picture = obs[sensor] = value.transpose(2, 0, 1) if CHANNELS_LAST else value
        for write in writers:
            write(obs)
        row.reward[agent] += steps.reward[place]
        row.info["group_reward"][agent] += steps.group_reward[place]
