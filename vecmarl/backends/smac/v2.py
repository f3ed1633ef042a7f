"""SMACv2: its published configuration, and draws that follow the seed."""

import copy
from typing import Any

import numpy as np

from vecmarl.backends.smac.v1 import Smac

_TEAMS: dict[str, dict[str, Any]] = {
    "10gen_protoss": {
        "unit_types": ["stalker", "zealot", "colossus"],
        "weights": [0.45, 0.45, 0.1],
    },
    "10gen_terran": {
        "unit_types": ["marine", "marauder", "medivac"],
        "weights": [0.45, 0.45, 0.1],
        "exception_unit_types": ["medivac"],
    },
    "10gen_zerg": {
        "unit_types": ["zergling", "baneling", "hydralisk"],
        "weights": [0.45, 0.1, 0.45],
        "exception_unit_types": ["baneling"],
    },
}


def published(map_name: str) -> dict[str, Any]:
    """Where the benchmark's configuration of a map differs from `StarCraft2Env`'s defaults."""
    if map_name not in _TEAMS:
        return {}
    teams = {"dist_type": "weighted_teams", **_TEAMS[map_name], "observe": True}
    starts = {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": 32, "map_y": 32}
    config = {"n_units": 5, "n_enemies": 5, "team_gen": teams, "start_positions": starts}
    return {"use_unit_ranges": True, "obs_own_pos": True, "capability_config": config}


class SmacV2(Smac):
    _PACKAGE = "smacv2"

    @property
    def _game(self) -> Any:
        return self.env.env

    def _construct(self, package: Any, **options: Any) -> Any:
        if not options.get("capability_config"):
            options.pop("capability_config", None)
        options = {**published(self._map_name), **options}
        if "capability_config" not in options:
            raise ValueError(f"the map {self._map_name!r} needs a capability_config")
        env = package.StarCraftCapabilityEnvWrapper(**copy.deepcopy(options))  # it edits them
        self._unused = copy.deepcopy(env.env_key_to_distribution_map)
        return env

    def _prepare(self, seed: int, restarts: bool) -> None:
        """Teams and starts come from generators that SMACv2 never seeds."""
        super()._prepare(seed, restarts)
        if restarts:
            self.env.env_key_to_distribution_map = copy.deepcopy(self._unused)
        distributions = self.env.env_key_to_distribution_map
        for key, unused in self._unused.items():
            if hasattr(unused, "teams"):  # a "fixed" one shuffles these in place
                distributions[key].teams = copy.deepcopy(unused.teams)
        seeds, holders = np.random.SeedSequence(seed), list(distributions.values())
        for holder in holders:
            if hasattr(holder, "rng"):
                holder.rng = np.random.default_rng(seeds.spawn(1)[0])
            holders += [part for part in vars(holder).values() if hasattr(part, "generate")]
        self._luck = np.random.default_rng(seeds.spawn(1)[0])

    def _step(self, actions: list[int]) -> Any:
        """SMACv2 draws each hit from a new, unseeded generator. So it gets certainties."""
        game = self._game
        if not game.stochastic_attack:
            return super()._step(actions)
        chances = game.agent_attack_probabilities
        hits = self._luck.random(np.shape(chances)) < chances
        game.agent_attack_probabilities = np.where(hits, 1.0, -1.0)
        try:
            return super()._step(actions)
        finally:
            game.agent_attack_probabilities = chances
