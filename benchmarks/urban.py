"""Speed, growth, memory and frame time of `urban_uav`, beside UrbanMARL if it is given.

    python benchmarks/urban.py [--peer PYTHON]

PYTHON is an interpreter with torchrl and `urbanmarl==0.3.1`.
"""

import argparse
import json
import math
import sys
import time
from functools import partial
from typing import Any

import psutil
import torch
from cities import N_ENVS, RASTER_SIDE, play, rough_raster, speed
from harness import Peer, in_turn, median_rate, print_machine, print_table, run_script

import vecmarl
from vecmarl.envs.urban import City, policies
from vecmarl.envs.urban.tasks import BUILT_IN

MEMORY_ENVS = 16_384


def scenarios(python: str | None) -> None:
    peer, rows = python and Peer(python, "urban_peer.py"), []
    names = {kind: name for name, kind in reversed(BUILT_IN.items())}.values()
    for name, engine in [
        *((name, "fused") for name in reversed(names)),
        ("uav_navigation", "torch"),
    ]:
        ours = [partial(speed, N_ENVS, copy=c, scenario=name, engine=engine) for c in (True, False)]
        is_theirs = peer and not name.startswith("hotspot")
        theirs = partial(peer.rate, name, N_ENVS) if is_theirs else lambda: math.nan
        base, copies, views = in_turn(theirs, *ours)
        rows.append([name, engine, base, copies, copies / base, views, views / base])
    header = ["scenario", "engine", "UrbanMARL", "default", "times", "`copy=False`", "times"]
    print_table(f"Env-steps/s at {N_ENVS} environments on one thread", header, rows)


def growth() -> None:
    rows = []
    for n_envs in (1, 1024, 65_536):
        one, two = (speed(n_envs, threads) for threads in (1, 2))
        rows.append([n_envs, one, two, f"{two / one:.2f}x"])
    header = ["environments", "one thread", "two threads", "gain"]
    print_table("uav_navigation with copy=False, env-steps/s", header, rows)


def measure_memory(scenario: str, n_envs: int, raster: bool) -> int:
    """The most that resident memory grows while environments are made and played."""
    process = psutil.Process()
    with vecmarl.make("urban_uav", scenario=scenario) as warm:
        warm.reset_all()
        play(warm, 2)
    before = process.memory_info().rss
    city = City.from_heights(rough_raster()) if raster else None
    env = vecmarl.make("urban_uav", n_envs, seed=0, scenario=scenario, city=city)
    env.reset_all()
    most = 0
    for _ in range(3):
        play(env, 1)
        most = max(most, process.memory_info().rss)
    return most - before


def memory() -> None:
    cases = [(name, MEMORY_ENVS, 0) for name in ("uav_navigation", "uavmec_advanced_physics")]
    cases += [("uav_navigation", n_envs, 1) for n_envs in (16, 1024)]
    rows = []
    for scenario, n_envs, raster in cases:
        grown = run_script(sys.executable, __file__, "--memory", scenario, n_envs, raster)
        city = f"raster of {4 * RASTER_SIDE**2 / 1e6:.0f} MB" if raster else "drawn"
        rows.append([scenario, city, n_envs, grown / 1e6, grown / n_envs / 1e3])
    header = ["scenario", "city", "environments", "MB in all", "KB each"]
    print_table("Resident memory with copy=True", header, rows)


def frames() -> None:
    env: Any = vecmarl.make("urban_uav", 4, seed=0)
    obs, info = env.reset_all()
    for _ in range(20):
        obs, _, _, info = env.step_all(None, policies.spread(obs, info))

    def run() -> tuple[int, float]:
        began = time.perf_counter()
        return len(env.render_all(record=True)), time.perf_counter() - began

    print_table("Top view", ["ms a frame"], [[1000 / median_rate(run, seconds=0.5)]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has UrbanMARL")
    parser.add_argument("--memory", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.memory:
        scenario, n_envs, raster = arguments.memory
        print(json.dumps(measure_memory(scenario, int(n_envs), raster == "1")))
        return
    print_machine()
    if not arguments.peer:
        print("No --peer was given, so UrbanMARL is not measured.")
    scenarios(arguments.peer)
    growth()
    memory()
    frames()


if __name__ == "__main__":
    main()
