"""A failed write damages nothing and is never silent."""

import os
import resource
import signal
from contextlib import contextmanager

import pytest
from PIL import Image

import vecmarl
from tests.helpers import assert_same
from vecmarl.wrappers import EpisodeStatistics, Recorder


@contextmanager
def full_disk(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def recording(path):
    env = EpisodeStatistics(Recorder(vecmarl.make("rideshare", 2, seed=0), path))
    env.reset_all()
    step(env)
    return env


def step(env):
    return env.step_all(None, env.sample_actions())


@pytest.mark.parametrize("suffix", ["csv", "gif"])
def test_a_full_disk_loses_no_row_frame_or_result(tmp_path, suffix):
    path, clean = tmp_path / f"troubled.{suffix}", tmp_path / f"clean.{suffix}"
    with recording(path) as env, recording(clean) as twin:
        before = path.read_bytes()
        with full_disk(len(before) + 50), pytest.raises(OSError, match=path.name) as caught:
            step(env)
        assert path.read_bytes() == before
        assert_same(caught.value.result, step(twin))
        assert_same(step(env), step(twin))
    assert path.read_bytes() == clean.read_bytes()


@pytest.mark.parametrize("suffix", ["csv", "gif"])
def test_a_deleted_file_comes_back_whole_with_a_warning(tmp_path, suffix):
    with recording(path := tmp_path / f"run.{suffix}") as env:
        path.unlink()
        with pytest.warns(UserWarning, match="deleted"):
            step(env)
    if suffix == "gif":
        assert Image.open(path).n_frames == 1
    else:
        header, *rows = path.read_text().splitlines()
        assert header.startswith("env,episode,step") and len(rows) == 8


@pytest.mark.parametrize("n_steps", [0, 60])
def test_a_video_that_cannot_be_written_raises_by_its_close(tmp_path, n_steps):
    step(vecmarl.make("rideshare", 2, validate=False))  # so that the kernels are on disk
    with (
        pytest.raises(OSError, match="run.mp4"),
        full_disk(2000),
        recording(tmp_path / "run.mp4") as env,
    ):
        for _ in range(n_steps):
            step(env)


def test_a_log_may_go_to_a_device(tmp_path):
    with Recorder(vecmarl.make("rideshare"), tmp_path / "run.gif", log=os.devnull) as env:
        env.reset_all()
        assert step(env)[1].shape == (1, 4)
