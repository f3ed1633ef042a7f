"""SMACv2's configuration, and its random draws."""

import pytest
import torch

from tests.backends.smac_support import (
    MARINES,
    STOP,
    THREE_MARINES,
    attack,
    game_of,
    kill,
    noted,
    win,
)
from tests.backends.smac_support import make as make
from tests.backends.smac_support import real as real
from tests.pool.support import family
from vecmarl.backends.smac.v2 import published

only_v2 = pytest.mark.parametrize("make", ["smacv2"], indirect=True)
# The `env_args` of SMACv2's published configurations, under the attributes that hold them.
SETTINGS = {
    True: "obs_all_health obs_own_health obs_own_pos reward_only_positive reward_scale "
    "state_last_action use_unit_ranges action_mask",
    False: "continuing_episode conic_fov debug heuristic_ai obs_instead_of_state obs_last_action "
    "obs_pathing_grid obs_terrain_height obs_timestep_number reward_defeat reward_sparse "
    "state_timestep_number",
    None: "game_version",
    "": "replay_dir",
    "7": "difficulty",
    0.5: "reward_negative_scale",
    2: "_move_amount min_attack_range",
    8: "_step_mul",
    10: "reward_death_value",
    20: "reward_scale_rate",
    200: "reward_win",
}
TEAMS = {
    "protoss": ({"stalker": 0.45, "zealot": 0.45, "colossus": 0.1}, None),
    "terran": ({"marine": 0.45, "marauder": 0.45, "medivac": 0.1}, ["medivac"]),
    "zerg": ({"zergling": 0.45, "baneling": 0.1, "hydralisk": 0.45}, ["baneling"]),
}
STARTS = {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": 32, "map_y": 32}


@pytest.mark.parametrize("race", TEAMS)
def test_the_defaults_are_the_published_ones(race):
    options, (weights, exceptions) = published(f"10gen_{race}"), TEAMS[race]
    config = options.pop("capability_config")
    teams = config.pop("team_gen")
    assert options == {"use_unit_ranges": True, "obs_own_pos": True}
    assert config == {"n_units": 5, "n_enemies": 5, "start_positions": STARTS}
    assert list(zip(teams.pop("unit_types"), teams.pop("weights"))) == list(weights.items())
    assert teams.pop("exception_unit_types", None) == exceptions
    assert teams == {"dist_type": "weighted_teams", "observe": True}


@only_v2
@pytest.mark.parametrize(("race", "size"), [("protoss", 92), ("terran", 82), ("zerg", 82)])
def test_every_published_setting_holds_in_the_package(make, race, size):
    with make(1, map_name=f"10gen_{race}", capability_config=None) as pool:
        assert pool.info.observation_space.shape == (size,) and len(pool.info.agents) == 5
        for value, names in SETTINGS.items():
            assert {name: pool.call(name)[0] for name in names.split()} == dict.fromkeys(
                names.split(), value
            )
        assert pool.call("prob_obs_enemy") == [1.0]


@only_v2
def test_options_replace_the_published_ones(make):
    options = {"use_unit_ranges": False, "obs_own_pos": False, "action_mask": False}
    with make(1, capability_config=None, prob_obs_enemy=0.0, **options) as pool:
        assert pool.info.observation_space.shape == (80,)
        assert not any(pool.call(name)[0] for name in [*options, "prob_obs_enemy"])


@only_v2
@pytest.mark.parametrize("race", ["terran", "zerg"])
def test_teams_and_starts_follow_the_seed_whenever_the_game_is_launched(make, race):
    def starts(seed):
        pool.seed(seed)
        return torch.cat([pool.reset_all()[1]["global_state"] for _ in range(4)])

    options = {"map_name": f"10gen_{race}", "capability_config": None}
    with make(1, **options) as pool:
        first = starts(0)
        assert torch.equal(first, starts(0)) and not torch.equal(first, starts(1))
        assert len(first.unique(dim=0)) == 4
    with make(1, step_mul=2610, **options) as pool:  # each reset launches
        assert torch.equal(first, starts(0)) and len(noted("seed")) == 3 + 4


def fixed_attacks(items, in_order):
    fixed = {"dist_type": "fixed", "items": items, "test_mode": in_order, "observe": True}
    return {**THREE_MARINES, "attack": fixed}


@only_v2
@pytest.mark.parametrize("in_order", [False, True])
def test_a_fixed_list_follows_the_seed_through_relaunches_and_crashes(make, in_order):
    def draws(crash_at=None):
        pool.seed(0)
        for episode in range(5):
            pool.reset_all()
            yield pool.call("agent_attack_probabilities")[0]
            if episode == crash_at:
                kill(game_of(family() - before))
            assert pool.step_all(None, [[STOP] * 3])[3]["failed"] == (episode == crash_at)

    items, before = [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]], family()
    options = {"capability_config": fixed_attacks(items, in_order), "on_failure": "truncate"}
    with make(1, step_mul=2590, **options) as pool:
        first = list(draws())
        assert first == list(draws(crash_at=2))
    assert not in_order or [sorted(draw) for draw in first] == (items * 3)[:5]


@only_v2
def test_hits_and_misses_follow_the_seed(make):
    def rewards(seed):
        info, paid = pool.reset_all(seeds=[seed])[1], []
        for _ in range(20):
            _, reward, _, info = pool.step_all(None, attack(info))
            paid.append(reward[0, 0].item())
        return paid

    with make(1, capability_config=fixed_attacks([[0.3, 0.3, 0.0]], False)) as pool:
        first = rewards(0)
        assert any(first) and first == rewards(0) != rewards(1)
        assert sorted(pool.call("agent_attack_probabilities")[0]) == [0.0, 0.3, 0.3]


@only_v2
def test_the_first_enemies_of_a_stream_set_the_scale_of_rewards(make):
    teams = {**MARINES, "unit_types": ["marine", "marauder"], "weights": [0.5, 0.5]}
    options = {"capability_config": {**THREE_MARINES, "team_gen": teams}, "on_failure": "truncate"}
    before = family()
    with make(1, seed=0, step_mul=2610, **options) as pool:  # each reset launches
        assert win(pool) == pytest.approx(20)
        scale = pool.call("max_reward")
        assert len({round(win(pool), 2) for _ in range(3)}) > 1
        pool.reset_all()
        kill(game_of(family() - before))
        assert pool.step_all(None, [[STOP] * 3])[3]["failed"]
        pool.reset_all()
        assert pool.call("max_reward") == scale
        assert [win(pool, seeds=[seed]) for seed in range(3)] == pytest.approx([20] * 3)
