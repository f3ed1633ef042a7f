"""The battle as a `Simulator`."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy import float32, float64, int16, int32, int64, uint8

import vecmarl
from vecmarl import Action, GlobalState, Metric, Observation, Scratch, State
from vecmarl.envs.battle import policies, units
from vecmarl.envs.battle.config import BattleConfig
from vecmarl.envs.battle.picture import draw
from vecmarl.envs.battle.rules import start, turn, views
from vecmarl.envs.battle.units import ALLIES, ENEMIES, GROUPS, NOBODY
from vecmarl.toolkit import Row


class Battle(vecmarl.Simulator):
    """Two teams of units, with SMAC's observations, actions, rewards and endings.

    Win rates here are not StarCraft results. docs/battle.md has the rules and the options.
    """

    Config = BattleConfig
    rules = vecmarl.Rules(start.reset, turn.step, views.observe)
    checks_bounds = False

    def fields(self, config: BattleConfig) -> dict[str, Any]:
        return {**_state(config), **_results(config), **_scratch(config)}

    def mdp(self, config: BattleConfig) -> dict[str, Any]:
        teams = zip(GROUPS[: 1 + config.plays_both], config.sizes)
        groups = {name: [f"{name}_{number}" for number in range(size)] for name, size in teams}
        return {"horizon": config.limit, "groups": groups}

    def baselines(self) -> dict[str, Any]:
        names = ("weakest", "nearest", "focus_fire")
        found = {name: getattr(policies, name)(self) for name in names}
        return {**found, "scripted": found[policies.best_on(self.config["map_name"])]}

    def picture(self, config: BattleConfig, row: Row) -> np.ndarray:
        return draw(config, row)


def _state(config: BattleConfig) -> dict[str, Any]:
    count, (width, height) = len(config.kinds), config.walkable.shape
    kinds = (0, len(units.NAMES) - 1) if config.is_drawn else (config.kinds, config.kinds)
    health, shield = (
        full.max() if config.is_drawn else full[config.kinds]
        for full in (units.HEALTH, units.SHIELD)
    )
    someone = State(count, int16, NOBODY, count - 1, fill=NOBODY)
    last_actions = np.repeat(config.n_actions - 1, config.sizes)[: config.n_agents]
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
        "last_action": State(config.n_agents, int16, NOBODY, last_actions, fill=NOBODY),
        "spotter": replace(someone, when=config.has_fog),
        "may_see": State((config.n_agents, count), bool, when=config.has_fog),
    }


def _results(config: BattleConfig) -> dict[str, Any]:
    """And the actions."""
    fields: dict[str, Any] = {}
    for team, prefix in ((ALLIES, ""), (ENEMIES, "enemy_")):
        size, last = int(config.sizes[team]), int(config.n_actions[team]) - 1
        whose: dict[str, Any] = {"group": GROUPS[team], "when": team == ALLIES or config.plays_both}
        fields[f"{prefix}action"] = Action(size, int64, 0, last, mask=f"{prefix}legal", **whose)
        fields[f"{prefix}view"] = Observation((size, config.obs_size), float32, -1, 1, **whose)
    ours, theirs = config.state_sizes.tolist()
    return fields | {
        "whole": GlobalState(ours, float32, -1, 1),
        "enemy_state": Metric(theirs, float32, -1, 1, saved=False, when=config.plays_both),
        "battle_won": Metric((), bool),
        "battle_lost": Metric((), bool, when=config.plays_both),
        "agent_mask": Metric(config.n_agents, bool, per_agent=True, saved=False),
        "dead_allies": Metric((), int64, 0, saved=False),
        "dead_enemies": Metric((), int64, 0, saved=False),
        "has_crashed": Metric((), bool, key="failed", saved=False),  # never, unlike StarCraft
    }


def _scratch(config: BattleConfig) -> dict[str, Any]:
    count = len(config.kinds)
    reals = ["goal_x", "goal_y", "stride_x", "stride_y", "move_x", "move_y"]
    reals += ("pace", "radius", "roam")  # in a tick; from its centre; from there in a step
    reals += ("wakes",)  # the first tick in which an enemy could find an ally
    numbers = ["n_living", "n_ours", "n_near", "n_charging", "n_attackers", "tick"]
    numbers += ("source", "n_wet", "n_spread")  # of a flood: its first cell, and its front's ends
    return {
        **dict.fromkeys(reals, Scratch(count, float64)),
        **dict.fromkeys(numbers, Scratch((), int64)),
        **dict.fromkeys(("living", "shooters", "charging", "intent"), Scratch(count, uint8)),
        **dict.fromkeys(
            ("group", "planned_for", "waypoint", "sidles_until"), Scratch(count, int64)
        ),
        **dict.fromkeys(("near", "touching"), Scratch(count * count // 2 + 1, int32)),
        **dict.fromkeys(("depth", "front"), Scratch(len(config.dry), int32, when=config.has_walls)),
        "is_named": Scratch(count, bool),  # in an ally's order
        "attackers": Scratch(count, uint8),  # the allies with such an order
        "is_pressed": Scratch((), bool),
        "is_free": Scratch(count, bool),  # of walls
        "finds_its_way": Scratch(count, bool),  # round them
        "was_healing": Scratch(count, int16),
        "has_deaths": Scratch((), bool),  # since the muster
        "has_shield": Scratch(count, bool),  # in observations
        "type_place": Scratch(count, int64),
        "shares": Scratch((count, 2), float32),  # of health and shield
    }
