"""What a picture shows of one row's state, and in which colours."""

from typing import NamedTuple

import numpy as np

from vecmarl.core.engine import State
from vecmarl.envs.urban.config import TRAIL

STREET, LOW_ROOF, HIGH_ROOF = (246, 245, 240), (205, 209, 216), (58, 66, 84)
SEEN, UNSEEN, CRASH, INK = "#1b9e5a", "#d1495b", "#e00000", "#1c2028"
_UAV_COLOURS = ("#0072b2", "#e69f00", "#9b4fc4", "#00a6b8", "#d55e00", "#cc79a7")


class Scene(NamedTuple):
    """Points in metres. `trails` is `[N, T, 3]`, oldest first, and ends at each UAV."""

    trails: np.ndarray
    users: np.ndarray
    links: np.ndarray  # bool [N, M]
    goals: np.ndarray
    collided: np.ndarray

    @classmethod
    def of(cls, row: State, clock: int) -> "Scene":
        """Where a scenario assigns users a `server`, only those links show."""
        links = row["los"].numpy()
        if "server" in row and row["server"].shape == links.shape[1:] and clock:
            links = np.arange(len(links))[:, None] == row["server"].numpy()
        trails = np.roll(row["trail"].numpy(), TRAIL - 1 - clock % TRAIL, 0).swapaxes(0, 1)
        has_goals = "goal" in row and row["goal"].shape == row["position"].shape
        goals = row["goal"].numpy() if has_goals else np.zeros((0, 3))
        return cls(trails, row["users"].numpy(), links, goals, row["collided"].numpy())


def uav_colour(index: int) -> str:
    return _UAV_COLOURS[index % len(_UAV_COLOURS)]


def ground_colours(heights: np.ndarray, ceiling: float) -> np.ndarray:
    """uint8 `[..., 3]`: streets are pale, and roofs darken towards the ceiling."""
    roofs = np.linspace(LOW_ROOF, HIGH_ROOF, 255)
    palette = np.vstack([STREET, roofs]).astype(np.uint8)
    return palette.take(np.ceil(np.minimum(heights / ceiling, 1) * 255).astype(np.uint8), 0)
