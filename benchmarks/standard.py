"""The standard tasks on one thread, beside their originals and beside JaxMARL or Jumanji.

python benchmarks/standard.py [--jax PYTHON] [FAMILY ...]

`make test` installs the originals.
"""

import argparse
import itertools
import math
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from harness import Peer, in_turn, print_machine, print_table

import vecmarl
from vecmarl.envs.mpe.tasks import TASKS as PARTICLES
from vecmarl.envs.overcooked.layouts import LAYOUTS

N_ENVS, SECONDS = 1024, 0.5
TASKS = {
    "mpe": list(PARTICLES),
    "lbf": ["Foraging-8x8-2p-2f-coop-v3", "Foraging-2s-10x10-3p-3f-v3", "Foraging-15x15-4p-3f-v3"],
    "rware": ["rware-tiny-2ag-v2", "rware-tiny-4ag-v2", "rware-small-4ag-v2"],
    "overcooked": list(LAYOUTS)[:5],
}


def ours(env: vecmarl.VectorizedEnvironment) -> float:
    """Through whole episodes, with sampling and resets."""
    steps, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < SECONDS or steps % env.info.horizon:
        _, _, absorbing, info = env.step_all(None, env.sample_actions())
        if (done := absorbing | info["truncated"]).any():
            env.reset_all(done)
        steps += 1
    return steps * env.number / elapsed


def original(env: Any) -> float:
    """One environment with no wrapper of ours, and actions that were drawn before."""
    if agents := getattr(env, "possible_agents", None):
        actions = [{a: env.action_space(a).sample() for a in agents} for _ in range(500)]
    else:
        actions = [env.action_space.sample() for _ in range(500)]
    env.reset()
    began = time.perf_counter()
    for steps, action in enumerate(itertools.cycle(actions)):
        if (elapsed := time.perf_counter() - began) > SECONDS:
            return steps / elapsed
        terminated, truncated = env.step(action)[2:4]
        if not env.agents if agents else terminated or truncated:
            env.reset()
    raise AssertionError


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.envs.standard.originals import ORIGINALS

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="*", default=list(TASKS), metavar="FAMILY")
    parser.add_argument("--jax", metavar="PYTHON", help="one that has jaxmarl and jumanji")
    parsed = parser.parse_args()
    peer = parsed.jax and Peer(parsed.jax, "standard_peer.py")
    torch.set_num_threads(1)
    print_machine()
    rows = []
    for family, task in [(name, each) for name in parsed.families for each in TASKS[name]]:
        with vecmarl.make(family, N_ENVS, seed=0, task=task) as env:
            env.reset_all()
            env.sample_actions()  # which loads its kernel
            in_jax = partial(peer.rate, family, env.config, N_ENVS) if peer else lambda: math.nan
            plain = partial(original, ORIGINALS[family].make(task))
            own, base, rival = in_turn(partial(ours, env), plain, in_jax, rounds=3)
        rows.append([f"`{task}`", own, base, own / base, rival, own / rival])
    header = ["task", "ours", "original", "times", "in JAX", "times"]
    print_table(f"Env-steps/s at {N_ENVS:,} environments on one thread", header, rows)


if __name__ == "__main__":
    main()
