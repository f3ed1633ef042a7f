import functools

import numpy as np
import pytest
import torch
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test

import vecmarl
from tests.adapters.sources import SOURCES, TIME_LIMITED
from tests.helpers import assert_same
from vecmarl.adapters.pettingzoo import to_aec, to_parallel

# PettingZoo's advice on style: dict observations, unbounded boxes and so on.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")


@pytest.mark.parametrize("name", SOURCES)
def test_pettingzoos_own_checks_pass(name):
    def make(adapter):
        return adapter(SOURCES[name](2))

    parallel_api_test(make(to_parallel), num_cycles=30)
    api_test(make(to_aec), num_cycles=30)
    parallel_seed_test(functools.partial(make, to_parallel), num_cycles=20)
    seed_test(functools.partial(make, to_aec), num_cycles=20)


@pytest.mark.parametrize("name", TIME_LIMITED)
def test_a_time_limit_is_truncation(name):
    env = to_parallel(TIME_LIMITED[name](1))
    env.reset()
    for _ in range(4):
        _, _, terminations, truncations, _ = env.step(dict.fromkeys(env.agents, 0))
    assert (list(terminations.values()), list(truncations.values()), env.agents) == (
        [False],
        [True],
        [],
    )


def test_bad_actions_and_options_are_named():
    env = to_parallel(SOURCES["rideshare"](1))
    env.reset()
    with pytest.raises(ValueError, match="no action for 'driver_2'"):
        env.step({"driver_1": 0})
    with pytest.raises(ValueError, match="did you mean 'n_passengers'"):
        env.reset(options={"passengers": 3})


@pytest.mark.parametrize("name", ["rideshare", "urban_uav"])
def test_there_and_back_through_a_pool_plays_the_same_episodes(name):
    def there():
        return to_parallel(vecmarl.make(name, max_steps=15))

    native = vecmarl.make(name, 3, max_steps=15)
    with vecmarl.Pool(there, 3, n_workers=1, timeout=300) as pool:
        for seeds in ([5, 6, 7], [0, 0, 99]):
            assert_same(pool.reset_all(seeds=seeds)[0], native.reset_all(seeds=seeds)[0])
            for _ in range(16):
                action = native.sample_actions()
                (*ours, our_info), (*theirs, info) = (
                    e.step_all(None, action) for e in (native, pool)
                )
                assert_same(tuple(ours), tuple(theirs))
                for key in {"truncated", "global_state", "action_mask"} & set(our_info):
                    assert torch.equal(info[key], our_info[key]), key


def test_a_metric_as_long_as_the_team_is_not_split_among_it():
    _, infos = to_parallel(vecmarl.make("urban_uav", n_uavs=3, n_users=3)).reset()
    shapes = {name: values.shape for name, values in infos["uav_2"].items()}
    assert (shapes["volume_size"], shapes["urban_params"], shapes["user_position"]) == (
        (3,),
        (3,),
        (3, 3),
    )
    assert (shapes["position"], shapes["battery"]) == ((3,), ())


def take(config, row, random):
    """Three players take one or two of 26 sticks. The mover pays the next, and the last wins."""
    mover = row.clock % 3
    row.taken += row.sticks[mover]
    row.reward[(mover + 1) % 3] = row.sticks[mover]
    row.absorbing = row.taken >= 26
    row.reward[mover] = 100 * row.absorbing


def show(config, row, random):
    for player in range(3):
        moves = row.agent_mask[player] = player == row.clock % 3
        row.legal[player], row.seen[player] = (not moves, moves, moves), row.taken


class Sticks(vecmarl.Simulator):
    rules = vecmarl.Rules(show, take, show)

    def fields(self, config):
        return {
            "taken": vecmarl.State((), int, 0, 27),
            "sticks": vecmarl.Action(3, int, 0, 2, mask="legal"),
            "seen": vecmarl.Observation((3, 1), float, 0, 27),
            "agent_mask": vecmarl.Metric(3, bool, per_agent=True, saved=False),
        }


def test_only_the_mover_is_asked_and_rewards_wait_for_their_agent():
    env = to_aec(Sticks())
    env.reset(seed=0)
    assert env.agents == env.possible_agents
    movers, returns = [], dict.fromkeys(env.agents, 0)
    for agent in env.agent_iter():
        seen, reward, has_ended, _, info = env.last()
        returns[agent] += reward
        if not has_ended:
            assert (seen[0], info["action_mask"].tolist()) == (len(movers), [0, 1, 1])
            movers.append(agent)
        env.step(None if has_ended else 1)
    assert movers == [f"agent_{turn % 3}" for turn in range(26)]
    assert returns == {"agent_0": 8, "agent_1": 109, "agent_2": 9}


def test_a_game_of_turns_passes_pettingzoos_checks_and_comes_back_through_a_pool():
    api_test(to_aec(Sticks()), num_cycles=100)
    seed_test(lambda: to_aec(Sticks()), num_cycles=50)
    native = Sticks(2, 0)
    with vecmarl.Pool(lambda: to_aec(Sticks()), 2, n_workers=0) as pool:
        assert_same(pool.reset_all()[0], native.reset_all()[0])
        for _ in range(26):
            action = native.sample_actions()
            assert_same(pool.step_all(None, action)[:3], native.step_all(None, action)[:3])


def test_an_action_is_judged_and_copied_at_its_own_turn():
    env, action = to_aec(SOURCES["mixed"](1)), {"choice": 1, "effort": np.float32([0.25])}
    env.reset()
    with pytest.raises(ValueError, match="runner_0"):
        env.step({**action, "choice": 9})
    for _ in range(3):
        env.step(action)
        action["effort"] *= 2
    assert env.rewards == {"runner_0": 0.25, "caller_0": 0.5, "runner_1": 2}
