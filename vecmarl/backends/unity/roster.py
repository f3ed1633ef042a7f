"""Which slot each of a behaviour's agent ids has.

Unity never says that an id is gone for good: one that ends may go straight on, come back later or
never. So an id keeps its slot until a new one finds no other.
"""

from collections.abc import Iterable


class Roster:
    def __init__(self, behaviour: str, size: int) -> None:
        self._behaviour, self._size = behaviour, size
        self._slots: dict[int, int] = {}
        # The ids that have not been heard of since an ending or a reset, the oldest first.
        self._absent: dict[int, None] = {}

    def start_episode(self, ids: Iterable[int]) -> None:
        if self._slots.keys().isdisjoint(ids):  # the scene has made all of its agents anew
            self._slots.clear()
        self._absent = dict.fromkeys(sorted(self._slots))

    def seat(self, ids: list[int]) -> list[int]:
        """The slots of agents that have reported. New ids are seated in their order."""
        for known in ids:
            self._absent.pop(known, None)
        for new in sorted(set(ids) - self._slots.keys()):
            if len(self._slots) < self._size:
                self._slots[new] = len(self._slots)
            elif self._absent:
                gone = next(iter(self._absent))
                del self._absent[gone]
                self._slots[new] = self._slots.pop(gone)
            else:
                raise RuntimeError(
                    f"the behaviour {self._behaviour!r} has more agents than its {self._size} "
                    f"slots: leave room with max_agents={{{self._behaviour!r}: n}}"
                )
        return [self._slots[agent] for agent in ids]

    def end(self, ids: list[int]) -> None:
        self._absent.update(dict.fromkeys(ids))
