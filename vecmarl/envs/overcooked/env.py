"""Overcooked as a `Simulator`."""

from typing import Any

import numpy as np
import torch
from numpy import float32, int16, uint8

import vecmarl
from vecmarl import Action, Metric, Observation, Scratch, State
from vecmarl.envs.overcooked import policies, rules, views
from vecmarl.envs.overcooked.config import OvercookedConfig
from vecmarl.envs.overcooked.picture import draw
from vecmarl.envs.overcooked.rules import COUNTER, FLOOR, N_SOUPS, POT, TOMATO, UNLIT
from vecmarl.toolkit import Policy, Row, Tensors


class Overcooked(vecmarl.Simulator):
    """Two cooks fill pots, start them, and serve the soup. Both get the team's reward.

    docs/standard-tasks.md has the layouts and the options.
    """

    Config = OvercookedConfig
    rules = vecmarl.Rules(rules.reset, rules.step, views.observe)

    def fields(self, config: OvercookedConfig) -> dict[str, Any]:
        shape, is_pot, longest = config.tiles.shape, config.tiles == POT, config.cooking_time.max()
        highest_item = np.where(is_pot, N_SOUPS - 1, TOMATO * (config.tiles == COUNTER))
        by_cook: dict[str, Any] = {"per_agent": True, "summed": True}
        return {
            "cell": State((2, 2), int16, 1, np.subtract(shape, 2)),
            "facing": State(2, uint8, 0, 3),
            "held": State(2, uint8, 0, TOMATO),
            "item": State(shape, uint8, 0, highest_item),  # on each counter, and in each pot
            "timer": State(shape, int16, UNLIT, np.where(is_pot, longest, UNLIT), fill=UNLIT),
            "sparse": Metric(2, float32, 0, 1e13, key="sparse_r_by_agent", **by_cook),
            "shaped": Metric(2, float32, -1e6, 1e6, key="shaped_r_by_agent", **by_cook),
            "action": Action(2, int, 0, rules.INTERACT),
            "view": Observation(
                (2, *shape, views.N_LAYERS), float32, 0, max(longest, 5), kept=False, fill=None
            ),
        }

    def mdp(self, config: OvercookedConfig) -> dict[str, Any]:
        return {"horizon": config.horizon}

    def conditions(self, config: OvercookedConfig, state: Tensors, clock: Any) -> Tensors:
        cells, (width, height) = state["cell"].long(), config.tiles.shape
        is_floor = torch.as_tensor(config.tiles == FLOOR, device=cells.device)
        stand = is_floor[cells[..., 0].clamp(0, width - 1), cells[..., 1].clamp(0, height - 1)]
        are_apart = (cells[:, 0] != cells[:, 1]).any(1, keepdim=True)
        return {
            "cell": (stand & are_apart)[..., None],
            "timer": (state["timer"] == UNLIT) | (state["item"] != rules.NOTHING),
        }

    def baselines(self) -> dict[str, Policy]:
        shape = self.inspect_row()[0].tiles.shape
        shapes = {"cell": (2, 2), "facing": 2, "held": 2, "item": shape, "timer": shape}
        shapes |= dict.fromkeys(("steps", "first_move"), (2, *shape))
        room = {name: Scratch(size, int) for name, size in shapes.items()}
        return {"scripted": self.policy_from(policies.cook, **room)}

    def picture(self, config: OvercookedConfig, row: Row) -> np.ndarray:
        return draw(config, row)
