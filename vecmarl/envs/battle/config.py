"""The options, and the numbers and arrays that the rules read of them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import vecmarl
from vecmarl.envs.battle import terrain, units
from vecmarl.envs.battle.maps import Map, read_map
from vecmarl.envs.battle.own_maps import check_starts, read_field, read_point, read_team


@dataclass
class BattleConfig:
    """`map_name` is one of `map_names()`, such as '3m', or a SMACv2 map such as 'zerg_6_vs_5'.

    `allies`, `enemies`, `field`, `goal` and `episode_limit` each replace the map's own.
    """

    map_name: str = "2s3z"
    reward: Literal["smac", "clipped", "sparse"] = "smac"
    continuing_episode: bool = True
    episode_limit: int | None = vecmarl.setting(None, 1, 2**31)
    control: Literal["allies", "both"] = "allies"
    # It changes no battle that is under way, so a snapshot opens under any value.
    start_noise: float = vecmarl.setting(0.5, 0, 256, cosmetic=True)
    prob_obs_enemy: float = vecmarl.setting(1.0, 0, 1)
    action_mask: bool = True
    allies: Any = None
    enemies: Any = None
    field: Any = None
    goal: Any = None
    frame_size: int = vecmarl.setting(512, 128, 4096, cosmetic=True)

    def __post_init__(self) -> None:
        plan = self._read_map()
        self.is_drawn, self.limit = plan.is_drawn, self.episode_limit or plan.limit
        self.is_clipped = self.reward == "clipped" or plan.is_drawn  # as SMACv2 is
        self.is_sparse = self.reward == "sparse"
        self.plays_both, self.has_fog = self.control == "both", self.prob_obs_enemy < 1
        groups = [*plan.allies, *plan.enemies]
        members = [
            (units.NAMES.index(name), number)
            for number, (counts, _) in enumerate(groups)
            for name, count in counts.items()
            for _ in range(count)
        ]
        self.kinds, self.groups = np.array(members).T
        self.points = np.array([point for _, point in groups], float)
        self.march = np.array(plan.goal or self.points[0], float)
        self.n_ally_groups = len(plan.allies)
        self.n_allies = int((self.groups < self.n_ally_groups).sum())
        self.n_enemies = len(members) - self.n_allies
        self.n_agents = len(members) if self.plays_both else self.n_allies
        self.choices = np.array([units.NAMES.index(name) for name in plan.ally_types], np.int64)
        present = np.union1d(self.kinds, self.choices)
        self.may_heal, self.may_burst = units.MEDIVAC in present, units.BANELING in present
        self.some_regrow = self.may_heal or bool(units.REGROWTH[present].any())
        self.clearance, self.dry = terrain.clearance(self.walkable), terrain.dry(self.walkable)
        self.has_walls = terrain.has_walls(self.walkable)
        self._lay_out(plan)
        if not plan.is_drawn:
            check_starts(self)

    def _read_map(self) -> Map:
        plan = read_map(self.map_name)
        own = [n for n in ("allies", "enemies", "field", "goal") if getattr(self, n) is not None]
        if own and plan.is_drawn:
            raise ValueError(f"{self.map_name} draws its teams and starts: leave out {own[0]}")
        self.walkable = read_field(plan.field if self.field is None else self.field)
        teams: dict[str, Any] = {
            name: read_team(name, getattr(self, name), getattr(plan, name), self.walkable)
            for name in ("allies", "enemies")
        }
        if self.goal is not None:
            plan = plan._replace(goal=read_point("goal", self.goal, self.walkable))
        elif "allies" in own or "field" in own:
            plan = plan._replace(goal=None)
        if "allies" in own or "enemies" in own:
            present = [{n for g, _ in team for n in g if g[n]} for team in teams.values()]
            types = tuple(sorted(set.union(*present))) if max(map(len, present)) > 1 else ()
            plan = plan._replace(ally_types=types, enemy_types=types)
        return plan._replace(**teams)

    def _lay_out(self, plan: Map) -> None:
        """Arrays by team. `n_traits` counts the bits of shield and type.

        `type_places` is by whether the unit is a foe, and by its kind.
        """
        teams = np.split(self.kinds, [self.n_allies])
        self.sizes = sizes = np.array([self.n_allies, self.n_enemies])
        self.has_shields = np.array([units.SHIELD[team].any() for team in teams], np.int64)
        self.n_traits = traits = self.has_shields + len(plan.ally_types)
        orders = plan.ally_types, plan.enemy_types
        self.type_places = np.array(
            [[order.index(n) if n in order else -1 for n in units.NAMES] for order in orders]
        )
        heals = [self.may_heal if plan.is_drawn else units.MEDIVAC in team for team in teams]
        self.n_actions = units.FIRST_TARGET + np.maximum(sizes[::-1], sizes * heals)
        self.obs_size = int((sizes * (5 + traits)).sum()) + 2 * plan.is_drawn
        self.state_sizes = (sizes * (3 + traits)).sum() + sizes * (1 + self.n_actions)
        self.sight = np.where(plan.is_drawn, units.SIGHT, 9.0)
        self.order_range = np.where(plan.is_drawn, np.maximum(units.RANGE, 2), 6.0)
