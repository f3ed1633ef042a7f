"""The battle of `starcraft.py` on 3m, behind SMAC's interface and with its known traps."""

import os
from types import SimpleNamespace

import numpy as np

from smac.env import pysc2

NORTH, FIRST_ATTACK, LIMIT = 2, 6, 60
run_configs = SimpleNamespace(get=pysc2.RunConfig)


class StarCraft2Env:
    def __init__(
        self,
        map_name,
        step_mul=8,
        seed=None,
        continuing_episode=False,
        replay_dir="",
        replay_prefix="",
        game_version=None,
    ):
        self.map_name, self.game_version, self._seed = map_name, game_version, seed
        self._step_mul, self.continuing_episode = step_mul, continuing_episode
        self.replay_dir, self.replay_prefix = replay_dir, replay_prefix
        self._episode_count = self.timeouts = 0
        self._sc2_proc, self.max_reward = None, 230

    def get_env_info(self):
        sizes = {"obs_shape": 30, "state_shape": 48, "episode_limit": LIMIT}
        return {"n_agents": 3, "n_actions": 9, **sizes}

    def _launch(self):
        self._run_config = run_configs.get(self.game_version)
        self._controller = self._sc2_proc = self._run_config.start()
        pysc2.note(f"seed {self._seed}")

    def full_restart(self):
        self._sc2_proc.close()
        self._launch()

    def reset(self):
        if self._episode_count == 0:  # also when the first episode is reset before its end
            self._launch()
        else:
            self._advance(2)
        self.init_units()
        return self.get_obs(), self.get_state()

    def init_units(self):
        self.enemies = dict.fromkeys(range(3), SimpleNamespace(health_max=45, shield_max=0))
        self.ours, self.theirs, self.steps = np.full(3, 45), np.full(3, 45), 0
        for _ in range(1 + int(pysc2.setting("SPAWN_LOOPS"))):
            self.max_reward += 135 * (self._episode_count == 0)
            self._advance(1)

    def _advance(self, loops):
        try:
            self._controller.step(loops)
        except ConnectionError:
            self.full_restart()
            return False
        self._obs = self._controller.observe()
        return True

    def step(self, actions):
        if not self._advance(self._step_mul):
            return 0, True, {}
        before = self.theirs.copy()
        for agent, (action, legal) in enumerate(zip(actions, self.get_avail_actions())):
            assert legal[action]
            self.ours[agent] *= action != NORTH
            if action >= FIRST_ATTACK:
                self.theirs[action - FIRST_ATTACK] = max(self.theirs[action - FIRST_ATTACK] - 15, 0)
        self.steps += 1
        won = bool(self.ours.any() and not self.theirs.any())
        decided = not (self.ours.any() and self.theirs.any())
        late = not decided and self.steps >= LIMIT
        self.timeouts += late
        self._episode_count += decided or late
        kills = np.count_nonzero(before) - np.count_nonzero(self.theirs)
        reward = (before - self.theirs).sum() + 10 * kills + 200 * won
        dead = {"dead_allies": sum(self.ours == 0), "dead_enemies": sum(self.theirs == 0)}
        info = {"battle_won": won, **dead}
        if late and self.continuing_episode:
            info["episode_limit"] = True
        return reward * 20 / self.max_reward, decided or late, info

    def get_avail_actions(self):
        living = [0, 1, 1, 1, 1, 1, *(self.theirs > 0)]
        return [living if health else [1] + [0] * 8 for health in self.ours]

    def get_state(self):
        return np.resize([*self.ours, *self.theirs, self._seed % 1000], 48).astype(np.float32)

    def get_obs(self):
        return [self.get_state()[:30]] * 3

    def render(self, mode="human"):
        assert mode == "rgb_array"
        return np.arange(48, dtype=np.uint8).reshape(4, 4, 3)

    def save_replay(self):
        with open(os.path.join(self.replay_dir, f"{self.replay_prefix}.SC2Replay"), "wb") as replay:
            replay.write(b"replay")

    def close(self):
        if self._sc2_proc is not None:
            self._sc2_proc.close()
