"""The rideshare notebook's PPO on a longer budget, over three training seeds, beside `pooling`.

python benchmarks/learning.py [--updates N]
"""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import Any

from harness import print_machine, print_table

from vecmarl.envs.rideshare.policies import pooling

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"


def notebook_definitions() -> dict[str, Any]:
    """So that the figures are those of the very code that the notebook shows."""
    sys.path.insert(0, str(NOTEBOOKS))
    names: dict[str, Any] = {}
    for cell in json.loads((NOTEBOOKS / "2_rideshare_ppo.ipynb").read_text("utf-8"))["cells"]:
        if "definitions" in cell["metadata"].get("tags", []):
            exec("".join(cell["source"]), names)
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=200)
    updates = parser.parse_args().updates
    print_machine()
    notebook = notebook_definitions()
    baseline = notebook["evaluate"](pooling)
    rows: list[list[object]] = [["`pooling`", "-", float(baseline.mean()), "-"]]
    for seed in (1, 2, 3):
        start = time.perf_counter()
        driver, _ = notebook["train"](updates, seed)
        seconds = time.perf_counter() - start
        returns = notebook["evaluate"](driver.act)
        gain = returns - baseline
        lead = f"{gain.mean():+.1f} ± {gain.std() / len(gain) ** 0.5:.1f}"
        rows.append([f"PPO, seed {seed}", round(seconds), float(returns.mean()), lead])
    title = f"Return per driver on {len(baseline):,} unseen episodes, after {updates} updates"
    print_table(title, ["policy", "training (s)", "return", "lead over `pooling`"], rows)


if __name__ == "__main__":
    main()
