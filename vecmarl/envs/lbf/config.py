"""The options, as an id sets them and as keywords replace them."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from vecmarl import setting
from vecmarl.toolkit import check_integer, fill_unset

_ID = re.compile(
    r"(lbforaging:)?Foraging(?P<grid>-grid)?(-(?P<sight>\d+)s)?-(?P<rows>\d+)x(?P<columns>\d+)-(?P<players>\d+)p"
    r"-(?P<foods>\d+)f(?P<coop>-coop)?(?P<ind>-ind)?(?P<pen>-pen)?-v(?P<version>[0-3])"
)
_MOST, _HIGHEST_LEVEL = 1000, 10_000


@dataclass
class ForagingConfig:
    """`None` is what `task` sets. A level is one number, or one for each player or food."""

    task: str = "Foraging-8x8-2p-2f-coop-v3"
    players: Any = None
    max_num_food: Any = None
    field_size: Any = None
    sight: Any = None
    force_coop: bool | None = None
    grid_observation: bool | None = None
    penalty: float | None = setting(None, -1e9, 1e9)
    min_player_level: Any = 1
    max_player_level: Any = 2
    min_food_level: Any = 1
    max_food_level: Any = None
    max_episode_steps: int = setting(50, 1, 2**31)
    normalize_reward: bool = True
    observe_agent_levels: bool = True
    v1_food: bool = False
    frame_size: int = setting(512, 128, 4096, cosmetic=True)

    def __post_init__(self) -> None:
        fill_unset(self, _options_in(self.task))
        if np.shape(self.field_size) != (2,):
            raise ValueError(f"field_size must be (rows, columns), got {self.field_size!r:.80}")
        self.field_size = tuple(check_integer("field_size", n, 3, _MOST) for n in self.field_size)
        self.rows, self.columns = self.field_size
        self.players = check_integer(
            "players", self.players, 1, min(_MOST, self.rows * self.columns)
        )
        self.max_num_food = check_integer("max_num_food", self.max_num_food, 1, _MOST)
        self.sight = check_integer("sight", self.sight, 0, _MOST)
        self.player_levels = self._levels("player", self.max_player_level, self.players)
        self.food_follows_players = self.max_food_level is None
        # What the three weakest players lift together, at the least and at the most.
        least, most = np.sort(self.player_levels, 0)[:3].sum(0)
        if not self.food_follows_players:
            if self.v1_food:
                raise ValueError(
                    "v1_food decides the highest food level: leave out max_food_level and -ind"
                )
            self.food_levels = self._levels("food", self.max_food_level, self.max_num_food)
        else:
            self.food_levels = self._levels("food", most, self.max_num_food)
            if self.food_levels[:, 0].max() > least and not self.force_coop:
                raise ValueError(
                    f"min_food_level is above {least}, which is all that the three weakest "
                    "players are sure to lift: lower it, or give max_food_level"
                )

    def _levels(self, whose: str, highest: Any, count: int) -> np.ndarray:
        """The lowest and the highest for each."""
        columns = []
        for end, given in (("min", getattr(self, f"min_{whose}_level")), ("max", highest)):
            name, levels = f"{end}_{whose}_level", given if np.ndim(given) else [given] * count
            if len(levels) != count:
                raise ValueError(f"{name} must be one number or {count}, got {given!r:.80}")
            columns.append([check_integer(name, level, 1, _HIGHEST_LEVEL) for level in levels])
        if any(low > high for low, high in zip(*columns)):
            raise ValueError(f"min_{whose}_level must not be above the highest level, {highest}")
        return np.column_stack(columns)


def _options_in(task: str) -> dict[str, Any]:
    if not (isinstance(task, str) and (found := _ID.fullmatch(task))):
        raise ValueError(
            f"task must be an id such as 'Foraging-2s-10x10-3p-3f-coop-v3', got {task!r:.80}"
        )
    if found["version"] != "3":
        raise ValueError(
            f"{task} is an id of lbforaging 1: use {task[:-1]}3, with v1_food=True for its food"
        )
    size = int(found["rows"]), int(found["columns"])
    return {
        "players": int(found["players"]),
        "max_num_food": int(found["foods"]),
        "field_size": size,
        "sight": int(found["sight"] or max(size)),
        "force_coop": bool(found["coop"]),
        "grid_observation": bool(found["grid"]),
        "penalty": 0.1 if found["pen"] else 0.0,
        "max_food_level": 1 if found["ind"] else None,
    }
