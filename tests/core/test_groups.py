"""A simulator whose groups have their own spaces."""

import dataclasses
import functools

import pytest
import torch

import vecmarl
from tests.core.relay import KINDS, Original, Relay, observe, reset, step
from tests.helpers import assert_same, play
from vecmarl import Action, Observation
from vecmarl.rollouts import Collector
from vecmarl.wrappers import EpisodeStatistics, Flatten, FrameStack, Normalize, RescaleAction


@pytest.mark.parametrize("differ", KINDS)
def test_it_gives_what_a_pool_of_the_same_game_gives(differ):
    ours = Relay(3, 0, differ=differ)
    with vecmarl.Pool(functools.partial(Original, differ), 3, n_workers=0, seed=0) as pool:
        for name in ("agents", "groups", "observation_space", "action_space", "horizon"):
            assert getattr(ours.info, name) == getattr(pool.info, name)
        assert ("runner" in ours.info.action_space.spaces) == (differ != "neither")
        for mine, theirs in zip(play(ours, 14), play(pool, 14)):
            assert_same(mine[:-1], theirs[:-1])
            assert_same(mine[-1]["action_mask"], theirs[-1]["action_mask"])


@pytest.mark.parametrize("differ", ["both", "neither"])
@pytest.mark.parametrize("copy", [True, False])
def test_it_keeps_the_six_rules(differ, copy):
    vecmarl.check_env(functools.partial(Relay, differ=differ, copy=copy))


def test_a_forbidden_action_is_flagged_for_its_own_agent():
    env = Relay(1, 0)
    env.reset_all()
    action = env.sample_actions()
    action["runner"]["choice"][0] = torch.tensor([1, 2])
    assert env.step_all(None, action)[3]["invalid_action"].tolist() == [[False, False, True]]


@pytest.mark.parametrize("differ", ["both", "neither"])
def test_a_rule_for_samples_writes_the_fields(differ):
    def sample(config, row, random):
        row.run[:], row.call[0], row.effort[:, 0] = (0, 1), 2, (0.25, 0.5, 1)

    rules = vecmarl.Rules(reset, step, observe, sample=sample)
    env = type("Relay", (Relay,), {"rules": rules})(1, 0, differ=differ)
    assert play(env, 1)[1][1].tolist() == [[0, 1, 2]]


def test_wrappers_rollouts_and_scores_take_it():
    def make(**given):
        inner = RescaleAction(EpisodeStatistics(Relay(**given)))
        return FrameStack(Flatten(inner), 2)

    vecmarl.check_env(make, engines=False)
    rollout = Collector(Normalize(make(n_envs=4, seed=0)), n_steps=8).collect()
    assert {group: obs.shape[2:] for group, obs in rollout.obs.items()} == {
        "runner": (2, 2, 3),
        "caller": (1, 2, 4),
    }
    scores = [vecmarl.evaluate(make(n_envs=n, seed=n), None, range(6)).returns for n in (2, 5)]
    assert torch.equal(*scores) and scores[0].shape == (6, 3)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"call": Action(1, int, 0, 1, group="calers")}, "groups that mdp gives are"),
        ({"call": Action(3, int, 0, 1, group="caller")}, r"each agent of \['caller_0'\]"),
        ({"more": Observation(1, group="caller", key="view")}, "same key"),
        (dict.fromkeys(("call", "effort"), Action(2, int, 0, 1, group="runner")), "'caller' needs"),
    ],
)
def test_a_bad_declaration_is_named(fields, cause):
    members = {"fields": lambda self, config: {**Relay.fields(self, config), **fields}}
    with pytest.raises(ValueError, match=cause):
        type("Relay", (Relay,), members)()


def test_a_masked_action_that_is_switched_off_leaves_its_rules_a_mask_to_name():
    def look(config, row, random):
        row.view[:] = 0
        if config.has_spare:
            row.may_spare[:] = True

    class Spare(vecmarl.Simulator):
        Config = dataclasses.make_dataclass("Config", [("has_spare", bool, False)])
        rules = vecmarl.Rules(look, look, look)

        def fields(self, config):
            spare = Action(1, int, 0, 1, mask="may_spare", when=config.has_spare)
            return {"move": Action(1, int, 0, 1), "spare": spare, "view": Observation((1, 1))}

    assert "action_mask" not in Spare().reset_all()[1]
