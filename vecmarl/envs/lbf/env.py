"""Level-based foraging as a `Simulator`."""

from typing import Any

import numpy as np
from numpy import float32, int16, int32

import vecmarl
from vecmarl import Action, Observation, Scratch, State
from vecmarl.envs.lbf import policies, rules
from vecmarl.envs.lbf.config import ForagingConfig
from vecmarl.envs.lbf.picture import draw
from vecmarl.toolkit import Policy, Row, Tensors


class Foraging(vecmarl.Simulator):
    """Players on a grid lift food together, if their levels add up to its level.

    docs/standard-tasks.md has the ids and the options.
    """

    Config = ForagingConfig
    rules = vecmarl.Rules(rules.reset, rules.step, rules.observe)

    def fields(self, config: ForagingConfig) -> dict[str, Any]:
        players, foods = config.players, config.max_num_food
        corner = config.rows - 1, config.columns - 1
        return {
            "player": State((players, 2), int16, 0, corner),
            "level": State(players, int16, 1, config.player_levels.max()),
            "food": State((foods, 2), int16, 0, corner),
            "food_level": State(foods, int16, 0, config.food_levels.max()),
            "all_food": State((), int32, 0),  # the sum of its levels at the start
            "target": Scratch((players, 2), int16),
            "action": Action(players, int, 0, rules.LOAD),
            "view": _view(config),
        }

    def mdp(self, config: ForagingConfig) -> dict[str, Any]:
        return {"horizon": config.max_episode_steps}

    def conditions(self, config: ForagingConfig, state: Tensors, clock: Any) -> Tensors:
        return {"all_food": state["all_food"] >= state["food_level"].sum(1)}

    def baselines(self) -> dict[str, Policy]:
        foods, players = (Scratch((self.config[n], 2), int) for n in ("max_num_food", "players"))
        return {
            "scripted": self.policy_from(policies.gather, seen_foods=foods, seen_players=players)
        }

    def picture(self, config: ForagingConfig, row: Row) -> np.ndarray:
        return draw(config, row)


def _view(config: ForagingConfig) -> Observation:
    players, foods, width = config.players, config.max_num_food, 2 + config.observe_agent_levels
    strongest, heaviest = config.player_levels.max(), config.food_levels.max()
    if config.grid_observation:
        side = 2 * config.sight + 1
        high = np.reshape([strongest if config.observe_agent_levels else 1, heaviest, 1], (3, 1, 1))
        return Observation((players, 3, side, side), float32, 0, high, kept=False, fill=None)
    corner = [config.rows - 1, config.columns - 1]
    low = [-1, -1, 0] * foods + [-1, -1, 0][:width] * players
    high = np.array([*corner, heaviest] * foods + [*corner, strongest][:width] * players)
    return Observation((players, len(low)), float32, low, high)
