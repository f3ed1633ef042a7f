"""The battle of `starcraft.py` on 3m, behind SMAC's interface and with its known traps."""

import os
import subprocess
from types import SimpleNamespace

import numpy as np

NORTH, FIRST_ATTACK, LIMIT = 2, 6, 60
run_configs = SimpleNamespace(get=lambda version: os.listdir(os.environ["SC2PATH"] + "/Versions"))


class StarCraft2Env:
    def __init__(self, map_name, seed=None, replay_dir="", replay_prefix="", game_version=None):
        self._seed, self.game_version, self._process = seed, game_version, None
        self._replay = os.path.join(replay_dir, f"{replay_prefix}.SC2Replay")
        self._episode_count = self.timeouts = 0
        self.max_reward = 230

    def get_env_info(self):
        sizes = {"obs_shape": 30, "state_shape": 48, "episode_limit": LIMIT}
        return {"n_agents": 3, "n_actions": 9, **sizes}

    def full_restart(self):
        self.close()
        self._process = subprocess.Popen(["sleep", "600"])

    def reset(self):
        if self._episode_count == 0:  # also when the first episode is reset before its end
            self._process = subprocess.Popen(["sleep", "600"])
            self.max_reward += 135
        self.allies, self.enemies, self.steps = np.full(3, 45), np.full(3, 45), 0
        return self.get_obs(), self.get_state()

    def step(self, actions):
        if self._process.poll() is not None:
            self.full_restart()
            return 0, True, {}
        before = self.enemies.copy()
        for agent, (action, legal) in enumerate(zip(actions, self.get_avail_actions())):
            assert legal[action]
            self.allies[agent] *= action != NORTH
            if action >= FIRST_ATTACK:
                self.enemies[action - FIRST_ATTACK] = max(
                    self.enemies[action - FIRST_ATTACK] - 15, 0
                )
        self.steps += 1
        won = bool(self.allies.any() and not self.enemies.any())
        decided = not (self.allies.any() and self.enemies.any())
        late = not decided and self.steps >= LIMIT
        self.timeouts += late
        self._episode_count += decided or late
        kills = np.count_nonzero(before) - np.count_nonzero(self.enemies)
        reward = (before - self.enemies).sum() + 10 * kills + 200 * won
        return reward * 20 / self.max_reward, decided or late, {"battle_won": won}

    def get_avail_actions(self):
        living = [0, 1, 1, 1, 1, 1, *(self.enemies > 0)]
        return [living if health else [1] + [0] * 8 for health in self.allies]

    def get_state(self):
        return np.resize([*self.allies, *self.enemies, self._seed % 1000], 48).astype(np.float32)

    def get_obs(self):
        return [self.get_state()[:30]] * 3

    def render(self, mode="human"):
        assert mode == "rgb_array"
        return np.arange(48, dtype=np.uint8).reshape(4, 4, 3)

    def save_replay(self):
        with open(self._replay, "wb") as replay:
            replay.write(b"replay")

    def close(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()
