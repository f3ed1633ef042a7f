"""`to_sb3` of a pool, side by side with the real `DummyVecEnv`."""

import functools

import gymnasium
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.envs import InvalidActionEnvDiscrete
from sb3_contrib.common.maskable.utils import get_action_masks
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

import vecmarl
from tests.pool.chance import Chance
from vecmarl.adapters.sb3 import evaluate_model, to_sb3
from vecmarl.wrappers import EpisodeStatistics, Normalize

N_ENVS = 3


def suits_sb3(case):
    env, spaces = Chance(case), gymnasium.spaces
    seen = env.observation_space
    parts = [env.action_space, *(seen.values() if isinstance(seen, spaces.Dict) else [seen])]
    unsuited = (spaces.Dict, spaces.Tuple, spaces.Text)
    return not any(isinstance(p, unsuited) or np.any(getattr(p, "start", 0)) for p in parts)


CASES = [case for case in range(80) if suits_sb3(case)]


def side_by_side(factory, n_workers=0):
    ours = to_sb3(vecmarl.Pool(factory, N_ENVS, n_workers, reseed=False))
    theirs = DummyVecEnv([factory] * N_ENVS)

    def both(method, *arguments, **keywords):
        results = [getattr(env, method)(*arguments, **keywords) for env in (ours, theirs)]
        np.testing.assert_equal(*results)
        np.testing.assert_equal(ours.reset_infos, theirs.reset_infos)
        return results

    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    return ours, theirs, both


@pytest.mark.parametrize(("case", "n_workers"), [*((case, 0) for case in CASES), (CASES[0], 2)])
def test_it_equals_dummyvecenv(case, n_workers):
    ours, theirs, both = side_by_side(functools.partial(Chance, case), n_workers)
    theirs.action_space.seed(case)
    for options in ({"goal": [3, 4, 5]}, [{"goal": np.arange(2)}, {}, {"level": 1}]):
        both("seed", case)
        both("set_options", options)
        both("reset")
        for _ in range(12):
            both("get_attr", "options")
            actions = np.stack([theirs.action_space.sample() for _ in range(N_ENVS)])
            for found, expected in zip(*both("step", actions)):
                assert getattr(found, "dtype", None) == getattr(expected, "dtype", None)
            both("get_attr", "action", [2, 0])
        both("set_attr", "fickle", [1, 2, 3], indices=1)
        both("get_attr", "fickle")
        both("env_method", "_info", indices=[2, 1])
        both("has_attr", "fickle")
        both("has_attr", "nothing")
    with pytest.raises(AttributeError):
        ours.get_attr("nothing")
    ours.close()


def masked():
    env = InvalidActionEnvDiscrete(dim=10, n_invalid_actions=6)
    return ActionMasker(env, lambda env: env.action_masks())


@pytest.mark.parametrize("factory", [masked, lambda: masked().unwrapped])
def test_maskable_ppo_gets_the_environments_own_masks(factory):
    vector = to_sb3(vecmarl.Pool(factory, 2, 0))
    model = MaskablePPO("MlpPolicy", vector, n_steps=8, batch_size=16, n_epochs=1).learn(16)
    assert (model.rollout_buffer.action_masks.sum(-1) == 4).all()
    assert get_action_masks(vector).sum() == 8
    for each in (vector, to_sb3(vecmarl.Pool(factory, 4, 0))):
        assert len(evaluate_model(model, each, range(3), max_steps=5)) == 3


def test_a_monitor_inside_the_pool_is_heard_and_a_setting_reaches_the_physics():
    ours, theirs, both = side_by_side(lambda: Monitor(gymnasium.make("CartPole-v1")))
    assert both("env_is_wrapped", Monitor)[0] == [True] * 3
    assert both("env_is_wrapped", ActionMasker)[0] == [False] * 3
    model = DQN("MlpPolicy", ours, seed=0, learning_starts=1000).learn(300)
    assert model.ep_info_buffer and all(each["r"] == each["l"] for each in model.ep_info_buffer)
    ours.set_attr("gravity", 1.0)
    for env in theirs.envs:
        env.unwrapped.gravity = 1.0
    theirs.seed(1), ours.seed(1)
    scores = [evaluate_policy(model, env, 6, return_episode_rewards=True) for env in (ours, theirs)]
    assert scores[0] == scores[1]
    np.testing.assert_equal(ours.get_attr("state"), theirs.get_attr("state"))


def test_hindsight_replay_reaches_compute_reward():
    vector = to_sb3(vecmarl.Pool(lambda: BitFlippingEnv(3, max_steps=3), 2, 0))
    model = DQN("MultiInputPolicy", vector, replay_buffer_class=HerReplayBuffer, buffer_size=100)
    assert set(model.learn(60).replay_buffer.sample(64).rewards.flatten().tolist()) == {0, -1}


def test_our_wrappers_around_a_pool_show_their_metrics_and_take_settings():
    inner = Normalize(vecmarl.Pool(lambda: gymnasium.make("CartPole-v1"), 2, 0))
    vector = to_sb3(EpisodeStatistics(inner))
    vector.reset()
    vector.set_attr("frozen", True)
    assert inner.frozen and vector.get_attr("frozen") == [True, True]
    assert vector.step(np.zeros(2, int))[3][0]["episode_length"] == 1
    vector.set_attr("config", {"level": 2})
    assert inner.env.get_attr("config") == [{"level": 2}] * 2
    with pytest.raises(ValueError, match="does not support action masking"):
        MaskablePPO("MlpPolicy", vector, n_steps=8, batch_size=16).learn(16)


def test_the_pool_that_a_model_is_learning_from_is_not_scored():
    model = DQN("MlpPolicy", vector := to_sb3(vecmarl.Pool(masked, 2, 0)))
    with pytest.raises(ValueError, match="another pool"):
        model.learn(8, lambda *_: evaluate_model(model, vector, [0], max_steps=2))
