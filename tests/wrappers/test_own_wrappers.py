"""Wrappers as a user writes them."""

from copy import deepcopy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import vecmarl
from tests.helpers import assert_same, play
from tests.rules.sandbox import simulator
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


def test_a_copy_of_a_wrapper_keeps_its_masks():
    env = EpisodeStatistics(Flatten(Walk(4, 0)))
    assert_same(play(deepcopy(env), 3), play(env, 3))


def test_statistics_count_after_the_inner_environment_was_reset_directly():
    env = EpisodeStatistics(Walk(4, 0))
    env.env.reset_all()
    assert env.step_all(None, env.sample_actions())[3]["episode_length"].tolist() == [1] * 4


def test_nested_wrappers_of_a_kind_open_a_snapshot_without_numbers():
    env = EpisodeStatistics(EpisodeStatistics(Walk(4, 0)))
    play(env, 1)
    saved = {name: value for name, value in env.snapshot().items() if "#" not in name}
    assert env.reset_all(state=saved)[1]["episode_length"].any()


def test_a_subclass_of_ours_may_extend_its_hooks():
    class Mine(Flatten):
        def observation(self, obs):
            return super().observation(obs) + 1

    assert_same(Mine(Walk(4, 0)).reset_all()[0], Flatten(Walk(4, 0)).reset_all()[0] + 1)


def test_a_hook_that_gives_no_tensors_is_named():
    class Forgetful(Shaped):
        def advance(self, obs, reward, info):
            pass

    with pytest.raises(TypeError, match="Forgetful.advance must give tensors"):
        play(Forgetful(Walk(2)), 1)


def test_statistics_without_copies_compile_to_one_graph():
    env = EpisodeStatistics(Walk(4, 0, copy=False, validate=False))
    env.reset_all()
    step = torch.compile(env.step_all, fullgraph=True, backend="eager")
    assert step(None, env.sample_actions())[3]["episode_length"].tolist() == [1] * 4


def test_a_copy_of_a_wrapper_follows_its_own_inner_environment():
    env = Flatten(EpisodeStatistics(vecmarl.make("rideshare", 2, seed=0, max_steps=2)))
    env.reset_all()
    twin = deepcopy(env)
    for _ in range(4):
        assert_same(*[each.step_all(None, each.sample_actions()) for each in (twin, env)])


class Unreliable(Wrapper):
    def __init__(self, env):
        super().__init__(env, {"last": vecmarl.Metric(len(env.info.agents), int, per_agent=True)})

    def observation(self, obs, random):
        low, high = (
            torch.tensor(b)
            for b in (self.info.observation_space.low, self.info.observation_space.high)
        )
        return (obs + random.normal(obs.shape[1:])).clamp(low, high)

    def action(self, action, random):
        return action.where(random.uniform(action.shape[1:]) > 0.25, self.state["last"])

    def advance(self, obs, reward, info, action):
        return {"last": action}


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_wrappers_draws_keep_the_six_rules(is_pooled):
    def make(n_envs, seed):
        if is_pooled:
            return Unreliable(
                vecmarl.Pool(lambda: gymnasium.make("CartPole-v1"), n_envs, n_workers=0, seed=seed)
            )
        return Unreliable(simulator("pass")(n_envs, seed))

    vecmarl.check_env(make, max_steps=30, engines=False)


def test_they_differ_by_row_step_episode_and_wrapper_and_follow_their_law():
    env = Unreliable(Unreliable(simulator("pass")(2000, 0)))
    seen = [env.reset_all()[0], env.reset_all()[0]]
    obs, _, _, info = env.step_all(None, torch.ones(2000, 2, dtype=torch.int64))
    noise = torch.stack([*seen, obs]).flatten(1)
    torch.testing.assert_close(noise.cov(), 2 * torch.eye(3), atol=0.15, rtol=0)
    assert info["last"].float().mean() == pytest.approx(0.75, abs=0.03)
