"""The same seeds and calls give what the release gave, and the files that it wrote still serve.

New entries of `info` and of a snapshot are allowed, and so are new columns of a log.
"""

import csv
import functools

import numpy as np
import pytest
import torch

import vecmarl
from tests.helpers import assert_close
from tests.release import record, wrapped
from tests.release.cases import CASES, STORED

ENGINES = ["fused", "torch"]
POOLING = "rideshare-zoo-drawn", "snapshot/configuration"  # it had use_pooling_rewards=True
recorded = functools.cache(record.load)


def on_engines(names):
    """A user's own environment or scenario has no engine to choose."""
    ours = [n for n in names if isinstance(CASES[n].options.get("scenario", CASES[n].maker), str)]
    pairs = [(name, engine) for name in names for engine in (ENGINES if name in ours else ["auto"])]
    return pytest.mark.parametrize(("name", "engine"), pairs)


def assert_as_recorded(name, seen, expected):
    # Sines and logarithms come from the platform, and so differ in their last bits.
    exact = CASES[name].maker == "rideshare" or name.startswith("walk")
    for path, theirs in expected.items():
        if path == "shared_metrics" or (name, path) == POOLING:  # see CHANGELOG.md
            continue
        assert path in seen, f"{path} is missing"
        ours = seen[path]
        if not isinstance(theirs, np.ndarray):
            assert ours == theirs, path
            continue
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), path
        if exact or theirs.dtype.kind != "f":
            same = ours == theirs
        else:
            # A coordinate near 0 carries the rounding of the whole point.
            size = np.abs(theirs)
            if path.endswith(("position", "velocity", "users", "goal", "trail")):
                size = size.max(-1, keepdims=True, initial=0)
            same = np.abs(ours - theirs) <= 1e-5 * np.maximum(size, 1)
        assert same.all(), f"{path} at {np.argwhere(~same)[0]}: {ours[~same]}, was {theirs[~same]}"


@on_engines(CASES)
def test_a_seeded_run_is_that_of_the_release(name, engine):
    seen = record.play(CASES[name].make(engine), CASES[name])
    assert_as_recorded(name, seen, recorded("trajectories")[name])


@on_engines(STORED)
def test_a_stored_snapshot_plays_on_as_it_did(name, engine):
    assert_as_recorded(name, record.resume(name, engine), recorded("after_snapshots")[name])


def test_a_snapshot_that_was_made_with_use_pooling_rewards_still_opens():
    env = CASES[POOLING[0]].make("fused")
    expected, saved = env.reset_all(), env.snapshot()
    stamp = torch.from_numpy(recorded("trajectories")[POOLING[0]][POOLING[1]])
    assert (stamp != saved["configuration"]).all()
    assert_close(env.reset_all(state={**saved, "configuration": stamp}), expected)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_log_begins_with_the_columns_of_format_1(engine, tmp_path):
    record.write_log(tmp_path / "log.csv", engine)
    ours, theirs = (
        list(csv.reader(path.read_text().splitlines()))
        for path in (tmp_path / "log.csv", record.DATA / "log_v1.csv")
    )
    assert [row[: len(theirs[0])] for row in ours] == theirs


@pytest.mark.parametrize("name", wrapped.MAKERS)
def test_a_snapshot_of_the_battle_the_hotspots_or_a_wrapper_plays_on_as_it_did(name):
    stored, env = torch.load(wrapped.FILE, weights_only=True)[name], wrapped.MAKERS[name](99)
    env.reset_all(state=stored["snapshot"])
    if "statistics" in stored:
        with pytest.raises(ValueError, match="load_state_dict"):
            env.step_all(None, torch.zeros(2, 3, dtype=torch.int64))
        env.load_state_dict(stored["statistics"])
    assert_close(wrapped.play_on(env), stored["after"])


def test_a_stored_battle_plays_on_under_the_default_noise():
    stored = torch.load(wrapped.FILE, weights_only=True)["battle"]
    (env := vecmarl.make("battle", 2, map_name="3m", episode_limit=6)).reset_all(
        state=stored["snapshot"]
    )
    assert_close(wrapped.play_on(env)[0], stored["after"][0])
