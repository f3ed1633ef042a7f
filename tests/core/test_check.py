"""`check_env` against environments that each break one rule."""

import pytest
import torch

import vecmarl
from tests.walk import Walk


class IgnoresTheMask(Walk):
    def step_all(self, env_mask, action):
        return super().step_all(None, torch.as_tensor(action).clamp(0, 2))


class PaysMaskedOutRows(Walk):
    def step_all(self, env_mask, action):
        obs, reward, absorbing, info = super().step_all(env_mask, action)
        return obs, reward + 1, absorbing, info


class ResetsEveryRow(Walk):
    def reset_all(self, env_mask=None, state=None, **choices):
        if env_mask is not None and not any(env_mask):
            return super().reset_all(env_mask)
        return super().reset_all(None, state, **choices)


class ResetsItself(Walk):
    def step_all(self, env_mask, action):
        result = super().step_all(env_mask, action)
        self.reset_all(result[3]["truncated"] | (result[2] & (env_mask is None)))
        return result


class StepsBeforeAReset(Walk):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.reset_all()


class UsesTheGlobalGenerator(Walk):
    def _reset(self, episode):
        torch.rand(1)
        return super()._reset(episode)


class IgnoresTheSeed(Walk):
    def __init__(self, n_envs, seed):
        super().__init__(n_envs, None)


class DependsOnTheBatch(Walk):
    def _reset(self, episode):
        return {"cell": super()._reset(episode)["cell"].flip(0)}


class AddsTheIndexToTheSeed(Walk):
    def seed(self, seed):
        self._episodes._first_env = seed
        super().seed(0)


class LendsItsState(Walk):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self._batch.hand_over = lambda results: results


class ClipsIntegers(Walk):
    def step_all(self, env_mask, action):
        return super().step_all(env_mask, torch.as_tensor(action).clamp(0, 2))


class MovesBeforeItChecks(Walk):
    def step_all(self, env_mask, action):
        try:
            return super().step_all(env_mask, action)
        except TypeError:
            super().step_all(None, action)
            raise


class ForgetsItsStream(Walk):
    def snapshot(self):
        return {**super().snapshot(), "key": torch.arange(self.number)}


class LeavesItsSpace(Walk):
    def _observe(self, state, episode):
        obs, info = super()._observe(state, episode)
        return obs + 6, info


@pytest.mark.parametrize(
    ("broken", "rule"),
    [
        (IgnoresTheMask, "rule 1"),
        (PaysMaskedOutRows, "rule 1"),
        (ResetsEveryRow, "rule 1"),
        (ResetsItself, "rule 2"),
        (StepsBeforeAReset, "rule 2"),
        (UsesTheGlobalGenerator, "rule 3"),
        (IgnoresTheSeed, "rule 3"),
        (DependsOnTheBatch, "rule 3"),
        (AddsTheIndexToTheSeed, "rule 3"),
        (LendsItsState, "rule 4"),
        (ClipsIntegers, "rule 5"),
        (MovesBeforeItChecks, "rule 5"),
        (ForgetsItsStream, "rule 6"),
        (LeavesItsSpace, "the interface"),
    ],
)
def test_the_broken_rule_is_named(broken, rule):
    with pytest.raises(AssertionError, match=f"^{rule}"):
        vecmarl.check_env(broken)
