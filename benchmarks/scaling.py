"""Threads up to the machine's cores. With `copy=False`: growth, `Flatten`, a network and shards.

python benchmarks/scaling.py [--no-shards] [--threads]
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from harness import in_turn, median_rate, print_machine, print_table

import vecmarl
from vecmarl.wrappers import Flatten

NAMES = ("rideshare", "urban_uav")
STEPS = 100
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
THREADS = sorted({CORES, *(2**power for power in range(CORES.bit_length()))})


def make(name: str, n_envs: int, copy: bool = False) -> Any:
    return vecmarl.make(name, n_envs, seed=0, copy=copy)


def restart(env: Any, results: Any) -> None:
    _, _, absorbing, info = results
    done = absorbing | info["truncated"]
    if done.any():
        env.reset_all(done)


def seconds(env: Any, between: Callable[[], Any] | None = None, resets: bool = True) -> float:
    """The time of 100 steps, of their `resets`, and of `between`. Sampling is left out."""
    env.reset_all()
    elapsed = 0.0
    for _ in range(STEPS):
        action = env.sample_actions()
        start = time.perf_counter()
        if between is not None:
            between()
        held = env.step_all(None, action)  # kept until the next step returns, as in real use
        stepped = time.perf_counter()
        restart(env, held)
        elapsed += (time.perf_counter() if resets else stepped) - start
    return elapsed


def rate(env: Any) -> float:
    return median_rate(lambda: (STEPS * env.number, seconds(env)), 1.0)


def ratio(first: Callable[[], float], second: Callable[[], float]) -> float:
    """The median over pairs of runs, taken in turn so that a busy machine slows both alike."""
    first(), second()
    return statistics.median(first() / second() for _ in range(7))


def on_threads(count: int, env: Any) -> float:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        return seconds(env)
    finally:
        torch.set_num_threads(before)


def flatten_cost(name: str, copy: bool) -> float:
    flat, plain = Flatten(make(name, 1024, copy)), make(name, 1024, copy)
    return ratio(lambda: seconds(flat), lambda: seconds(plain)) - 1


@torch.no_grad()
def loop_to_parts(name: str) -> float:
    env, batch = make(name, 1024), torch.rand(1024, 128)
    network = torch.nn.Sequential(
        torch.nn.Linear(128, 128), torch.nn.Tanh(), torch.nn.Linear(128, 8)
    )

    def parts() -> float:
        start = time.perf_counter()
        for _ in range(STEPS):
            network(batch)
        return time.perf_counter() - start + seconds(env)

    return ratio(lambda: seconds(env, lambda: network(batch)), parts)


def two_python_threads(name: str) -> float:
    envs = [make(name, 4096) for _ in range(2)]

    def wall(n_workers: int) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(n_workers) as workers:
            list(workers.map(lambda env: on_threads(1, env), envs))
        return time.perf_counter() - start

    before = torch.get_num_threads()
    speedup = ratio(lambda: wall(1), lambda: wall(2))
    torch.set_num_threads(before)
    return speedup


def by_threads(name: str) -> list[float]:
    """Env-steps/s at 16,384 on each of `THREADS`."""
    env = make(name, 16_384, copy=True)
    times = in_turn(*[partial(on_threads, count, env) for count in THREADS], rounds=3)
    return [STEPS * env.number / each for each in times]


def shard_rates(name: str) -> list[float]:
    from vecmarl.distributed import Sharded

    def timed(run: Callable[[], Any]) -> float:
        def once() -> tuple[int, float]:
            start = time.perf_counter()
            run()
            return STEPS * 4096, time.perf_counter() - start

        return median_rate(once)

    def loop(env: Any) -> None:
        env.reset_all()
        for _ in range(STEPS):
            restart(env, env.step_all(None, env.sample_actions()))

    local = make(name, 4096)
    unsharded = timed(lambda: loop(local))
    with Sharded(name, 4096, 2, seed=0, copy=False) as env:
        return [unsharded, timed(lambda: loop(env)), timed(lambda: env.rollout(None, STEPS))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-shards", action="store_true", help="leave out what needs Ray")
    parser.add_argument("--threads", action="store_true", help="only the rates by threads")
    arguments = parser.parse_args()
    print_machine()
    names = (*NAMES, "battle")
    rows = list(zip(THREADS, *map(by_threads, names)))
    print_table("Env-steps/s at 16,384 with default settings", ["threads", *names], rows)
    if arguments.threads:
        return
    growth = [[n, *[rate(make(name, n)) for name in NAMES]] for n in (1024, 8192, 65_536)]
    print_table("Env-steps/s, resets included", ["envs", *NAMES], growth)
    measures: dict[str, Callable[[str], float]] = {
        "speed of two Python threads to one, each with 4,096": two_python_threads,
        "time of `Flatten` to that of the step, at 1,024": lambda name: flatten_cost(name, False),
        "the same with `copy=True`": lambda name: flatten_cost(name, True),
        "time of a loop with a network to the sum of its parts": loop_to_parts,
    }
    print_table("Ratios", ["measure", *NAMES], [[k, *map(f, NAMES)] for k, f in measures.items()])
    if not arguments.no_shards:
        header = ["environment", "unsharded", "two shards, `step_all`", "two shards, `rollout`"]
        rows = [[name, *shard_rates(name)] for name in NAMES]
        print_table("Env-steps/s at 4,096, with sampling and resets", header, rows)


if __name__ == "__main__":
    main()
