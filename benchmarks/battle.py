"""The battle's speed on one thread, beside JaxMARL's SMAX and SMAClite.

python benchmarks/battle.py [--smax PYTHON] [--smaclite PYTHON]
"""

import argparse
import math
import time
from functools import partial

import torch
from harness import Peer, in_turn, print_machine, print_table
from urban import play

import vecmarl

N_ENVS = 1024
RIVALS = {"protoss_5_vs_5": "SMAX", "3m": "SMAX", "27m_vs_30m": "SMAX", "2s3z": "SMAClite"}


def speed(map_name: str, copy: bool) -> float:
    """Env-steps/s from a reset through whole battles, with random actions' sampling and resets."""
    with vecmarl.make("battle", N_ENVS, seed=0, map_name=map_name, copy=copy) as env:
        env.sample_actions()  # which loads its kernel
        began = time.perf_counter()
        env.reset_all()
        play(env, 100)
        return 100 * N_ENVS / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--smax", metavar="PYTHON", help="an interpreter that has JaxMARL")
    parser.add_argument("--smaclite", metavar="PYTHON", help="one that has SMAClite")
    pythons = vars(parser.parse_args())
    peers = {name: Peer(python, "battle_peer.py") for name, python in pythons.items() if python}
    torch.set_num_threads(1)
    print_machine()
    rows = []
    for map_name, rival in RIVALS.items():
        peer = peers.get(rival.lower())
        theirs = partial(peer.rate, rival, map_name, N_ENVS) if peer else lambda: math.nan
        ours = [partial(speed, map_name, copy) for copy in (True, False)]
        base, copies, views = in_turn(theirs, *ours, rounds=3)
        rows.append([map_name, rival, base, copies, copies / base, views, views / base])
    header = ["map", "peer", "its rate", "default", "times", "`copy=False`", "times"]
    print_table(f"Env-steps/s at {N_ENVS:,} environments on one thread", header, rows)


if __name__ == "__main__":
    main()
