"""How a task says what its world holds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vecmarl.toolkit import Field

RED, GREEN, BLUE = (0.85, 0.35, 0.35), (0.35, 0.85, 0.35), (0.35, 0.35, 0.85)
GREY = 0.25, 0.25, 0.25
# The options that limit what an agent sees, for the tasks that have them.
LIMITED_SIGHT = {
    "num_agent_neighbors": None,
    "num_landmark_neighbors": None,
    "radius": None,
    "knn_mode": "compact",
}


@dataclass(frozen=True)
class Bodies:
    """Discs of one kind. Solid ones push each other apart."""

    count: int
    colour: tuple[float, float, float] = GREY
    size: float = 0.05  # the radius
    is_solid: bool = False
    start: float = 1.0  # how far from the origin they may begin, along each axis


@dataclass(frozen=True, kw_only=True)
class Team(Bodies):
    """A group of agents. With no `push`, they cannot move."""

    name: str
    push: float = 5.0
    top_speed: float = math.inf
    speaks: bool = False


@dataclass(frozen=True)
class World:
    """Bodies are numbered in this order, and the teams that speak come first.

    `n_words` is the length of a message, and `fields` has the task's own.
    """

    teams: Sequence[Team]
    landmarks: Sequence[Bodies]
    n_words: int = 0
    fields: Mapping[str, Field] | None = None
