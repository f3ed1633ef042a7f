"""Over random spaces and random `info`, a pool loses and alters nothing."""

import functools

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import vecmarl
from tests.pool.chance import Chance
from tests.pool.support import row_of
from vecmarl.adapters.gymnasium import to_vector
from vecmarl.core.trees import at, leaves, map_leaves

N_ENVS = 3
# A worker takes a second to start, so most cases run without one.
CASES = [(case, 0) for case in range(25)] + [(25, 2)]


def assert_obs_arrived(space, expected, batch, other):
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        for key in space.keys() if isinstance(space, spaces.Dict) else range(len(space)):
            numbers = batch.get(key, {}) if isinstance(batch, dict) else batch[key]
            assert_obs_arrived(space[key], expected[key], numbers, other.get(key, {}))
    elif isinstance(space, spaces.Text):
        assert (batch, other) == ({}, expected)
    else:
        assert other == {} and batch.dtype == space.dtype and np.array_equal(batch, expected)


def assert_info_arrived(expected, batch, other):
    """Each value is exactly in one of the two places, and the batch has zeros elsewhere."""
    batch = dict(batch)
    assert other.keys() <= expected.keys()
    for key, value in expected.items():
        if isinstance(value, dict) and value:
            numbers = batch.pop(str(key)) if isinstance(batch.get(str(key)), dict) else {}
            assert_info_arrived(value, numbers, other.get(key, {}))
        elif key in other:
            assert plain(other[key]) == plain(value)
        else:
            assert plain(batch.pop(str(key))) == plain(value)
    assert not any(array.any() for _, array in leaves(batch))


def plain(value):
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value


@pytest.mark.parametrize(("case", "n_workers"), CASES)
def test_a_pool_equals_a_plain_loop(case, n_workers):
    factory, random = functools.partial(Chance, case, fickle=True), np.random.default_rng(case)
    loop = [factory() for _ in range(N_ENVS)]
    with vecmarl.Pool(factory, N_ENVS, n_workers, seed=0, reseed=False) as pool:
        obs, info = pool.reset_all(seeds=range(N_ENVS))
        latest = [env.reset(seed=row) for row, env in enumerate(loop)]
        running = np.ones(N_ENVS, bool)
        for _ in range(25):
            own = {k: v for k, v in info.items() if k not in ("agent_mask", "truncated", "failed")}
            for row, other in enumerate(pool.unbatched):
                space = loop[row].observation_space
                assert_obs_arrived(space, latest[row][0], row_of(obs, row, 0), other["obs"])
                assert_info_arrived(latest[row][1], row_of(own, row), other["info"])
            mask = random.random(N_ENVS) < 0.7
            if (mask & ~running).any():
                obs, info = pool.reset_all(mask & ~running)
                for row in (mask & ~running).nonzero()[0]:
                    latest[row], running[row] = loop[row].reset(), True
                continue
            action = pool.sample_actions()
            obs, reward, absorbing, info = pool.step_all(mask, action)
            for row, arrived in zip(mask.nonzero()[0], pool.call("action", env_mask=mask)):
                np.testing.assert_equal(arrived, row_of(action, row, 0))
                seen, pay, terminated, truncated, told = loop[row].step(arrived)
                latest[row], running[row] = (seen, told), not (terminated or truncated)
                assert (reward[row, 0], absorbing[row]) == (np.float32(pay), terminated)
                assert info["truncated"][row] == (truncated and not terminated)


def assert_identical(ours, theirs):
    if isinstance(theirs, dict):
        added = {"agent_mask", "_agent_mask", "failed", "_failed"} - theirs.keys()
        assert ours.keys() - added == theirs.keys()
        for key in theirs:
            assert_identical(ours[key], theirs[key])
    elif isinstance(theirs, tuple) or getattr(theirs, "dtype", None) == np.dtype(object):
        assert type(ours) is type(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_identical(*pair)
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    else:
        assert ours == theirs


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("case", "n_workers"), CASES)
def test_to_vector_equals_gymnasiums_own(case, n_workers, mode):
    factory = functools.partial(Chance, case)
    ours = to_vector(vecmarl.Pool(factory, N_ENVS, min(n_workers, 1), reseed=False), mode)
    theirs = SyncVectorEnv([factory] * N_ENVS, autoreset_mode=mode)

    def both(method, *arguments, options=None, **keywords):
        if options is not None:  # Gymnasium takes the mask out of the dict that it is given
            keywords["options"] = options
        results = [
            getattr(env, method)(*arguments, **map_leaves(lambda value: value, keywords))
            for env in (ours, theirs)
        ]
        assert_identical(*results)
        return results[0]

    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    theirs.action_space.seed(case)
    both("reset", seed=case, options={"goal": [3, 4, 5]})
    for step in range(20):
        both("get_attr", "options")
        _, _, terminated, truncated, _ = both("step", theirs.action_space.sample())
        both("get_attr", "action")
        if mode is AutoresetMode.DISABLED and (terminated | truncated).any():
            both("reset", options={"reset_mask": terminated | truncated})
        if step == 10:
            both("reset", seed=[1, None, 9])
    ours.close()


def test_the_cases_have_every_kind_of_space():
    def kinds(space):
        parts = getattr(space, "spaces", ())
        return {type(space)}.union(*(kinds(at(parts, path)) for path, _ in leaves(parts)))

    seen = set().union(*(kinds(Chance(case).observation_space) for case, _ in CASES))
    assert len(seen) == 7
