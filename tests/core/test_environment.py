import io

import numpy as np
import pytest
import torch
from gymnasium import spaces

import vecmarl
from tests.helpers import assert_same, play, rows
from tests.walk import Walk
from vecmarl.core.actions import Actions


class Teams(vecmarl.VectorizedEnvironment):
    """Two groups with nested spaces of their own. Observations echo the actions."""

    def __init__(self, n_envs, seed=None, **common):
        hybrid = {"push": spaces.Box(-1, 1, (2,)), "gear": spaces.MultiDiscrete([2, 3])}
        space = spaces.Dict(cars=spaces.Dict(hybrid), lights=spaces.Discrete(3, start=-1))
        groups = {"cars": ["car_0", "car_1"], "lights": ["=light"]}
        agents = ["car_0", "=light", "car_1"]
        info = vecmarl.MDPInfo(space, space, horizon=3, agents=agents, groups=groups)
        super().__init__(info, n_envs, seed=seed, **common)

    def _reset(self, episode):
        push, gear = episode.random.uniform((2, 2)), episode.random.integers((2, 2))
        return {"push": push, "gear": gear, "lights": episode.random.integers(1)}

    def _step(self, state, action, episode):
        state["push"] *= 0  # in place, which must not reach masked-out rows
        ends = (action["lights"][:, 0] == 1) & (episode.clock == 2)
        return {**action["cars"], "lights": action["lights"]}, episode.random.normal(3), ends

    def _observe(self, state, episode):
        obs = {"cars": {"push": state["push"], "gear": state["gear"]}, "lights": state["lights"]}
        legal = torch.tensor([True, True, False, True, True]).expand(self.number, 2, 5)
        return obs, {"action_mask": {"cars": {"gear": legal}}}


@pytest.fixture
def env():
    env = Walk(3, seed=0)
    env.reset_all()
    return env


def test_a_users_environment_keeps_every_rule():
    vecmarl.check_env(Walk)


def test_groups_with_nested_spaces_keep_every_rule():
    vecmarl.check_env(Teams)


def test_actions_are_clipped_and_forbidden_branches_replaced_and_flagged():
    env = Teams(1, 0)
    env.reset()
    cars = {"push": [[9, -np.inf], [0.5, 0]], "gear": [[1, 2], [1, 0]]}
    obs, _, _, info = env.step({"cars": cars, "lights": [-1]})
    assert obs["cars"]["push"].tolist() == [[1, -1], [0.5, 0]]
    assert obs["cars"]["gear"].tolist() == [[1, 2], [1, 1]]
    assert info["invalid_action"].tolist() == [False, False, True]


def test_a_terminal_state_on_the_last_step_is_absorbing_and_not_truncated():
    env = Teams(2, 0)
    env.reset_all()
    for _ in range(3):
        *_, absorbing, info = env.step_all(None, {**env.sample_actions(), "lights": [[1], [0]]})
    assert (absorbing.tolist(), info["truncated"].tolist()) == ([True, False], [False, True])


def test_errors_name_the_environment_and_the_agent():
    env = Teams(3, 0)
    env.reset_all()
    action = env.sample_actions()
    action["cars"]["push"][2, 1, 0] = torch.nan
    with pytest.raises(ValueError, match=r"\['push'\] of environment 2, agent 1 \(car_1\).*NaN"):
        env.step_all(None, action)
    with pytest.raises(ValueError, match="must have the keys"):
        env.step_all(None, {"cars": action["cars"]})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda e: e.step_all([0, 1, 1], [[0, 0]] * 3), TypeError, "booleans"),
        (lambda e: e.reset_all(np.array([0, 2])), TypeError, "booleans"),
        (lambda e: e.reset_all([True]), ValueError, r"shape \(3,\)"),
        (lambda e: e.step_all(None, [0, 0, 0]), ValueError, r"shape \(3, 2\)"),
        (lambda e: e.step_all(None, torch.zeros(3, 2)), TypeError, "integers"),
        (lambda e: e.step_all(None, None), TypeError, "tensor"),
        (lambda e: e.step_all(None, [[0, 0], [0], [0, 0]]), TypeError, "regular"),
        (lambda e: e.step_all(None, [[0, 0], [0, 3], [0, 0]]), ValueError, "environment 1.*bo"),
        (lambda e: e.reset_all(seeds=[0.5, 1, 2]), TypeError, "seeds"),
        (lambda e: e.reset_all(seeds=7), ValueError, "one for each"),
        (lambda e: e.reset_all(seeds=[1, 2, 3], options={"wnd": 0}), ValueError, "mean 'wind'"),
        (lambda e: e.reset_all(options={"wind": [0, 2, 0]}), ValueError, "environment 1"),
        (lambda e: e.reset_all(options={"wind": np.nan}), ValueError, "wind"),
        (lambda e: e.reset_all(state=rows(e.snapshot(), [0])), ValueError, "a row for each"),
        (lambda e: e.reset_all(state={}), ValueError, "no 'version'"),
        (lambda e: e.reset_all(state=Teams(3).snapshot()), ValueError, "another configuration"),
        (lambda e: e.reset_all(state={**e.snapshot(), "version": [9] * 3}), ValueError, "n 9"),
        (lambda e: e.set_default_env(3), ValueError, "0..2"),
        (lambda e: e.set_default_env(-1), ValueError, "0..2"),
        (lambda e: e.seed("x"), TypeError, "seed"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(env, call, error, message):
    before = env.snapshot()
    with pytest.raises(error, match=message):
        call(env)
    assert_same(env.snapshot(), before)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
def test_numpy_actions_of_any_integer_type_and_stride_work(env, dtype):
    twin = Walk(3, seed=0)
    twin.reset_all()
    action = np.array([[0, 1], [2, 0], [1, 2]], dtype)[::-1]
    assert_same(env.step_all(None, action), twin.step_all(None, action.tolist()))


@pytest.mark.parametrize("validate", [True, False])
def test_a_row_that_was_never_reset_raises_or_stays_frozen(validate):
    env = Walk(2, 0, validate=validate)
    obs, _ = env.reset_all([False, True])
    env.step_all([False, True], env.sample_actions())
    if validate:
        with pytest.raises(RuntimeError, match="environment 0 was never reset"):
            env.step_all(None, env.sample_actions())
    else:
        assert_same(env.step_all(None, [[2, 2], [99, -5]])[0][0], obs[0])


def test_seeds_give_the_same_episodes_in_any_row_of_any_batch():
    small, large = Walk(2, seed=1), Walk(5, seed=2)
    play(large, 9)
    small.reset_all(seeds=[11, 2**64 - 1])
    large.reset_all(seeds=[0, -1, 0, 11, 0])
    assert_same(play(small, 50), rows(play(large, 50), [3, 1]))


def test_options_hold_for_later_episodes_and_travel_in_snapshots(env):
    env.reset_all([True, True, False], options={"wind": [0.0, 1.0, 55.0]})
    stored = io.BytesIO()
    torch.save(env.snapshot(), stored)
    fresh = Walk(3)
    fresh.reset_all(state=torch.load(io.BytesIO(stored.getvalue()), weights_only=True))
    fresh.reset_all()
    assert fresh.step_all(None, [[0, 0]] * 3)[1][:2].tolist() == [[0, 0], [1, 1]]
    assert fresh.snapshot()["option.wind"].tolist() == pytest.approx([0, 1, 0.3])


def test_the_default_environment_moves_alone(env):
    twin = Walk(3, seed=0)
    twin.reset_all()
    env.set_default_env(1)
    mask = [False, True, False]
    assert_same(env.reset(), rows(twin.reset_all(mask), 1))
    saved = rows(env.snapshot(), 1)
    first = env.step([2, 0])
    assert_same(first, rows(twin.step_all(mask, [[2, 0]] * 3), 1))
    assert_same(env.snapshot(), twin.snapshot())
    assert (env.render(record=True) == twin.render_all(record=True)[1]).all()
    env.reset(saved)
    assert_same(env.step([2, 0]), first)


def test_a_subclass_in_mushrooms_style_gets_the_default_methods():
    class Counter(vecmarl.VectorizedEnvironment):
        def __init__(self):
            super().__init__(vecmarl.MDPInfo(spaces.Discrete(99), spaces.Discrete(9)), 3)
            self.count = torch.zeros(3, 1)

        def reset_all(self, env_mask, state=None):
            self.count[env_mask] = 0
            return self.count, [{"row": row} for row in range(3)]

        def step_all(self, env_mask, action):
            self.count[env_mask] += action[env_mask]
            return self.count, self.count, torch.zeros(3, dtype=torch.bool), {}

    env = Counter()
    env.set_default_env(2)
    assert env.reset()[1] == {"row": 2}
    assert env.step([5])[0].tolist() == [5]
    assert env.count.tolist() == [[0], [0], [5]]


def test_a_view_of_the_flags_serves_as_a_mask():
    env = vecmarl.make("rideshare", 2, 0, copy=False, max_steps=1)
    env.reset_all()
    obs, _ = env.reset_all(env.step_all(None, env.sample_actions())[3]["truncated"])
    assert not obs["time"].any()


def test_large_results_stay_the_callers_through_any_view():
    env = vecmarl.make("rideshare", 64, 0)
    env.reset_all()
    held = []
    for _ in range(20):
        view = env.step_all(None, env.sample_actions())[0]["tasks"][:, 1:].numpy()[::2]
        held.append((view, view.copy()))
        env.step_all(None, env.sample_actions())
    assert all((view == kept).all() for view, kept in held)


def test_inference_mode_may_come_and_go():
    with torch.inference_mode():
        env = Walk(2, 0)
        play(env, 3)
    twin = Walk(2, 0)
    play(twin, 3)
    assert_same(play(env, 3), play(twin, 3))


def test_stop_keeps_the_environment_and_close_ends_it(env, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    with pytest.warns(UserWarning, match="record=True"):
        assert env.render_all() is None
    env.stop()
    assert env.render_all([False] * 3, record=True).shape == (0, 2, 6, 3)
    env.close()
    env.close()
    with pytest.raises(RuntimeError, match="closed"):
        env.reset_all()


def test_mistakes_in_hooks_are_named():
    class Drifts(Walk):
        def _step(self, state, action, episode):
            return {"cell": state["cell"] + 0.5}, *super()._step(state, action, episode)[1:]

    class ShortMask(Walk):
        def _observe(self, state, episode):
            obs, info = super()._observe(state, episode)
            return obs, {"action_mask": info["action_mask"][..., :2]}

    with pytest.raises(TypeError, match="cannot take torch.float32"):
        play(Drifts(2), 1)
    with pytest.raises(ValueError, match=r"action_mask must have shape \(2, 2, 3\)"):
        ShortMask(2).reset_all()


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(np.finfo("f4").min, np.finfo("f4").max, (2,)),
        spaces.Box(np.float32([0, -np.inf]), np.float32([1, np.inf])),
        spaces.Box(0, 2**40, (2,), np.int64),
        spaces.Box(-(2**63), 2**63 - 1, (2,), np.int64),
    ],
)
def test_samples_of_wide_spaces_are_varied_and_inside(space):
    sample = Actions(vecmarl.MDPInfo(space, space), 50).sample(vecmarl.RandomStreams(0, 50), None)
    assert all(row[0] in space for row in sample.numpy()) and len(sample.unique()) == 100


def test_observations_too_large_for_memory_are_refused():
    info = vecmarl.MDPInfo(spaces.Box(0, 1, (1000, 1000)), spaces.Discrete(2))
    with pytest.raises(ValueError, match="GiB of memory"):
        vecmarl.VectorizedEnvironment(info, 10**7)
