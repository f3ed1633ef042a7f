"""What a hosted environment says beside its tensors. Workers use it, so it has no torch."""

from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from vecmarl.core.trees import Path

# Entries of `info` that describe one step, like the reward. Any later call clears them.
EVENTS = ("group_reward", "agent_absorbing", "agent_truncated")


class Verbatim(NamedTuple):
    """What a Gymnasium environment of one agent returned, before it was made to fit a batch."""

    reward: float
    truncated: bool
    info: dict[Any, Any]


class Report(NamedTuple):
    """Of one row's latest step or reset.

    obs, info: the parts that are no tensors.
    present, absent: the environments' own entries of the batched `info`, by whether this row
        reported them. The first gives the agents that did, where an entry comes by agent.
    """

    obs: Any
    info: dict[Any, Any]
    present: Mapping[Path, list[int] | None]
    absent: Set[Path]
    verbatim: Verbatim | None

    def unsaid(self, agent: int | None) -> set[Path]:
        """The entries that hold only a filler for this row, or for one agent of it."""
        partial = () if agent is None else self.present.items()
        return {*self.absent, *(path for path, by in partial if by and agent not in by)}


class WholeOptions(dict[Any, Any]):
    """Options that a hosted environment gets as they are: no list is split among the rows.

    holds: whether later resets get them too.
    """

    holds = True


def is_exact(cast: np.ndarray, original: np.ndarray) -> bool:
    """Compares as Python's numbers, since numpy would round large integers first."""
    ours, theirs = cast.astype(object), original.astype(object)
    return bool(np.all((ours == theirs) | ((ours != ours) & (theirs != theirs))))
