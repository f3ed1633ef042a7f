"""Which slot each of a behaviour's agent ids has.

Unity never says that an id is gone for good: one that ends may go straight on, come back later or
never. So an id keeps its slot until a new one needs it.
"""

from collections.abc import Iterable, Sequence


class AgentSlots:
    """teams: each slot's latest `group_id`, leaving aside 0, which stands for none."""

    def __init__(self, behaviour: str, size: int) -> None:
        self._behaviour = behaviour
        self.teams = [0] * size
        self._slots: dict[int, int] = {}
        # By slot, the ids that have not decided since an ending or a reset, the oldest first.
        self._absent: dict[int, int] = {}
        self._is_opening = True

    def start_episode(self) -> None:
        self.end(sorted(self._slots))
        self._is_opening = True

    def end(self, ids: Iterable[int]) -> list[int | None]:
        """The slots of agents that have ended. One that never decided has none."""
        slots = []
        for agent in ids:
            slots.append(slot := self._slots.get(agent))
            if slot is not None:
                self._absent[slot] = agent
        return slots

    def assign(self, ids: Sequence[int], teams: Sequence[int]) -> list[int]:
        """The slots of agents that decide."""
        if self._is_opening and self._slots.keys().isdisjoint(ids):
            # The scene has made its agents anew, so they start from the first slot again.
            for slot in [slot for slot in self._absent if not self.teams[slot]]:
                self._vacate(slot)
        self._is_opening = False
        newcomers = []
        for agent, team in zip(ids, teams):
            if agent in self._slots:
                self._absent.pop(self._slots[agent], None)
            else:
                newcomers.append((agent, team))
        if newcomers and (strangers := self._assign_by_team(sorted(newcomers))):
            self._assign_anywhere(strangers)
        slots = [self._slots[agent] for agent in ids]
        for slot, team in zip(slots, teams):
            self.teams[slot] = team or self.teams[slot]
        return slots

    def _assign_by_team(self, newcomers: list[tuple[int, int]]) -> list[int]:
        """Returns the ids whose team has no slot to give."""
        by_team: dict[int, list[int]] = {}
        for agent, team in newcomers:
            if team:
                by_team.setdefault(team, []).append(agent)
        for team, members in by_team.items():
            free = [slot for slot in self._absent if self.teams[slot] == team]
            # A scene enables a team in one order each time, so each member finds its own slot.
            self._give(members, sorted(free[: len(members)]))
        return [agent for agent, _ in newcomers if agent not in self._slots]

    def _assign_anywhere(self, ids: list[int]) -> None:
        """Unused slots go first, and those of a team that is still playing go last."""
        used = set(self._slots.values())
        playing = {self.teams[slot] for slot in used - self._absent.keys()}
        free = [slot for slot in range(len(self.teams)) if slot not in used]
        free += sorted(self._absent, key=lambda s: self.teams[s] and 1 + (self.teams[s] in playing))
        if len(ids) > len(free):
            raise RuntimeError(
                f"the behaviour {self._behaviour!r} has more agents than its {len(self.teams)} "
                f"slots: leave room with max_agents={{{self._behaviour!r}: n}}"
            )
        self._give(ids, free)

    def _give(self, ids: list[int], slots: list[int]) -> None:
        for agent, slot in zip(ids, slots):
            if slot in self._absent:
                self._vacate(slot)
            self._slots[agent] = slot

    def _vacate(self, slot: int) -> None:
        del self._slots[self._absent.pop(slot)]
