"""What a pool's environments report passes through every adapter."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from mushroom_rl.core import Agent
from mushroom_rl.environments import GridWorld, InvertedPendulum
from torchrl.envs import check_env_specs

import vecmarl
from tests.adapters.test_mushroom import Constant
from tests.pool import toys
from tests.pool.scripted import Pair, Scripted
from vecmarl.adapters.gymnasium import to_vector
from vecmarl.adapters.mushroom import VectorCore, shared_info, to_mushroom
from vecmarl.adapters.pettingzoo import to_parallel
from vecmarl.adapters.torchrl import to_torchrl


def scripted(**script):
    return vecmarl.Pool(Scripted, 2, 0, seed=0, env_kwargs=script)


def episodes_of_2_and_5():
    def make(length):
        return gymnasium.wrappers.RecordEpisodeStatistics(toys.Counter(length))

    return vecmarl.Pool([functools.partial(make, length) for length in (2, 5)], 2, 0)


def test_an_entry_is_marked_only_where_it_was_reported():
    env, returns = to_vector(episodes_of_2_and_5()), []
    env.reset()
    for _ in range(6):
        info = env.step(np.zeros(2, int))[4]
        returns += info["episode"]["r"][info["_episode"]].tolist() if "episode" in info else []
    assert returns == [2, 2, 5] and env.get_attr("length") == (2, 5)


def test_options_arrive_whole_and_a_seed_may_be_left_out():
    env = to_vector(episodes_of_2_and_5())
    env.reset(seed=[1, None], options={"goal": [3, 4]})
    assert env.get_attr("options") == ({"goal": [3, 4]},) * 2 and env.get_attr("seed")[0] == 1
    env.set_attr("length", [1, 9])
    assert env.call("add", 1, second=2) == (3, 3)
    assert env.step(np.zeros(2, int))[2].tolist() == [True, False]
    parallel = to_parallel(pool := episodes_of_2_and_5())
    parallel.reset(options={"goal": [3, 4]})
    assert pool.call("options", env_mask=[True, False]) == [{"goal": [3, 4]}]


def test_a_native_batch_has_no_environments_to_reach():
    with pytest.raises(AttributeError, match="only a pool"):
        to_vector(vecmarl.make("rideshare"), AutoresetMode.SAME_STEP).get_attr("length")


def test_text_reaches_pettingzoo_and_mushroom():
    infos = {"team": {"score": 7.0}, "left": {"mood": "calm"}, "weather": "wet"}
    env = to_parallel(vecmarl.Pool(Pair, 1, 0, env_kwargs={"infos": infos}))
    env.reset()
    told = env.step({"left": 0, "right": 0})[4]
    assert told["left"]["mood"] == "calm" and "mood" not in told["right"]
    assert told["right"]["weather"] == "wet" and told["right"]["team/score"] == 7
    pool = scripted(info=lambda count: {"word": str(count)}, terminated=lambda count: count == 2)
    mdp = to_mushroom(pool)
    mdp.reset()
    assert mdp.step(np.array([0]))[3]["word"] == "1"
    core = VectorCore(Agent(shared_info(pool), Constant()), pool)
    _, info = core.evaluate(n_episodes=1, quiet=True, get_env_info=True)
    assert [row["info"]["word"] for row in info["unbatched"]] == ["1", "2"]


@pytest.mark.filterwarnings("ignore:TorchRL gets only tensors")
def test_an_agent_gets_its_own_entries_and_the_teams_whole():
    infos = {"left": {"score": 1, "win": 2}, "right": {"score": 3}, "score": 9, "goal": [3, 4]}
    with vecmarl.Pool(Pair, 1, 0, env_kwargs={"infos": infos}) as pool:
        env = to_parallel(pool)
        env.reset()
        told = env.step({"left": 0, "right": 0})[4]
        assert [told[agent]["goal"].tolist() for agent in told] == [[3, 4]] * 2
        assert [(own["score"], own.get("win")) for own in told.values()] == [(1, 2), (3, None)]
        assert "goal" not in env.reset()[1]["left"]

        env = to_vector(pool, agent="right")
        env.reset()
        info = env.step(np.array([0]))[4]
        assert info["goal"].tolist() == [[3, 4]] and info["score"] == 3 and "win" not in info

        mdp = to_mushroom(pool, agent="right")
        mdp.reset()
        info = mdp.step(np.array([0]))[3]
        assert info["goal"].tolist() == [3, 4] and info["score"] == 3 and "win" not in info

    with vecmarl.Pool(Pair, 1, 0, env_kwargs={"infos": infos}) as pool:
        assert to_torchrl(pool).rollout(1)["next", "info", "goal"].tolist() == [[[3, 4]]]


def test_to_vector_has_the_environments_own_action_space():
    done = gymnasium.spaces.Discrete(3, dtype=np.uint8)
    env = to_vector(scripted(done=done))
    env.reset()
    env.step(np.array([2, 1], np.uint8))
    assert env.single_action_space == done and env.get_attr("action") == (2, 1)


def test_torchrl_has_the_masks_and_metrics_of_a_fresh_pool():
    def info(count):
        at_the_end = {"score": 7.5} if count == 3 else {}
        return {"action_mask": np.array([0, 1, 0], np.int8), **at_the_end}

    env = to_torchrl(pool := scripted(info=info, terminated=lambda count: count == 3))
    with pytest.raises(vecmarl.EnvError, match="count"):  # the pool itself was not played
        pool.call("count")
    check_env_specs(env)
    steps = env.rollout(3)["next"]
    assert steps["agent", "action_mask"][0, 0, 0].tolist() == [False, True, False]
    assert steps["info", "score"][0, :, 0].tolist() == [0, 0, 7.5]


@pytest.mark.parametrize(
    ("factory", "states"),
    [(InvertedPendulum, [[0.5, 1.0], [0.25, 2.0]]), (lambda: GridWorld(3, 3, (2, 2)), [[4], [5]])],
)
def test_mushrooms_cores_give_one_initial_state_or_one_for_each_row(factory, states):
    mdp = to_mushroom(pool := vecmarl.Pool(factory, 2, 0))
    for given, expected in [(states, states), (states[1], [states[1]] * 2)]:
        mdp._reset_rows(None, np.array(given))
        assert np.array_equal(pool.call("_state"), expected)
