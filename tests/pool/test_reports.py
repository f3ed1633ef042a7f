"""Whatever an environment reports or changes reaches the caller."""

import functools
import threading

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper

import vecmarl
from tests.pool import toys
from tests.pool.scripted import BOX, Pair, Scripted, team
from vecmarl.pool import describe
from vecmarl.wrappers import Flatten


def started(factory, n_envs=2, n_workers=0, multi_agent=False, **script):
    made = functools.partial(factory, **script)
    pool = vecmarl.Pool(made, n_envs, n_workers, seed=0, multi_agent=multi_agent)
    pool.reset_all()
    return pool


def step(pool):
    return pool.step_all(None, pool.sample_actions())


def test_a_list_of_flags_ends_the_episode_when_each_has():
    flags = {1: [False, False], 2: [True, False], 3: [True, True]}
    with started(Scripted, terminated=flags.get) as pool:
        assert [step(pool)[2].any().item() for _ in flags] == [False, False, True]


def test_a_team_has_rewards_endings_and_masks_by_agent():
    script = {
        "reward": [1.0, -1.0],
        "terminated": lambda count: [count >= 1, False],
        "truncated": lambda count: count == 3,
        "info": {"action_mask": [[1, 1, 1], [0, 1, 0]], "score": 7},
    }
    with started(team, multi_agent=True, **script) as pool:
        _, reward, absorbing, info = step(pool)
        assert reward.tolist() == [[1, -1]] * 2 and info["score"].tolist() == [7, 7]
        assert info["agent_absorbing"][0].tolist() == [True, False] and not absorbing.any()
        assert info["agent_mask"][0].tolist() == [False, True]
        assert info["action_mask"][0, 1].tolist() == [False, True, False]
        assert not step(pool)[3]["agent_absorbing"].any() and pool.call("action")[0][1] == 1
        _, _, absorbing, info = step(pool)
        assert info["agent_truncated"][0].tolist() == [False, True]
        assert info["truncated"].all() and not absorbing.any()


def test_a_teams_one_reward_goes_to_each_and_a_list_of_infos_has_an_agent_axis():
    with started(team, multi_agent=True, reward=2, info=[{"fuel": 1}, {"fuel": 0.5}]) as pool:
        _, reward, _, info = step(pool)
    assert reward.tolist() == [[2, 2]] * 2 and info["fuel"].tolist() == [[1, 0.5]] * 2


@pytest.mark.parametrize(
    ("factory", "script", "message"),
    [
        (Scripted, {}, "needs two Tuple spaces"),
        (team, {"reward": [1, 2, 3]}, "one reward for each of 2 agents"),
        (team, {"terminated": {"agent_0": False}}, "must be flags"),
    ],
)
def test_what_is_no_team_is_named(factory, script, message):
    with pytest.raises(vecmarl.EnvError, match=message):
        step(started(factory, multi_agent=True, **script))


def test_a_tuple_of_numbers_is_batched():
    with started(Scripted, info={"agents_rewards": (1.0, -1.0)}) as pool:
        assert step(pool)[3]["agents_rewards"].tolist() == [[1, -1]] * 2


def test_pettingzoos_infos_beside_the_agents_and_a_state_with_text():
    infos = {"team": {"score": 7.0, "word": "go"}, "left": {"fuel": 3, "mood": "calm"}}
    with started(Pair, infos=infos) as pool:
        info = step(pool)[3]
        assert info["team"]["score"].tolist() == [7, 7] and info["fuel"].tolist() == [[3, 0]] * 2
        assert info["global_state"]["clock"].tolist() == [1, 1]
        assert pool.unbatched[1]["info"] == {
            "team": {"word": "go"},
            "left": {"mood": "calm"},
            "global_state": {"name": "pair"},
        }


def test_an_observation_that_its_type_cannot_hold_is_a_failure():
    whole = spaces.Box(0, 9, (1,), np.int64)
    with pytest.raises(vecmarl.EnvError, match="does not fit the int64"):
        step(started(Scripted, seen=whole, obs=lambda count: [count / 2]))


def test_an_observation_with_no_numbers_is_an_empty_dict():
    with started(Scripted, seen=spaces.Text(8), obs=str) as pool:
        assert step(pool)[0] == {} and pool.unbatched[0]["obs"] == "1"
        with pytest.raises(ValueError, match="unbatched"):
            Flatten(pool)


def test_a_dict_whose_only_key_is_agent_is_no_dict_by_group():
    with started(Scripted, seen=spaces.Dict(agent=BOX)) as pool:
        assert step(pool)[0]["agent"].shape == (2, 1, 2)
        assert Flatten(pool).reset_all()[0].shape == (2, 1, 2)


def test_what_cannot_leave_a_worker_arrives_as_its_repr():
    def info(count):
        return {"lock": threading.Lock(), "words": ["a", "b"]}

    with started(Scripted, 1, n_workers=1, info=info) as pool:
        step(pool)
        with pytest.warns(UserWarning, match="lock is reported as its repr"):
            told = pool.unbatched[0]["info"]
    assert told["words"] == ["a", "b"] and "_thread.lock" in told["lock"]


def test_a_time_limit_that_is_raised_holds():
    with started(lambda: gymnasium.wrappers.TimeLimit(toys.Counter(), 2)) as pool:
        pool.set_attr("_max_episode_steps", [1, 4])
        cut = torch.stack([step(pool)[3]["truncated"] for _ in range(4)])
    assert (~cut).sum(0).tolist() == [0, 3]


class TwoStepsAMove(gymnasium.Wrapper):
    moves = True

    def step(self, action):
        self.moves = not self.moves
        return self.env.step(action) if self.moves else (BOX.low, 0.0, False, False, {})


class TwoStepsACycle(BaseParallelWrapper):
    moves = True

    def step(self, actions):
        self.moves = not self.moves
        waiting = map(self.env._each, (BOX.low, 0.0, False, False, {}))
        return self.env.step(actions) if self.moves else tuple(waiting)


class LimitedPair(Pair):
    max_cycles = 3


@pytest.mark.parametrize(
    "factory",
    [
        lambda: TwoStepsAMove(gymnasium.wrappers.TimeLimit(Scripted(), 3)),
        lambda: TwoStepsACycle(LimitedPair()),
    ],
)
def test_a_time_limit_counts_the_steps_that_reach_it(factory):
    with started(factory, 1) as pool:
        results = [step(pool) for _ in range(6)]
    ended = [(absorbing | info["truncated"]).item() for _, _, absorbing, info in results]
    assert ended == [False] * 5 + [True]


def test_a_part_of_a_mask_that_is_left_out_allows_everything():
    done = spaces.Dict(move=spaces.Discrete(2), aim=spaces.Discrete(2), keys=spaces.MultiBinary(2))
    masks = {1: {"aim": [1, 0]}, 2: {"aim": None}, 3: {"aim": [0, 1]}, 4: {"keys": [0, 2]}}
    with started(Scripted, 1, done=done, info=lambda count: {"action_mask": masks[count]}) as pool:
        aims = [step(pool)[3]["action_mask"]["aim"][0, 0].tolist() for _ in masks]
        assert aims == [[True, False], [True, True], [False, True], [True, True]]
        assert pool.unbatched[0]["info"] == {"action_mask": {"keys": [0, 2]}}


def test_a_mask_that_is_added_to_logits_is_not_read_backwards():
    masks = {1: [0.0, -np.inf, 0.0], 2: [0.0, 0.0, 0.0]}
    with started(Scripted, 1, info=lambda count: {"action_mask": masks[count]}) as pool:
        for mask in masks.values():
            with pytest.warns(UserWarning, match="with negative values is ignored"):
                assert "action_mask" not in step(pool)[3]
            assert pool.unbatched[0]["info"] == {"action_mask": mask}


def test_an_action_space_that_changes_is_a_failure():
    with started(Scripted) as pool:
        pool.set_attr("action_space", spaces.Discrete(5))
        with pytest.raises(vecmarl.EnvError, match=r"has become Discrete\(5\)"):
            pool.reset_all()


@pytest.mark.parametrize("n_workers", [0, 1])
def test_keywords_reach_a_method_and_attributes_are_set_where_they_live(n_workers):
    class Tuned(Pair):
        def tune(self, name, level=0):
            return name, level

    with started(lambda: BaseParallelWrapper(Tuned()), n_workers=n_workers) as pool:
        assert pool.call("tune", name="a", level=3, env_mask=[False, True]) == [("a", 3)]
        assert pool.call(name="level") == [1, 1]
        pool.set_attr("level", [2, 3])
        pool.set_attr("level", 5, env_mask=[True, False])
        assert pool.get_attr("level") == [5, 3] == step(pool)[1][:, 0].tolist()
        with pytest.raises(ValueError, match="each of 2 environments"):
            pool.set_attr("level", [1, 2, 3])


def test_a_device_without_float64_gets_float32(monkeypatch):
    """`meta` stands in for `mps`."""
    assert not describe._has_float64(torch.device("mps"))
    monkeypatch.setattr(describe, "_has_float64", lambda device: device.type == "cpu")
    wide = spaces.Box(-1e300, 1e300, (2,), np.float64)
    script = {"seen": wide, "done": wide, "info": {"speed": 0.5}}
    with vecmarl.Pool(Scripted, 2, 0, env_kwargs=script, device="meta") as pool:
        pool.reset_all()
        obs, _, _, info = pool.step_all(None, np.zeros((2, 1, 2)))
        assert obs.dtype == info["speed"].dtype == pool.sample_actions().dtype == torch.float32
        assert pool.info.observation_space.dtype == np.float32
