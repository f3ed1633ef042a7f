"""What stands beside a learned score. `learning.py` runs this, after it has trained the task.

python benchmarks/learning_scores.py TASK FOLDER
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import blind
import torch
from learning_tasks import TASKS, Score, Task, score_of

import vecmarl

ROOT = Path(__file__).parents[1]


def score(task: Task, env: Any, policy: Any, seeds: range = blind.SEEDS, **options: Any) -> Score:
    result = vecmarl.evaluate(env, policy, seeds, **options)
    return score_of(task, result.summary(), len(env.info.agents))


def in_the_original(task: Task, env: Any, run: Path) -> Score:
    """MAPPO's weights play the original package, which draws its own starts."""
    sys.path += [str(ROOT), str(ROOT / "examples")]
    import mappo

    from tests.envs.standard.originals import ORIGINALS

    flags = json.loads((run / "result.json").read_text())["flags"]
    team = mappo.Team(env, argparse.Namespace(**flags))
    team.load_state_dict(torch.load(run / "weights.pt", weights_only=True))
    torch.manual_seed(0)
    make, options = ORIGINALS[task.name].make, {"task": task.options["task"]}
    teams = {} if task.name == "mpe" else {"multi_agent": True}
    seeds = range(max(len(blind.SEEDS), 250_000 // int(env.info.horizon)))  # more, if short
    with vecmarl.Pool(make, 100, env_kwargs=options, n_workers=0, **teams) as pool:
        return score(task, pool, team.best, seeds, memory=team.first_memory)


def main(label: str, folder: str) -> None:
    task = TASKS[label]
    with vecmarl.make(task.name, len(blind.SEEDS), 0, **task.options) as env:
        found = {
            "n_agents": len(env.info.agents),
            "random": score(task, env, None),
            "blind": max(score(task, env, policy) for policy in blind.family(task.name, env)),
            "scripted": score(task, env, env.baselines()["scripted"]),
        }
        if task.is_scored_in_the_original:
            found["original"] = in_the_original(task, env, Path(folder, "mappo-0"))
    (part := Path(folder, "scores.part")).write_text(json.dumps(found))
    part.replace(part.with_suffix(".json"))


if __name__ == "__main__":
    main(*sys.argv[1:])
