"""Both engines against recorded episodes, and against the plain model.

The episodes in `free_range_zoo/` are what `rideshare_v0.parallel_env` of free-range-zoo 0.1.25
(commit a9694bf) returned on a CPU under torch 2.13. Each file holds its configuration and schedule,
and the legal actions that were played: a seeded mix of random ones and of serving passengers.
Longer episodes in the same form are not shipped, and are replayed too where they are present.
"""

import json
import random
from pathlib import Path

import pytest
import torch

import vecmarl
from tests.envs.rideshare.model import Model
from tests.helpers import REFERENCE_DATA, assert_same
from vecmarl.core.check_shapes import check_result
from vecmarl.envs.rideshare import policies

pytestmark = pytest.mark.filterwarnings("ignore:.*never fire")
ENGINES = ["torch", "fused"]
COSTS = ["pick", "move", "drop", "noop", "accept", "pool_limit", "general_wait", "long_wait"]
FLAGS = ["diagonal_travel", "fast_travel", "variable_move_cost", "waiting_costs"]
EPISODES = [
    *sorted(Path(__file__).with_name("free_range_zoo").glob("*.json")),
    *sorted((REFERENCE_DATA / "rideshare").glob("*.json")),
]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("path", EPISODES, ids=lambda path: path.stem)
def test_recorded_episodes_replay_exactly(path, engine):
    trace = json.loads(path.read_text())
    options = {"rules": "free_range_zoo", "action_format": "pair", "schedule": trace["schedule"]}
    options |= {k: v for k, v in trace["config"].items() if k != "use_pooling_rewards"}
    env = vecmarl.make("rideshare", trace["n_envs"], engine=engine, **options)

    def unpadded(obs):
        return [
            [
                {"self": own, "others": others, "tasks": [t for t in tasks if t[0] != -100]}
                for own, others, tasks in zip(*row)
            ]
            for row in zip(*(obs[name].tolist() for name in ("self", "others", "tasks")))
        ]

    assert unpadded(env.reset_all()[0]) == trace["reset"]["obs"]
    for step in trace["steps"]:
        obs, reward, absorbing, info = env.step_all(None, step["actions"])
        assert unpadded(obs) == step["obs"]
        assert reward.tolist() == step["rewards"]
        assert absorbing.tolist() == step["terminated"]
        assert info["truncated"].tolist() == step["truncated"]
        assert not info["invalid_action"].any()


def random_case(rng, rules):
    height, width, steps = rng.randint(1, 6), rng.randint(1, 6), rng.randint(4, 30)

    def cell():
        return [rng.randrange(height), rng.randrange(width)]

    config = {
        "rules": rules,
        "action_format": rng.choice(["index", "pair"]),
        "grid_height": height,
        "grid_width": width,
        "max_steps": steps,
        "n_drivers": rng.randint(1, 6),
        "pool_limit": rng.randint(1, 3),
        "max_tasks": rng.choice([1, 3, 6, 30]),
        "wait_limit": [rng.randint(1, 5) for _ in range(3)],
        "long_wait_time": rng.randint(1, 8),
        **{f"{name}_cost": rng.uniform(-2, 0.5) for name in COSTS},
        **{f"use_{name}": rng.random() < 0.55 for name in FLAGS},
    }
    if rng.random() < 0.5:
        config["start_positions"] = [cell() for _ in range(config["n_drivers"])]
    schedules = [
        [
            [rng.randint(-1, steps + 1) // rng.choice([1, 4]), env, *cell(), *cell(), fare]
            for _ in range(rng.randint(0, 30))
            for env, fare in [(rng.choice([-1, rng.randrange(8)]), rng.randint(-3, 20))]
        ]
        for _ in range(rng.randint(1, 3))
    ]
    drawn = rng.random() < 0.3
    return config, {"n_passengers": rng.randint(0, 25)} if drawn else {"schedules": schedules}


@pytest.mark.parametrize("rules", ["standard", "free_range_zoo"])
@pytest.mark.parametrize(
    "seed", [*range(10), *[pytest.param(n, marks=pytest.mark.slow) for n in range(10, 25)]]
)
def test_engines_agree_with_the_model_under_masks_and_forbidden_actions(seed, rules):
    rng = random.Random(seed)
    config, demand = random_case(rng, rules)
    n_envs, first, validate = 4, rng.randint(0, 3), rng.random() < 0.7
    common = {"first_env": first, "validate": validate, "copy": rng.random() < 0.5}
    envs = [
        vecmarl.make("rideshare", n_envs, seed, engine=engine, **common, **config, **demand)
        for engine in ENGINES
    ]
    models = [None] * n_envs

    def compare(results):
        assert_same(*results)
        assert_same(*(env.snapshot() for env in envs))
        obs, *_, info = results[0]
        check_result(envs[0], obs, info)
        for row, model in enumerate(models):
            for name, expected in model.observe().items():
                assert {**obs, **info}[name][row].tolist() == expected, name
        return obs, info

    def reset(mask):
        day = rng.randrange(len(demand["schedules"])) if "schedules" in demand else None
        options = {} if day is None else {"schedule": day}
        results = [env.reset_all(mask, options=options) for env in envs]
        state = envs[0].snapshot()
        for row in filter(mask.__getitem__, range(n_envs)):
            if day is None:
                schedule = [[time, -1, *trip] for *trip, time in state["state.trips"][row].tolist()]
            else:
                schedule = demand["schedules"][day]
            starts = config.get("start_positions", state["state.drivers"][row].tolist())
            models[row] = Model(config, schedule, first + row, starts)
        return compare(results)

    def wild_action():
        beyond = 0 if validate else 2
        index = rng.randint(-beyond, min(config["max_tasks"], 8) + beyond)
        verb = rng.randint(-1 - beyond, 2 + beyond)
        return [index, verb] if config["action_format"] == "pair" else index

    obs, info = reset([True] * n_envs)
    for _ in range(45):
        sampled = [env.sample_actions() for env in envs]
        assert_same(*sampled)
        scripted = rng.choice([policies.pooling, policies.fifo])(obs, info).tolist()
        action = [
            [rng.choice([a, a, a, b, wild_action()]) for a, b in zip(*row)]
            for row in zip(scripted, sampled[0].tolist())
        ]
        mask = [rng.random() < 0.8 for _ in range(n_envs)]
        results = [env.step_all(mask, action) for env in envs]
        for row, model in enumerate(models):
            moves = mask[row] and model.t < model.max_steps
            expected = model.step(action[row]) if moves else [0.0] * config["n_drivers"]
            assert results[0][1][row].tolist() == expected
        obs, info = compare(results)
        if rng.random() < 0.3:
            obs, info = reset((info["truncated"] | torch.tensor(rng.random() < 0.1)).tolist())
