"""SMAX's and SMAClite's rates under random legal actions. `battle.py` and `gpu.py` run this."""

import functools
import json
import os
import sys
import time
from typing import Any


def smax_turn(map_name: str, n_envs: int) -> tuple[Any, Any]:
    """`turn(states, keys)` of a batch, and its first states."""
    import jax
    from jaxmarl.environments.smax import HeuristicEnemySMAX, map_name_to_scenario

    nearest = {"protoss_5_vs_5": "smacv2_5_units"}.get(map_name, map_name)  # SMAX has no races
    env = HeuristicEnemySMAX(scenario=map_name_to_scenario(nearest))

    def turn(state: Any, key: Any) -> Any:
        legal, (*keys, key) = (
            env.get_avail_actions(state),
            jax.random.split(key, len(env.agents) + 1),
        )
        actions = {
            agent: jax.random.categorical(own, jax.numpy.log(legal[agent]))
            for agent, own in zip(env.agents, keys)
        }
        return env.step(key, state, actions)  # which resets a finished battle

    keys = jax.random.split(jax.random.PRNGKey(0), n_envs)
    return jax.vmap(turn), jax.vmap(env.reset)(keys)[1]


@functools.cache
def smax_play(map_name: str, n_envs: int) -> Any:
    import jax

    turn, first = smax_turn(map_name, n_envs)
    states, step = [first], jax.jit(turn)

    def play(number: int) -> None:
        results = step(states.pop(), jax.random.split(jax.random.PRNGKey(number), n_envs))
        states.append(jax.block_until_ready(results)[1])

    for _ in range(3):  # it compiles again once its own results come back
        play(0)
    return play


def smax(map_name: str, n_envs: int) -> float:
    """Its cost does not depend on who is alive, so a few steps tell."""
    play, steps, began = smax_play(map_name, n_envs), 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < 1:
        play(steps := steps + 1)
    return steps * n_envs / elapsed


def smax_on_a_gpu(map_name: str, n_envs: int) -> float:
    """As JaxMARL's trainers run it: many turns in one compiled loop, which writes every `obs`."""
    import jax

    turn, states = smax_turn(map_name, n_envs)

    def scanned(carried: Any, key: Any) -> Any:
        obs, states, *_ = turn(carried[1], jax.random.split(key, n_envs))
        return (jax.lax.optimization_barrier(obs), states), None

    keys = jax.random.split(jax.random.PRNGKey(1), 20)
    first = jax.jit(scanned)((None, states), keys[0])[0]
    play = jax.jit(lambda carried: jax.lax.scan(scanned, carried, keys)[0])
    jax.block_until_ready(play(first))
    steps, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < 0.5:
        jax.block_until_ready(play(first))
        steps += len(keys)
    return steps * n_envs / elapsed


def smaclite(map_name: str, n_envs: int) -> float:
    from smac_speed import plain_loop

    return plain_loop(map_name, seconds=4)


PEERS = {"SMAX": smax, "SMAX on a GPU": smax_on_a_gpu, "SMAClite": smaclite}

if __name__ == "__main__":
    for line in sys.stdin:
        peer, *arguments = json.loads(line)
        if peer != "SMAX on a GPU":
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        print("rate", PEERS[peer](*arguments), flush=True)
