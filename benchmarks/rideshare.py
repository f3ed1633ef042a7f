"""Rideshare's speed and memory on the standard workload, beside free-range-zoo.

python benchmarks/rideshare.py [--peer PYTHON]

The standard workload is rideshare's default options. PYTHON has free-range-zoo 0.1.25. An empty
stand-in serves for its Rust package of action spaces, which its step does not call.
"""

import argparse
import json
import math
import sys
import time
from functools import partial
from typing import Any

import numpy as np
import psutil
import torch
from harness import Peer, in_turn, median_rate, print_machine, print_table, run_script

import vecmarl

BATCHES = (1, 64, 1024)


def step_rate(env: Any, mask: torch.Tensor | None = None) -> float:
    """Rows per second, all counted, in `step_all` alone over whole episodes of random actions."""

    def episode() -> tuple[int, float]:
        env.reset_all()
        elapsed = 0.0
        for _ in range(100):
            action = env.sample_actions()
            start = time.perf_counter()
            held = env.step_all(mask, action)  # kept until the next step returns, as in real use
            elapsed += time.perf_counter() - start
        return 100 * len(held[1]), elapsed

    return median_rate(episode)


def rate(n_envs: int, mask: torch.Tensor | None = None, **options: Any) -> float:
    with vecmarl.make("rideshare", n_envs, seed=0, **options) as env:
        return step_rate(env, mask)


def fill_rate(n_envs: int) -> float:
    tensors = list(vecmarl.make("rideshare", n_envs).reset_all()[0].values())

    def fill() -> tuple[int, float]:
        start = time.perf_counter()
        for _ in range(20):
            for tensor in tensors:
                tensor.fill_(1)
        return 20 * n_envs, time.perf_counter() - start

    return median_rate(fill)


def kilobytes_per_env(n_envs: int) -> float:
    """The growth of resident memory over an episode with default options."""

    def play(n: int) -> int:
        env = vecmarl.make("rideshare", n, seed=0)
        held = env.reset_all()
        for _ in range(100):
            held = env.step_all(None, env.sample_actions())
        assert held[3]["truncated"].all()
        return psutil.Process().memory_info().rss

    before = play(128)
    return (play(n_envs) - before) / n_envs / 1000


def schedule(n_rows: int) -> np.ndarray:
    low, high = [0, -1, 0, 0, 0, 0, 5], [80, 0, 10, 10, 10, 10, 21]
    return np.random.default_rng(0).integers(low, high, (n_rows, 7))


def beside_the_peer(python: str | None) -> None:
    peer, rows = python and Peer(python, "rideshare_peer.py"), []
    if not peer:
        print("No --peer was given, so free-range-zoo is not measured.")
    for n_envs in BATCHES:
        theirs = partial(peer.rate, n_envs) if peer else lambda: math.nan
        ours = [partial(rate, n_envs, copy=copy) for copy in (True, False)]
        base, copies, views = in_turn(theirs, *ours, rounds=3)
        rows.append([n_envs, base, copies, copies / base, views, views / base])
        rows[-1].append(rate(n_envs, engine="torch"))
    header = ["envs", "free-range-zoo", "default", "times", "`copy=False`", "times", "torch engine"]
    print_table("Env-steps/s of `step_all`", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="an interpreter that has free-range-zoo")
    parser.add_argument("--memory-of", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.memory_of:
        print(json.dumps(kilobytes_per_env(arguments.memory_of)))
        return
    print_machine()
    beside_the_peer(arguments.peer)

    tenth = torch.rand(16_384, generator=torch.Generator().manual_seed(0)) < 0.1
    whole = rate(16_384, copy=False)
    short, long = (
        rate(1024, schedule=schedule(n), max_tasks=64, copy=False) for n in (1000, 100_000)
    )
    print_table(
        "With `copy=False`",
        ["measure", "ratio"],
        [
            [
                "time for a random tenth of 16,384, to that for all",
                whole / rate(16_384, tenth, copy=False),
            ],
            [
                "time for none of 16,384, to that for all",
                whole / rate(16_384, tenth & False, copy=False),
            ],
            ["rate with a schedule of 100,000 rows, to that with 1,000", long / short],
            [
                "rate at 1,024, to that of a bare fill of the observations",
                rate(1024, copy=False) / fill_rate(1024),
            ],
        ],
    )
    memory = [
        [n, run_script(sys.executable, __file__, "--memory-of", n)] for n in (4096, 16_384, 65_536)
    ]
    print_table("Memory with default options", ["envs", "KB each"], memory)


if __name__ == "__main__":
    main()
