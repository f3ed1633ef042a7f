"""What CUDA must share with the CPU, on a card or on the package's simulator."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import vecmarl
from tests import simulators
from vecmarl.core.trees import map_leaves
from vecmarl.envs.urban.scenarios import MobileUsers

COLUMN = np.arange(12.0).reshape(4, 3)[:, 0]


@dataclass(frozen=True)
class EveryHook(MobileUsers):
    def reset(self, world, random):
        return super().reset(world, random)

    def step(self, world, random):
        return super().step(world, random)

    def is_over(self, world):
        return world["position"][:, 0, 2] > 120


def everything(config, row, random):
    """What docs/simulator.md says that a rule may do."""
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
    row.seen[0] = row.values[row.pick[0]]  # the last choice is out of bounds


class Everything(vecmarl.Simulator):
    rules = vecmarl.Rules(everything, everything, look)

    def fields(self, config):
        pick = vecmarl.Action(1, int, 0, 6, mask="legal", clip=False)
        return {"values": vecmarl.State(6), "pick": pick, "seen": vecmarl.Observation(1)}


CASES = {case.label: case.make for case in simulators.CASES}
CASES["hooks"] = functools.partial(vecmarl.make, "urban_uav", seed=0, scenario=EveryHook)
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
    env = make_everything(3)
    env.reset_all()
    with pytest.raises(RuntimeError, match="raised an exception in environment 1"):
        env.step_all(None, [[0], [6], [0]])
    assert env.snapshot()["truncated"].all()
