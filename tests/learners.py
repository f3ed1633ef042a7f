"""Short runs of the examples' learners."""

from unittest import mock

import experiment
import mappo
import pytest
import qmix
import torch

from tests.helpers import assert_same

_ANY = "--steps 200 --n-envs 4 --episodes 6 --evaluations 2 --width 16"
SMALL = {mappo: f"{_ANY} --n-steps 16", qmix: f"{_ANY} --updates 2 --batch 4 --buffer 100"}
BOTH_SIDES = "battle -o map_name=3m -o control=both -o episode_limit=13"


def train(learner, flags, folder):
    return learner.main([*flags.split(), "--out", str(folder)])


def weights(folder):
    return torch.load(folder / "weights.pt", weights_only=True)


def resumes_bit_for_bit(learner, task, folder):
    flags, record = f"{task} {SMALL[learner]} --steps 600 --evaluations 4", experiment.Run.record

    def stops_between_checkpoints(run, *arguments):
        if len(run.curve) == 2:
            raise KeyboardInterrupt
        record(run, *arguments)

    whole = train(learner, flags, folder / "whole")
    stopping = mock.patch.object(experiment.Run, "record", stops_between_checkpoints)
    with stopping, pytest.raises(KeyboardInterrupt):
        train(learner, flags, folder / "parts")
    resumed = train(learner, f"{flags} --resume", folder / "parts")
    assert not (folder / "parts" / "earlier-1").exists()
    assert_same(weights(folder / "parts"), weights(folder / "whole"))
    assert torch.equal(resumed.returns, whole.returns)
