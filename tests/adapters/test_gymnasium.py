import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers

import vecmarl
from tests.adapters.sources import SOURCES, TIME_LIMITED
from tests.helpers import assert_same
from tests.walk import Walk
from vecmarl.adapters.gymnasium import to_vector
from vecmarl.envs.rideshare import policies
from vecmarl.wrappers import EpisodeStatistics, Flatten


def step(env, mode, action):
    result = env.step(action)
    ended = result[2] | result[3]
    if mode is AutoresetMode.DISABLED and ended.any():
        env.reset(options={"reset_mask": ended})
    return result


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", SOURCES)
def test_gymnasiums_wrappers_count_what_ours_count(name, mode):
    inner = to_vector(EpisodeStatistics(SOURCES[name](3)), mode)
    env = wrappers.ClipReward(wrappers.RecordEpisodeStatistics(inner), -1e9, 1e9)
    if mode is not AutoresetMode.SAME_STEP:  # Gymnasium's observation wrappers refuse that mode
        env = wrappers.FlattenObservation(env)
    env.action_space.seed(0)
    assert env.reset(seed=1)[0] in env.observation_space
    episodes = 0
    for _ in range(30):
        obs, _, terminated, truncated, info = step(env, mode, env.action_space.sample())
        assert obs in env.observation_space
        ours = info.get("final_info", info)
        for row in (terminated | truncated).nonzero()[0]:
            episodes += 1
            assert info["episode"]["l"][row] == ours["episode_length"][row]
            assert info["episode"]["r"][row] == pytest.approx(
                ours["episode_return"][row].mean(), abs=1e-3
            )
    assert episodes >= 6
    env.close()


def test_normalizing_and_list_wrappers_run():
    env = wrappers.NormalizeObservation(to_vector(Flatten(SOURCES["rideshare"](2))))
    env = wrappers.DictInfoToList(wrappers.NormalizeReward(env))
    env.reset(seed=0)
    obs, *_, infos = env.step(env.action_space.sample())
    assert obs.shape == (2, 4, 337) and infos[1]["action_mask"].shape == (4, 41)


class Tally(gymnasium.Env):
    """Shows the sum of its actions, so a swallowed one is seen. It ends when that reaches 5."""

    observation_space = gymnasium.spaces.Box(0, 9, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.total = self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.total, self.steps = self.total + int(action), self.steps + 1
        ended = self.total >= 5
        return np.float32([self.total]), float(action), ended, self.steps == 4 and not ended, {}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_mode_does_what_gymnasiums_own_vector_env_does(mode):
    ours = to_vector(vecmarl.Pool(Tally, 3, n_workers=1), mode.value)
    theirs = SyncVectorEnv([Tally] * 3, autoreset_mode=mode)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    np.testing.assert_equal(ours.reset()[0], theirs.reset()[0])
    for action in np.random.default_rng(0).integers(0, 3, (40, 3)):
        (*got, info), (*expected, their_info) = (step(env, mode, action) for env in (ours, theirs))
        np.testing.assert_equal(got, expected)
        np.testing.assert_equal(
            list(info.get("final_obs", [])), list(their_info.get("final_obs", []))
        )
    ours.close()


@pytest.mark.parametrize("name", TIME_LIMITED)
def test_a_time_limit_is_truncation(name):
    env = to_vector(TIME_LIMITED[name](2), "disabled")
    env.reset()
    for _ in range(4):
        _, _, terminated, truncated, _ = env.step(np.zeros(2, int))
    assert truncated.all() and not terminated.any()
    with pytest.raises(RuntimeError, match="reset_mask"):
        env.step(np.zeros(2, int))
    env.close()


def test_one_agent_learns_among_scripted_others():
    native = SOURCES["rideshare"](2)
    env = to_vector(SOURCES["rideshare"](2), agent="driver_2", others=policies.pooling)
    env.reset()
    obs, info = native.reset_all()
    for _ in range(10):
        action = policies.pooling(obs, info)
        action[:, 1] = 0
        obs, reward, _, info = native.step_all(None, action)
        seen, paid, *_, told = env.step(np.zeros(2, int))
        np.testing.assert_equal(
            (seen["tasks"], paid), (obs["tasks"][:, 1].numpy(), reward[:, 1].numpy())
        )
        np.testing.assert_equal(told["action_mask"], info["action_mask"][:, 1].numpy())


def test_a_masked_reset_with_a_seed_leaves_the_other_rows_and_the_options_alone():
    env, twin = (to_vector(Flatten(SOURCES["rideshare"](2))) for _ in "ab")
    env.reset(seed=3)
    twin.reset(seed=3)
    options = {"reset_mask": np.array([True, False])}
    env.reset(seed=8, options=options)
    assert "reset_mask" in options
    for _ in range(20):
        np.testing.assert_equal(*(e.step(np.zeros((2, 4), int))[0][1] for e in (env, twin)))


@pytest.mark.parametrize("options", [{"n_pasengers": 3}, {"n_passengers": 99}])
def test_a_refused_reset_does_not_reseed(options):
    source = SOURCES["rideshare"](2)
    env = to_vector(source)
    env.reset()
    before = source.snapshot()
    with pytest.raises(ValueError, match="n_passengers"):
        env.reset(seed=1, options=options)
    assert_same(source.snapshot(), before)


class ForgetsEvents(Walk):
    """As a pool does, it reports `agent_absorbing` for one call only."""

    def _step(self, state, action, episode):
        return state, state["cell"] * 0, episode.index == 0

    def reset_all(self, *arguments, **choices):
        obs, info = super().reset_all(*arguments, **choices)
        return obs, {**info, "agent_absorbing": ~info["agent_mask"]}

    def step_all(self, env_mask, action):
        *result, info = super().step_all(env_mask, action)
        return *result, {**info, "agent_absorbing": info["agent_mask"]}


def test_one_rows_autoreset_keeps_the_events_of_the_others():
    env = to_vector(ForgetsEvents(2), "SameStep")
    env.reset()
    assert env.step(np.zeros((2, 2), int))[4]["agent_absorbing"][:, 0].tolist() == [False, True]
