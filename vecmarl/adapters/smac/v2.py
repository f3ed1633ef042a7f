"""What SMACv2's `StarCraft2Env` adds to SMAC's, or does otherwise."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from vecmarl.adapters.smac.battle import SmacBattle
from vecmarl.adapters.smac.units import Unit
from vecmarl.envs.battle import units


class SmacV2Battle(SmacBattle):
    obs_own_pos = obs_starcraft = use_unit_ranges = random_start = True
    replace_teammates = observe_teammate_types = True
    conic_fov = fully_observable = mask_enemies = zero_pad_unit_types = False
    stochastic_attack = stochastic_health = False
    min_attack_range, n_fov_actions = 2, 0

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.map_type = f"{self.map_name.partition('_')[0]}_gen"
        self.prob_obs_enemy = self._config.prob_obs_enemy
        self.action_mask = self._config.action_mask
        self.map_play_area_min = SimpleNamespace(x=0, y=0)
        self.map_play_area_max = SimpleNamespace(x=self.map_x, y=self.map_y)
        self.capability_attr_names = self.ally_state_attr_names[-self.unit_type_bits :]
        del self.ally_state_attr_names[-self.unit_type_bits :]
        self.obs_feature_names = self.build_obs_feature_names()
        self.state_feature_names = self.build_state_feature_names()

    def _allied_names(self) -> list[str]:
        return [name for name in units.NAMES if name != "spine_crawler"]

    def _kind_of(self, agent_id: int) -> int:
        return self._kinds[self.get_unit_by_id(agent_id).unit_type]

    def only_medivac_left(self, ally: bool) -> bool:
        return self._config.may_heal and self._is_beaten(self.agents if ally else self.enemies)

    def get_env_info(self) -> dict[str, Any]:
        names = self.ally_state_attr_names + self.capability_attr_names
        return super().get_env_info() | {"agent_features": names, "cap_shape": self.get_cap_size()}

    def get_obs_own_feats_size(self) -> int:
        return super().get_obs_own_feats_size() + 2

    def get_cap_size(self) -> int:
        return self.unit_type_bits

    get_obs_ally_capability_size = get_cap_size

    def get_capabilities_agent(self, agent_id: int) -> np.ndarray:
        bits = np.eye(self.unit_type_bits, dtype=np.float32)
        return bits[self.get_unit_type_id(self.get_unit_by_id(agent_id), True)]

    def get_capabilities(self) -> np.ndarray:
        return np.concatenate([self.get_capabilities_agent(a) for a in range(self.n_agents)])

    def get_can_shoot(self, agent_id: int, t_unit: Unit) -> bool:
        return self._apart(self.get_unit_by_id(agent_id), t_unit) <= self.unit_shoot_range(agent_id)

    def get_true_avail_agent_actions(self, agent_id: int) -> list[int]:
        """As with `action_mask=True`."""
        legal = self.get_avail_agent_actions(agent_id)
        targets = self.agents if self.agents[agent_id].is_flying else self.enemies
        for number, target in targets.items():
            legal[units.FIRST_TARGET + number] &= self.get_can_shoot(agent_id, target)
        return legal

    def get_obs_feature_names(self) -> list[str]:
        return self.obs_feature_names

    def get_state_feature_names(self) -> list[str]:
        return self.state_feature_names

    def build_obs_feature_names(self) -> list[str]:
        """As agent 0 sees the others."""
        names = [f"move_action_{way}" for way in ("north", "south", "east", "west")]
        seen = "distance relative_x relative_y health"
        names += self._names("enemy", range(self.n_enemies), f"shootable {seen}")
        names += self._names("ally", range(1, self.n_agents), f"visible {seen}")
        names += ["own_health", *["own_shield"] * self.shield_bits_ally, "own_pos_x", "own_pos_y"]
        return names + [f"own_unit_type_bit_{bit}" for bit in range(self.unit_type_bits)]

    def build_state_feature_names(self) -> list[str]:
        names = self._names("ally", range(self.n_agents), "health cooldown relative_x relative_y")
        names += self._names("enemy", range(self.n_enemies), "health relative_x relative_y")
        chosen = np.ndindex(self.n_agents * self.state_last_action, self.n_actions)
        return names + [f"ally_last_action_{agent}_action_{action}" for agent, action in chosen]

    def _names(self, team: str, numbers: range, features: str) -> list[str]:
        """Both teams are of one race, so both have shields or neither has."""
        forms = [
            f"{feature}_{{}}" for feature in features.split() + ["shield"] * self.shield_bits_ally
        ]
        forms += [f"unit_type_{{}}_bit_{bit}" for bit in range(self.unit_type_bits)]
        return [f"{team}_{form.format(number)}" for number in numbers for form in forms]
