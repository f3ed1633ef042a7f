"""UrbanMARL's bare step, without resets. `urban.py` runs this under the peer's interpreter."""

import json
import statistics
import sys
import time

import torch
from urbanmarl.envs.base_env import UrbanEnv


def rate(scenario: str, n_envs: int, seconds: float = 1.0) -> float:
    """Median env-steps/s over the first steps of episodes. Choosing actions is not timed."""
    env = UrbanEnv(
        num_envs=n_envs, continuous_actions=True, seed=0, device="cpu", scenario=scenario
    )
    batch, times = env.reset(), []
    while len(times) < 5 or sum(times) < seconds:
        batch = env.rand_action(batch)
        began = time.perf_counter()
        batch = env.step(batch)["next"]
        times.append(time.perf_counter() - began)
    return n_envs / statistics.median(times[1:])


if __name__ == "__main__":
    torch.set_num_threads(1)
    for line in sys.stdin:
        print("rate", rate(*json.loads(line)), flush=True)
