"""Unity through the pool, beside its own client in a plain loop.

    python benchmarks/unity_speed.py [--python PATH ...]

The player is the tests' stand-in, with reports of the size of Unity's examples. It answers at once,
which is the hardest case for the pool, or after computing for as long as a small scene does.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BEHAVIOUR = "Walker?team=0"
# A name, the agents, the sensor of each, and the player's seconds for a step.
CASES = [
    ("32 agents of 336 floats", 32, {"shape": [336]}, 0),
    ("32 agents of 336 floats, 5 ms a step", 32, {"shape": [336]}, 0.005),
    ("4 cameras of 84 x 84", 4, {"shape": [3, 84, 84], "png": True}, 0),
]


def rate(step: Callable[[], object], seconds: float) -> float:
    step()
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        step()
        steps += 1
    return steps / elapsed


def plain_loop(seconds: str, build: str, *arguments: str) -> tuple[float, str]:
    """The rate, and what is installed. The link is ours, to keep the server on loopback."""
    import mlagents_envs
    from google.protobuf.internal import api_implementation

    from vecmarl.backends.unity.channels import Channels
    from vecmarl.backends.unity.deadline import Deadline
    from vecmarl.backends.unity.player import Launch, Player

    def step() -> None:
        client.set_actions(BEHAVIOUR, action)
        client.step()
        client.get_steps(BEHAVIOUR)

    deadline = Deadline(None, contextlib.nullcontext)
    player = Player(Launch(build, additional_args=arguments), 0, Channels({}, {}, []), deadline)
    with contextlib.closing(player):
        client = player.client
        client.reset()
        n_agents = len(client.get_steps(BEHAVIOUR)[0])
        action = client.behavior_specs[BEHAVIOUR].action_spec.random_action(n_agents)
        python, protobuf = "{}.{}".format(*sys.version_info), api_implementation.Type()
        install = f"{mlagents_envs.__version__}, Python {python}, {protobuf} protobuf"
        return rate(step, float(seconds)), install


def measure(python: str, build: Path, case: Any, rounds: int, seconds: float) -> list[object]:
    from harness import run_script

    import vecmarl

    name, n_agents, sensor, tick_seconds = case
    scene = {"agents": [{}] * n_agents, "sensors": {BEHAVIOUR: [sensor]}, "stats": 0}
    arguments = ["--scene", json.dumps(scene), "--tick-seconds", str(tick_seconds)]
    options = {"file_name": build, "additional_args": arguments, "ends": "never"}
    rates = []
    with vecmarl.make("unity", python=python, **options) as pool:
        pool.reset_all()
        action = pool.sample_actions()
        for _ in range(rounds):
            plain, install = run_script(python, __file__, "--plain", seconds, build, *arguments)
            rates.append((plain, rate(lambda: pool.step_all(None, action), seconds)))
    plain, pooled = map(statistics.median, zip(*rates))
    return [install, name, plain, pooled, pooled / plain]


def main() -> None:
    from harness import print_machine, print_table

    from tests.backends import stand_ins

    made_by_make = sorted(str(path) for path in ROOT.glob(".venv-unity*/bin/python"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", nargs="+", default=made_by_make, help="with mlagents-envs")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3.0, help="of each round")
    given = parser.parse_args()
    if not given.python:
        parser.error("mlagents-envs is missing: run make test, or pass --python")
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        # One player for all, so that only the client's protobuf differs between the rows.
        quickest = max(given.python, key=has_compiled_protobuf)
        build = stand_ins.install("unity_player.py", quickest, Path(folder, "game.x86_64"))
        rows = [
            measure(python, build, case, given.rounds, given.seconds)
            for python in given.python
            for case in CASES
        ]
    print_table(
        "Env-steps/s of one player", ["client", "", "plain loop", "pool", "pool is x"], rows
    )


def has_compiled_protobuf(python: str) -> bool:
    probe = "from google.protobuf.internal import api_implementation as a; print(a.Type())"
    return subprocess.check_output([python, "-c", probe], text=True).strip() != "python"


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT))
    if sys.argv[1:2] == ["--plain"]:
        print(json.dumps(plain_loop(*sys.argv[2:])))
    else:
        main()
