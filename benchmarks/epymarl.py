"""EPyMARL collecting with QMIX's controller: its parallel runner on SMAClite, and ours on a battle.

python benchmarks/epymarl.py CHECKOUT    # under an interpreter that runs EPyMARL

The parallel runner has a process for each SMAClite, up to 32, with SMAClite's default pure-Python
collisions. Both runners fill EPyMARL's own buffers.
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import yaml
from harness import in_turn, print_machine, print_table

sys.path.append(str(Path(__file__).parent.parent / "examples"))
from epymarl_runner import BatchRunner, install

SIZES = (8, 32, 256)
MOST_PROCESSES = 32


def prepared(kind: type, source: Path, batch_size: int) -> Any:
    """As EPyMARL's `run_sequential` prepares a runner."""
    from components.episode_buffer import ReplayBuffer
    from components.transforms import OneHot
    from controllers import REGISTRY

    config: dict[str, Any] = {"batch_size_run": batch_size, "device": "cpu"}
    for name in ("algs/qmix", "envs/smaclite", "default"):
        config = {**yaml.safe_load((source / "config" / f"{name}.yaml").read_text()), **config}
    config["env_args"].update(map_name="2s3z", seed=0)
    args = SimpleNamespace(**config)
    runner = kind(args, SimpleNamespace(log_stat=lambda *_: None))
    vars(args).update(sizes := runner.get_env_info())
    own, groups = {"group": "agents"}, {"agents": args.n_agents}
    scheme = {
        "state": {"vshape": sizes["state_shape"]},
        "obs": {"vshape": sizes["obs_shape"], **own},
        "actions": {"vshape": (1,), "dtype": torch.long, **own},
        "avail_actions": {"vshape": (args.n_actions,), "dtype": torch.int, **own},
        "terminated": {"vshape": (1,), "dtype": torch.uint8},
        "reward": {"vshape": (1,)},
    }
    preprocess = {"actions": ("actions_onehot", [OneHot(args.n_actions)])}
    stored = ReplayBuffer(scheme, groups, 1, 1, preprocess).scheme
    runner.setup(scheme, groups, preprocess, REGISTRY[args.mac](stored, groups, args))
    return runner


def rate(runner: Any) -> float:
    """Env-steps/s while it explores at random, as at the start of training."""
    steps, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < 1:
        runner.t_env = 0
        runner.run()
        steps += runner.t_env
    return steps / elapsed


def main(checkout: str) -> None:
    warnings.simplefilter("ignore")
    source = install(checkout).parent
    from runners.parallel_runner import ParallelRunner

    torch.set_num_threads(1)  # as its main.py does
    print_machine()
    rows = []
    for size in SIZES:
        theirs = prepared(ParallelRunner, source, min(size, MOST_PROCESSES))
        runners = theirs, prepared(BatchRunner, source, size)
        base, ours = in_turn(*[partial(rate, runner) for runner in runners], rounds=3)
        rows.append([size, base, ours, ours / base])
        for runner in runners:
            runner.close_env()
    print_table("Env-steps/s on 2s3z", ["`batch_size_run`", "parallel", "ours", "times"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
