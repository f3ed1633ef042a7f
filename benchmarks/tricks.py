"""What each trick of the simulators earns: the rate with it, over the rate without.

    python benchmarks/tricks.py

Each runs with default settings on two threads, with sampling and resets. A trick that earns less
than a tenth at both sizes should go.
"""

import time
from functools import partial
from typing import Any
from unittest import mock

from cities import play
from harness import in_turn, median_rate, print_machine, print_table

import vecmarl
from vecmarl.core import driver, results, rule_engine
from vecmarl.envs.rideshare.rules import turn
from vecmarl.envs.urban.rules import sight
from vecmarl.wrappers import Flatten, vectors


def nothing(config: Any, row: Any) -> None:
    pass


def prefetch_range(array: Any, stop: int) -> None:
    pass


def copied_by_numpy(tree: Any, batch: Any, is_compiled: bool) -> Any:
    return results.FixedResults(tree, batch)


# The environment, and the name whose replacement takes the trick away.
TRICKS: dict[str, tuple[Any, ...]] = {
    "copying results in one kernel": (
        "uav_navigation",
        rule_engine,
        "FixedResults",
        copied_by_numpy,
    ),
    "`Flatten`'s kernel": ("flat", vectors, "on_host", lambda _: False),
    "prefetching rideshare's next row": ("rideshare", turn, "_look_ahead", nothing),
    "prefetching its new results": ("rideshare", driver, "prefetch_range", prefetch_range),
    "a glance before each ray's walk": ("uav_navigation", sight, "_see_over_lattice", sight._see),
}


def rate(name: str, n_envs: int) -> float:
    env = vecmarl.make("rideshare" if name == "flat" else name, n_envs, seed=0)
    env = Flatten(env) if name == "flat" else env

    def run() -> tuple[int, float]:
        env.reset_all()
        began = time.perf_counter()
        play(env, 50)
        return 50 * n_envs, time.perf_counter() - began

    return median_rate(run, seconds=0.5)


def gain(name: str, n_envs: int, *replacement: Any) -> float:
    def without() -> float:
        with mock.patch.object(*replacement):
            return rate(name, n_envs)

    with_it, plain = in_turn(partial(rate, name, n_envs), without, rounds=5)
    return with_it / plain


def main() -> None:
    print_machine()
    rows = [
        [trick, *(f"{gain(name, n_envs, *replacement):.2f}" for n_envs in (256, 16_384))]
        for trick, (name, *replacement) in TRICKS.items()
    ]
    print_table("The rate with each trick, over that without", ["trick", "256", "16,384"], rows)


if __name__ == "__main__":
    main()
