"""Both engines on a GPU, with sampling and resets, as plain calls and as a captured graph.

python benchmarks/gpu.py
"""

import time
from collections.abc import Callable
from typing import Any

import torch
from harness import median_rate, print_table

import vecmarl

BATCHES = {"fused": (4096, 65_536, 1_048_576), "torch": (4096, 65_536)}


def rate(turn: Callable[[], Any], n_envs: int) -> float:
    def run() -> tuple[int, float]:
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(100):
            turn()
        torch.cuda.synchronize()
        return 100 * n_envs, time.perf_counter() - began

    return median_rate(run, seconds=0.5)


def rates(name: str, engine: str, n_envs: int) -> list[Any]:
    try:
        env = vecmarl.make(
            name, n_envs, 0, device="cuda", engine=engine, copy=False, validate=False
        )
    except (ValueError, torch.OutOfMemoryError) as error:
        return [f"{error!s:.60}", ""]

    def turn() -> None:
        _, _, absorbing, info = env.step_all(None, env.sample_actions())
        env.reset_all(absorbing | info["truncated"])

    env.reset_all()
    plain = rate(turn, n_envs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        turn()
    return [plain, rate(graph.replay, n_envs)]


if __name__ == "__main__":
    rows = [
        [name, engine, n_envs, *rates(name, engine, n_envs)]
        for name in ("rideshare", "urban_uav", "battle")
        for engine, sizes in BATCHES.items()
        for n_envs in sizes
        if (name, engine) != ("battle", "torch")
    ]
    header = ["simulator", "engine", "environments", "calls", "graph"]
    print_table(f"Env-steps/s on {torch.cuda.get_device_name()}", header, rows)
