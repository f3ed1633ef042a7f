"""The options, and the kitchen and the menu that they make."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from vecmarl import setting
from vecmarl.envs.grids import read_grid
from vecmarl.envs.overcooked.layouts import LAYOUTS
from vecmarl.envs.overcooked.rules import FLOOR, N_SOUPS, POT_SIZE, TILES, contents, soup_of
from vecmarl.envs.overcooked.views import background
from vecmarl.toolkit import check_choice, check_integer, check_number, fill_unset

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
            fill_unset(self, options)
        self._read_kitchen(read_grid("task", grid, TILES + "12").T)
        self._read_menu()
        if not isinstance(self.rew_shaping_params, (Mapping, type(None))):
            raise TypeError(f"rew_shaping_params must be a dict such as {_SHAPING}")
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
        values = self._by_soup("delivery_reward", "value", named, check_number, _DEAREST)
        self.worth = np.where(np.isin(range(N_SOUPS), orders), values, 0)
        self.worth[bonus] *= self.order_bonus
        times = self._by_soup("cook_time", "time", named, check_integer, _LONGEST)
        self.cooking_time = times.astype(int)

    def _by_soup(
        self, flat: str, what: str, named: list[int], check: Any, most: float
    ) -> np.ndarray:
        """From one number for all, one for each order, or one for each ingredient."""
        listed, parts = f"recipe_{what}s", [f"onion_{what}", f"tomato_{what}"]
        given = [name for name in (flat, listed, *parts) if getattr(self, name) is not None]
        if given not in ([], [flat], [listed], parts):
            raise ValueError(
                f"give {flat}, or {listed}, or both {' and '.join(parts)}: "
                f"with the layout's own, there are {', '.join(given)}"
            )
        table = np.full(N_SOUPS, float(getattr(self, flat) or 20))
        if given == parts:
            counts = np.array([contents(soup) for soup in range(N_SOUPS)])
            table = counts @ [getattr(self, part) for part in parts] * (counts.sum(1) <= POT_SIZE)
        if given == [listed]:
            if np.shape(getattr(self, listed)) != (len(named),):
                raise ValueError(f"{listed} needs a number for each of start_all_orders")
            table[named] = [check(listed, value, 0, most) for value in getattr(self, listed)]
        return table


def _soups(name: str, orders: Any) -> list[int]:
    try:
        recipes = [list(order["ingredients"]) for order in orders or ()]
    except (TypeError, KeyError):
        recipes = [[]]
    if not all(
        1 <= len(r) <= POT_SIZE and r.count("onion") + r.count("tomato") == len(r) for r in recipes
    ):
        raise ValueError(
            f"{name} must be like [{{'ingredients': ['onion', 'tomato']}}], with one to "
            f"{POT_SIZE} of those in each: got {orders!r:.80}"
        )
    soups = [soup_of(recipe.count("onion"), recipe.count("tomato")) for recipe in recipes]
    if len(set(soups)) < len(soups):
        raise ValueError(f"{name} has the same soup twice")
    return soups
