"""What copying the generators' words gains over their public interfaces, at 100 µs a step.

    python benchmarks/pool_tricks.py

A trick in the worker has to gain a tenth here. Pools take turns in short rounds.
"""

import contextlib
import functools
import random
import statistics
import time

from harness import print_machine, print_table
from pool_envs import Costly

import vecmarl
from vecmarl.pool.worker import generators

N_ENVS, ROUNDS, STEPS = 16, 120, 60


class PublicRandom(generators.CopiedGenerators):
    """Copies numpy's words alone, which `Costly` never moves."""

    def _restore_twisters(self) -> None:
        generators._NUMPY.raw = self._numpy_words
        random.setstate(self._python)

    def _save_twisters(self) -> None:
        self._numpy_words, self._python = generators._NUMPY.raw, random.getstate()


VARIANTS = {
    "as it is": generators.CopiedGenerators,
    "`random` through `getstate` and `setstate`": PublicRandom,
    "numpy too": generators.Generators,
}


def patched(variant: type) -> Costly:
    """Runs in the worker."""
    for name in ("_restore_twisters", "_save_twisters"):
        setattr(generators.CopiedGenerators, name, getattr(variant, name))
    return Costly(0.0001)


def rate(pool: vecmarl.Pool) -> float:
    action, start = pool.sample_actions(), time.perf_counter()
    for _ in range(STEPS):
        pool.step_all(None, action)
    return N_ENVS * STEPS / (time.perf_counter() - start)


def main() -> None:
    print_machine()
    with contextlib.ExitStack() as stack:
        factories = [functools.partial(patched, variant) for variant in VARIANTS.values()]
        pools = [stack.enter_context(vecmarl.Pool(factory, N_ENVS, 2)) for factory in factories]
        for pool in pools:
            pool.reset_all()
        rounds = [list(map(rate, pools)) for _ in range(ROUNDS)]
    rows = [
        [
            name,
            statistics.median(r[n] for r in rounds),
            statistics.median(r[0] / r[n] for r in rounds),
        ]
        for n, name in enumerate(VARIANTS)
    ]
    print_table(f"{N_ENVS} environments on two workers", ["", "env-steps/s", "as it is, x"], rows)


if __name__ == "__main__":
    main()
