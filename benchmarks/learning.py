"""The tables and the curves of docs/results.md, from nothing.

python benchmarks/learning.py [TASK ...]

Each core trains one run at a time. Stop it at will: the same command goes on from the checkpoints.
"""

import argparse
import functools
import importlib
import json
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from harness import print_machine, print_table
from learning_tasks import OWN, PAPERS, TASKS, Recipe, Score, Task, label_of, score_of
from matplotlib.figure import Figure
from scipy import stats

HERE = Path(__file__).parent
sys.path.append(str(EXAMPLES := HERE.parent / "examples"))
COLOURS = {"mappo": "C0", "qmix": "C1"}


class Run(NamedTuple):
    learner: str
    arguments: list[str]
    folder: Path

    @property
    def command(self) -> list[Any]:
        """A run with other flags or defaults than today's starts anew."""
        script, resume = EXAMPLES / f"{self.learner}.py", ["--resume"] * self._is_current()
        return [script, *self.arguments, *resume, "--out", self.folder]

    def result(self) -> dict[str, Any] | None:
        path = self.folder / "result.json"
        return json.loads(path.read_text()) if path.exists() and self._is_current() else None

    def _is_current(self) -> bool:
        if not (path := self.folder / "checkpoint.pt").exists():
            return False
        learner = importlib.import_module(self.learner)
        today = learner.experiment.parse_args(learner.__doc__, self.arguments, **learner.FLAGS)
        stored = torch.load(path, mmap=True, weights_only=True)["flags"]
        return stored == learner.experiment.fixed_flags(today)


def runs_of(task: Task, recipe: Recipe, out: Path, is_blind: bool = False) -> list[Run]:
    name = ["blind_battle", "--module", "blind"] if is_blind else [task.name]
    options = [f"--option={key}={value}" for key, value in task.options.items()]
    return [
        Run(
            recipe.learner,
            [*name, *options, *recipe.flags.split(), "--seed", str(seed)],
            out / label_of(task) / f"{'blind' if is_blind else recipe.learner}-{seed}",
        )
        for seed in range(recipe.n_seeds)
    ]


def by_the_clock(task: Task, out: Path) -> list[Run]:
    return runs_of(task, Recipe("mappo"), out, is_blind=True) if task.name == "battle" else []


def all_runs(task: Task, out: Path) -> list[Run]:
    runs = [run for recipe in task.recipes for run in runs_of(task, recipe, out)]
    return runs + by_the_clock(task, out)


def execute(jobs: dict[Path, list[Any]], n_cores: int) -> None:
    """Runs scripts, each with a log of its own. None outlives this call."""
    variables = {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    start = functools.partial(subprocess.Popen, env=os.environ | variables)
    waiting, running = list(jobs), dict[Path, subprocess.Popen]()
    try:
        while waiting or running:
            if waiting and len(running) < n_cores:
                (log := waiting.pop(0)).parent.mkdir(parents=True, exist_ok=True)
                print(f"Started {log}, with {len(waiting)} to come", flush=True)
                with log.open("a") as file:
                    running[log] = start([sys.executable, *jobs[log]], stdout=file, stderr=file)
            time.sleep(0.2)
            for log in [log for log, process in running.items() if process.poll() is not None]:
                if running.pop(log).returncode:
                    raise SystemExit(f"{log} ends with:\n{log.read_text()[-500:]}")
    finally:
        for process in running.values():
            process.kill()
            process.wait()


def over_seeds(scores: list[Score]) -> Score:
    """By Student's t. One seed has only the interval of its episodes."""
    if len(means := [score.mean for score in scores]) == 1:
        return scores[0]
    return Score(np.mean(means), stats.t.ppf(0.975, len(means) - 1) * stats.sem(means))


class Report:
    """What a finished task's folder holds."""

    def __init__(self, task: Task, out: Path) -> None:
        self.task, self.label = task, label_of(task)
        stored = json.loads((out / self.label / "scores.json").read_text())
        self._n_agents = stored.pop("n_agents")
        self.beside = {name: Score(*pair) for name, pair in stored.items()}
        for run in by_the_clock(task, out):
            self.beside["blind"] = max(self.beside["blind"], self.score([run.result()]))
        self.results = {r: [run.result() for run in runs_of(task, r, out)] for r in task.recipes}

    def score(self, summaries: Any) -> Score:
        return over_seeds([score_of(self.task, each, self._n_agents) for each in summaries])

    def cell(self, mean: float, margin: float | None = None) -> str:
        form = {"battle": ".0%", "lbf": ".2f"}.get(self.task.name, ".1f")
        return format(mean, form) + ("" if margin is None else f" ± {margin:{form}}")

    def rows(self) -> list[list[Any]]:
        beside = [self.cell(self.beside[name].mean) for name in ("random", "blind", "scripted")]
        rows = []
        for recipe, results in self.results.items():
            learner = recipe.learner.upper() + f", {len(results)} seeds" * (len(results) > 1)
            minutes = np.mean([result["seconds"] for result in results]) / 60
            cost = f"{results[0]['flags']['steps'] / 1e6:g}M, {minutes:.1f}"
            known = recipe.published
            published = f"{self.cell(known.score)} at {known.steps / 1e6:g}M" if known else ""
            learned = self.cell(*self.score(results))
            row = [f"`{self.label}`", *beside, learner, learned, cost, published]
            rows.append([*row, known.source if known else ""])
        return rows

    def draw(self, axes: Any) -> None:
        for recipe, results in self.results.items():
            points, colour = list(zip(*[r["curve"] for r in results])), COLOURS[recipe.learner]
            steps = [np.mean([each["steps"] for each in point]) / 1e6 for point in points]
            mean, margin = np.transpose([self.score(point) for point in points])
            axes.plot(steps, mean, color=colour, label=recipe.learner.upper())
            axes.fill_between(steps, mean - margin, mean + margin, color=colour, alpha=0.2, lw=0)
            if recipe.published:
                axes.axhline(recipe.published.score, color=colour, ls="--", label="published")
        for name, style in (("random", ":"), ("blind", "-."), ("scripted", "-")):
            axes.axhline(self.beside[name].mean, color="grey", ls=style, lw=1, label=name)
        if self.task.name in ("battle", "lbf"):
            axes.set_ylim(-0.03, 1.05)
        axes.set_title(self.label, fontsize=10)


def draw(reports: list[Report], path: Path) -> None:
    columns = min(len(reports), 4)
    rows = math.ceil(len(reports) / columns)
    figure = Figure(figsize=(max(3 * columns, 7), 2.4 * rows + 0.7), layout="constrained")
    for number, report in enumerate(reports, 1):
        report.draw(figure.add_subplot(rows, columns, number))
    figure.supxlabel("millions of env-steps", fontsize=10)
    handles, names = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside upper center", ncols=len(names), frameon=False)
    figure.savefig(path, dpi=90)
    print(f"\nThe curves are in {path}.")


def publish(reports: list[Report], out: Path) -> None:
    header = ["Task", "Random", "Blind", "Scripted", "Learner", "Score", "Steps, minutes"]
    for name, tasks, more in (("papers", PAPERS, ["Published", "Source"]), ("own", OWN, [])):
        if chosen := [report for report in reports if report.task in tasks]:
            rows = [row[: len(header + more)] for report in chosen for row in report.rows()]
            print_table("Scores over 1,000 episodes, with 95% intervals", header + more, rows)
            draw(chosen, out / f"curves-{name}.png")
    rows = []
    for report in [report for report in reports if "original" in report.beside]:
        here = report.score(report.results[report.task.recipes[0]][:1])
        scores = here, report.beside["original"]
        rows.append([f"`{report.label}`", *[f"{mean:.2f} ± {half:.2f}" for mean, half in scores]])
    if rows:
        print_table("MAPPO's first seed", ["Task", "Here", "In the original"], rows)


def is_scored(folder: Path) -> bool:
    """Since it was last trained."""
    scores, weights = folder / "scores.json", folder / "mappo-0" / "weights.pt"
    return scores.exists() and scores.stat().st_mtime >= weights.stat().st_mtime


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"any of {', '.join(TASKS)}")
    parser.add_argument("--out", type=Path, default=Path("runs", "learning"))
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    args = parser.parse_args(arguments)
    if unknown := [label for label in args.tasks if label not in TASKS]:
        parser.error(f"there is no task {unknown[0]}. Choose from {', '.join(TASKS)}")
    if args.cores < 1:
        parser.error("--cores must be at least 1")
    print_machine()
    tasks = {label: TASKS[label] for label in args.tasks or TASKS}
    runs = [run for task in tasks.values() for run in all_runs(task, args.out) if not run.result()]
    execute({run.folder / "log.txt": run.command for run in runs}, args.cores)
    folders = [args.out / label for label in tasks if not is_scored(args.out / label)]
    scorer = HERE / "learning_scores.py"
    execute({own / "log.txt": [scorer, own.name, own] for own in folders}, args.cores)
    publish([Report(task, args.out) for task in tasks.values()], args.out)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except KeyboardInterrupt:
        raise SystemExit("Stopped. The same command goes on from here.") from None
