"""One episode of a scene, whose agents report when they please, in a row of fixed slots.

Rewards are counted as by Unity's trainer: only what follows one of the agent's own decisions. The
reward on its first decision was earned before that, and an ending before it closes nothing.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from vecmarl.backends.row import Row
from vecmarl.backends.spec import Spec
from vecmarl.backends.unity.behaviours import Behaviours, agent_name, sensor_names
from vecmarl.backends.unity.client import CHANNELS_LAST, DecisionSteps, Reports, TerminalSteps
from vecmarl.backends.unity.slots import AgentSlots


class UnityEpisode:
    """Agents are numbered as in the row.

    was_interrupted: whether some agent's episode was cut short by the scene.
    picture: the image that was reported last.
    """

    def __init__(
        self, row: Row, spec: Spec, behaviours: Behaviours, slots: Mapping[str, AgentSlots]
    ) -> None:
        self._row, self._behaviours, self._slots = row, behaviours, slots
        self._sensors = {name: sensor_names(behaviour) for name, behaviour in behaviours.items()}
        self._firsts = {name: spec.agents.index(agent_name(name, 0)) for name in slots}
        self._goes_on = spec.final_obs
        self._write_final = row.writers(row.info["final_obs"]) if self._goes_on else []
        # The latest observation of each agent whose own episode has begun and not ended.
        self._playing: dict[int, dict[str, np.ndarray]] = {}
        self._sitting_out: set[int] = set()
        # Their ids too, since one may lose its slot to a new id and come back in another.
        self._ids_out: dict[str, set[int]] = {name: set() for name in slots}
        self._deciding: dict[str, tuple[list[int], list[np.ndarray]]] = {}
        self._masks: dict[int, bytes] = {}  # writing one costs more than an observation does
        self.was_interrupted = False
        self.picture: np.ndarray | None = None
        row.has_masks = bool(spec.masks)
        for name, own in slots.items():
            own.start_episode()
            row.info["group_id"][self._firsts[name] :][: len(own.teams)] = own.teams

    @property
    def is_over(self) -> bool:
        return not self._playing and not self._goes_on

    def read(self, reports: Reports) -> bool:
        """Enters one report, and returns whether an agent that plays has to decide."""
        self._deciding.clear()
        acts = self._row.info["agent_mask"]
        acts.fill(False)
        for name, (deciding, ending) in reports.items():
            if len(ending) and name in self._slots:
                self._read_endings(name, ending)
            if len(deciding):
                self._read_decisions(name, deciding)
        return bool(acts.any())

    def actions(self, categorical: bool) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Agents that sit out take no continuous action, and their first legal choices."""
        for name, (agents, forbidden) in self._deciding.items():
            action_spec = self._behaviours[name].action_spec
            branches = action_spec.discrete_branches
            continuous = np.zeros((len(agents), action_spec.continuous_size), np.float32)
            discrete = np.zeros((len(agents), len(branches)), np.int32)
            for place, agent in enumerate(agents):
                if agent in self._sitting_out:
                    discrete[place] = [branch[place].argmin() for branch in forbidden]
                    continue
                action = self._row.action[agent]()
                continuous[place] = action.get("continuous", 0)
                if branches and categorical:
                    discrete[place] = action["discrete"]
                elif branches:
                    starts = np.cumsum([0, *branches[:-1]])
                    discrete[place] = action["discrete"].nonzero()[0] - starts
            yield name, continuous, discrete

    def cut_short(self) -> None:
        """Truncates all that play, but one that ended in this very step keeps that ending."""
        info = self._row.info
        for agent, obs in self._playing.items():
            if not info["agent_absorbing"][agent] and not info["agent_truncated"][agent]:
                self._finish(agent, obs, is_cut=True)

    def _read_endings(self, name: str, steps: TerminalSteps) -> None:
        for place, slot in enumerate(self._slots[name].end(steps.agent_id.tolist())):
            if slot is None or (agent := self._firsts[name] + slot) not in self._playing:
                continue
            is_cut = bool(steps.interrupted[place])
            self._finish(agent, self._enter(name, steps, place, agent), is_cut)
            self.was_interrupted |= is_cut
            del self._playing[agent]
            if not self._goes_on:
                self._sitting_out.add(agent)
                self._ids_out[name].add(int(steps.agent_id[place]))

    def _read_decisions(self, name: str, steps: DecisionSteps) -> None:
        if name not in self._slots:
            raise RuntimeError(
                f"the behaviour {name!r} appeared after the first reset: "
                f"leave room with max_agents={{{name!r}: n}}"
            )
        ids, ids_out = steps.agent_id.tolist(), self._ids_out[name]
        slots = self._slots[name].assign(ids, steps.group_id)
        agents, forbidden = [self._firsts[name] + slot for slot in slots], steps.action_mask or []
        self._deciding[name] = agents, forbidden
        legal = ~np.concatenate(forbidden, axis=1) if forbidden else None
        for place, agent in enumerate(agents):
            if agent in self._sitting_out or ids[place] in ids_out:
                self._sitting_out.add(agent)
                ids_out.add(ids[place])
                continue
            self._playing[agent] = self._enter(name, steps, place, agent)
            self._row.info["agent_mask"][agent] = True
            if legal is not None and (mask := legal[place].tobytes()) != self._masks.get(agent):
                self._row.allow(agent, legal[place])
                self._masks[agent] = mask

    def _enter(self, name: str, steps: Any, place: int, agent: int) -> dict[str, np.ndarray]:
        """Writes what one agent reported, and returns its observation."""
        row, sensors = self._row, self._sensors[name]
        if len(steps.obs) != len(sensors):
            raise ValueError(f"{name!r} has {len(steps.obs)} sensors now, but had {sensors}")
        obs = {sensor: batch[place] for sensor, batch in zip(sensors, steps.obs)}
        for sensor, value in reversed(obs.items()):
            if value.ndim == 3:
                self.picture = obs[sensor] = value.transpose(2, 0, 1) if CHANNELS_LAST else value
        row.observe[agent](obs)
        row.info["group_id"][agent] = steps.group_id[place]
        if agent in self._playing:
            row.reward[agent] += steps.reward[place]
            row.info["group_reward"][agent] += steps.group_reward[place]
        return obs

    def _finish(self, agent: int, obs: dict[str, np.ndarray], is_cut: bool) -> None:
        self._row.info["agent_truncated" if is_cut else "agent_absorbing"][agent] = True
        if self._goes_on:
            self._write_final[agent](obs)
