import csv
import functools
import json
from copy import deepcopy

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
import torch
from PIL import Image

import vecmarl
from tests.core.test_environment import Teams
from tests.helpers import assert_same, play
from tests.walk import Walk
from vecmarl.envs.rideshare import policies
from vecmarl.wrappers import EpisodeStatistics, Flatten, Recorder, Wrapper

rideshare = functools.partial(vecmarl.make, "rideshare", max_steps=20)


@pytest.mark.parametrize(
    "inner", [Walk, Teams, rideshare, functools.partial(rideshare, copy=False)]
)
@pytest.mark.filterwarnings("ignore:.*starts anew")  # the check's environments share one file
def test_stacked_wrappers_keep_every_rule(inner, tmp_path):
    vecmarl.check_env(
        lambda **given: Flatten(EpisodeStatistics(Recorder(inner(**given), tmp_path / "log.csv"))),
        engines=False,
    )


def test_flatten_scales_boxes_and_marks_padding():
    options = {"grid_height": 5, "grid_width": 3, "n_drivers": 1, "max_tasks": 2, "pool_limit": 2}
    env = Flatten(rideshare(schedule=[[0, -1, 1, 2, 4, 0, 8]], **options))
    own, task = [-1, -1, -1, -1], [0.25, 1, 1, 0, -1, -1, 1, 0]
    assert env.reset()[0].tolist() == [own + task + [-1] * 8 + [-1]]


def test_flatten_gives_groups_their_own_vectors_with_one_hot_choices():
    env = Flatten(Teams(1, 0))
    env.reset()
    cars = {"push": [[0.25, -1], [0, 0]], "gear": [[1, 2], [0, 1]]}
    obs = env.step({"cars": cars, "lights": [-1]})[0]
    assert obs["cars"].tolist() == [[0, 1, 0, 0, 1, 0.25, -1], [1, 0, 0, 1, 0, 0, 0]]
    assert obs["lights"].tolist() == [[1, 0, 0]]


def by_tensor_code(env):
    """Makes no call, after which `Flatten` would start afresh."""
    twin = deepcopy(env.env)
    return env.observation(twin.reset_all([False] * twin.number)[0])


def test_flattens_kernels_equal_its_tensor_code_even_if_it_is_bypassed():
    env = Flatten(rideshare(150, 0, max_steps=60))
    env.reset_all()
    for step in range(60):
        raw, info = env.env.reset_all(torch.arange(150) == step) if step % 7 == 0 else (None, None)
        mask = torch.arange(150) % 5 != step % 5
        action = env.sample_actions() if raw is None else policies.pooling(raw, info)
        flat = env.step_all(mask, action)[0]
        assert_same(flat, by_tensor_code(env))


@pytest.mark.parametrize("n_passengers", [30, 150])
def test_flatten_follows_every_row_that_changes(n_passengers):
    env = Flatten(rideshare(300, 0, max_steps=60, n_passengers=n_passengers, copy=False))
    env.reset_all()
    for step in range(80):
        flat, _, _, info = env.step_all(torch.arange(300) % 5 != step % 5, env.sample_actions())
        if info["truncated"].any():
            flat = env.reset_all(info["truncated"] & (torch.arange(300) % 2 == 0))[0]
        assert_same(flat, by_tensor_code(env))


def test_flatten_follows_a_wrapper_that_alters_observations():
    class Blinking(Wrapper):
        blind = False

        def observation(self, obs):
            self.blind = not self.blind
            self.obs = {**obs, "tasks": obs["tasks"].clamp(max=1 if self.blind else 99)}
            return self.obs

    env = Flatten(Blinking(rideshare(8, 0)))
    env.reset_all()
    for _ in range(10):
        flat = env.step_all(torch.arange(8) < 4, env.sample_actions())[0]
        assert_same(flat, env.observation(env.env.obs))


def test_wrappers_need_no_host_sync():
    env = Flatten(EpisodeStatistics(rideshare(3, device="meta", validate=False)))
    env.reset_all()
    assert env.step_all(None, env.sample_actions())[0].shape == (3, 4, 337)


def test_statistics_count_only_the_steps_that_a_row_took():
    env = EpisodeStatistics(rideshare(2, schedule=[], max_steps=3, noop_cost=-2))
    env.reset_all()
    for step in range(5):
        info = env.step_all([True, step == 0], [[0] * 4] * 2)[3]
    assert info["episode_length"].tolist() == [3, 1]
    assert info["episode_return"].tolist() == [[-6] * 4, [-2] * 4]
    assert env.reset_all([True, False])[1]["episode_length"].tolist() == [0, 1]


def test_a_plain_snapshot_starts_a_wrappers_state_anew_and_half_of_one_is_refused():
    source, env = rideshare(2, max_steps=2), EpisodeStatistics(rideshare(2, max_steps=2))
    source.reset_all()
    for mask in ([True, True], [True, False]):
        source.step_all(mask, source.sample_actions())
    env.reset_all(state=source.snapshot())
    assert env.step_all(None, env.sample_actions())[3]["episode_length"].tolist() == [0, 1]
    half = {k: v for k, v in env.snapshot().items() if k != "EpisodeStatistics.return"}
    with pytest.raises(ValueError, match="EpisodeStatistics.return"):
        env.reset_all(state=half)


def test_rows_that_were_never_reset_are_not_counted():
    env = EpisodeStatistics(Walk(2, validate=False))
    env.reset_all([True, False])
    assert env.step_all(None, env.sample_actions())[3]["episode_length"].tolist() == [1, 0]


def test_a_fare_that_equals_the_padding_is_still_a_fare():
    env = Flatten(rideshare(schedule=[[0, -1, 0, 0, 0, 0, fare] for fare in (-200, -100, 200)]))
    assert env.reset()[0][0, 16:-1].view(3, 8)[:, 6].tolist() == [0, 0.25, 1]


def test_flatten_converts_final_observations_too():
    class WithFinal(Walk):
        def _observe(self, state, episode):
            obs, info = super()._observe(state, episode)
            return obs, {**info, "final_obs": obs}

    obs, info = Flatten(WithFinal(3, 0)).reset_all()
    assert_same(info["final_obs"], obs)


class FailsAtOnce(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1", render_mode="rgb_array"))

    def step(self, action):
        if action == 1:
            raise RuntimeError("the real cause")
        return super().step(action)


def test_a_pools_failure_passes_through_with_the_wrapped_result(tmp_path):
    pool = vecmarl.Pool(FailsAtOnce, 2, n_workers=1)
    with EpisodeStatistics(Recorder(pool, tmp_path / "run.gif", env_ids=[0, 1])) as env:
        env.reset_all()
        with pytest.raises(vecmarl.EnvError, match="the real cause") as caught:
            env.step_all(None, [[1], [0]])
    assert caught.value.result[3]["episode_return"].tolist() == [[0], [1]]
    with Image.open(tmp_path / "run.gif") as gif:
        assert gif.n_frames == 2


def test_the_gif_shows_every_step_of_the_default_environment(tmp_path):
    env = Recorder(rideshare(2, 0), tmp_path / "new" / "run.GIF", fps=5)
    env.set_default_env(1)
    play(env, 3)
    env.step_all([True, False], env.sample_actions())
    with Image.open(tmp_path / "new" / "run.GIF") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (4, 200)
        gif.seek(3)
        assert np.abs(np.array(gif.convert("RGB"), int) - env.render(record=True)).mean() < 2


def test_a_video_holds_every_frame(tmp_path):
    with Recorder(rideshare(3, 0), tmp_path / "-run $1.mp4", env_ids=[0, 2]) as env:
        play(env, 4)
    frames = imageio_ffmpeg.read_frames(str(tmp_path / "-run $1.mp4"))
    assert next(frames)["size"] == (1024, 576)
    assert sum(1 for _ in frames) == 5


def test_the_log_has_a_row_for_each_agent_that_moved(tmp_path):
    env = Recorder(Teams(2, 0), tmp_path / "log.csv")
    env.reset_all()
    action = env.sample_actions()
    action["lights"][:] = 0
    rewards = [env.step_all([False, True], action)[1] for _ in range(4)]
    with open(tmp_path / "log.csv", newline="") as file:
        header, *log = csv.reader(file)
    assert ",".join(header) == "env,episode,step,agent,action,reward,absorbing,truncated"
    agents = ["car_0", "'=light", "car_1"]
    assert [row[:4] for row in log] == [["1", "0", s, agent] for s in "123" for agent in agents]
    assert [row[6:] for row in log[::3]] == [["0", "0"], ["0", "0"], ["0", "1"]]
    assert json.loads(log[2][4]) == {k: v[1, 1].tolist() for k, v in action["cars"].items()}
    assert_same(
        torch.tensor([float(row[5]) for row in log]), torch.cat([r[1] for r in rewards[:3]])
    )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.png", {}, "file type"),
        ("a.gif", {"env_ids": [2]}, "0..1"),
        ("a.csv", {"log": "b"}, "log"),
    ],
)
def test_a_refused_recorder_leaves_the_file_alone(name, options, message, tmp_path):
    (tmp_path / name).write_text("precious")
    with pytest.raises(ValueError, match=message):
        Recorder(Walk(2), tmp_path / name, **options)
    assert (tmp_path / name).read_text() == "precious"
