"""What a hosted environment says beside its tensors. Workers use it, so it has no torch."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from vecmarl.core.trees import Path

# The entries of `info` that the interface gives a meaning.
OWN_ENDINGS = ("agent_absorbing", "agent_truncated")
EVENTS = ("group_reward", *OWN_ENDINGS)  # of one step, like the reward: any later call clears them
MASKS = ("truncated", "agent_mask", "action_mask")
ALTERED = "altered_by_wrapper"  # obs or actions look like the simulator's own, and are not
STRUCTURAL = {*MASKS, ALTERED, "global_state", "final_obs"}  # no metrics: libraries place them
OURS = ("truncated", "episode_start", "group_reward")  # which a simulator or wrapper may not write
# A hosted environment's entries of these names are kept apart, in `unbatched`.
RESERVED = {*OURS, *MASKS, *EVENTS, ALTERED, "final_obs", "invalid_action", "failed"}


def check_not_ours(names: Iterable[Any], *more: str) -> None:
    for name in names:
        if name in OURS or name in more:
            raise ValueError(f"info[{name!r}] is vecmarl's to write: call yours something else")


def check_metric_names(names: Iterable[str], library: str, *its_own: str) -> None:
    """Refuses the names to which another library gives a meaning."""
    if taken := set(its_own).intersection(names):
        raise ValueError(f"{library} has its own {taken.pop()!r}: rename that metric")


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

    def unreported(self, agent: int | None) -> set[Path]:
        """The entries that hold only a filler for this row, or for one agent of it."""
        partial = () if agent is None else self.present.items()
        return {*self.absent, *(path for path, by in partial if by and agent not in by)}


class Reporter:
    """What an adapter may ask the innermost environment. Only a pool has anything to say."""

    is_pool, reseeds = False, True
    is_verbatim = False  # whether reports have a `verbatim`

    def start(self) -> None:
        """Makes later calls keep their reports."""

    def reports(self, rows: Iterable[int]) -> list[Report]:
        return []

    def has_unbatched(self) -> bool:
        return False

    def inspect(self, question: str, rows: Sequence[int], *about: str) -> list[Any]:
        """Each hosted environment's answer to `has`, `member` or `wrappers`, in the rows' order."""
        return []

    def discover_info(self) -> None:
        """Makes `info` show from now on the entries that would otherwise appear later."""


class WholeOptions(dict[Any, Any]):
    """Options that a hosted environment gets as they are: no list is split among the rows.

    holds: whether later resets get them too.
    """

    holds = True


def is_exact(cast: np.ndarray, original: np.ndarray) -> bool:
    """Compares as Python's numbers, since numpy would round large integers first."""
    ours, theirs = cast.astype(object), original.astype(object)
    return bool(np.all((ours == theirs) | ((ours != ours) & (theirs != theirs))))
