import pytest
import torch

import vecmarl
from tests.envs.battle.stages import EAST, FIRST, NORTH, STOP, lone, read, stage
from tests.helpers import assert_same, play
from vecmarl.adapters.smac import to_smac
from vecmarl.envs.battle import policies


def slow(*names):
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


def both(map_name, n_envs=32, **options):
    return vecmarl.make("battle", n_envs, 0, map_name=map_name, control="both", **options)


def exchanged(saved, size):
    """Of an even map: the teams change places, and the field is turned."""
    turned = {**saved, "state.x": 32 - saved["state.x"], "state.y": 32 - saved["state.y"]}
    names = "kind x y health shield energy cooldown shield_delay last_action"
    return turned | {f"state.{n}": turned[f"state.{n}"].roll(size, 1) for n in names.split()}


@pytest.mark.parametrize("map_name", ["2s3z", "terran_5_vs_5", *slow("MMM", "bane_vs_bane")])
@pytest.mark.slow
def test_the_enemies_see_what_the_allies_would_in_their_place(map_name):
    env, twin = both(map_name), both(map_name)
    size = len(env.info.groups["enemy"])
    (obs, info), policy = env.reset_all(), policies.nearest(env, noise=0.3)
    for _ in range(25):
        obs, *_, info = env.step_all(None, policy(obs, info))
        seen, told = twin.reset_all(state=exchanged(env.snapshot(), size))
        torch.testing.assert_close(seen.roll(size, 1), obs)
        torch.testing.assert_close(told["global_state"], info["enemy_state"])
        assert_same(told["action_mask"].roll(size, 1), info["action_mask"])
    assert not info["agent_mask"].all()


def test_the_allies_see_what_they_see_against_the_script():
    obs, info = both("5m_vs_6m").reset_all()
    alone, told = vecmarl.make("battle", 32, 0, map_name="5m_vs_6m").reset_all()
    assert_same((obs["agent"], info["global_state"]), (alone, told["global_state"]))
    assert [legal.shape[1:] for legal in info["action_mask"].values()] == [(5, 12), (6, 11)]


def test_no_script_runs_and_the_enemies_east_is_west():
    env = stage(
        lone(("marine", 14, 16)), lone(*[("marine", 18, y) for y in (12, 16, 20)]), control="both"
    )
    env.step_all(None, {"agent": [[STOP]], "enemy": [[EAST, STOP, NORTH]]})
    assert read(env, "x") == pytest.approx([14, 16.425, 18, 18]) and read(env, "health")[0] == 45
    assert read(env, "y") == pytest.approx([16, 12, 16, 18.425])


def test_each_team_is_paid_for_the_other_and_told_who_won():
    teams = lone(("marine", 14, 16)), lone(("zealot", 15, 16))
    for reward, paid in (("smac", [0, (5 + 10 + 200) * 20 / 255]), ("sparse", [-1, 1])):
        env = stage(*teams, [("health", 0, 5)], control="both", reward=reward)
        _, got, absorbing, info = env.step_all(None, [[STOP, FIRST]])
        assert got[0].tolist() == pytest.approx(paid)
        assert absorbing and info["battle_lost"] and not info["battle_won"]


@pytest.mark.parametrize(
    "map_name", ["2s3z", "protoss_5_vs_5", *slow("3m", "8m", "MMM", "terran_5_vs_5", "zerg_5_vs_5")]
)
def test_one_policy_wins_half_of_its_mirror_matches(map_name):
    env = both(map_name, 200, episode_limit=100)
    metrics = vecmarl.evaluate(env, policies.nearest(env), range(1500)).metrics
    won, lost = (int(metrics[name].sum()) for name in ("battle_won", "battle_lost"))
    assert won + lost > 1000 and 0.45 < won / (won + lost) < 0.55


@pytest.mark.slow
def test_a_crush_favours_neither_team():
    """Most of these battles are draws, and a shove decides the rest."""
    env = both("bane_vs_bane", 250)
    metrics = vecmarl.evaluate(env, policies.nearest(env), range(4000)).metrics
    won, lost = (int(metrics[name].sum()) for name in ("battle_won", "battle_lost"))
    assert 0.45 < won / (won + lost) < 0.55


@pytest.mark.parametrize("make", [policies.random, policies.weakest, policies.focus_fire])
@pytest.mark.slow
def test_the_scripts_play_uneven_teams_legally(make):
    env = both("protoss_6_vs_4", action_mask=False, prob_obs_enemy=0.5)
    assert not any(info["invalid_action"].any() for *_, info in play(env, 40, make(env)))


def test_smac_has_one_team():
    with pytest.raises(ValueError, match="control='allies'"):
        to_smac(both("2s3z"))
