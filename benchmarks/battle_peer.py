"""SMAX's and SMAClite's rates under random legal actions. `battle.py` runs this on one core."""

import functools
import json
import os
import sys
import time
from typing import Any


@functools.cache
def smax_play(map_name: str, n_envs: int) -> Any:
    import jax
    from jaxmarl.environments.smax import HeuristicEnemySMAX, map_name_to_scenario

    env = HeuristicEnemySMAX(scenario=map_name_to_scenario(map_name))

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
    states, step = [jax.vmap(env.reset)(keys)[1]], jax.jit(jax.vmap(turn))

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


def smaclite(map_name: str, n_envs: int) -> float:
    from smac_speed import plain_loop

    return plain_loop(map_name, seconds=4)


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for line in sys.stdin:
        peer, *arguments = json.loads(line)
        print("rate", {"SMAX": smax, "SMAClite": smaclite}[peer](*arguments), flush=True)
