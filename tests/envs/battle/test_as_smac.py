"""The real SMAC and SMACv2 are shown our units, and must report what we do."""

import json

import numpy as np
import pytest
import torch

import vecmarl
from tests.backends import stand_ins
from tests.backends.smac_support import real  # noqa: F401
from vecmarl.backends.smac.v2 import published
from vecmarl.envs.battle import map_names, policies, units
from vecmarl.envs.battle.maps import MAPS
from vecmarl.envs.battle.terrain import FIELDS

# By kind: the game's number of an enemy, and what SMAC divides a cooldown by.
GAME_IDS = (9, 4, 107, 51, 48, 54, 98, 74, 73, 105)
COOLDOWNS = (1, 24, 10, 25, 15, 0, 15, 35, 22, 11)


def scene(env, is_first):
    """At first all stand in a tight row, since SMAC numbers the allies by where they stand."""
    state = {name[6:]: part[0].tolist() for name, part in env.snapshot().items() if "." in name}
    plan, team = MAPS[env.config["map_name"]], len(env.info.agents)
    ours = sorted(set(state["kind"][:team]))
    if plan.is_drawn:
        ours = [None, *(kind for kind, name in enumerate(units.NAMES) if name != "spine_crawler")]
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


@pytest.mark.parametrize("name", map_names())
def test_a_battle_looks_as_it_does_through_smac(name, real, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("SC2PATH", str(tmp_path))
    stand_ins.install("starcraft_puppet.py", real, tmp_path / "Versions/Base75689/SC2_x64")
    (tmp_path / "Maps/SMAC_Maps").mkdir(parents=True)
    for file in (name, "32x32_flat"):
        (tmp_path / f"Maps/SMAC_Maps/{file}.SC2Map").touch()
    game, options = "smac", {"map_name": name}
    if MAPS[name].is_drawn:
        race, allies, _, enemies = name.split("_")
        sizes = {"n_units": int(allies), "n_enemies": int(enemies)}
        config = {**published(f"10gen_{race}")["capability_config"], **sizes}
        game, options = "smacv2", {"map_name": f"10gen_{race}", "capability_config": config}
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
                fill_blanked_rows(seen[0], obs, int(enemies), 8 + (race == "protoss"))
            torch.testing.assert_close(seen, results, atol=1e-5, rtol=0)
            action, is_over = policy(obs, info), absorbing | info["truncated"]
        assert theirs.info.horizon == env.info.horizon
