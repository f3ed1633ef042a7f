"""SMAClite and Unity through the pool, beside their own clients in one plain loop.

    python benchmarks/games_speed.py --smac-python PATH [--unity-python PATH]

Unity is the tests' stand-in player behind the real client. It answers at once, which is the
hardest case for the pool, or after computing for as long as a small scene does.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 5
# A battle's steps get cheaper as units die, so a round must span several battles.
SECONDS = {"smaclite": 12.0, "unity": 3.0}
STAGGERING_STEPS = 60


def rate(step: Callable[[], int], game: str) -> float:
    step()
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS[game]:
        steps += step()
    return steps / elapsed


def raw_smaclite() -> float:
    import gymnasium
    import numpy as np
    import smaclite  # noqa: F401

    def step() -> int:
        masks = env.get_avail_actions()
        ended = env.step([int(random.choice(np.flatnonzero(mask))) for mask in masks])[2]
        env.get_state()
        if ended:
            env.reset()
        return 1

    env, random = gymnasium.make("smaclite/2s3z-v0").unwrapped, np.random.default_rng(0)
    env.reset(seed=0)
    return rate(step, "smaclite")


def raw_unity(player: str, *arguments: str) -> float:
    from mlagents_envs.environment import UnityEnvironment

    sys.path.append(str(ROOT))
    from vecmarl.backends.unity.player import Launch, Player

    def step() -> int:
        client.get_steps(name)
        client.set_actions(name, action)
        client.step()
        return 1

    # Our launcher only keeps the server on loopback. The steps are the client's own.
    launched = Player(Launch(player, None, None, 0, False, arguments, None, {}, []), seed=0)
    client: UnityEnvironment = launched.client
    client.reset()
    ((name, spec),) = client.behavior_specs.items()
    action = spec.action_spec.random_action(2)
    try:
        return rate(step, "unity")
    finally:
        launched.close()


def beside(python: str, raw: list[str], step: Callable[[], int]) -> list[float]:
    from harness import run_script

    rounds = [
        (run_script(python, __file__, "--raw", *raw), rate(step, raw[0])) for _ in range(ROUNDS)
    ]
    plain, pooled = map(statistics.median, zip(*rounds))
    return [plain, pooled, pooled / plain]


def smaclite_rows(python: str) -> list[list[object]]:
    import vecmarl

    def step() -> int:
        _, _, absorbing, info = pool.step_all(None, pool.sample_actions())
        pool.reset_all(absorbing | info["truncated"])
        return pool.number

    with vecmarl.make("smaclite", 16, seed=0, n_workers=2, python=python) as pool:
        pool.reset_all()
        for _ in range(STAGGERING_STEPS):
            step()
        return [["SMAClite 2s3z, 16 on two workers", *beside(python, ["smaclite"], step)]]


def unity_row(python: str, player: Path, seconds: float) -> list[object]:
    import vecmarl

    def step() -> int:
        pool.step_all(None, action)
        return 1

    arguments = ["--step-seconds", str(seconds)]
    options = {"file_name": player, "additional_args": arguments, "ends": "never"}
    with vecmarl.make("unity", python=python, **options) as pool:
        pool.reset_all()
        action = pool.sample_actions()
        rates = beside(python, ["unity", str(player), *arguments], step)
    return [f"Unity, one player that takes {1000 * seconds:g} ms a step", *rates]


def main() -> None:
    from harness import print_machine, print_table

    sys.path.append(str(ROOT))
    from tests.backends import stand_ins

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smac-python", default=os.environ.get("VECMARL_SMAC_PYTHON", ""))
    parser.add_argument("--unity-python", default=str(ROOT / ".venv-unity028/bin/python"))
    arguments = parser.parse_args()
    print_machine()
    rows = []
    if os.path.exists(arguments.smac_python):
        rows += smaclite_rows(arguments.smac_python)
    else:
        print("SMAClite is missing: pass --smac-python")
    if os.path.exists(python := arguments.unity_python):
        with tempfile.TemporaryDirectory() as folder:
            player = stand_ins.install("unity_player.py", python, Path(folder, "game.x86_64"))
            rows += [unity_row(python, player, seconds) for seconds in (0, 0.002)]
    else:
        print("mlagents-envs is missing: run make test, or pass --unity-python")
    print_table("Env-steps/s", ["", "plain loop", "pool", "pool is x"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--raw"]:
        print({"smaclite": raw_smaclite, "unity": raw_unity}[sys.argv[2]](*sys.argv[3:]))
    else:
        main()
