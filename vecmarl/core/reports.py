"""What a hosted environment says beside its tensors. Standard library only, for the workers."""

from collections.abc import Set
from typing import Any, NamedTuple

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
    absent: the entries of the batched `info` that are zero because the row did not report them.
    """

    obs: Any
    info: dict[Any, Any]
    absent: Set[Path] = frozenset()
    verbatim: Verbatim | None = None


class WholeOptions(dict[Any, Any]):
    """Options that a hosted environment gets as they are: no list is split among the rows.

    holds: whether later resets get them too.
    """

    holds = True
