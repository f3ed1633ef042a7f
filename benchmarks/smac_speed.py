"""SMAClite through the pool, beside one plain loop.

python benchmarks/smac_speed.py --python PATH

SMAClite's steps differ in cost, and each call of the pool waits for its slowest worker.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

ROUNDS = 5
# A battle's steps get cheaper as units die, so a round must span several battles.
SECONDS = 12.0
STAGGERING_STEPS = 60


def rate(step: Callable[[], int], seconds: float = SECONDS) -> float:
    step()
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        steps += step()
    return steps / elapsed


def plain_loop(map_name: str = "2s3z", seconds: float = SECONDS) -> float:
    import gymnasium
    import numpy as np
    import smaclite  # noqa: F401

    def step() -> int:
        masks = env.get_avail_actions()
        ended = env.step([int(random.choice(np.flatnonzero(mask))) for mask in masks])[2]
        env.get_state()
        if ended:
            env.reset()
        return 1

    env, random = gymnasium.make(f"smaclite/{map_name}-v0").unwrapped, np.random.default_rng(0)
    env.reset(seed=0)
    return rate(step, seconds)


def main() -> None:
    from harness import print_machine, print_table, run_script

    import vecmarl

    def step() -> int:
        _, _, absorbing, info = pool.step_all(None, pool.sample_actions())
        pool.reset_all(absorbing | info["truncated"])
        return pool.number

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="has SMAClite")
    python = parser.parse_args().python
    print_machine()
    with vecmarl.make("smaclite", 16, seed=0, n_workers=2, python=python) as pool:
        pool.reset_all()
        for _ in range(STAGGERING_STEPS):
            step()
        rounds = [(run_script(python, __file__, "--plain"), rate(step)) for _ in range(ROUNDS)]
    plain, pooled = map(statistics.median, zip(*rounds))
    row = ["SMAClite 2s3z, 16 on two workers", plain, pooled, pooled / plain]
    print_table("Env-steps/s", ["", "plain loop", "pool", "pool is x"], [row])


if __name__ == "__main__":
    print(plain_loop()) if sys.argv[1:] == ["--plain"] else main()
