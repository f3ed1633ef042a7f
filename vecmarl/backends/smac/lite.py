"""SMAClite, which needs no game."""

import io
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

import numpy as np

from vecmarl.backends.base import Start
from vecmarl.backends.smac.battle import BattleBackend, Outcome
from vecmarl.backends.smac.packages import load
from vecmarl.backends.spec import Spec
from vecmarl.core.errors import check_choice


class SmacLite(BattleBackend):
    def launch(self, seed: int) -> Spec:
        options = dict(self._options)
        self._limit = options.pop("episode_limit")
        load("smaclite", "env")
        gymnasium = import_module("gymnasium")
        maps = [spec.name for spec in gymnasium.registry.values() if spec.namespace == "smaclite"]
        name = f"smaclite/{check_choice('map_name', self._map_name, maps)}-v0"
        with redirect_stdout(io.StringIO()):
            made = gymnasium.make(name, seed=seed, disable_env_checker=True, **options)
        self.env = env = made.unwrapped
        env.render_mode = "rgb_array"
        return self._spec(env.n_agents, env.n_actions, env.obs_size, env.state_size, self._limit)

    def member(self, name: str) -> Any:
        if name == "save_replay":
            raise NotImplementedError("SMAClite has no replays: record frames with render_all")
        return super().member(name)

    def _begin(self, start: Start) -> Any:
        self.env.last_actions = np.zeros_like(self.env.last_actions)  # its reset leaves them
        self._steps = 0
        return self.env.reset(seed=start.seed)[0]

    def _play(self, actions: list[int]) -> Outcome:
        obs, reward, is_decided, is_cut, info = self.env.step(actions)
        self._steps += 1
        return Outcome(obs, reward, is_decided, is_cut or self._steps >= self._limit, info)
