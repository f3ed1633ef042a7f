"""Rewards, endings and slots, against a stand-in that follows the engine's order of events."""

from contextlib import closing

import pytest
import torch

import vecmarl
from tests.backends.stand_ins.unity_rig import BODY, CLIENTS, SEER, WALKER, Rig, play
from vecmarl.adapters.gymnasium import to_vector
from vecmarl.adapters.pettingzoo import to_parallel
from vecmarl.adapters.torchrl import to_torchrl
from vecmarl.backends.unity.slots import AgentSlots


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def returns(seen):
    return [sum(rewards) for rewards in zip(*seen["reward"])]


def counted_by_the_trainer(log, first_only):
    """For each reset, `{(id, tick of its first decision): [return, group return, ending]}`.

    The trainer makes an experience of a step only if it holds a decision of that id. It reads
    endings first, and forgets an id at its ending and all of them at a reset.
    """
    resets = []
    for entry in log:
        if entry.get("actions", ()) is None:
            resets.append(episodes := {})
            held, ended = {}, set()
        for record in sorted(entry.get("report", ()), key=lambda r: r["event"] == "decides"):
            agent, event = record["id"], record["event"]
            if agent in held:
                held[agent][0] += record["reward"]
                held[agent][1] += record["group_reward"]
                if event != "decides":
                    held.pop(agent)[2] = event
                    ended.add(agent)
            elif event == "decides" and not (first_only and agent in ended):
                episodes[agent, record["body"][1]] = held[agent] = [0, 0, None]
    return resets


def counted_by_us(seen):
    """The same from what a learner sees. The horizon is no ending to the trainer."""
    episodes, held = {}, {}
    for step in (dict(zip(seen, values)) for values in zip(*seen.values())):
        for slot, decides in enumerate(step["agent_mask"]):
            paid = step["reward"][slot], step["group_reward"][slot]
            is_cut, is_absorbed = step["agent_truncated"][slot], step["agent_absorbing"][slot]
            begun = step["id"][slot], step["tick"][slot]
            if slot in held:
                key = held[slot]
                episodes[key][:2] = map(sum, zip(episodes[key], paid))
                if is_cut or is_absorbed:
                    assert not (is_cut and is_absorbed) and step["final_id"][slot] == key[0]
                    if step["final_done"][slot]:
                        episodes[held.pop(slot)][2] = "is cut" if is_cut else "ends"
                    else:
                        assert step["truncated"] and step["final_tick"][slot] == begun[1]
            else:
                assert paid == (0, 0) and not is_absorbed and (not is_cut or step["truncated"])
            if decides and not step["done"][slot]:
                assert held.setdefault(slot, begun)[0] == begun[0]
                episodes.setdefault(held[slot], [0, 0, None])
    return episodes


@pytest.mark.parametrize(("client", "ends"), [*zip(CLIENTS, ["all", "never"])])
def test_random_scenes_are_counted_as_by_the_trainer(tmp_path, client, ends):
    arenas = [0, 0, 0, 1, 1, None, None]
    agents = [{"arena": arena, "enabled": index != 2} for index, arena in enumerate(arenas)]
    agents += [{"behaviour": SEER, "arena": arena, "offset": 0} for arena in (0, 2)]
    rig, ours = Rig(tmp_path, client), []
    options = {"ends": ends, "horizon": 25, "max_agents": {WALKER: 9, SEER: 2}}
    with rig.make({"agents": agents, "chaos": True}, **options) as pool:
        for seed in range(4):
            launch = [play(pool, seeds=[seed]), play(pool, 5), play(pool), play(pool)]
            ours += map(counted_by_us, launch)
            for slot in range(11):
                teams = {ids[slot] for seen in launch for ids in seen["group_id"]}
                assert len(teams - {0}) <= 1
    theirs = counted_by_the_trainer(rig.log(), ends == "all")[-len(ours) :]
    assert sum(map(len, ours)) > 100
    for mine, trainers in zip(ours, theirs, strict=True):
        if ends == "all":  # a new id in the slot of one that has ended sits out
            first_tick = min(tick for _, tick in trainers)
            trainers = {k: v for k, v in trainers.items() if k in mine or k[1] == first_tick}
        assert mine == trainers


def test_no_reward_crosses_a_reset(rig):
    with rig.make({"agents": [{"period": 5, "max_step": 7, "arena": 0}]}) as pool:
        episodes = [play(pool) for _ in range(3)]
    assert [seen["reward"] for seen in episodes] == [[[0], [5], [2]]] * 3
    assert [seen["group_reward"] for seen in episodes] == [[[0], [50], [20]]] * 3
    assert [record["reward"] for (record,) in rig.log("report")[::3]] == [0, 1, 1]
    assert [seen["match_ticks"][0] for seen in episodes] == [[1], [9], [17]]


def test_agents_go_straight_on_and_the_horizon_keeps_their_last_observations(rig):
    agents = [{"period": 5, "max_step": 7}, {"period": 5}, {"period": 15}, {"period": 5}]
    scene = {"agents": agents, "events": {"9": [["end", 3]]}}
    with rig.make(scene, ends="never", horizon=2) as pool:
        seen = play(pool)
    assert seen["reward"][1:] == [[5, 5, 0, 5], [2, 5, 0, 4]]
    assert seen["agent_mask"][1:] == [[1, 1, 0, 1]] * 2 and seen["tick"][2] == [11, 11, 1, 11]
    assert seen["agent_truncated"][1:] == [[0, 0, 0, 0], [1, 1, 1, 0]]
    assert seen["agent_absorbing"][1:] == [[0, 0, 0, 0], [0, 0, 0, 1]]
    assert seen["final_tick"][2] == [7, 11, 1, 9] and seen["final_done"][2] == [1, 0, 0, 1]
    assert seen["truncated"] == [0, 0, 1] and not any(seen["absorbing"])


def test_adapters_keep_the_last_observation_of_an_agent_that_goes_straight_on(rig):
    def ticks(obs):
        return obs["body"][..., BODY.index("tick")].ravel().tolist()

    def ended_at_7():
        return rig.make({"agents": [{"period": 5, "max_step": 7}]}, ends="never")

    with closing(to_vector(ended_at_7(), "SameStep")) as env:
        env.reset()
        *_, truncated, info = [env.step(env.action_space.sample()) for _ in range(2)][1]
        assert truncated and ticks(info["final_obs"][0]) == [7]
    with closing(to_vector(ended_at_7(), "NextStep")) as env:
        env.reset()
        obs, *_, truncated, _ = [env.step(env.action_space.sample()) for _ in range(2)][1]
        assert truncated and ticks(obs) == [7]
    with closing(to_parallel(ended_at_7())) as env:
        (agent,) = env.reset()[0]
        info = [env.step({agent: env.action_space(agent).sample()}) for _ in range(2)][1][4][agent]
        assert info["agent_truncated"] and ticks(info["final_obs"]) == [7]
    with closing(to_torchrl(ended_at_7())) as env:
        assert ticks(env.rollout(2)["next", WALKER, "final_observation"])[1] == 7


def test_an_agent_that_has_ended_sits_out(rig):
    events = {"1": [["end", 0]], "3": [["end", 1]], "5": [["end", 0]], "7": [["end", 1, "is cut"]]}
    with rig.make({"events": events}) as pool:
        absorbed, cut = play(pool), play(pool)
    for seen in (absorbed, cut):
        assert seen["reward"][1:] == [[1, 1], [0, 1], [0, 1]] and seen["done"][1] == [1, 0]
        assert seen["agent_mask"][1:3] == [[0, 1]] * 2
    assert absorbed["tick"][1:] == [[1, 2], [1, 3], [1, 3]]
    assert absorbed["absorbing"] == cut["truncated"] == [0, 0, 0, 1]
    assert not any(absorbed["truncated"] + cut["absorbing"])
    assert [actions["0"] for actions in rig.log("actions")[2:4]] == [[0, 0, 0], [0, 0, 1]]


def test_slots_stay_with_their_arena(rig):
    """The dead come back with new ids, ahead of their teams, and the second arena's first."""
    deaths = {"1": [["disable", 1]], "2": [["disable", 0]], "3": [["disable", 2]]}
    events = {**deaths, "6": [["finish_match", 2]], "8": [["finish_match", 0]]}
    agents = [{"arena": arena, "period": 5} for arena in (0, 0, 1, 1)]
    with rig.make({"agents": agents, "events": events}, ends="never") as pool:
        seen, again = play(pool, 4), play(pool, 0)
        assert pool.reset_all()[1]["group_id"].dtype == torch.int64
    assert seen["id"][-1] == [5, 6, 4, 3] and seen["agent_mask"][2] == [0, 0, 1, 0]
    assert seen["index"] + again["index"] == [[0, 1, 2, 3]] * 6
    assert seen["group_id"] + again["group_id"] == [[1, 1, 2, 2]] * 6


def test_an_ending_before_any_decision_is_ignored(rig):
    """Agents of a pool, here and of another behaviour, are put away before they are used."""
    agents = [{"period": 4, "offset": 1}, {"period": 9, "offset": 8, "enabled": False}, {}]
    agents.append({"behaviour": SEER})
    put_away = [["enable", 1], ["disable", 1]]
    events = {"0": [*put_away, ["disable", 2], ["disable", 3]], "3": put_away, "7": [["end", 0]]}
    with rig.make({"agents": agents, "events": events}) as pool:
        assert pool.info.agents == [f"{WALKER}_0"]
        seen = play(pool)
    assert seen["reward"] == [[0], [4], [2]] and seen["absorbing"] == [0, 0, 1]


def test_late_agents_behaviours_and_groups(rig):
    agents = [{}, {}, {"enabled": False}, {"behaviour": SEER, "enabled": False}]
    scene = {"agents": agents, "events": {"1": [["enable", 3]], "2": [["enable", 2]]}}
    group_map = {"leader": [f"{WALKER}_0"], "eyes": [SEER]}
    with rig.make(scene, max_agents={SEER: 1}, group_map=group_map) as pool:
        assert list(pool.info.groups) == ["eyes", "leader", WALKER]
        assert list(pool.reset_all()[1]["action_mask"]) == ["leader", WALKER]
        _, reward, _, info = pool.step_all(None, pool.sample_actions())
        assert reward.tolist() == [[0, 1, 1]] and info["agent_mask"].all()
        assert pool.call("get_stats") == [{"tick": [1, 2]}]
        with pytest.raises(vecmarl.EnvError, match="more agents than its 2 slots.*max_agents"):
            pool.step_all(None, pool.sample_actions())
    with rig.make(scene) as pool, pytest.raises(vecmarl.EnvError, match="appeared.*max_agents"):
        play(pool, 1)


def test_a_relaunch_restarts_a_scene_that_ignores_resets(rig):
    with rig.make(horizon=3, seed=0, relaunch_on_reset=True, parameters={"wind": 1}) as pool:
        episodes = [play(pool), play(pool, options={"rain": 2}), play(pool)]
        assert pool.call("get_stats") == [{"tick": [1, 2, 3, 4] * 3}]
    assert [seen["match_ticks"][0] for seen in episodes] == [[1, 1]] * 3
    assert [returns(seen) for seen in episodes] == [[3, 3]] * 3
    assert len(set(rig.log("seed"))) == len(rig.log("seed")) == 3
    assert [*filter(None, rig.log("told"))] == [{"wind": 1}] + [{"wind": 1, "rain": 2}] * 2


def assigned(size, ids, teams):
    slots = AgentSlots(WALKER, size)
    slots.assign(ids, teams)
    return slots


def test_a_team_takes_a_spare_slot_only_to_grow():
    slots = assigned(5, [0, 1, 2, 3], [1, 1, 2, 2])
    slots.end([0])
    assert slots.assign([4], [1]) == [0] and slots.assign([5], [2]) == [4]


def test_a_newcomer_does_not_take_the_slot_that_a_later_one_has_a_claim_to():
    slots = assigned(2, [0, 1], [1, 0])
    slots.end([0, 1])
    assert slots.assign([2, 3], [7, 1]) == [1, 0]


def test_a_new_group_replaces_one_that_is_gone():
    slots = assigned(4, [0, 1, 2, 3], [1, 1, 2, 2])
    slots.end([0, 2, 3])
    assert slots.assign([4, 5], [3, 3]) == [2, 3] and slots.teams == [1, 1, 3, 3]


def test_a_reset_keeps_the_slots_of_agents_that_decide_late():
    slots = assigned(3, [0, 1, 2], [0, 0, 0])
    slots.end([2])
    slots.start_episode()
    assert [slots.assign([agent], [0]) for agent in (1, 5, 0)] == [[1], [2], [0]]


def test_agents_without_a_group_take_unused_slots_until_a_reset_renews_them_all():
    slots = assigned(4, [0, 1], [0, 0])
    slots.end([0])
    assert slots.assign([2], [0]) == [2]
    slots.start_episode()
    assert slots.assign([4, 3], [0, 0]) == [1, 0]
