"""What CUDA must share with the CPU, on a card or on its stand-in."""

import functools
import math

import numpy as np
import pytest
import torch

import vecmarl
from tests import simulators
from tests.core.relay import Relay
from tests.envs.urban.survey import Survey
from tests.helpers import assert_same
from vecmarl.core.trees import map_leaves

COLUMN = np.arange(12.0).reshape(4, 3)[:, 0]


def everything(config, row, random):
    """Much of the C library's mathematics."""
    x, values = random.uniform(0.1, 0.9), row.values
    values[:] = random.normal() + COLUMN[row.clock % 4]
    values[0] = math.sin(x) + math.cos(x) + math.tan(x) + math.asin(x) + math.acos(x)
    values[1] = math.atan2(x, 2) + math.atan(x) + math.hypot(x, 1) + x**x + x**3 + 2.0**row.clock
    values[2] = math.exp(x) + math.expm1(x) + math.log(x) + math.log2(x) + math.log10(x)
    values[3] = math.sinh(x) + math.cosh(x) + math.tanh(x) + math.erf(x) + math.lgamma(x)
    values[4] = x % 0.3 + x // 0.3 + round(x) + math.floor(x) + np.sign(x) + np.exp(values[3])
    values[5] = values.sum() + values.mean() + np.argmax(values) + max(values) + values.any()
    row.reward[0] = values[random.integers(6)] + round(x, 2) + np.fmod(x, 0.2) + np.cbrt(x)


def look(config, row, random):
    row.legal[0, :6] = True
    pick = row.pick[0] if row.clock else 0
    row.seen[0] = row.values[pick]  # the last choice is out of bounds


class Everything(vecmarl.Simulator):
    rules = vecmarl.Rules(everything, everything, look)

    def fields(self, config):
        pick = vecmarl.Action(1, int, 0, 6, mask="legal", clip=False)
        return {"values": vecmarl.State(6), "pick": pick, "seen": vecmarl.Observation(1)}


def sway(config, row, random):
    row.reward[0] = row.push[0, 0] + row.gears[1, 1] + row.lever[0]


def allow(config, row, random):
    for agent in range(2):
        for choice in range(5):
            row.legal[agent, choice] = choice in (1, 2) or random.uniform() < 0.5


class ThreeActions(vecmarl.Simulator):
    rules = vecmarl.Rules(allow, sway, allow)

    def fields(self, config):
        return {
            "push": vecmarl.Action((2, 3), np.float64, -1, [1, 2, 3]),
            "gears": vecmarl.Action((2, 2), int, [0, 1], [1, 3], mask="legal"),
            "lever": vecmarl.Action(2, int, -2, 2),
            "seen": vecmarl.Observation(2),
        }


CASES = {case.label: case.make for case in simulators.CASES}
CASES["survey"] = functools.partial(vecmarl.make, "urban_uav", seed=0, scenario=Survey)
CASES["three_actions"] = functools.partial(ThreeActions, seed=0)
CASES["groups"] = functools.partial(Relay, seed=0)
CASES["everything"] = functools.partial(Everything, seed=0)


def same_as_the_cpu(make_on_cpu, make_on_cuda, agree, n_envs):
    """Both go on from the CPU's state, so that no rounding grows."""
    ours, theirs = make_on_cpu(n_envs), make_on_cuda(n_envs)

    def both(call):
        expected = map_leaves(torch.clone, call(ours))
        agree(map_leaves(torch.Tensor.cpu, call(theirs)), expected)
        return expected

    both(lambda env: env.reset_all())
    for number in range(8):
        mask, action = torch.arange(n_envs) % 4 != number % 5, both(lambda e: e.sample_actions())
        both(lambda env: env.step_all(mask, action))  # noqa: B023
        both(lambda env: env.reset_all(~mask & (number > 3)))  # noqa: B023
        saved = both(lambda env: env.snapshot())
        both(lambda env: env.reset_all(state=saved))  # noqa: B023
    both(lambda env: env.reset_all(state=saved, seeds=torch.arange(n_envs)))


def a_wrong_index_is_reported(make_everything):
    told = r"index 6 is out of bounds.*\n.*comparisons.py.*\n.*values\[pick\].*\nin environment 1,"
    for validate in (True, False):
        env = make_everything(4, validate=validate)
        env.reset_all()
        with pytest.raises(IndexError, match=told):
            env.step_all([True, True, False, False], [[0], [6], [6], [0]])
            assert not validate
            torch.cuda.synchronize()
            env.reset_all([True, False, False, False])
        assert env.snapshot()["truncated"].tolist() == [True, True, False, False]
        env.reset_all()
        assert env.step_all(None, [[0]] * 4)[1].all()


def bad_input_changes_nothing(make):
    env = make(3)
    action = env.sample_actions()
    env.reset_all([True, True, False])
    before = env.snapshot()
    with pytest.raises(RuntimeError, match="environment 2 was never reset"):
        env.step_all(None, action)
    action[1] = math.nan if action.is_floating_point() else -7
    with pytest.raises(ValueError, match="action of environment 1"):
        env.step_all([True, True, False], action)
    assert_same(env.snapshot(), before)
    env.step_all([True, False, False], action)
    assert env.snapshot()["clock"].tolist() == [1, 0, 0]
