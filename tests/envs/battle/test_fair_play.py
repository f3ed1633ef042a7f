"""A score must take skill: no list of actions, no random play and no idle enemy earns it."""

import pytest
import torch

import vecmarl
from benchmarks.blind import best_list
from tests.envs.battle.stages import FIRST, STOP, WEST, lone, read, stage
from vecmarl.envs.battle import map_names


def share_won(env, policy, count):
    return vecmarl.evaluate(env, policy, range(count)).metrics["battle_won"].float().mean()


def test_noise_moves_each_unit_uniformly_and_by_itself():
    places = []
    for options in ({}, {"start_noise": 0}):
        (env := vecmarl.make("battle", 200, 0, map_name="8m", **options)).reset_all()
        places.append(torch.cat([env.snapshot()[f"state.{axis}"] for axis in "xy"], 1))
    moves = places[0] - places[1]
    assert 0.499 < moves.abs().max() <= 0.5 and moves.var() == pytest.approx(1 / 12, rel=0.05)
    assert (moves.T.corrcoef() - torch.eye(32)).abs().max() < 0.3


@pytest.mark.parametrize("map_name", ["2s3z", "8m", "3s5z", "MMM"])
@pytest.mark.slow
def test_a_list_of_actions_that_won_once_seldom_wins_again(map_name):
    env = vecmarl.make("battle", 200, 0, map_name=map_name)
    policy, has_won = best_list(env)
    assert has_won and share_won(env, policy, 400) <= 0.1


def test_random_play_seldom_wins_without_banelings():
    for name in set(map_names()) - {"bane_vs_bane", "so_many_baneling"}:
        assert share_won(vecmarl.make("battle", 50, 0, map_name=name), None, 50) <= 0.1, name


def test_enemies_at_the_goal_turn_on_whoever_shoots_their_team():
    foes = lone(("spine_crawler", 22, 16), ("zealot", 4, 16))
    env = stage(lone(("stalker", 28, 16)), foes, goal=(4, 16))
    env.step_all(None, [[STOP]])
    assert read(env, "x")[2] == 4
    env.step_all(None, [[FIRST]])
    assert read(env, "x")[2] == pytest.approx(4 + 3.15 / 2)


def test_an_enemy_chases_on_when_its_target_is_out_of_scan():
    env = stage(lone(("stalker", 20, 16)), lone(("zealot", 25, 16)), goal=(30, 16))
    for _ in range(8):
        env.step_all(None, [[WEST]])
    assert read(env, "x") == pytest.approx([20 - 8 * 2.065, 25 - 8 * 1.575], abs=0.3)
