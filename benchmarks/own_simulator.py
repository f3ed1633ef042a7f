"""What users write, beside what we wrote, at 4,096 environments on one thread with resets.

python benchmarks/own_simulator.py

The example simulator runs with `copy=False`, and the manual's urban task with default settings.
"""

import re
import runpy
from functools import partial
from pathlib import Path

import torch
from harness import in_turn, print_machine, print_table
from scaling import make, rate

ROOT = Path(__file__).parents[1]


def main() -> None:
    runpy.run_path(str(ROOT / "examples" / "predator_prey.py"))
    page = (ROOT / "docs" / "urban-tasks.md").read_text()
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {"__name__": __name__})
    torch.set_num_threads(1)
    print_machine()
    rows = []
    for *names, copy in ("predator_prey", "rideshare", False), ("survey", "uav_navigation", True):
        own, ours = in_turn(*[partial(rate, make(name, 4096, copy)) for name in names])
        rows.append([names[0], own, names[1], ours, f"{own / ours:.2f}"])
    print_table("Env-steps/s", ["A user's", "rate", "ours", "rate", "ratio"], rows)


if __name__ == "__main__":
    main()
