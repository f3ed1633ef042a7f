"""How soon MAPPO and QMIX lift 0.9 of the food: the examples here, and EPyMARL's on lbforaging.

python benchmarks/race.py CHECKOUT PYTHON [--patience TIMES] [LEARNER ...]

PYTHON runs EPyMARL, whose settings are its defaults. The clock starts with the process, and both
sides have the same one core, and evaluate with the chance that is left in training.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from harness import print_machine, print_table
from learning import runs_of
from learning_tasks import TASKS

LABEL, GOAL, N_AGENTS = "Foraging-8x8-2p-2f-coop-v3", 0.9, 2
THEIRS = ["env_args.time_limit=50", f"env_args.key=lbforaging:{LABEL}", "seed=0"]
SAMPLED = {"mappo": [], "qmix": ["evaluation_epsilon=0.05"]}


def ours(learner: str, folder: Path) -> tuple[float, int, float]:
    """The seconds, the env-steps and the score at the first evaluation that reaches the goal."""
    recipe = next(each for each in TASKS[LABEL].recipes if each.learner == learner)
    run, began = runs_of(TASKS[LABEL], recipe, folder)[0], time.time()
    subprocess.run([sys.executable, *run.command], check=True, capture_output=True)
    curve = json.loads((run.folder / "result.json").read_text())["curve"]
    starting = (run.folder / "checkpoint.pt").stat().st_mtime - began - curve[-1]["seconds"]
    point = next(each for each in curve if N_AGENTS * each["return"] >= GOAL)
    return starting + point["seconds"], point["steps"], N_AGENTS * point["return"]


def tests_of(folder: Path) -> list[tuple[int, float]]:
    """From Sacred's file, since EPyMARL prints only the mean of its last five."""
    with contextlib.suppress(StopIteration, KeyError, json.JSONDecodeError):  # not written yet
        tests = json.loads(next(folder.rglob("metrics.json")).read_text())["test_return_mean"]
        return list(zip(tests["steps"], tests["values"]))
    return []


def theirs(learner: str, folder: Path, python: str, limit: float) -> tuple[float, int, float]:
    """The same, or the best evaluation so far when the time is up."""
    command = [python, folder / "src" / "main.py", f"--config={learner}", "--beat-interval=1"]
    command += ["--env-config=gymma", "with", *THEIRS, *SAMPLED[learner]]
    steps, score, began = 0, 0.0, time.time()
    with (folder / "log.txt").open("w") as log:
        process = psutil.Popen(command, stdout=log, stderr=log)
    try:
        while (seconds := time.time() - began) < limit and score < GOAL:
            time.sleep(1)
            if process.poll():
                raise SystemExit(f"EPyMARL has failed:\n{Path(log.name).read_text()[-2000:]}")
            if process.poll() == 0:  # it has used up its steps
                break
            for step, value in tests_of(folder):
                steps, score = max(step, steps), max(value, score)
    finally:
        if process.poll() is None:
            for each in [*process.children(recursive=True), process]:
                each.kill()
    return seconds, steps, score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("python")
    parser.add_argument("learners", nargs="*", default=list(SAMPLED), metavar="LEARNER")
    parser.add_argument("--patience", type=float, default=100, help="in multiples of our time")
    args, rows = parser.parse_args(), []
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["OMP_NUM_THREADS"] = "1"
    print_machine()
    for learner in args.learners:
        with tempfile.TemporaryDirectory() as folder:
            own = ours(learner, Path(folder))
            shutil.copytree(args.checkout / "src", Path(folder, "src"))  # it writes beside that
            other = theirs(learner, Path(folder), args.python, args.patience * own[0])
        times = "over " * (other[2] < GOAL) + f"{other[0] / own[0]:.0f}"
        rows.append([learner.upper(), *own, *other, times])
    header = ["learner", *["seconds", "env-steps", "score"] * 2, "times"]
    print_table(f"Until {GOAL} of the food: ours, and then EPyMARL", header, rows)


if __name__ == "__main__":
    main()
