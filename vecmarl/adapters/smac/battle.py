"""The members of SMAC's `StarCraft2Env` that describe units, features and the map."""

import math
from typing import Any

import numpy as np

from vecmarl.adapters.smac.common import Smac
from vecmarl.adapters.smac.units import GAME_TYPES, MAX_COOLDOWNS, Unit, read_unit
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import check_flag
from vecmarl.core.trees import Info
from vecmarl.envs.battle import Battle, units
from vecmarl.envs.battle.rules.turn import most_to_earn

# SMAC's keywords for which the battle has no option, at the values that it plays.
SETTINGS = {
    "debug": False,
    "difficulty": "7",
    "game_version": None,
    "heuristic_ai": False,
    "heuristic_rest": False,
    "move_amount": units.MOVE_LENGTH,
    "obs_all_health": True,
    "obs_instead_of_state": False,
    "obs_last_action": False,
    "obs_own_health": True,
    "obs_pathing_grid": False,
    "obs_terrain_height": False,
    "obs_timestep_number": False,
    "replay_dir": "",
    "replay_prefix": "",
    "reward_death_value": units.KILL,
    "reward_defeat": 0,
    "reward_negative_scale": 0.5,
    "reward_only_positive": True,
    "reward_scale_rate": units.BEST_RETURN,
    "reward_win": units.WIN,
    "state_timestep_number": False,
    "step_mul": units.TICKS_A_STEP,
}
_MAP_TYPES = {
    "marine": "marines",
    "stalker": "stalkers",
    "zealot": "zealots",
    "hydralisk": "hydralisks",
    "colossus": "colossus",
    "stalker zealot": "stalkers_and_zealots",
    "colossus stalker zealot": "colossi_stalkers_zealots",
    "marauder marine medivac": "MMM",
    "baneling zergling": "bane",
}
_FIRST_ALLY_TYPE = 1970  # SMAC's maps add the allies' types after the game's own
_AROUND = (0, 4), (0, -4), (4, 0), (-4, 0), (2, 2), (-2, -2), (2, -2), (-2, 2)


class SmacBattle(Smac):
    n_actions_move, n_actions_no_attack = 4, units.FIRST_TARGET
    n_obs_pathing, n_obs_height = len(_AROUND), len(_AROUND) + 1
    last_stats = None

    def __init__(
        self, env: VectorizedEnvironment, battle: Battle, reward_scale: bool, last_action: bool
    ) -> None:
        self._battle, (config, row) = battle, battle.inspect_row()
        if config.plays_both:
            raise ValueError("SMAC's agents are one team: make the battle with control='allies'")
        super().__init__(env)
        vars(self).update(SETTINGS)
        self._config, self.map_name, self.n_enemies = config, config.map_name, config.n_enemies
        self.continuing_episode, self.reward_sparse = config.continuing_episode, config.is_sparse
        self.reward_scale = check_flag("reward_scale", reward_scale)
        self.state_last_action = check_flag("state_last_action", last_action)
        self.pathing_grid = config.walkable.copy()
        self.terrain_height = np.ones(config.walkable.shape)
        self.map_x, self.map_y = self.max_distance_x, self.max_distance_y = config.walkable.shape
        self._name_features()
        self._number_types()
        self._begin(row)

    def _name_features(self) -> None:
        self.shield_bits_ally, self.shield_bits_enemy = self._config.has_shields.tolist()
        self.unit_type_bits = int(self._config.n_traits[0]) - self.shield_bits_ally
        bits = [f"type_{bit}" for bit in range(self.unit_type_bits)]
        ours, theirs = (["shield"] * has + bits for has in self._config.has_shields)
        self.ally_state_attr_names = ["health", "energy/cooldown", "rel_x", "rel_y", *ours]
        self.enemy_state_attr_names = ["health", "rel_x", "rel_y", *theirs]

    def _number_types(self) -> None:
        ours = self._allied_names()
        self.map_type = _MAP_TYPES.get(" ".join(ours), "custom")
        self._ally_types = {name: _FIRST_ALLY_TYPE + place for place, name in enumerate(ours)}
        vars(self).update({f"{name}_id": self._ally_types.get(name, 0) for name in units.NAMES})
        self._kinds = {number: kind for kind, number in enumerate(GAME_TYPES)}
        self._kinds |= {number: units.NAMES.index(n) for n, number in self._ally_types.items()}

    def _allied_names(self) -> list[str]:
        return sorted({units.NAMES[kind] for kind in self._config.kinds[: self.n_agents]})

    def _begin(self, row: Any) -> None:
        self.max_reward = float(most_to_earn(row.kind[self.n_agents :]))
        self.agents: dict[int, Unit] = {}
        self.enemies: dict[int, Unit] = {}
        self.previous_ally_units: dict[int, Unit] | None = None
        self.previous_enemy_units: dict[int, Unit] | None = None
        self.death_tracker_ally = np.zeros(self.n_agents)
        self.death_tracker_enemy = np.zeros(self.n_enemies)
        self.win_counted = self.defeat_counted = False

    def reset(self) -> tuple[list[np.ndarray], np.ndarray]:
        shown = super().reset()
        self._begin(row := self._row())
        self._read_units(row)
        return shown

    def _row(self) -> Any:
        return self._battle.inspect_row(self._batch.default_env)[1]

    def _read_units(self, row: Any) -> None:
        """As in SMAC, the dead stay as they were last seen, but for their health."""
        before, team = [*self.agents.values(), *self.enemies.values()], self.n_agents
        found = []
        for number, kind in enumerate(row.kind):
            own = self._ally_types[units.NAMES[kind]] if number < team else GAME_TYPES[kind]
            if row.health[number] > 0 or not before:
                found.append(read_unit(row, number, own, number < team))
            else:
                found.append(Unit(**{**vars(before[number]), "health": 0.0}))
        self.agents, self.enemies = dict(enumerate(found[:team])), dict(enumerate(found[team:]))

    def _judge(self, reward: float, is_over: bool, info: Info) -> tuple[float, bool]:
        self.previous_ally_units, self.previous_enemy_units = self.agents, self.enemies
        self._read_units(row := self._row())
        if not self.reward_sparse:
            trackers = np.split((row.health == 0).astype(float), [self.n_agents])
            self.death_tracker_ally, self.death_tracker_enemy = trackers
        has_lost, has_won = self._is_beaten(self.agents), self._is_beaten(self.enemies)
        self.win_counted = info["battle_won"]
        self.defeat_counted = has_lost and (self._config.may_heal or not has_won)
        return reward * self.reward_factor, is_over and not (has_lost or has_won)

    @property
    def reward_factor(self) -> float:
        """From the battle's rewards to SMAC's. The battle scales a dense reward, and no other."""
        scale = units.BEST_RETURN / self.max_reward
        return (scale if self.reward_scale else 1) / (1 if self.reward_sparse else scale)

    def _is_beaten(self, team: dict[int, Unit]) -> bool:
        return all(unit.is_flying or not unit.health for unit in team.values())

    def only_medivac_left(self, ally: bool) -> bool:
        """SMAC says so of allies who are all dead, but not of enemies."""
        team = self.agents if ally else self.enemies
        counts = ally or any(unit.health for unit in team.values())
        return self._config.may_heal and counts and self._is_beaten(team)

    def get_env_info(self) -> dict[str, Any]:
        names = self.ally_state_attr_names, self.enemy_state_attr_names
        return {**super().get_env_info(), "agent_features": names[0], "enemy_features": names[1]}

    def get_state(self) -> np.ndarray:
        return super().get_state()[: self.get_state_size()]

    def get_state_size(self) -> int:
        """The last actions come last."""
        left_out = 0 if self.state_last_action else self.n_agents * self.n_actions
        return super().get_state_size() - left_out

    def get_state_dict(self) -> dict[str, np.ndarray]:
        ours = self.n_agents * self.get_ally_num_attributes()
        theirs = self.n_enemies * self.get_enemy_num_attributes()
        allies, enemies, _ = np.split(self.get_state().astype(float), [ours, ours + theirs])
        parts = {"allies": allies.reshape(self.n_agents, -1)}
        parts["enemies"] = enemies.reshape(self.n_enemies, -1)
        return {**parts, "last_action": self.last_action} if self.state_last_action else parts

    def get_ally_num_attributes(self) -> int:
        return 4 + self.shield_bits_ally + self.unit_type_bits

    def get_enemy_num_attributes(self) -> int:
        return 3 + self.shield_bits_enemy + self.unit_type_bits

    def get_obs_move_feats_size(self) -> int:
        return self.n_actions_move

    def get_obs_enemy_feats_size(self) -> tuple[int, int]:
        return self.n_enemies, 5 + self.shield_bits_enemy + self.unit_type_bits

    def get_obs_ally_feats_size(self) -> tuple[int, int]:
        return self.n_agents - 1, 5 + self.shield_bits_ally + self.unit_type_bits

    def get_obs_own_feats_size(self) -> int:
        return 1 + self.shield_bits_ally + self.unit_type_bits

    def get_unit_by_id(self, a_id: int) -> Unit:
        self._check_reset()
        return self.agents[a_id]

    def get_unit_types(self) -> list[int] | None:
        return [u.unit_type for u in (*self.agents.values(), *self.enemies.values())] or None

    def get_unit_type_id(self, unit: Unit, ally: bool) -> int:
        return max(int(self._config.type_places[int(not ally), self._kinds[unit.unit_type]]), 0)

    def unit_shoot_range(self, agent_id: int) -> float:
        return float(self._config.order_range[self._kind_of(agent_id)])

    def unit_sight_range(self, agent_id: int) -> float:
        return float(self._config.sight[self._kind_of(agent_id)])

    def _kind_of(self, agent_id: int) -> int:
        return int(self._config.kinds[agent_id])

    def unit_max_cooldown(self, unit: Unit) -> int:
        """SMAC knows only the allies'."""
        return MAX_COOLDOWNS[self._kinds[unit.unit_type]] if unit.owner == 1 else 15

    def unit_max_shield(self, unit: Unit) -> float | None:
        return unit.shield_max or None

    @staticmethod
    def distance(x1: float, y1: float, x2: float, y2: float) -> float:
        return math.hypot(x2 - x1, y2 - y1)

    def _apart(self, one: Unit, other: Unit) -> float:
        return self.distance(one.pos.x, one.pos.y, other.pos.x, other.pos.y)

    def get_visibility_matrix(self) -> np.ndarray:
        """Between two allies, the sight of the one with the lower number counts for both."""
        everyone = [*self.agents.values(), *self.enemies.values()]
        sees = np.zeros((self.n_agents, self.n_agents + self.n_enemies), bool)
        for agent, unit in self.agents.items():
            for number, other in enumerate(everyone[agent + 1 :], agent + 1):
                is_near = self._apart(unit, other) < self.unit_sight_range(agent)
                sees[agent, number] = is_near and unit.health > 0 and other.health > 0
        sees[:, : self.n_agents] |= sees[:, : self.n_agents].T
        return sees

    def check_bounds(self, x: float, y: float) -> bool:
        return 0 <= x < self.map_x and 0 <= y < self.map_y

    def can_move(self, unit: Unit, direction: int) -> bool:
        east, north = units.COMPASS[direction]
        cell = int(unit.pos.x + east), int(unit.pos.y + north)
        return self.check_bounds(*cell) and bool(self.pathing_grid[cell])

    def get_surrounding_points(self, unit: Unit, include_self: bool = False) -> list[Any]:
        offsets = [*_AROUND, (0, 0)] if include_self else _AROUND
        return [(int(unit.pos.x) + east, int(unit.pos.y) + north) for east, north in offsets]

    def get_surrounding_pathing(self, unit: Unit) -> list[Any]:
        cells = self.get_surrounding_points(unit)
        return [self.pathing_grid[cell] if self.check_bounds(*cell) else 1 for cell in cells]

    def get_surrounding_height(self, unit: Unit) -> list[float]:
        """The ground is flat."""
        return [1.0] * self.n_obs_height
