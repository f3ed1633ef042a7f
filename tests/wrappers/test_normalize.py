"""`Normalize`, held to a float64 loop, and its statistics in files and snapshots."""

import io

import numpy as np
import pytest
import torch
from gymnasium import spaces

import vecmarl
from tests.helpers import assert_close, assert_same, play, rows, turn
from tests.pool.scripted import Scripted
from tests.rollouts.toys import Comings, tic_tac_toe
from tests.walk import Walk
from tests.wrappers.test_learning_wrappers import frozen, uavs
from vecmarl.rollouts import Collector
from vecmarl.wrappers import EpisodeStatistics, Normalize, Wrapper

# A type, and the offsets and scales that it can hold.
RANGES = [
    (np.float16, [0, 1e3], [1, 1e4]),
    (np.float32, [0, 1e6], [1e-6, 1, 1e30]),
    (np.float64, [0, 1.7e9, -1e12], [1, 1e100]),
    (np.uint8, [0, 200], [3, 50]),
    (np.int16, [-30_000], [2, 30_000]),
    (np.int32, [2**30], [3, 2**29]),
    (np.int64, [0, 2**40], [3, 2**60]),
]
CASES = [(kind, a, b) for kind, offsets, scales in RANGES for a in offsets for b in scales]


def by_definition(seen, values, centres=True):
    samples = np.concatenate(seen).astype(np.float64)
    deviation = np.where(np.ptp(samples, axis=0) > 0, np.sqrt(samples.var(0) + 1e-8), 1)
    return ((values.astype(np.float64) - centres * samples.mean(0)) / deviation).clip(-10, 10)


@pytest.mark.parametrize(("dtype", "offset", "scale"), CASES)
def test_it_equals_a_float64_loop(dtype, offset, scale):
    random = np.random.default_rng(0)

    class Drawn(Scripted):
        def _obs(self):
            self.script["reward"] = self.last_reward = min(scale, 1e30) * random.normal()
            return (offset + scale * random.random(3) * [1, 1, 0]).astype(dtype)

    def make():
        return Drawn(spaces.Box(0, 2, (3,), dtype))

    with Normalize(vecmarl.Pool(make, 4, 0), rewards=True) as env:
        shown, seen, paid, returns = env.reset_all()[0], [], [], np.zeros(4)
        mask = np.ones(4, bool)
        for step in range(12):
            seen.append(env.env.reset_all([False] * 4)[0].numpy()[mask, 0])
            expected = by_definition(seen, seen[-1])
            np.testing.assert_allclose(shown[mask, 0], expected, atol=3e-3, rtol=1e-5)
            mask = np.arange(4) != step % 5
            shown, scaled, *_ = env.step_all(mask, env.sample_actions())
            reward = np.float32(env.env.call("last_reward", env_mask=mask))
            returns[mask] = 0.99 * returns[mask] + reward
            paid.append(returns[mask])
            expected = by_definition(paid, reward, centres=False)
            np.testing.assert_allclose(scaled[mask, 0], expected, atol=1e-5, rtol=1e-4)


def test_equal_rewards_are_not_divided():
    with Normalize(vecmarl.Pool(lambda: Scripted(reward=0.1), 8, 0), rewards=True) as env:
        assert_same(play(env, 1)[1][1], torch.full((8, 1), 0.1))


def test_masks_and_flags_pass_unchanged():
    space = spaces.Dict(
        action_mask=spaces.Box(0, 1, (2,), np.int8),
        wall_mask=spaces.Box(0, 1, (2,)),
        lit=spaces.Box(0, 1, (2,), np.uint8),
        share=spaces.Box(0, 1, (2,)),
    )
    obs = {name: np.array([1, 0], part.dtype) for name, part in space.items()}
    with Normalize(vecmarl.Pool(lambda: Scripted(space, spaces.Discrete(2), obs=obs), 2, 0)) as env:
        shown = {name: part[0, 0].tolist() for name, part in env.reset_all()[0].items()}
        assert shown == {"action_mask": [1, 0], "wall_mask": [1, 0], "lit": [1, 0], "share": [0, 0]}
        assert env.info.observation_space["action_mask"] == space["action_mask"]
        with pytest.warns(UserWarning, match="scaled masks or flags"):
            env.load_state_dict({**env.state_dict(), "obs['lit'].count": torch.tensor(8.0)})
    with Normalize(tic_tac_toe(2)) as env, tic_tac_toe(2) as twin:
        assert_same(play(env, 3)[-1][0], play(twin, 3)[-1][0])


def test_frozen_without_statistics_it_refuses_and_moves_nothing():
    env = Normalize(Walk(2, 0), frozen=True)
    for call in (env.reset_all, lambda: vecmarl.evaluate(env, None, [0])):
        with pytest.raises(ValueError, match="no statistics, and is frozen"):
            call()
    assert_same(env.env.snapshot(), Walk(2, 0).snapshot())
    env.frozen = False
    with pytest.warns(UserWarning, match="no statistics yet"):
        vecmarl.evaluate(env, None, [0])


@pytest.mark.parametrize("where", ["fresh", "frozen", "reset"])
def test_a_snapshot_brings_its_statistics(where):
    env = Normalize(uavs(3), rewards=True)
    play(env, 5)
    env.frozen, saved = where == "frozen", env.snapshot()
    expected = tuple(turn(env, None) for _ in range(5))
    other = Normalize(uavs(3, 9), rewards=True, frozen=env.frozen)
    if where == "reset":
        other.reset_all()
    other.reset_all(state=saved)
    Normalize(uavs(3)).reset_all(state=saved)
    assert_same(tuple(turn(other, None) for _ in range(5)), expected)


def test_restoring_an_early_state_takes_back_no_samples():
    env = Normalize(uavs(3))
    env.reset_all()
    early = env.snapshot()
    play(env, 4)
    learnt = env.state_dict()
    env.reset_all([True, False, False], early)
    env.reset_all(state=early)
    assert_same(env.state_dict(), learnt)


def test_a_subclass_keeps_its_hooks():
    class Negated(Normalize):
        def observation(self, obs):
            return -super().observation(obs)

    assert_same(Negated(Walk(3, 0)).reset_all()[0], -Normalize(Walk(3, 0)).reset_all()[0])


def test_scores_and_episodes_have_the_tasks_own_returns():
    def policy(obs, info):
        return (obs[..., 0] > 0).long() * 2

    class Doubled(Wrapper):
        def reward(self, obs, reward, info):
            return 2 * reward

    env = EpisodeStatistics(Doubled(scaled := Normalize(Walk(4, 0), rewards=True)))
    found = Collector(env, 40).collect().episodes
    expected = Collector(Doubled(Walk(4, 0)), 40).collect().episodes.returns
    assert_same((found.returns, found.metrics["episode_return"]), (expected, expected))
    learnt = scaled.state_dict()
    first, second = (vecmarl.evaluate(env, policy, range(9)).returns for _ in "ab")
    assert_same((first, scaled.state_dict()), (second, learnt))
    assert_same(*[vecmarl.evaluate(each, None, range(9)).returns for each in (scaled, Walk(1))])


def test_statistics_are_those_of_the_rows_that_moved_and_the_agents_that_are_there():
    env, twin = Normalize(Comings(6, 0), rewards=True, clip=1.5), Comings(6, 0)
    env.reset_all()
    obs, info = twin.reset_all()
    seen, paid, returns = [obs[info["agent_mask"]]], [], torch.zeros(6, 3)
    for step in range(8):
        running = twin.snapshot()["running"]
        mask, action = torch.arange(6) != step, twin.sample_actions()
        shown, scaled, *_ = env.step_all(mask, action)
        obs, reward, _, info = twin.step_all(mask, action)
        moved = mask & running
        returns[moved] = 0.99 * returns[moved] + reward[moved]
        seen.append(obs[moved][info["agent_mask"][moved]])
        paid.append(returns[moved].flatten())
        samples = torch.cat(seen)
        expected = (obs - samples.mean(0)) / samples.std(0, correction=0)
        assert_close(shown[moved], expected[moved].clamp(-1.5, 1.5))
        assert_close(scaled, (reward / torch.cat(paid).std(correction=0)).clamp(-1.5, 1.5))


def test_statistics_can_be_saved_and_frozen():
    trained, file = Normalize(uavs(4), rewards=True), io.BytesIO()
    play(trained, 5)
    torch.save(trained.state_dict(), file)
    file.seek(0)
    fresh, saved = (
        Normalize(uavs(2), rewards=True, frozen=True),
        torch.load(file, weights_only=True),
    )
    fresh.load_state_dict(saved)
    trained.frozen = True
    first, second = (env.reset_all(seeds=[3] * env.number) for env in (trained, fresh))
    assert_same(rows(first, [0]), rows(second, [0]))
    assert_same(trained.state_dict(), saved)
    assert fresh.info.state_space.high.max() == 10 and first[1]["global_state"].abs().max() > 1
    for damaged, cause in [
        ({**saved, "return.variance": torch.tensor(-1.0)}, "no statistic has"),
        ({**saved, "return.mean": torch.zeros(2)}, "shape"),
        (Normalize(Walk(1)).state_dict(), "keys"),
    ]:
        blank = frozen(uavs(1))
        with pytest.raises(ValueError, match=cause):
            blank.load_state_dict(damaged)
        assert_same(blank.state_dict(), frozen(uavs(1)).state_dict())


def test_a_nan_or_a_large_offset_does_not_spoil_the_statistics():
    def far(step):
        return np.array([1e6 + step % 2, np.inf if step < 3 else np.nan], np.float32)

    endless = spaces.Box(-np.inf, np.inf, (2,))
    with Normalize(vecmarl.Pool(lambda: Scripted(endless, obs=far), 2, 0)) as env:
        play(env, 4)
        found = env.state_dict()
    assert found["obs.count"] == 10 and found["obs.variance"].tolist() == pytest.approx([0.24, 0])
