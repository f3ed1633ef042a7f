"""`RescaleAction`, `FrameStack` and `Normalize`, and what works under them."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from matplotlib import pyplot

import vecmarl
from tests.core.test_environment import Teams
from tests.helpers import assert_close, assert_same, play
from tests.pool.scripted import Scripted
from tests.rollouts.toys import Comings
from tests.walk import Walk
from vecmarl.envs import battle, rideshare, urban
from vecmarl.envs.urban.plots import plot_3d
from vecmarl.wrappers import Flatten, FrameStack, Normalize, RescaleAction, Wrapper


def uavs(n_envs, seed=0, **options):
    return vecmarl.make("uav_navigation", n_envs, seed, max_steps=8, n_users=5, **options)


def pendulums(n_envs, seed=0):
    return vecmarl.Pool(lambda: gymnasium.make("Pendulum-v1", max_episode_steps=9), n_envs, 0, seed)


def frozen(env):
    wrapped = Normalize(env, rewards=True, frozen=True)
    wrapped.load_state_dict({key: 0.5 + value for key, value in wrapped.state_dict().items()})
    return wrapped


WRAPS = {"rescale": RescaleAction, "stack": lambda env: FrameStack(env, 3), "frozen": frozen}
INNER = {"uavs": uavs, "groups": Teams, "pool": pendulums}
INNER["views"] = lambda **given: uavs(copy=False, **given)


@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize("inner", INNER)
def test_the_six_rules_hold(wrap, inner):
    vecmarl.check_env(lambda **given: WRAPS[wrap](INNER[inner](**given)), engines=False)


@pytest.mark.parametrize("inner", INNER)
def test_running_statistics_break_rule_3_alone(inner):
    def factory(**given):
        return Normalize(INNER[inner](**given), rewards=True)

    vecmarl.check_env(factory, skip=3, engines=False)
    with pytest.raises(AssertionError, match="rule 3"):
        vecmarl.check_env(factory, skip=[1, 2, 4, 5, 6], engines=False)
    with pytest.raises(ValueError, match="a rule to skip must be in 1..6"):
        vecmarl.check_env(factory, skip=[7])


def test_rescaled_actions_equal_gymnasiums():
    def theirs():
        return gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -1.0, 1.0)

    ours = RescaleAction(vecmarl.Pool(lambda: gymnasium.make("Pendulum-v1"), 3, 0, seed=0))
    action = torch.tensor([-1, 0.3, 1])[:, None, None]
    with ours, vecmarl.Pool(theirs, 3, 0, seed=0) as reference:
        for step, same in zip(*[play(env, 5, lambda *_: action) for env in (ours, reference)]):
            assert_close(step[0], same[0])


def test_the_ends_are_the_bounds_exactly_and_discrete_parts_keep_their_masks():
    env, twin = RescaleAction(uavs(2)), uavs(2)
    box = twin.info.action_space
    ends = torch.tensor(np.stack([box.low, box.high]))[:, None].expand(2, 3, 3)
    assert env.info.action_space == spaces.Box(-1, 1, (3,))
    assert_same(env.action(torch.tensor([-1.0, 1.0])[:, None, None].expand(2, 3, 3)), ends)
    mixed = RescaleAction(Teams(50, 0))
    assert "action_mask" in mixed.reset_all()[1]
    assert (mixed.sample_actions()["cars"]["gear"][..., 1] > 0).all()


def test_a_stack_holds_the_latest_frames_of_its_own_episode():
    env, twin, masks = FrameStack(Walk(4, 0), 3), Walk(4, 0), torch.Generator().manual_seed(0)
    stacks, (obs, _) = env.reset_all()[0], twin.reset_all()
    frames = [[frame] * 3 for frame in obs]
    for _ in range(60):
        assert_same(stacks, torch.stack([torch.stack(own[-3:], 1) for own in frames]))
        mask, action = torch.rand(4, generator=masks) < 0.7, twin.sample_actions()
        env.step_all(mask, action)
        obs, _, absorbing, info = twin.step_all(mask, action)
        done = absorbing | info["truncated"]
        stacks, firsts = env.reset_all(done)[0], twin.reset_all(done)[0]
        for row in mask.nonzero()[:, 0]:
            frames[row] = [firsts[row]] * 3 if done[row] else [*frames[row], obs[row]]


def test_an_agent_that_begins_again_alone_gets_a_new_stack_and_its_last_one_is_whole():
    env, twin = FrameStack(Comings(40, 0), 2), Comings(40, 0)
    (_, (obs, *_, info)), ((first, _), (second, *_, raw)) = (play(each, 1) for each in (env, twin))
    ended = raw["agent_absorbing"] | raw["agent_truncated"]
    assert ended.any()
    assert_same(obs[ended], torch.stack([second, second], 2)[ended])
    assert_same(obs[~ended], torch.stack([first, second], 2)[~ended])
    assert_same(info["final_obs"][ended], torch.stack([first, raw["final_obs"]], 2)[ended])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: RescaleAction(Walk(1)), "no continuous part"),
        (
            lambda: RescaleAction(vecmarl.Pool(lambda: Scripted(done=spaces.Box(0, np.inf)), 1, 0)),
            "no bounds",
        ),
        (lambda: FrameStack(Walk(1), 0), "n_frames"),
        (lambda: FrameStack(Walk(1), 10**13), "memory"),
        (lambda: Normalize(Walk(1), observations=False), "nothing to normalise"),
    ],
)
def test_what_cannot_be_done_is_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.parametrize(
    ("name", "baseline", "direct"),
    [
        ("rideshare", "pooling", lambda env: rideshare.policies.pooling),
        ("battle", "focus_fire", battle.policies.focus_fire),
        ("uav_navigation", "scripted", lambda env: urban.policies.overlook),
    ],
)
def test_baselines_play_under_wrappers_and_bare_policies_say_why_not(name, baseline, direct):
    def score(env):
        return vecmarl.evaluate(env, env.baselines()[baseline], range(3), max_steps=20).returns

    wraps = [Normalize, WRAPS["stack"], lambda env: FrameStack(Normalize(Flatten(env)), 2)]
    wraps += [RescaleAction, lambda env: Flatten(RescaleAction(env))] * name.startswith("uav")
    for wrap in wraps:
        env = wrap(vecmarl.make(name, 2, discount=0.9))
        env.reset_all()
        assert_close(score(env), score(vecmarl.make(name, 2)))
        with pytest.raises((TypeError, ValueError), match=r"env.baselines\(\)"):
            direct(env)(*env.reset_all())


def test_baselines_see_past_a_wrapper_that_is_driven_by_hand():
    class Blind(Wrapper):
        def step_all(self, env_mask, action):
            obs, *rest = super().step_all(env_mask, action)
            return obs * 0, *rest

    envs = vecmarl.make("battle"), Blind(vecmarl.make("battle"))
    assert_same(*[vecmarl.evaluate(e, e.baselines()["focus_fire"], [0]).returns for e in envs])


def test_baselines_refuse_an_action_space_that_they_do_not_know():
    with pytest.raises(TypeError, match="cannot act through Wrapper"):
        Wrapper(uavs(1), action_space=spaces.Discrete(2)).baselines()


def test_plots_work_under_wrappers():
    env = Normalize(Flatten(uavs(1)))
    env.reset_all()
    assert len(plot_3d(env).axes[0].lines) >= 3
    pyplot.close("all")
