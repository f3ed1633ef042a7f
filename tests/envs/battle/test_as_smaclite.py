"""`smaclite_duels.json` was recorded from SMAClite at commit 0d6abbe, with units 12 apart."""

import json
from pathlib import Path

import pytest
import torch

import vecmarl
from tests.envs.battle.stages import lone, stage
from tests.helpers import REFERENCE_DATA
from vecmarl.envs.battle import policies

DUELS = json.loads(Path(__file__).with_name("smaclite_duels.json").read_text())


@pytest.fixture
def reference():
    path = REFERENCE_DATA / "battle" / "smaclite.json"
    return json.loads(path.read_text()) if path.exists() else pytest.skip(f"no {path.name}")


def replay(env, actions):
    """`[steps, units, (health, shield)]`."""
    env.reset_all()
    points = []
    for action in actions:
        env.step_all(None, [action])
        points.append(
            torch.stack([env.snapshot()[f"state.{n}"][0] for n in ("health", "shield")], 1)
        )
    return torch.stack(points).float()


def means(map_name, policy, count=1000):
    env = vecmarl.make("battle", count, seed=0, map_name=map_name, start_noise=0, copy=False)
    (obs, info), act = env.reset_all(), getattr(policies, policy)(env)
    total, is_over = 0, False
    while not is_over:
        obs, reward, absorbing, info = env.step_all(None, act(obs, info))
        total, is_over = total + reward.mean(), (absorbing | info["truncated"]).all()
    length = env.snapshot()["clock"].float().mean()
    return {"win_rate": info["battle_won"].float().mean(), "return": total, "length": length}


@pytest.mark.parametrize("duel", DUELS, ids=lambda duel: f"{duel['ally']}-{duel['enemy']}")
def test_our_own_duels_replay(duel):
    env = stage({duel["ally"]: 1}, lone((duel["enemy"], 21, 16)))
    points = replay(env, [[action] for action in duel["actions"]])
    torch.testing.assert_close(points.flatten(1), torch.tensor(duel["points"]), atol=0.2, rtol=0)


def test_the_reference_duel_replays(reference):
    duel = reference["duel"]
    expected = torch.stack([torch.tensor(duel[name]) for name in ("health", "shield")], -1)
    points = replay(vecmarl.make("battle", map_name=duel["map"], start_noise=0), duel["actions"])
    torch.testing.assert_close(points, expected, atol=0.2, rtol=0)


@pytest.mark.slow
def test_the_means_are_smaclites(reference):
    for map_name, by_policy in reference["maps"].items():
        for policy, theirs in by_policy.items():
            slack = {"win_rate": 0.1, "return": 1, "length": 0.15 * theirs["length"]["mean"]}
            for name, ours in means(map_name, policy).items():
                gap = abs(ours - theirs[name]["mean"])
                assert gap <= 2 * theirs[name]["se"] + slack[name], (map_name, policy, name)


def test_focused_fire_wins_most_battles_on_3m():
    assert means("3m", "focus_fire", 200)["win_rate"] > 0.8
