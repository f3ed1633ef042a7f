"""The options, and the numbers and arrays that the rules read of them."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from vecmarl import setting
from vecmarl.envs.mpe.tasks import TASKS
from vecmarl.toolkit import defaults_of

_MOST = 1000  # bodies of one kind
_OF_SOME_TASKS = {name for task in TASKS.values() for name in task.OPTIONS}


@dataclass
class MPEConfig:
    """Only some tasks have the options from `N` to `knn_mode`. `None` is the task's default."""

    task: Literal[tuple(TASKS)] = "simple_spread"  # type: ignore[valid-type]
    max_cycles: int = setting(25, 1, 2**31)
    continuous_actions: bool = False
    benchmark_data: bool = False
    N: int | None = setting(None, 1, _MOST)
    num_good: int | None = setting(None, 1, _MOST)
    num_adversaries: int | None = setting(None, 1, _MOST)
    num_obstacles: int | None = setting(None, 0, _MOST)
    num_food: int | None = setting(None, 1, _MOST)
    num_forests: int | None = setting(None, 0, _MOST)
    local_ratio: float | None = setting(None, 0, 1)
    curriculum: bool = False
    terminate_on_success: bool = False
    num_agent_neighbors: int | None = setting(None, 1, _MOST)
    num_landmark_neighbors: int | None = setting(None, 1, _MOST)
    radius: float | None = setting(None, 1e-9)
    knn_mode: Literal["compact", "masked"] = "compact"
    frame_size: int = setting(512, 128, 4096, cosmetic=True)

    def __post_init__(self) -> None:
        self._take_defaults()
        self.world = world = TASKS[self.task].world(self)
        agents = [team for team in world.teams for _ in range(team.count)]
        bodies = agents + [kind for kind in world.landmarks for _ in range(kind.count)]
        self.size = np.array([body.size for body in bodies])
        self.colour = np.array([body.colour for body in bodies])
        self.start = np.array([body.start for body in bodies])
        self.solid = np.flatnonzero([body.is_solid for body in bodies])
        self.push = np.array([agent.push for agent in agents])
        self.top_speed = np.array([agent.top_speed for agent in agents])
        self.n_speakers = sum(agent.speaks for agent in agents)
        self.sight = self.radius or math.inf
        # Each is a pair: for the other agents, and for the landmarks.
        counts = len(agents) - 1, len(bodies) - len(agents)
        caps = self.num_agent_neighbors, self.num_landmark_neighbors
        self.most_seen = np.array([cap or count for cap, count in zip(caps, counts)])
        self.is_limited = np.array([bool(cap or self.radius) for cap in caps])
        self.is_sorted = self.is_limited & (self.knn_mode == "compact")
        self.n_slots = np.where(self.is_sorted, self.most_seen, counts)

    def _take_defaults(self) -> None:
        own = TASKS[self.task].OPTIONS
        for name, unset in defaults_of(self).items():
            if getattr(self, name) == unset:
                setattr(self, name, own.get(name, unset))
            elif name in _OF_SOME_TASKS and name not in own:
                known = f"Its own are {', '.join(own)}" if own else "It has none of its own"
                raise TypeError(f"{self.task} has no option {name!r}. {known}")
