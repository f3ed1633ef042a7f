"""The pool beside its peers: `python benchmarks/pool_speed.py [--sb3-python PATH]`.

Every contender is timed in each of several rounds, so a machine that changes pace treats all alike.
"""

import argparse
import contextlib
import importlib.util
import itertools
import multiprocessing
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import psutil
from harness import median_rate, print_machine, print_table
from pool_envs import Costly, cartpole

N_ENVS = 16
ROUNDS, SECONDS = 21, 0.25
Step = Callable[[np.ndarray], object]


@contextlib.contextmanager
def plain_loop(factory) -> Iterator[Step]:
    envs = [factory() for _ in range(N_ENVS)]
    for env in envs:
        env.reset()

    def step(actions):
        for env, action in zip(envs, actions.tolist()):
            if any(env.step(action)[2:4]):
                env.reset()

    yield step


@contextlib.contextmanager
def ours(factory, **options) -> Iterator[Step]:
    import torch

    import vecmarl

    def step(actions):
        _, _, absorbing, info = pool.step_all(None, torch.from_numpy(actions[:, None]))
        done = absorbing | info["truncated"]
        if done.any():
            pool.reset_all(done)

    with vecmarl.Pool(factory, N_ENVS, seed=0, **options) as pool:
        pool.reset_all()
        yield step


@contextlib.contextmanager
def least_that_a_pool_does(factory) -> Iterator[Step]:
    """A pool's tensors and seeded resets, with no checks, failures or swapping of generators."""
    import torch

    envs, seeds = [factory() for _ in range(N_ENVS)], itertools.count()
    obs, reward = np.zeros((N_ENVS, 1, 4), np.float32), np.zeros((N_ENVS, 1), np.float32)
    absorbing, truncated, failed, acting = np.zeros((4, N_ENVS), bool)

    def tensors(*arrays):
        return [torch.from_numpy(array.copy()) for array in (*arrays, obs, failed, acting)]

    def reset(mask):
        for row in mask.numpy().nonzero()[0].tolist():
            np.random.seed(seed := next(seeds))
            random.seed(seed)
            obs[row, 0] = envs[row].reset(seed=seed)[0]
        return tensors(truncated)

    def step(actions):
        for row, (action,) in enumerate(torch.from_numpy(actions[:, None]).tolist()):
            obs[row, 0], reward[row, 0], absorbing[row], truncated[row], _ = envs[row].step(action)
        ended, cut, *_ = tensors(absorbing, truncated, reward)
        if (done := ended | cut).any():
            reset(done)

    reset(torch.ones(N_ENVS))
    yield step


@contextlib.contextmanager
def gymnasium_vector(factory, kind: str) -> Iterator[Step]:
    import gymnasium.vector

    with contextlib.closing(getattr(gymnasium.vector, kind)([factory] * N_ENVS)) as envs:
        envs.reset()
        yield envs.step


@contextlib.contextmanager
def sb3_subproc(factory) -> Iterator[Step]:
    from stable_baselines3.common.vec_env import SubprocVecEnv

    with contextlib.closing(SubprocVecEnv([factory] * N_ENVS, start_method="fork")) as envs:
        envs.reset()
        yield envs.step


@contextlib.contextmanager
def torchrl_parallel(factory) -> Iterator[Step]:
    import torch
    from torchrl.envs import GymWrapper, ParallelEnv

    def step(actions):
        nonlocal data
        data = envs.step_and_maybe_reset(data.set("action", torch.from_numpy(actions)))[1]

    def wrapped():
        return GymWrapper(factory(), categorical_action_encoding=True)

    with contextlib.closing(ParallelEnv(N_ENVS, wrapped, mp_start_method="fork")) as envs:
        data = envs.reset()
        yield step


CONTENDERS = {
    "vecmarl Pool": ("vecmarl", ours),
    "n_workers=0": ("vecmarl", partial(ours, n_workers=0)),
    "n_workers=0, reseed=False": ("vecmarl", partial(ours, n_workers=0, reseed=False)),
    "a loop with a pool's tensors and seeds": ("torch", least_that_a_pool_does),
    "Gymnasium SyncVectorEnv": ("gymnasium", partial(gymnasium_vector, kind="SyncVectorEnv")),
    "Gymnasium AsyncVectorEnv": ("gymnasium", partial(gymnasium_vector, kind="AsyncVectorEnv")),
    "Stable-Baselines3 SubprocVecEnv": ("stable_baselines3", sb3_subproc),
    "TorchRL ParallelEnv": ("torchrl", torchrl_parallel),
    "one plain loop": ("gymnasium", plain_loop),
}
WORKLOADS = {"CartPole": cartpole, "1 ms": Costly}


def serve(name: str, workload: str) -> None:
    """In a process of its own: times one round for each line of input."""
    module, contender = CONTENDERS[name]
    if importlib.util.find_spec(module) is None:
        return
    actions = np.random.default_rng(0).integers(0, 2, (4096, N_ENVS))
    with contender(WORKLOADS[workload]) as step:
        for _ in sys.stdin:
            count, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < SECONDS:
                step(actions[count % len(actions)])
                count += 1
            print("rate", count * N_ENVS / elapsed, flush=True)


def compare(workload: str, sb3_python: str) -> dict[str, float]:
    def one_round(server: subprocess.Popen) -> float | None:
        with contextlib.suppress(BrokenPipeError):
            server.stdin.write(b"\n")
        return next((float(line[5:]) for line in server.stdout if line.startswith(b"rate ")), None)

    with contextlib.ExitStack() as stack:
        servers = {}
        for name in CONTENDERS:
            python = sb3_python if name.startswith("Stable") else sys.executable
            command = [python, __file__, "--serve", name, workload]
            server = subprocess.Popen(command, bufsize=0, stdin=-1, stdout=-1)
            if one_round(stack.enter_context(server)) is None:  # also the warm-up
                print(f"{name} is missing")
            else:
                servers[name] = server
        rounds = [[one_round(server) for server in servers.values()] for _ in range(ROUNDS)]
    return dict(zip(servers, map(statistics.median, zip(*rounds))))


def one_slow_environment(waits: bool) -> list[object]:
    import vecmarl

    def lockstep() -> int:
        pool.step_all(None, action)
        return N_ENVS

    def as_ready() -> int:
        ready = pool.recv()[0]
        pool.send(ready, action)
        return int(ready.sum())

    def timed(advance: Callable[[], int]) -> tuple[int, float]:
        steps, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < 0.5:
            steps += advance()
        return steps, elapsed

    factories = [partial(Costly, 0.001 if env else 0.02, waits) for env in range(N_ENVS)]
    with vecmarl.Pool(factories, N_ENVS, n_workers=N_ENVS) as pool:
        pool.reset_all()
        action = pool.sample_actions()
        together = median_rate(lambda: timed(lockstep))
        pool.send(None, action)
        apart = median_rate(lambda: timed(as_ready))
    return ["waiting" if waits else "computing", together, apart, apart / together]


def costs() -> list[list[object]]:
    from vecmarl import Pool

    start = time.perf_counter()
    with Pool(cartpole, N_ENVS) as pool:
        pool.reset_all()
        started = time.perf_counter() - start
        supervisors = psutil.Process().children()
        family = [[supervisor, *supervisor.children()] for supervisor in supervisors]
        processes = [psutil.Process(), *(member for pair in family for member in pair)]
        time.sleep(0.2)
        before = sum(sum(process.cpu_times()[:2]) for process in processes)
        time.sleep(2)
        idle = sum(sum(process.cpu_times()[:2]) for process in processes) - before
        resident = max(sum(member.memory_info().rss for member in pair) for pair in family)
        private = max(sum(member.memory_full_info().uss for member in pair) for pair in family)
    return [
        ["seconds to start and reset", started],
        ["CPU seconds in 2 idle seconds", idle],
        ["MB resident: worker, supervisor, Gymnasium and environments", resident / 1e6],
        ["MB private: the same", private / 1e6],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sb3-python", default=sys.executable, help="has Stable-Baselines3")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return serve(*arguments.serve)
    print_machine()
    rates = compare("CartPole", arguments.sb3_python)
    peers = [f"Gymnasium {kind}VectorEnv" for kind in ("Sync", "Async")]
    rows = [[name, rate, *(rate / rates[peer] for peer in peers)] for name, rate in rates.items()]
    print_table(f"{N_ENVS} CartPoles, with resets", ["", "env-steps/s", "x Sync", "x Async"], rows)
    ceiling = 1000 * min(multiprocessing.cpu_count(), N_ENVS)
    rates = compare("1 ms", arguments.sb3_python)
    rows = [[name, rate, f"{rate / ceiling:.0%}"] for name, rate in rates.items()]
    print_table(f"{N_ENVS} environments of 1 ms", ["", "env-steps/s", "of the cores"], rows)
    print_table(
        f"{N_ENVS} environments of 1 ms, but one of 20 ms, on a worker each (env-steps/s)",
        ["a step is spent", "step_all", "send and recv", "gain"],
        [one_slow_environment(waits) for waits in (True, False)],
    )
    print_table(f"What a pool of {N_ENVS} CartPoles costs", ["", ""], costs())
    return None


if __name__ == "__main__":
    main()
