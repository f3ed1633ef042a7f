"""Steps a pool while its workers are killed at random: `python benchmarks/pool_soak.py`.

Every row of every step is compared with what its environment must have done.
"""

import argparse
import contextlib
import logging
import sys
import threading

import numpy as np
import psutil
from harness import print_table
from pool_envs import Tally

import vecmarl

N_ENVS = 8


def kill(worker: psutil.Process) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        worker.kill()


def soak(n_steps: int, n_kills: int) -> dict[str, float]:
    random, parent = np.random.default_rng(0), psutil.Process()
    kills = set(random.choice(np.arange(n_steps // 10, n_steps * 9 // 10), n_kills, False).tolist())
    others = set(parent.children())
    report = dict.fromkeys(["wrong rows", "episodes completed", "calls with failed rows"], 0)

    def supervisors() -> list[psutil.Process]:
        return [child for child in parent.children() if child not in others]

    def measure(when: str) -> None:
        started = [each for top in supervisors() for each in (top, *top.children())]
        report[f"open files, {when}"] = sum(process.num_fds() for process in (parent, *started))
        report[f"parent's MB, {when}"] = parent.memory_info().rss / 1e6
        report[f"workers' MB, {when}"] = sum(process.memory_info().rss for process in started) / 1e6

    with vecmarl.Pool(Tally, N_ENVS, 2, seed=0, on_failure="truncate") as pool:
        state = pool.reset_all()[0][:, 0].numpy()
        running = np.ones(N_ENVS, bool)
        for step in range(n_steps):
            if step == n_steps // 10 - 1:
                measure("first")
            if step in kills:  # from a thread, so that it lands anywhere in a later call
                workers = [worker for top in supervisors() for worker in top.children()]
                for victim in workers and [workers[random.integers(len(workers))]]:
                    threading.Timer(random.uniform(0, 0.002), kill, [victim]).start()
            action = random.integers(0, 5, (N_ENVS, 1))
            results = pool.step_all(None, action)
            obs, reward, absorbing = (tensor.numpy() for tensor in results[:3])
            failed = results[3]["failed"].numpy()
            moved = Tally.advance(state, action[:, 0])
            right = (obs[:, 0] == moved).all(1) & (reward == action)[:, 0]
            right &= absorbing == (moved[:, 0] == Tally.LENGTH)
            # A worker may die just after it has answered, and the row then shows that answer.
            kept = (obs[:, 0] == state).all(1) | (running & (obs[:, 0] == moved).all(1))
            report["wrong rows"] += int(
                (~np.where(failed, kept & (reward[:, 0] == 0), right)).sum()
            )
            report["episodes completed"] += int(absorbing.sum())
            report["calls with failed rows"] += int(failed.any())
            state, running = obs[:, 0], ~failed
            if (done := absorbing | failed).any():
                fresh, info = pool.reset_all(done)
                state, running = fresh[:, 0].numpy(), ~info["failed"].numpy()
                right = np.where(done, state[:, 0] == 0, (state == obs[:, 0]).all(1))
                report["wrong rows"] += int((running & ~right).sum())
        measure("last")
    return report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000, help=f"of {N_ENVS} environments")
    parser.add_argument("--kills", type=int, default=100)
    arguments = parser.parse_args()
    logging.getLogger("vecmarl.pool").setLevel(logging.ERROR)
    report = soak(arguments.steps, arguments.kills)
    title = f"{arguments.steps:,} steps of {N_ENVS} environments, with {arguments.kills} kills"
    print_table(title, ["", ""], list(report.items()))
    sys.exit(report["wrong rows"] > 0)
