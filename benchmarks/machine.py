"""Default settings beside the fast path, on a busy machine, and from a fresh process.

python benchmarks/machine.py

It runs 1,024 environments with two threads allowed. A ratio is the median of seven pairs of runs.
`copy=True` costs rideshare most: it must write every observation in full, since the caller may
have changed a tensor that it was given, while `copy=False` leaves the padding alone.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
from harness import print_machine, print_table
from scaling import NAMES, make, on_threads, ratio, seconds

from vecmarl.wrappers import Flatten

START = """
import sys, time, torch
began = time.perf_counter()
import vecmarl
env = vecmarl.make(sys.argv[1], 1024)
env.reset_all()
env.step_all(None, env.sample_actions())
print(time.perf_counter() - began)
"""


@contextmanager
def half_the_cores_taken() -> Iterator[None]:
    command = [sys.executable, "-c", "while True: pass"]
    others = [subprocess.Popen(command) for _ in range(max(1, psutil.cpu_count() // 2))]
    try:
        yield
    finally:
        for process in others:
            process.kill()
            process.wait()


def busy(env: Any) -> float:
    with half_the_cores_taken():
        return ratio(lambda: on_threads(1, env), lambda: seconds(env))


def copying(name: str, wrap: Any = lambda env: env) -> float:
    views, copies = (wrap(make(name, 1024, copy)) for copy in (False, True))
    return ratio(lambda: seconds(views, resets=False), lambda: seconds(copies, resets=False))


def start(name: str) -> float:
    return min(float(subprocess.check_output([sys.executable, "-c", START, name])) for _ in "abc")


MEASURES = {
    "rate of `copy=True` to `copy=False`": copying,
    "the same under `Flatten`": lambda name: copying(name, Flatten),
    "rate of default threads to one, half the cores taken": lambda n: busy(make(n, 1024, True)),
    "the same under `Flatten` too": lambda name: busy(Flatten(make(name, 1024, True))),
    "seconds from `import vecmarl` to the first step": start,
}

if __name__ == "__main__":
    print_machine()
    rows = [[label, *map(measure, NAMES)] for label, measure in MEASURES.items()]
    print_table("At 1,024 environments", ["measure", *NAMES], rows)
