"""The options, and the kitchen and the menu that they make."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from vecmarl import setting
from vecmarl.envs.grids import read_grid
from vecmarl.envs.overcooked.layouts import LAYOUTS
from vecmarl.envs.overcooked.rules import FLOOR, N_SOUPS, POT_SIZE, TILES, contents, soup_of
from vecmarl.envs.overcooked.views import background
from vecmarl.toolkit import check_choice, check_integer, check_number

_LONGEST, _DEAREST = 10_000, 1e6
_SHAPING = {"PLACEMENT_IN_POT_REW": 3, "DISH_PICKUP_REWARD": 3, "SOUP_PICKUP_REWARD": 5}
_UNUSED_SHAPING = "DISH_DISP_DISTANCE_REW", "POT_DISTANCE_REW", "SOUP_DISTANCE_REW"


@dataclass
class OvercookedConfig:
    """`task` is a layout's name or a grid. `None` is what that layout has."""

    task: Any = "cramped_room"
    horizon: int = setting(400, 1, 2**31)
    start_all_orders: Any = None
    start_bonus_orders: Any = None
    order_bonus: float = setting(2.0, 0, _DEAREST)
    delivery_reward: float | None = setting(None, 1e-9, _DEAREST)
    recipe_values: Any = None
    onion_value: float | None = setting(None, 1e-9, _DEAREST)
    tomato_value: float | None = setting(None, 1e-9, _DEAREST)
    cook_time: int | None = setting(None, 1, _LONGEST)
    recipe_times: Any = None
    onion_time: int | None = setting(None, 1, _LONGEST)
    tomato_time: int | None = setting(None, 1, _LONGEST)
    rew_shaping_params: Any = None
    frame_size: int = setting(512, 128, 4096, cosmetic=True)

    def __post_init__(self) -> None:
        grid = self.task
        if isinstance(grid, str) and "\n" not in grid:
            drawn, options = LAYOUTS[check_choice("task", grid, LAYOUTS)]
            grid = drawn.split("|")
            for name, value in options.items():
                if getattr(self, name) is None:
                    setattr(self, name, deepcopy(value))
        self._read_kitchen(read_grid("task", grid, TILES + "12").T)
        self._read_menu()
        shaping = {**dict.fromkeys(_SHAPING, 0), **(self.rew_shaping_params or _SHAPING)}
        for name, value in shaping.items():
            check_choice("key of rew_shaping_params", name, [*_SHAPING, *_UNUSED_SHAPING])
            check_number(name, value, -_DEAREST, _DEAREST)
        self.for_filling, self.for_dish, self.for_soup = (float(shaping[n]) for n in _SHAPING)

    def _read_kitchen(self, grid: np.ndarray) -> None:
        """Arrays are indexed by x and then y, as the observation is."""
        for cook in "12":
            if (count := (grid == cook).sum()) != 1:
                raise ValueError(
                    f"the grid needs one {cook!r}, where a cook starts: it has {count}"
                )
        for letters, what in {"P": "a pot", "D": "dishes", "S": "a hatch", "OT": "food"}.items():
            if not np.isin(grid, list(letters)).any():
                raise ValueError(f"the grid needs {what}: {' or '.join(letters)}")
        self.starts = np.concatenate([np.argwhere(grid == cook) for cook in "12"])
        self.tiles = np.vectorize(TILES.index)(np.where(np.char.isdigit(grid), " ", grid))
        if (self.tiles == FLOOR).sum() != (self.tiles[1:-1, 1:-1] == FLOOR).sum():
            raise ValueError("the grid's border must have no floor and no cook")
        self.pots = np.argwhere(grid == "P")
        self.holders = np.argwhere(np.isin(grid, ["P", "X"]))
        self.background = background(self.tiles)

    def _read_menu(self) -> None:
        """`worth` and `cooking_time` are by soup."""
        named = _soups("start_all_orders", self.start_all_orders)
        orders = named or [soup for soup in range(1, N_SOUPS) if sum(contents(soup)) <= POT_SIZE]
        bonus = _soups("start_bonus_orders", self.start_bonus_orders)
        if not set(bonus) <= set(orders):
            raise ValueError("each of start_bonus_orders must be among start_all_orders")
        self.worth = np.zeros(N_SOUPS)
        self.worth[orders] = self._by_soup("value", "delivery_reward", named, check_number)[orders]
        self.worth[bonus] *= self.order_bonus
        self.cooking_time = self._by_soup("time", "cook_time", named, check_integer).astype(int)

    def _by_soup(self, what: str, flat: str, named: list[int], check: Any) -> np.ndarray:
        """From one number for all, one for each order, or one for each ingredient."""
        names = flat, f"recipe_{what}s", f"onion_{what}", f"tomato_{what}"
        for_all, by_order, onion, tomato = values = [getattr(self, name) for name in names]
        given = [name for name, value in zip(names, values) if value is not None]
        if given not in ([], [flat], [names[1]], [*names[2:]]):
            raise ValueError(
                f"give {flat}, or {names[1]}, or both {names[2]} and {names[3]}: "
                f"with the layout's own, there are {', '.join(given)}"
            )
        table = np.full(N_SOUPS, float(for_all or 20))
        if onion:
            counts = np.array([contents(soup) for soup in range(N_SOUPS)])
            table = counts @ (onion, tomato) * (counts.sum(1) <= POT_SIZE)
        if by_order is not None:
            if np.shape(by_order) != (len(named),):
                raise ValueError(f"{names[1]} needs a number for each of start_all_orders")
            table[named] = [check(names[1], value, 0, _LONGEST) for value in by_order]
        return table


def _soups(name: str, orders: Any) -> list[int]:
    soups = []
    for order in orders or ():
        parts = order.get("ingredients") if isinstance(order, Mapping) else None
        counts = [
            list(parts).count(n) if isinstance(parts, Sequence) else 0 for n in ("onion", "tomato")
        ]
        if not 1 <= sum(counts) == len(parts or ()) <= POT_SIZE:
            raise ValueError(
                f"{name} must be like [{{'ingredients': ['onion', 'tomato']}}], with one to "
                f"{POT_SIZE} of those in each: got {order!r:.80}"
            )
        soups.append(soup_of(*counts))
    if len(set(soups)) < len(soups):
        raise ValueError(f"{name} has the same soup twice")
    return soups
