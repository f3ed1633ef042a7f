"""What the benchmarks share: timing, running a peer in its own interpreter, and reporting."""

import json
import platform
import statistics
import subprocess
import time
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psutil


def median_rate(run: Callable[[], tuple[int, float]], seconds: float = 1.5) -> float:
    """The median of `work / time` over repeats of `run() -> (work, time)`, after a warm-up."""
    run()
    rates: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(rates) < 3 or time.perf_counter() < deadline:
        work, elapsed = run()
        rates.append(work / elapsed)
    return statistics.median(rates)


def run_script(python: str, script: Path | str, *arguments: object) -> Any:
    """Runs a script in a fresh interpreter, and returns the JSON on its last line of output."""
    command = [python, str(script), *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


class Peer:
    """A script under another interpreter, which answers each line of arguments with `rate N`."""

    def __init__(self, python: str, script: str) -> None:
        command, pipe = [python, str(Path(__file__).with_name(script))], subprocess.PIPE
        self._process: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        weakref.finalize(self, self._process.communicate)

    def rate(self, *arguments: Any) -> float:
        print(json.dumps(arguments), file=self._process.stdin, flush=True)
        return next(float(line[5:]) for line in self._process.stdout if line.startswith("rate "))


def in_turn(*measures: Callable[[], float], rounds: int = 5) -> list[float]:
    """The median of each. A shared host's speed drifts by the minute, and so slows all alike."""
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*results)]


def print_machine() -> None:
    import torch

    print(
        f"{platform.platform()}, {psutil.cpu_count()} cores, Python {platform.python_version()}, "
        f"torch {torch.__version__} on {torch.get_num_threads()} threads"
    )


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A Markdown table, ready for docs/benchmarks.md."""

    def cell(value: object) -> str:
        if isinstance(value, float):  # runs differ by more than a third digit
            rounded = float(f"{value:.2g}")
            return f"{rounded:,.0f}" if abs(rounded) >= 10 else f"{rounded:g}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)
