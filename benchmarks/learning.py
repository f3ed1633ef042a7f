"""Random, blind, scripted and learned scores of every task, for docs/training.md.

python benchmarks/learning.py [TASK ...]

The learner is `examples/mappo.py` with its defaults. Each run has one thread, and each core a run.

A blind policy reads no observation, and the best of a family is reported. A UAV holds one height,
one speed and one admitted share. A driver takes the first legal action of a fixed order. In a
battle, the family is a recorded list of actions and a learner that sees only the clock.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from blind import best_list

import vecmarl
from vecmarl.envs.urban import policies

MAPPO = Path(__file__).parent.parent / "examples" / "mappo.py"
SEEDS = range(1000)  # as the learner's
MAPS = ("protoss_5_vs_5", "2s3z")
THRICE = ("rideshare", *MAPS, "hotspot_coverage", "hotspot_offloading")
ONCE = ("uav_navigation", "coverage", "uav_mobile_ue", "uav_lidar_navigation")
ONCE += ("uavmec_offloading", "uavmec_advanced_physics")
HEIGHTS, SPEEDS, SHARES = (40, 70, 100, 130, 160, 200), (-10, -3, 0, 3, 10), (1.0, 0.7, 0.4)


def hold(height: float, speed: float, share: float, obs: Any, info: Any) -> torch.Tensor:
    action = policies.hover(obs, info)
    action[..., 0], action[..., 3:] = speed, share
    action[..., 2] = height - info["position"][..., 2]
    return action


def favourite(order: torch.Tensor, obs: Any, info: Any) -> torch.Tensor:
    """The legal action that comes first in a fixed order."""
    return (info["action_mask"] * order).argmax(-1)


def blind_plans(env: Any) -> list[Any]:
    space = env.info.action_space
    if space.shape:
        shares = SHARES if space.shape[0] > 3 else SHARES[:1]
        return [partial(hold, *plan) for plan in itertools.product(HEIGHTS, SPEEDS, shares)]
    if "map_name" in env.config:
        return [best_list(env)[0]]
    rising = torch.arange(1, space.n + 1)
    return [partial(favourite, order) for order in (rising, rising.flip(0))]


def cell(task: str, mean_return: float, wins: float) -> str:
    return f"{mean_return:.1f} ({wins:.0%})" if task in MAPS else f"{mean_return:.1f}"


def references(task: str) -> list[tuple[float, float]]:
    """The best mean return, with its share won, of random, blind and scripted play."""
    name, options = ("battle", {"map_name": task}) if task in MAPS else (task, {})
    env = vecmarl.make(name, len(SEEDS), copy=False, **options)

    def score(policy: Any) -> tuple[float, float]:
        result = vecmarl.evaluate(env, policy, SEEDS)
        wins = result.metrics.get("battle_won", torch.zeros(1))
        return float(result.returns.mean()), float(wins.float().mean())

    scripted = [env.baselines()["scripted"]]
    return [max(map(score, each)) for each in ([None], blind_plans(env), scripted)]


def learned(task: str, seed: int, battle: str = "battle") -> tuple[tuple[float, float], int]:
    """The score, and the seconds of training."""
    name = [battle, "-o", f"map_name={task}", "--module", "blind"] if task in MAPS else [task]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, MAPPO, *name, "--seed", str(seed), "--out", folder]
        variables = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": str(Path(__file__).parent)}
        run = subprocess.run(command, env=variables, check=True, capture_output=True, text=True)
    found = dict(re.findall(r"^(Trained in|return|battle_won) +(\S+)", run.stdout, re.MULTILINE))
    score = float(found["return"]), float(found.get("battle_won", 0))
    print(
        f"{' '.join(name[:3])}, seed {seed}: {cell(task, *score)} in {found['Trained in']} s",
        flush=True,
    )
    return score, int(found["Trained in"])


def main() -> None:
    from harness import print_machine, print_table

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", default=[*THRICE, *ONCE], metavar="TASK")
    tasks = parser.parse_args().tasks
    print_machine()
    with ThreadPoolExecutor(os.cpu_count()) as cores:
        runs = {
            task: [cores.submit(learned, task, seed) for seed in range(3 if task in THRICE else 1)]
            for task in tasks
        }
        clocks = {t: cores.submit(learned, t, 0, "blind_battle") for t in tasks if t in MAPS}
    rows = []
    for task, own in runs.items():
        scores, seconds = zip(*[run.result() for run in own])
        chance, blind, scripted = references(task)
        blind = max(blind, clocks[task].result()[0]) if task in MAPS else blind
        cells = [cell(task, *score) for score in (chance, blind, scripted, *scores)]
        rows.append([f"`{task}`", *cells[:3], ", ".join(cells[3:]), max(seconds) / 60])
    header = ["task", "random", "blind", "scripted", "learned, by seed", "minutes"]
    print_table(f"An agent's mean return over {len(SEEDS):,} episodes", header, rows)


if __name__ == "__main__":
    main()
