"""The example simulator beside rideshare, at 4,096 environments on one thread with `copy=False`.

python benchmarks/own_simulator.py
"""

import runpy
from pathlib import Path

import torch
from harness import print_machine, print_table
from scaling import make, rate


def main() -> None:
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "predator_prey.py"))
    torch.set_num_threads(1)
    print_machine()
    own, ours = (rate(make(name, 4096)) for name in ("predator_prey", "rideshare"))
    header = ["`predator_prey`", "rideshare", "times"]
    print_table("Env-steps/s, resets included", header, [[own, ours, own / ours]])


if __name__ == "__main__":
    main()
