"""What a picture shows of one row's state, and in which colours."""

from typing import NamedTuple

import numpy as np

from vecmarl.core.engine import State
from vecmarl.envs.urban.config import TRAIL

STREET, LOW_ROOF, HIGH_ROOF = (246, 245, 240), (205, 209, 216), (58, 66, 84)
SEEN, UNSEEN, CRASH, INK = "#1b9e5a", "#d1495b", "#e00000", "#1c2028"
HOTSPOT = "#f0b400"
_UAV_COLOURS = ("#0072b2", "#e69f00", "#9b4fc4", "#00a6b8", "#d55e00", "#cc79a7")


class Scene(NamedTuple):
    """Points in metres. `trails` is `[N, T, 3]`, oldest first, and ends at each UAV."""

    trails: np.ndarray
    users: np.ndarray
    links: np.ndarray  # bool [N, M]
    goals: np.ndarray
    collided: np.ndarray
    clock: int
    battery: float  # the lowest
    hotspots: np.ndarray  # [K, 2]

    @classmethod
    def of(cls, row: State, clock: int) -> "Scene":
        """Any scenario's `server` `[M]` gives the links, and its `goal` `[N, 3]` is drawn."""
        users, links, goals = (row[name].numpy() for name in ("users", "los", "position"))
        has_spots = "hotspot_position" in row and row["hotspot_position"].shape[1:] == (2,)
        # Before the first step nobody is served, and sight stands in where it is all that counts.
        if "server" in row and row["server"].shape == links.shape[1:] and (clock or has_spots):
            links = np.arange(len(links))[:, None] == row["server"].numpy()
        has_goals = "goal" in row and row["goal"].shape == goals.shape
        goals = row["goal"].numpy() if has_goals else goals[:0]
        trails = np.roll(row["trail"].numpy(), TRAIL - 1 - clock % TRAIL, 0).swapaxes(0, 1)
        spots = row["hotspot_position"].numpy() if has_spots else users[:0, :2]
        battery = float(row["battery"].min())
        return cls(trails, users, links, goals, row["collided"].numpy(), clock, battery, spots)


def uav_colour(index: int) -> str:
    return _UAV_COLOURS[index % len(_UAV_COLOURS)]


def ground_colours(heights: np.ndarray, ceiling: float) -> np.ndarray:
    """uint8 `[..., 3]`: streets are pale, and roofs darken towards the ceiling."""
    roofs = np.linspace(LOW_ROOF, HIGH_ROOF, 255)
    palette = np.vstack([STREET, roofs]).astype(np.uint8)
    return palette.take(np.ceil(np.minimum(heights / ceiling, 1) * 255).astype(np.uint8), 0)
