"""Rates on a GPU, with sampling and resets, beside JaxMARL's SMAX on the same card.

    python benchmarks/gpu.py [--smax PYTHON]

PYTHON has JaxMARL and a JAX for CUDA. Without it, this interpreter serves if it has JaxMARL.
"""

import argparse
import importlib.util
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from harness import Peer, median_rate, print_table
from learning import runs_of
from learning_tasks import TASKS as TABLE
from learning_tasks import Recipe

import vecmarl

BATCHES = (1024, 16_384, 262_144)
TASKS = ("rideshare", "uav_navigation", "2s3z", "27m_vs_30m")
MAPS = TASKS[2:]
TURNS = 100  # an episode of rideshare, and several of a battle


def rate(env: Any, turn: Callable[[], Any]) -> float:
    def run() -> tuple[int, float]:
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(TURNS):
            turn()
        torch.cuda.synchronize()
        return TURNS * env.number, time.perf_counter() - began

    return median_rate(run, seconds=0.2)


def rates(task: str, n_envs: int, **options: Any) -> list[float]:
    """Of plain calls, and of a captured graph if nothing is validated."""
    if task in MAPS:
        task, options["map_name"] = "battle", task

    def turn() -> None:
        _, _, absorbing, info = env.step_all(None, env.sample_actions())
        env.reset_all(absorbing | info["truncated"])

    with vecmarl.make(task, n_envs, 0, device="cuda", engine="fused", **options) as env:
        env.reset_all()
        found = [rate(env, turn)]
        if "validate" in options:
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                turn()
            found.append(rate(env, graph.replay))
    torch.cuda.empty_cache()
    return found


def learning_rate(n_envs: int, device: str = "cuda") -> float:
    """Of MAPPO on `protoss_5_vs_5`, once it is warm. One evaluation is included."""
    flags = f"--device {device} --n-envs {n_envs} --steps {3200 * n_envs} --evaluations 2"
    with tempfile.TemporaryDirectory() as folder:
        run = runs_of(TABLE["protoss_5_vs_5"], Recipe("mappo", flags), Path(folder))[0]
        subprocess.run([sys.executable, *run.command], check=True, stdout=sys.stderr)
        first, last = json.loads((run.folder / "result.json").read_text())["curve"]
    return (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = sys.executable if importlib.util.find_spec("jaxmarl") else None
    parser.add_argument("--smax", metavar="PYTHON", default=default)
    python = parser.parse_args().smax
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    peer, rows = python and Peer(python, "battle_peer.py"), []
    for task in TASKS:
        for n_envs in BATCHES:
            if task == "27m_vs_30m":  # its results alone would take 30 GB
                n_envs = min(n_envs, 65_536)
            ours = rates(task, n_envs) + rates(task, n_envs, copy=False, validate=False)
            theirs = peer.rate("SMAX on a GPU", task, n_envs) if peer and task in MAPS else math.nan
            rows.append([task, n_envs, *[each / 1e6 for each in (*ours, theirs)], ours[2] / theirs])
            print(*rows[-1], file=sys.stderr)
    header = ["task", "environments", "default", "no checks or copies", "graph", "SMAX", "times"]
    print_table(f"Millions of env-steps/s on {torch.cuda.get_device_name()}", header, rows)
    rows = [[n_envs, learning_rate(n_envs) / 1e6] for n_envs in BATCHES[:2]]
    print_table("The same, with MAPPO learning", ["environments", "rate"], rows)


if __name__ == "__main__":
    main()
