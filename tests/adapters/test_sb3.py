"""The real Stable-Baselines3."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor, VecNormalize

import vecmarl
from tests.adapters.sources import SOURCES, TIME_LIMITED, cartpoles
from tests.adapters.test_mushroom_masks import Referee
from tests.helpers import play
from tests.pool.scripted import Scripted
from tests.rollouts.toys import Comings, tic_tac_toe
from tests.walk import Walk
from vecmarl.adapters.sb3 import evaluate_model, to_sb3
from vecmarl.core.trees import leaves
from vecmarl.wrappers import Flatten, RescaleAction


def assert_entries(entries, batch, index=...):
    for (_, ours), (_, theirs) in zip(leaves(entries), leaves(batch), strict=True):
        assert np.array_equal(ours, theirs.flatten(0, 1).numpy()[index])


@pytest.mark.parametrize("source", ["rideshare", "pairs", "uav", "pool"])
def test_entries_are_the_agents_of_a_plain_loop(source):
    with SOURCES[source](3) as env, SOURCES[source](3) as twin:
        vector, ends = to_sb3(env), 0
        assert_entries(vector.reset(), twin.reset_all()[0])
        for _ in range(26):
            action = twin.sample_actions()
            from_zero = action.flatten(0, 1).numpy() - getattr(env.info.action_space, "start", 0)
            assert all(map(vector.action_space.contains, from_zero))
            seen, rewards, dones, infos = vector.step(from_zero)
            obs, reward, absorbing, info = twin.step_all(None, action)
            done = absorbing | info["truncated"]
            assert_entries((rewards, dones), (reward, done[:, None].expand_as(reward)))
            for entry in dones.nonzero()[0]:
                assert_entries(infos[entry]["terminal_observation"], obs, entry)
                row, ends = entry // reward.shape[1], ends + 1
                assert infos[entry]["TimeLimit.truncated"] == info["truncated"][row]
            assert_entries(seen, twin.reset_all(done)[0])
    assert ends >= 2 * vector.num_envs


def test_an_agent_that_begins_again_alone_is_done_alone():
    vector, (_, (_, _, absorbing, info)) = to_sb3(Comings(30, 0)), play(Comings(30, 0), 1)
    vector.reset()
    _, _, dones, infos = vector.step(vector.env.sample_actions().flatten())
    own = info["agent_absorbing"] | info["agent_truncated"]
    assert_entries(dones, own | absorbing[:, None])
    for entry in own.flatten().nonzero()[:, 0]:
        assert_entries(infos[entry]["terminal_observation"], info["final_obs"], entry)
        assert infos[entry]["TimeLimit.truncated"] == info["agent_truncated"].flatten()[entry]


@pytest.mark.parametrize("source", TIME_LIMITED)
def test_ppo_bootstraps_at_a_time_limit(source):
    buffers = []
    for value in (0.0, 100.0):
        with TIME_LIMITED[source](2) as env:
            model = PPO("MlpPolicy", to_sb3(Flatten(env)), 0.0, n_steps=4, batch_size=8, seed=0)
            model.policy.value_net.weight.data.zero_()
            model.policy.value_net.bias.data.fill_(value)
            buffers.append(model.learn(8).rollout_buffer.rewards)
    assert (buffers[1] - buffers[0])[:, 0] == pytest.approx([0, 0, 0, 99])


def test_ppo_learns_under_vecmonitor_and_vecnormalize():
    with cartpoles(32, limit=100) as pool:
        vector = VecNormalize(VecMonitor(to_sb3(pool)))
        model = PPO("MlpPolicy", vector, 3e-3, n_steps=32, batch_size=256, n_epochs=5, seed=0)
        model.learn(8192)
        assert all(each["r"] == each["l"] for each in model.ep_info_buffer)
        assert evaluate_policy(model, vector, 32)[0] > 70


def test_ppo_takes_dict_observations_and_continuous_actions():
    env = RescaleAction(vecmarl.make("uav_navigation", 2, max_steps=8))
    vector = VecNormalize(VecMonitor(to_sb3(env), info_keywords=("collided",)))
    model = PPO("MultiInputPolicy", vector, n_steps=16, batch_size=48, n_epochs=1).learn(96)
    assert len(model.ep_info_buffer) >= 12 and "collided" in model.ep_info_buffer[0]
    assert vector.render().shape[2] == 3


def test_maskable_ppo_takes_no_forbidden_action_and_learns_to_fight():
    referee = Referee(vecmarl.make("battle", 32, map_name="3m"))
    vector = VecNormalize(VecMonitor(to_sb3(referee)))
    model = MaskablePPO("MlpPolicy", vector, 3e-3, n_steps=32, batch_size=768, n_epochs=4, seed=0)
    model.learn(50_000)
    chance = vecmarl.evaluate(referee.env, None, range(64)).returns.mean()
    assert referee.taken >= 50_000 and referee.forbidden == 0
    assert np.mean([each["r"] for each in model.ep_info_buffer]) > 1.5 * chance


def test_masks_seeds_and_options_reach_the_environment():
    vector, twin = to_sb3(vecmarl.make("rideshare", 2)), vecmarl.make("rideshare", 2, 5)
    vector.seed(5)
    vector.set_options({"n_passengers": [0, 40]})
    vector.reset()
    twin.reset_all(options={"n_passengers": [0, 40]})
    for _ in range(20):
        vector.step(np.zeros(8, int))
        info = twin.step_all(None, torch.zeros(2, 4, dtype=int))[3]
    assert_entries(np.stack(vector.env_method("action_masks")), info["action_mask"])
    assert vector.action_masks()[4:].sum() > 8 == 2 * vector.action_masks()[:4].sum()
    with tic_tac_toe(2) as pool:
        turns = to_sb3(pool)
        turns.reset()
        assert turns.action_masks().shape == (4, 9)


def test_what_it_cannot_take_is_named():
    with pytest.raises(ValueError, match="same spaces"):
        to_sb3(SOURCES["groups"](1))
    nested = spaces.Tuple([spaces.Discrete(2)])
    for given, cause in [({"seen": nested}, "Flatten"), ({"done": nested}, "several parts")]:
        with (
            vecmarl.Pool(Scripted, 1, 0, env_kwargs=given) as pool,
            pytest.raises(ValueError, match=cause),
        ):
            to_sb3(pool)
    with pytest.raises(ValueError, match="indices"):
        to_sb3(Walk(2)).set_attr("level", 1, indices=0)
    with pytest.raises(AttributeError, match="set_options"):
        to_sb3(Walk(2)).set_attr("wind", 1.0)


def test_a_forbidden_action_is_told_once():
    vector = to_sb3(vecmarl.make("rideshare"))
    vector.reset()
    with pytest.warns(UserWarning, match="MaskablePPO") as caught:
        for _ in range(3):
            vector.step(np.full(4, 40))
    assert len(caught) == 1


def test_a_metric_is_never_taken_for_a_monitors_report():
    class Counting(Walk):
        def _observe(self, state, episode):
            return state["cell"][..., None], {"episode": episode.clock}

    model = PPO("MlpPolicy", to_sb3(Counting(2)), n_steps=8, batch_size=32, n_epochs=1).learn(32)
    assert not model.ep_info_buffer and model.env.step(np.zeros(4, int))[3][0]["metric/episode"]


def test_a_model_is_scored_by_battles_under_its_masks_and_statistics():
    referee = Referee(vecmarl.make("battle", 2, map_name="3m"))
    vector = VecNormalize(VecMonitor(to_sb3(referee)))
    model = MaskablePPO("MlpPolicy", vector, n_steps=16, batch_size=96, n_epochs=1).learn(96)

    def policy(obs, info):
        seen, masks = vector.normalize_obs(obs.flatten(0, 1).numpy()), info["action_mask"]
        return model.predict(seen, deterministic=True, action_masks=masks)[0].reshape(2, 3)

    count, result = vector.obs_rms.count, evaluate_model(model, vector, range(5))
    assert result.returns.shape == (5, 3) and not referee.forbidden
    assert torch.equal(result.returns, vecmarl.evaluate(referee, policy, range(5)).returns)
    assert vector.obs_rms.count == count
    with pytest.raises(TypeError, match="VecFrameStack"):
        evaluate_model(model, VecFrameStack(vector, 2), [0])
