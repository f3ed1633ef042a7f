"""JaxMARL's and Jumanji's rates under random actions, on one core. `standard.py` runs this."""

import functools
import json
import os
import sys
import time
from typing import Any

_SCANNED = 25  # steps in one compiled loop
_KITCHENS = {
    "cramped_room": "cramped_room",
    "asymmetric_advantages": "asymm_advantages",
    "coordination_ring": "coord_ring",
    "forced_coordination": "forced_coord",
    "counter_circuit_o_1order": "counter_circuit",
}


def jaxmarl_task(family: str, task: str) -> tuple[Any, Any]:
    """`start(key)` and `turn(state, key)` of one environment, which resets itself."""
    import jax
    import jaxmarl
    from jaxmarl.environments.overcooked import overcooked_layouts

    if family == "mpe":
        env = jaxmarl.make(f"MPE_{task}_v{3 + task.endswith('listener')}")
    else:
        env = jaxmarl.make("overcooked", layout=overcooked_layouts[_KITCHENS[task]])

    def turn(state: Any, key: Any) -> Any:
        *keys, key = jax.random.split(key, len(env.agents) + 1)
        actions = {a: env.action_space(a).sample(own) for a, own in zip(env.agents, keys)}
        obs, state, reward, done, _ = env.step(key, state, actions)
        return state, (obs, reward, done)

    return lambda key: env.reset(key)[1], turn


def jumanji_task(family: str, config: dict[str, Any]) -> tuple[Any, Any]:
    """With no resets, which under `vmap` would be computed in every step: so it is flattered."""
    import jax
    from jumanji.environments.routing import lbf, robot_warehouse

    if family == "lbf":
        names = "players", "max_num_food", "sight"
        kind, n_actions = lbf.LevelBasedForaging, 6
        given = config["field_size"][0], *map(config.get, names), 2, config["force_coop"]
        env = kind(lbf.generator.RandomGenerator(*given), time_limit=50)
    else:
        names = "shelf_rows", "shelf_columns", "column_height", "n_agents", "sensor_range"
        kind, n_actions = robot_warehouse.RobotWarehouse, 5
        given = *map(config.get, names), config["request_queue_size"]
        env = kind(robot_warehouse.generator.RandomGenerator(*given))

    def turn(state: Any, key: Any) -> Any:
        state, step = env.step(state, jax.random.randint(key, (env.num_agents,), 0, n_actions))
        return state, (step.observation, step.reward, step.step_type)

    return lambda key: env.reset(key)[0], turn


@functools.cache
def player(family: str, config: str, n_envs: int) -> Any:
    """As their trainers run it: many turns in one compiled loop, which writes every result."""
    import jax

    options = json.loads(config)
    is_jaxmarls = family in ("mpe", "overcooked")
    start, turn = (
        jaxmarl_task(family, options["task"]) if is_jaxmarls else jumanji_task(family, options)
    )

    def scanned(carried: Any, key: Any) -> Any:
        states, results = jax.vmap(turn)(carried[0], jax.random.split(key, n_envs))
        return (states, jax.lax.optimization_barrier(results)), None

    keys = jax.random.split(jax.random.PRNGKey(1), _SCANNED)
    first = jax.jit(jax.vmap(start))(jax.random.split(jax.random.PRNGKey(0), n_envs)), None
    for key in keys[:2]:  # until its own results have the types that it takes
        first = jax.jit(scanned)(first, key)[0]
    play = jax.jit(lambda carried: jax.lax.scan(scanned, carried, keys)[0])
    jax.block_until_ready(play(first))
    return lambda: jax.block_until_ready(play(first))


def rate(family: str, config: dict[str, Any], n_envs: int) -> float:
    play = player(family, json.dumps(config), n_envs)
    steps, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < 0.5:
        play()
        steps += _SCANNED
    return steps * n_envs / elapsed


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for line in sys.stdin:
        print("rate", rate(*json.loads(line)), flush=True)
