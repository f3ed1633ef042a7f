"""Wrappers as a user writes them."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import vecmarl
from tests.helpers import assert_same, play
from tests.walk import Walk
from vecmarl.wrappers import EpisodeStatistics, Flatten, Wrapper


class Shaped(Wrapper):
    def __init__(self, env):
        super().__init__(env, {"before": vecmarl.State(len(env.info.agents))})

    def begin(self, obs, info):
        return {"before": obs[..., 0].float()}

    def advance(self, obs, reward, info):
        return self.begin(obs, info)

    def reward(self, obs, reward, info):
        return reward + 10 * (obs[..., 0] - self.state["before"])


class TwoFrames(Wrapper):
    def __init__(self, env):
        frames = vecmarl.State((len(env.info.agents), 2), np.int64, 0, 5)
        super().__init__(env, {"frames": frames}, observation_space=spaces.Box(0, 5, (2,), int))

    def begin(self, obs, info):
        return {"frames": obs.repeat(1, 1, 2)}

    def advance(self, obs, reward, info):
        return {"frames": torch.cat([self.state["frames"][..., 1:], obs], -1)}

    def observation(self, obs):
        return self.state["frames"]


class Pushed(Wrapper):
    def __init__(self, env):
        super().__init__(env, action_space=spaces.Box(-1, 1, (), np.float32))

    def action(self, action):
        return (action > 0) * 2


STACKS = {
    "shaped": Shaped,
    "twice": lambda env: Shaped(Shaped(env)),
    "frames": TwoFrames,
    "pushed": Pushed,
    "all": lambda env: EpisodeStatistics(Flatten(TwoFrames(Shaped(Pushed(env))))),
}


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("name", STACKS)
def test_hooks_that_see_no_mask_keep_the_six_rules(name, copy):
    vecmarl.check_env(lambda **given: STACKS[name](Walk(copy=copy, **given)))


def test_each_hook_does_what_it_says():
    plain, shaped, framed = (play(wrap(Walk(5, 0)), 1) for wrap in (Wrapper, Shaped, TwoFrames))
    assert plain[1][1].any()
    assert_same(shaped[1][1], 11 * plain[1][1])
    assert_same(framed[1][0], torch.cat([plain[0][0], plain[1][0]], -1))
    pushed = play(Pushed(Walk(5, 0)), 2, lambda *_: torch.full((5, 2), 0.3))
    assert_same(pushed[2][0], play(Walk(5, 0), 2, lambda *_: torch.full((5, 2), 2))[2][0])
    assert "action_mask" not in pushed[2][3]


def test_a_wrappers_state_is_held_to_its_bounds_and_its_metrics_are_declared():
    env = EpisodeStatistics(TwoFrames(Walk(2, 0)))
    env.reset_all()
    saved = env.snapshot()
    with pytest.raises(ValueError, match="'TwoFrames.frames' is impossible"):
        env.reset_all(state={**saved, "TwoFrames.frames": saved["TwoFrames.frames"] + 9})
    assert env.info.metrics["episode_return"].per_agent
    assert "episode_return" not in env.unwrapped.info.metrics
