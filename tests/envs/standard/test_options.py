"""Bad options and damaged snapshots are refused by name, and the scripts play well."""

import pytest
import torch

import vecmarl
from vecmarl.envs.overcooked.config import OvercookedConfig
from vecmarl.envs.rware.config import WarehouseConfig
from vecmarl.rollouts import Collector

KITCHEN = ["XXPXX", "O  2O", "X1  X", "XDXSX"]


@pytest.mark.parametrize(
    ("family", "options", "cause"),
    [
        ("mpe", {"task": "simple_spread_v3"}, "did you mean 'simple_spread'"),
        (
            "mpe",
            {"task": "simple_tag", "N": 3},
            "simple_tag has no option 'N'. Its own are num_good",
        ),
        ("mpe", {"task": "simple", "curriculum": True}, "has none of its own"),
        ("mpe", {"N": 10**6}, "N must be in 1..1000"),
        ("mpe", {"curriculum_stage": 1}, "unknown option 'curriculum_stage'"),
        ("lbf", {"task": "Foraging-8x8-2p-v3"}, "an id such as"),
        ("lbf", {"task": "Foraging-8x8-2p-2f-v2"}, "use Foraging-8x8-2p-2f-v3, with v1_food=True"),
        ("lbf", {"task": "Foraging-3x3-10p-1f-v3"}, "players must be in 1..9"),
        ("lbf", {"task": "Foraging-9999x9999-2p-1f-v3"}, "field_size must be in 3..1000"),
        ("lbf", {"field_size": 8}, "rows, columns"),
        ("lbf", {"max_player_level": [1, 2, 3]}, "one number or 2"),
        ("lbf", {"min_player_level": 3}, "must not be above"),
        ("lbf", {"min_food_level": 3, "force_coop": False}, "three weakest"),
        ("lbf", {"max_food_level": 3, "v1_food": True}, "leave out max_food_level"),
        ("rware", {"task": "rware-huge-4ag-v2"}, "an id such as"),
        ("rware", {"task": "rware-tiny-4ag-v1"}, "use rware-tiny-4ag-v2"),
        ("rware", {"task": "rware-tiny-16ag-easy-v2"}, "is 32, and the floor has 32 shelves"),
        ("rware", {"shelf_columns": 4}, "must be odd"),
        ("rware", {"observation_type": "dict"}, "unknown observation_type 'dict'"),
        ("rware", {"layout": "x.x\n..."}, "needs a goal"),
        ("rware", {"layout": "x.x\n.g"}, "line 2 of layout has 2 cells"),
        ("rware", {"layout": "x,x\n.g."}, "line 1 of layout has ','"),
        ("overcooked", {"task": "cramped"}, "unknown task 'cramped'"),
        ("overcooked", {"task": 5}, "text or a list of lines"),
        ("overcooked", {"task": [*KITCHEN[:2], "X   X", KITCHEN[3]]}, "needs one '1'"),
        ("overcooked", {"task": [*KITCHEN[:3], "XD SX"]}, "border"),
        ("overcooked", {"task": [*KITCHEN[:3], "XXXSX"]}, "needs dishes"),
        ("overcooked", {"task": ["X" * 300] * 3}, "in 1..256"),
        ("overcooked", {"start_all_orders": [["onion"]]}, "must be like"),
        ("overcooked", {"start_all_orders": [{"ingredients": ["leek"]}]}, "must be like"),
        ("overcooked", {"start_bonus_orders": [{"ingredients": ["onion"]}]}, "must be among"),
        ("overcooked", {"start_all_orders": 3}, "start_all_orders must be like"),
        ("overcooked", {"rew_shaping_params": [1, 2]}, "must be a dict"),
        ("overcooked", {"onion_value": 3}, "both onion_value and tomato_value"),
        ("overcooked", {"task": "counter_circuit", "cook_time": 5}, "with the layout's own"),
        ("overcooked", {"recipe_times": [1, 2]}, "a number for each"),
        ("overcooked", {"rew_shaping_params": {"POT": 1}}, "unknown key of rew_shaping_params"),
    ],
)
def test_a_bad_option_is_named(family, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        vecmarl.make(family, **options)


def test_a_grid_may_be_indented_text_in_either_case_with_any_line_ends():
    text = "\r\n" + "".join(f"    {line.lower()} \r\n\r\n" for line in KITCHEN)
    assert (OvercookedConfig(text).tiles == OvercookedConfig("cramped_room").tiles).all()
    floor = WarehouseConfig(layout=" X . x\r\n . G .\n", request_queue_size=1)
    assert floor.goals.tolist() == [[1, 1]] and floor.is_slot.sum() == 2


def test_rwares_own_enums_are_taken():
    from rware.warehouse import ObservationType, RewardType

    given = WarehouseConfig(reward_type=RewardType.GLOBAL, observation_type=ObservationType.IMAGE)
    assert (given.reward_type, given.observation_type) == ("global", "image")


@pytest.mark.parametrize(
    ("family", "name", "value"),
    [
        ("lbf", "all_food", 0),
        ("rware", "cell", 0),
        ("rware", "shelf", 2),
        ("overcooked", "cell", 1),
        ("overcooked", "item", 14),
    ],
)
def test_an_impossible_snapshot_is_refused(family, name, value):
    env = vecmarl.make(family, 2, 0)
    env.reset_all()
    saved = env.snapshot()
    saved[f"state.{name}"][1] = value
    with pytest.raises(ValueError, match=f"'{name}' is impossible in row 1"):
        env.reset_all(state=saved)


def test_a_curriculum_is_an_option_of_each_row():
    env = vecmarl.make("mpe", 3, 0, task="simple_tag", curriculum=True, engine="python")
    env.reset_all(seeds=[0] * 3, options={"curriculum_stage": [0, 1, 2]})
    right = {"adversary": torch.zeros(3, 3, dtype=int), "agent": torch.full((3, 1), 2)}
    speeds = env.step_all(None, right)[0]["agent"][:, 0, 0]
    assert speeds.tolist() == pytest.approx([0.2, 0.3, 0.4])


def test_an_episodes_shaped_reward_is_its_total():
    env = vecmarl.make("overcooked", 3, 0, horizon=60)
    scored = vecmarl.evaluate(env, env.baselines()["scripted"], range(7))
    collected = Collector(env, 125).collect(env.baselines()["scripted"]).episodes
    for episodes in (scored, collected):
        sparse, shaped = (episodes.metrics[f"{n}_r_by_agent"].sum(1) for n in ("sparse", "shaped"))
        assert torch.equal(sparse, episodes.returns[:, 0]) and sparse.any() and len(episodes) > 5
        assert (shaped >= sparse / 20 * 14).all() and (shaped < sparse / 20 * 17 + 20).all()


def _slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("family", "task", "agent", "least"),
    [
        ("mpe", "simple_speaker_listener", 1, -12),
        ("lbf", "Foraging-8x8-2p-2f-coop-v3", 0, 0.4),
        ("rware", "rware-tiny-4ag-v2", 0, 5),
        ("overcooked", "forced_coordination", 0, 160),
        _slow("mpe", "simple", 0, -12),
        _slow("mpe", "simple_adversary", 1, 20),
        _slow("mpe", "simple_crypto", 1, 15),
        _slow("mpe", "simple_push", 1, -12),
        _slow("mpe", "simple_reference", 0, -12),
        _slow("mpe", "simple_spread", 0, -12),
        _slow("mpe", "simple_tag", 0, 20),
        _slow("mpe", "simple_world_comm", 0, 15),
        _slow("lbf", "Foraging-grid-6x6-2p-2f-coop-v3", 0, 0.4),
        _slow("overcooked", "cramped_room", 0, 180),
        _slow("overcooked", "asymmetric_advantages", 0, 240),
        _slow("overcooked", "coordination_ring", 0, 160),
        _slow("overcooked", "counter_circuit_o_1order", 0, 100),
        _slow("overcooked", "counter_circuit", 0, 400),
    ],
)
def test_the_script_is_far_better_than_chance(family, task, agent, least):
    env = vecmarl.make(family, 64, 0, task=task)
    policies = env.baselines()["scripted"], None
    scripted, random = (vecmarl.evaluate(env, p, range(64)).returns[:, agent] for p in policies)
    assert scripted.mean() > least > random.mean()
