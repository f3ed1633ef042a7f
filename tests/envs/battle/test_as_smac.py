"""The real SMAC and SMACv2 are shown our units, and must report what we do."""

import copy
import json
import subprocess

import numpy as np
import pytest
import torch

import vecmarl
from tests.backends import stand_ins
from tests.backends.smac_support import real  # noqa: F401
from tests.envs.battle import smac_members
from tests.envs.battle.stages import STOP
from vecmarl.adapters.smac import to_smac
from vecmarl.backends.smac.v2 import published
from vecmarl.envs.battle import map_names, policies, units
from vecmarl.envs.battle.maps import read_map
from vecmarl.envs.battle.terrain import FIELDS

# By kind: the game's number of an enemy, and what SMAC divides a cooldown by.
GAME_IDS = (9, 4, 107, 51, 48, 54, 98, 74, 73, 105)
COOLDOWNS = (1, 24, 10, 25, 15, 0, 15, 35, 22, 11)


def scene(env, is_first):
    """At first all stand in a tight row, since SMAC numbers the allies by where they stand."""
    state = {name[6:]: part[0].tolist() for name, part in env.snapshot().items() if "." in name}
    plan, team = read_map(env.config["map_name"]), len(env.info.agents)
    ours = sorted(set(state["kind"][:team]))
    if plan.is_drawn:
        ours = [kind for kind, name in enumerate(units.NAMES) if name != "spine_crawler"]
    shown = [
        {
            "tag": 1 + unit,
            "owner": 1 + (unit >= team),
            "unit_type": 1970 + ours.index(kind) if unit < team else GAME_IDS[kind],
            "pos": {"x": 16 + unit / 64, "y": 16}
            if is_first
            else {a: state[a][unit] for a in "xy"},
            **{name: state[name][unit] for name in ("health", "shield", "energy")},
            "health_max": units.HEALTH[kind],
            "shield_max": units.SHIELD[kind],
            "weapon_cooldown": state["cooldown"][unit]
            / max(units.PERIOD[kind], 1)
            * COOLDOWNS[kind],
        }
        for unit, kind in enumerate(state["kind"])
        if state["health"][unit] > 0
    ]
    return json.dumps({"units": shown, "ground": np.packbits(FIELDS[plan.field].T).tolist()})


def fill_blanked_rows(theirs, ours, n_enemies, size):
    """SMACv2 blanks the rows before that of an enemy who is dead or not yet spotted."""
    rows = [obs[..., 4 : 4 + n_enemies * size].unflatten(-1, (-1, size)) for obs in (theirs, ours)]
    is_hidden = ~rows[1].any(-1, keepdim=True)
    is_before_one = is_hidden.flip(-2).cumsum(-2).flip(-2) > 0
    rows[0] += rows[1] * (is_before_one & ~rows[0].any(-1, keepdim=True))


@pytest.fixture
def install(real, tmp_path, monkeypatch):  # noqa: F811
    """Sets the stand-in game up for a map. Gives the package that plays it, and its options."""

    def for_map(name):
        monkeypatch.setenv("SC2PATH", str(tmp_path))
        stand_ins.install("starcraft_puppet.py", real, tmp_path / "Versions/Base75689/SC2_x64")
        (tmp_path / "Maps/SMAC_Maps").mkdir(parents=True)
        for file in (name, "32x32_flat"):
            (tmp_path / f"Maps/SMAC_Maps/{file}.SC2Map").touch()
        if not read_map(name).is_drawn:
            return "smac", {"map_name": name}
        race, allies, _, enemies = name.split("_")
        options = {"map_name": f"10gen_{race}", **published(f"10gen_{race}")}
        options["capability_config"] |= {"n_units": int(allies), "n_enemies": int(enemies)}
        return "smacv2", options

    return for_map


@pytest.mark.parametrize("name", [*map_names(), "protoss_6_vs_5", "terran_7_vs_3", "zerg_1_vs_2"])
def test_a_battle_looks_as_it_does_through_smac(name, real, install, tmp_path):  # noqa: F811
    game, options = install(name)
    env = vecmarl.make("battle", 1, seed=1, map_name=name)
    (obs, info), policy = env.reset_all(), policies.nearest(env, noise=0.3)
    (tmp_path / "scene.json").write_text(scene(env, is_first=True))
    with vecmarl.make(game, 1, python=real, **options) as theirs:
        theirs.reset_all()
        # Those places allow other actions than ours, and a stop is legal in both.
        action, is_over = torch.ones_like(env.sample_actions()), False
        while not is_over:
            obs, _, absorbing, info = results = env.step_all(None, action)
            (tmp_path / "scene.json").write_text(scene(env, is_first=False))
            seen = theirs.step_all(None, action)
            if game == "smacv2" and info["dead_allies"] + info["dead_enemies"]:
                fill_blanked_rows(seen[0], obs, int(name.split("_")[3]), 8 + ("protoss" in name))
            torch.testing.assert_close(seen, results, atol=1e-5, rtol=0)
            action, is_over = policy(obs, info), absorbing | info["truncated"]
        assert theirs.info.horizon == env.info.horizon


def assert_alike(ours, theirs, where):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), where
        for key, part in theirs.items():
            assert_alike(ours[key], part, f"{where}.{key}")
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), where
        for pair in zip(ours, theirs):
            assert_alike(*pair, where)
    else:
        assert ours == pytest.approx(theirs, abs=1e-4), where


def leave_medivacs(env):
    saved = env.snapshot()
    saved["state.health"] *= saved["state.kind"] == units.MEDIVAC
    env.reset_all(state=saved)


CASES = [
    ("3m", {"continuing_episode": False, "episode_limit": 3}, {}),
    ("3m", {"reward": "sparse"}, {}),
    ("3m", {"reward": "sparse"}, {"reward_scale": False}),
    ("2s3z", {}, {"state_last_action": False, "reward_scale": False}),
    ("1c3s5z", {"episode_limit": 9}, {}),
    ("MMM", {"reward": "sparse"}, {}),
    *[(name, {}, {}) for name in ("MMM2", "6h_vs_8z", "corridor", "bane_vs_bane", "2s_vs_1sc")],
    ("protoss_6_vs_5", {"reward": "sparse"}, {"state_last_action": False}),
    ("terran_10_vs_11", {"action_mask": False, "prob_obs_enemy": 0.0}, {}),
    ("zerg_5_vs_5", {}, {}),
]


@pytest.mark.parametrize(("name", "options", "keywords"), CASES)
def test_to_smac_has_every_member_of_the_real_class(
    name,
    options,
    keywords,
    real,  # noqa: F811
    install,
    tmp_path,
):
    package, theirs = install(name)
    battle = vecmarl.make("battle", 1, seed=1, map_name=name, **options)
    env, policy = to_smac(battle, **keywords), policies.nearest(battle, noise=0.3)
    episodes, seen = [], []
    # SMACv2 would keep the scale of its first episode.
    for number in range(3 if package == "smac" else 1):
        env.reset()
        episodes.append((scene(battle, is_first=True), steps := []))
        actions, is_over = [STOP] * env.n_agents, False
        while not is_over:
            if name == "MMM" and number == 2 and len(steps) == 1:
                leave_medivacs(battle)
                actions = [STOP] * env.n_agents
            _, is_over, _ = results = env.step(actions)
            steps.append((actions, scene(battle, is_first=False)))
            seen.append((results, copy.deepcopy(env)))
            actions = policy(*battle.reset_all([False]))[0].tolist()
    theirs |= {"seed": 1, "continuing_episode": True, "reward_sparse": "reward" in options}
    theirs |= keywords | {k: v for k, v in options.items() if k != "reward"}
    command = [real, smac_members.__file__, tmp_path / "seen.json"]
    subprocess.run(command, input=json.dumps([package, theirs, episodes]), text=True, check=True)
    expected = json.loads((tmp_path / "seen.json").read_text())
    for (results, ours), (their_results, members) in zip(seen, expected, strict=True):
        assert_alike(smac_members.plain(results), their_results, "step")
        if ours.only_medivac_left(True) and ours.only_medivac_left(False):
            assert results[0] < 0
            continue  # the dead were given a stop, which our state shows as a no-op
        if package == "smacv2":  # it has the name of its file, and blanks rows
            del members["map_name"], members["get_obs"], members["get_obs_agent"]
        if members["_episode_steps"] == 1:  # they stood in a row
            del members["previous_ally_units"], members["previous_enemy_units"]
        assert len(members) > 90
        assert_alike(smac_members.describe(ours, members), members, name)
