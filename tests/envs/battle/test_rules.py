import copy
import pickle

import numpy as np
import pytest
import torch

import vecmarl
from tests.envs.battle.stages import EAST, FIRST, NORTH, STOP, lone, read, stage
from tests.helpers import assert_same, play
from vecmarl.envs.battle import map_names, policies

RING = (10.9, 16), (9.1, 16), (10, 16.9), (10, 15.1)
SIZES = """3m 30 48, 8m 80 168, 25m 250 950, 5m_vs_6m 55 98, 8m_vs_9m 85 179, 10m_vs_11m 105 243,
27m_vs_30m 285 1170, MMM 160 290, MMM2 176 322, 2s3z 80 120, 3s5z 128 216, 3s5z_vs_3s6z 136 230,
1c3s5z 162 270, 3s_vs_3z 36 54, 3s_vs_4z 42 61, 3s_vs_5z 48 68, 2m_vs_1z 16 26, 2s_vs_1sc 17 27,
6h_vs_8z 78 140, corridor 156 282, so_many_baneling 202 397, bane_vs_bane 336 984,
2c_vs_64zg 332 342, terran_5_vs_5 82 120, zerg_5_vs_5 82 120, protoss_5_vs_5 92 130"""


def test_every_map_has_smacs_sizes_stays_in_bounds_and_compiles_nothing(monkeypatch):
    play(vecmarl.make("battle"), 1)
    monkeypatch.setattr("vecmarl.core.kernels.cache.kept_code", None)
    sizes = {name: [int(a), int(b)] for name, a, b in map(str.split, SIZES.split(","))}
    assert len(map_names()) == 38
    for name in map_names():
        env = vecmarl.make("battle", 4, 0, map_name=name)
        for obs, *_, info in play(env, 25, policies.nearest(env, noise=0.3)):
            assert obs.abs().max() <= 1 and info["global_state"].abs().max() <= 1
        env.reset_all(state=env.snapshot())  # which checks the state's bounds
        assert sizes.pop(name, None) in (None, [obs.shape[-1], info["global_state"].shape[-1]])
    assert not sizes


def test_keys_shapes_and_types_are_those_of_the_smac_pool(tmp_path, monkeypatch):
    from tests.backends import stand_ins

    monkeypatch.setenv("SC2PATH", str(tmp_path))
    monkeypatch.syspath_prepend(stand_ins.HERE / "double")
    (tmp_path / "Versions").mkdir()
    with vecmarl.make("smac", 1, map_name="3m") as pool:
        theirs, env = pool.reset_all()[1], vecmarl.make("battle", 1, map_name="3m")
        assert (env.info.agents, env.info.groups) == (pool.info.agents, pool.info.groups)
    ours = env.reset_all()[1]
    assert {k: (v.dtype, v.ndim) for k, v in ours.items()} == {
        k: (v.dtype, v.ndim) for k, v in theirs.items()
    }


def test_a_group_fills_rows_and_the_enemys_is_turned_round():
    env = stage({"stalker": 2, "zealot": 1}, {"stalker": 2, "zealot": 1})
    offsets = np.array([[-0.625, -0.525], [0.675, -0.525], [-0.75, 0.65]])
    places = np.transpose([read(env, "x"), read(env, "y")])
    np.testing.assert_allclose(places, np.vstack([np.add((9, 16), offsets), (23, 16) - offsets]))


def test_a_baneling_bursts_on_ground_foes_alone_and_dies():
    foes = lone(("marine", 10.9, 16), ("stalker", 10, 18.8), ("stalker", 10, 13.1))
    idle = [("cooldown", unit, 20) for unit in (2, 3, 4)]
    env = stage(lone(("baneling", 10, 16), ("marine", 9.2, 16)), foes, idle)
    env.step_all(None, [[FIRST, STOP]])
    assert read(env, "health") == [0, 45, 10, 80, 80] and read(env, "shield")[3:] == [60, 80]


def test_a_baneling_that_is_shot_dead_bursts_and_sets_off_others():
    team = lone(("marine", 6, 16), ("baneling", 12, 16), ("stalker", 12, 18))
    foes = lone(("baneling", 10, 16), ("zealot", 14, 16))
    env = stage(team, foes, [("health", 1, 15), ("health", 3, 5), ("cooldown", 4, 20)])
    env.step_all(None, [[FIRST, STOP, STOP]])
    assert read(env, "health") == [45, 0, 80, 0, 100] and read(env, "shield")[2::2] == [60, 15]


def test_no_baneling_bursts_on_the_dead():
    env = stage(
        lone(("marine", 10, 16), ("marine", 1, 9)), lone(*[("baneling", x, y) for x, y in RING])
    )
    env.step_all(None, [[STOP, STOP]])
    assert read(env, "health") == [0, 45, 0, 0, 30, 30]


@pytest.mark.parametrize(
    ("third", "control", "paid"),
    [("medivac", "allies", -1), ("medivac", "both", 0), (None, "allies", 0)],
)
def test_when_both_are_beaten_it_is_a_defeat_on_maps_with_medivacs(third, control, paid):
    teams = [
        lone(("baneling", x, 16), *[(third, 3 * x - 29, 9)] * bool(third)) for x in (15.5, 16.4)
    ]
    env = stage(
        *teams, [("health", 0, 9), ("health", 1 + bool(third), 9)], reward="sparse", control=control
    )
    action = [FIRST, STOP] * (1 + (control == "both")) if third else [FIRST]
    _, reward, absorbing, info = env.step_all(None, [action])
    assert absorbing and not info["battle_won"] and (reward == paid).all()


def test_a_colossus_hits_twice_across_its_line_of_fire():
    foes = lone(*[("spine_crawler", *at) for at in ((15, 16), (15, 17.3), (16.2, 16), (15, 14.5))])
    env = stage(lone(("colossus", 10, 16)), foes)
    env.step_all(None, [[FIRST]])
    assert [round(300 - health) for health in read(env, "health")[1:]] == [16, 16, 0, 0]


@pytest.mark.parametrize(("energy", "gain"), [(50, 4.5), (4, 0)])
def test_a_medivac_heals_for_a_third_in_energy_if_it_has_five(energy, gain):
    team = lone(("marine", 9, 16), ("medivac", 8, 16))
    env = stage(team, set_to=[("health", 0, 20), ("energy", 1, energy)])
    legal = env.step_all(None, [[STOP, FIRST]])[3]["action_mask"]
    assert read(env, "health")[0] == 20 + gain and legal[0, 1, FIRST:].tolist() == [True, False]
    assert read(env, "energy")[1] == pytest.approx(energy + 0.5625 / 2 - gain / 3)


def test_enemies_prefer_a_medivac_and_a_team_of_medivacs_has_lost():
    team, foe = lone(("marine", 19, 16), ("medivac", 18, 16)), lone(("marine", 22, 16))
    env = stage(team, foe)
    env.step_all(None, [[STOP, STOP]])
    assert read(env, "health") == [45, 145, 45]
    env = stage(team, lone(("marauder", 22, 16)), [("health", 0, 1)], reward="sparse")
    _, reward, absorbing, info = env.step_all(None, [[STOP, STOP]])
    assert absorbing and not info["battle_won"] and reward.tolist() == [[-1, -1]]


def test_a_mover_slides_round_one_who_stands_and_stops_at_a_wall():
    env = stage(lone(("marine", 9, 22), ("marine", 10, 22.1)))
    for _ in range(3):
        env.step_all(None, [[EAST, STOP]])
    assert read(env, "x")[0] > 11 and (read(env, "x")[1], read(env, "y")[1]) == (10, 22.1)
    for _ in range(3):
        env.step_all(None, [[NORTH, NORTH]])
    assert all(23 <= y <= 24 - 0.375 for y in read(env, "y")[:2])


@pytest.mark.parametrize(("reward", "paid"), [("smac", 0.19 * 20 / 510), ("clipped", 0)])
def test_regeneration_pays_unless_it_is_clipped(reward, paid):
    env = stage({"marine": 1}, set_to=[("health", 1, 100)], reward=reward)
    assert env.step_all(None, [[STOP]])[1].item() == pytest.approx(paid)


@pytest.mark.parametrize("continues", [True, False])
def test_the_limit_truncates_unless_told_otherwise(continues):
    env = stage({"marine": 1}, episode_limit=1, continuing_episode=continues)
    _, _, absorbing, info = env.step_all(None, [[0]])
    assert (info["truncated"], absorbing, info["invalid_action"]) == (
        continues,
        not continues,
        True,
    )
    assert info["global_state"][0, -7:].tolist() == [0, 1, 0, 0, 0, 0, 0]


def test_a_field_may_be_text_or_flags_with_north_on_top():
    rows = ["####....", "........", "........", "........"]
    for field in (
        rows,
        np.array(rows),
        "\n".join(rows),
        [[cell == "." for cell in line] for line in rows],
    ):
        env = stage(lone(("marine", 1.5, 2.5)), lone(("spine_crawler", 7, 1)), field=field)
        assert env.reset_all()[0][0, 0, :4].tolist() == [0, 1, 1, 1]


def test_options_are_kept_as_they_were_given():
    team = {"marine": torch.tensor(3)}
    env = vecmarl.make("battle", 2, 0, allies=team)
    team["marine"] = 5
    assert env.config["allies"] == {"marine": 3}
    assert policies.focus_fire(env)(*env.reset_all()).shape == (2, 3)


@pytest.mark.parametrize("make", [policies.random, policies.nearest, policies.focus_fire])
def test_a_policy_depends_on_its_seed_and_what_it_is_shown_alone(make):
    env = vecmarl.make("battle", 32, 0, map_name="3m")
    ours = play(copy.deepcopy(env), 30, pickle.loads(pickle.dumps(make(env))))
    assert not any(info["invalid_action"].any() for *_, info in ours)
    assert_same(ours, play(env, 30, make(env)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"map_name": "3M"}, "3m"),
        ({"allies": {"marines": 3}}, "unknown unit 'marines'"),
        ({"allies": {"marine": 2.5}}, "whole number of marine"),
        ({"allies": {"marine": 10**12}}, "limit is 128"),
        ({"enemies": {"medivac": 2}}, "no medivac"),
        ({"enemies": "3m"}, "a dict such as"),
        ({"allies": lone(("marine", 9, 2))}, "in a wall"),
        ({"allies": lone(("marine", float("nan"), 9))}, "outside the field"),
        ({"allies": [({"marine": 25}, (9, 8.2))]}, r"10 of the allies around \(9.0, 8.2\)"),
        ({"field": "pit"}, "the map's, unless"),
        ({"map_name": "mmm2"}, "did you mean 'MMM2'"),
        ({"map_name": "zerg_0_vs_5"}, "1 to 128 units"),
        ({"map_name": "zerg_5_vs_129"}, "1 to 128 units"),
        ({"map_name": "protos_5_vs_5"}, "did you mean 'protoss_5_vs_5'"),
        ({"start_noise": -1}, "start_noise"),
        ({"prob_obs_enemy": 2}, "prob_obs_enemy"),
        ({"control": "enemies"}, "both"),
        ({"goal": "12"}, r"\(x, y\)"),
        ({"goal": 3}, r"\(x, y\)"),
        ({"field": "lanes"}, "must be one of"),
        ({"field": ["....", "..."]}, "as long"),
        ({"field": np.ones((300, 8))}, "4 to 256"),
        ({"map_name": "zerg_5_vs_5", "field": "lane"}, "draws its teams"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        vecmarl.make("battle", **options)
