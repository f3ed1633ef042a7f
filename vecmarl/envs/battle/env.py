"""The battle as a `Simulator`."""

from typing import Any

import numpy as np
from numpy import float64, int16, int64, uint8

import vecmarl
from vecmarl import Action, GlobalState, Metric, Observation, Scratch, State
from vecmarl.envs.battle import policies, units
from vecmarl.envs.battle.config import BattleConfig
from vecmarl.envs.battle.picture import draw
from vecmarl.envs.battle.rules import start, turn, views
from vecmarl.envs.battle.units import NOBODY
from vecmarl.toolkit import Row


class Battle(vecmarl.Simulator):
    """Allies against scripted enemies, with SMAC's observations, actions, rewards and endings.

    Win rates here are not StarCraft results. docs/battle.md has the rules and the options.
    """

    Config = BattleConfig
    rules = vecmarl.Rules(start.reset, turn.step, views.observe)
    checks_bounds = False

    def fields(self, config: BattleConfig) -> dict[str, Any]:
        team, count, (width, height) = config.n_allies, len(config.kinds), config.walkable.shape
        kinds = (0, len(units.NAMES) - 1) if config.is_drawn else (config.kinds, config.kinds)
        most: Any = slice(None) if config.is_drawn else config.kinds
        health, shield = units.HEALTH[most], units.SHIELD[most]
        if config.is_drawn:
            health, shield = health.max(), shield.max()
        someone = State(count, int16, NOBODY, count - 1, fill=NOBODY)
        reals = ["goal_x", "goal_y", "stride_x", "stride_y", "move_x", "move_y"]
        reals += ("pace", "radius", "roam")  # in a tick; from its centre; from there in a step
        reals += ("wakes",)  # the first tick in which an enemy could find an ally
        return {
            "kind": State(count, uint8, *kinds),
            "x": State(count, float64, 0, width),
            "y": State(count, float64, 0, height),
            "health": State(count, float64, 0, health),
            "shield": State(count, float64, 0, shield),
            "energy": State(count, float64, 0, units.MOST_ENERGY),
            "cooldown": State(count, int16, 0, units.PERIOD.max()),
            "shield_delay": State(count, int16, 0, units.SHIELD_DELAY),
            "target": someone,
            "healed": someone,  # in the latest tick
            "shot": someone,  # or healed, in the latest step
            "last_action": State(team, int16, NOBODY, config.n_actions - 1, fill=NOBODY),
            "action": Action(team, int64, 0, config.n_actions - 1, mask="legal"),
            "view": Observation((team, config.obs_size), np.float32, -1, 1),
            "whole": GlobalState(config.state_size, np.float32, -1, 1),
            "battle_won": Metric((), bool),
            "agent_mask": Metric(team, bool, per_agent=True, saved=False),
            "dead_allies": Metric((), int64, 0, saved=False),
            "dead_enemies": Metric((), int64, 0, saved=False),
            "has_crashed": Metric((), bool, key="failed", saved=False),  # never, unlike StarCraft
            **dict.fromkeys(reals, Scratch(count, float64)),
            **dict.fromkeys(("living", "shooters", "charging", "intent"), Scratch(count, uint8)),
            **dict.fromkeys(
                ("n_living", "n_ours", "n_near", "n_charging", "tick"), Scratch((), int64)
            ),
            "group": Scratch(count, int64),
            "is_named": Scratch(count, bool),  # in an ally's order
            "is_free": Scratch(count, bool),  # of walls
            "was_healing": Scratch(count, int16),
            "has_deaths": Scratch((), bool),  # since the muster
            **dict.fromkeys(("near", "touching"), Scratch(count * count // 2 + 1, np.int32)),
            "shares": Scratch((count, 2), np.float32),  # of health and shield
        }

    def mdp(self, config: BattleConfig) -> dict[str, Any]:
        agents = [f"agent_{number}" for number in range(config.n_allies)]
        return {"horizon": config.limit, "groups": {"agent": agents}}

    def baselines(self) -> dict[str, Any]:
        names = ("weakest", "nearest", "focus_fire")
        found = {name: getattr(policies, name)(self) for name in names}
        return {**found, "scripted": found[policies.best_on(self.config["map_name"])]}

    def picture(self, config: BattleConfig, row: Row) -> np.ndarray:
        return draw(config, row)
