"""An SB3 model as a `policy(obs, info)`."""

import inspect
from typing import Any

from stable_baselines3.common import vec_env as sb3

from vecmarl.adapters.sb3._agents import AgentsVecEnv
from vecmarl.core.trees import Info, Tree

# `predict` transposes images itself.
_HARMLESS = (sb3.VecMonitor, sb3.VecCheckNan, sb3.VecTransposeImage)


class ModelPolicy:
    def __init__(self, model: Any, vec_env: Any, deterministic: bool) -> None:
        self._model, self._deterministic, self._state = model, deterministic, None
        self._normalizers: list[sb3.VecNormalize] = []
        while not isinstance(vec_env, AgentsVecEnv):
            if isinstance(vec_env, sb3.VecNormalize):
                self._normalizers.insert(0, vec_env)
            elif not isinstance(vec_env, _HARMLESS):
                raise TypeError(
                    "vec_env must come from to_sb3, with at most VecMonitor and VecNormalize "
                    f"around it, and not be a {type(vec_env).__name__}: use vecmarl's wrappers"
                )
            vec_env = vec_env.venv
        self.agents = vec_env
        self._takes_masks = "action_masks" in inspect.signature(model.predict).parameters

    def __call__(self, obs: Tree, info: Info) -> Tree:
        agents = self.agents
        seen, starts = agents.entries(obs), info["episode_start"].cpu().numpy()
        for normalizer in self._normalizers:
            seen = normalizer.normalize_obs(seen)
        masks = {"action_masks": agents.legal(info)} if self._takes_masks else {}
        actions, self._state = self._model.predict(
            seen, self._state, starts.repeat(agents.team[1]), self._deterministic, **masks
        )
        return agents.joined(actions)
