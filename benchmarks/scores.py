"""What the baselines score on each urban scenario, and the best policy that sees nothing.

python benchmarks/scores.py
"""

import itertools
from functools import partial
from typing import Any

import torch
from harness import print_table

import vecmarl
from vecmarl.envs.urban import policies
from vecmarl.envs.urban.scenarios import BUILT_IN

N_EPISODES = 1024
HEIGHTS, SPEEDS, SHARES = (40, 70, 100, 130, 160, 200), (-10, -3, 0, 3, 10), (1.0, 0.7, 0.4)


def score(env: Any, policy: Any) -> float:
    """The mean return of a UAV. A finished row pays nothing more."""
    obs, info = env.reset_all(seeds=torch.arange(env.number))
    total = 0.0
    for _ in range(env.info.horizon):
        obs, reward, _, info = env.step_all(None, policy(obs, info))
        total += float(reward.mean())
    return total


def blind(height: float, speed: float, share: float, obs: Any, info: Any) -> torch.Tensor:
    action = policies.hover(obs, info)
    action[..., 0], action[..., 2], action[..., 3:] = (
        speed,
        height - info["position"][..., 2],
        share,
    )
    return action


def scores(name: str) -> list[str]:
    env: Any = vecmarl.make("urban_uav", N_EPISODES, 0, scenario=name, copy=False)
    shares = SHARES if env.info.action_space.shape[0] > 3 else SHARES[:1]
    plans = [partial(blind, *plan) for plan in itertools.product(HEIGHTS, SPEEDS, shares)]
    found = [
        score(env, p) for p in (lambda *_: env.sample_actions(), policies.hover, policies.climb)
    ]
    found += [max(score(env, plan) for plan in plans), score(env, policies.for_scenario(name))]
    alone = [score(env, policies.nearest_hotspot)] if name.startswith("hotspot") else []
    least, most = found[0], found[-1]
    return [f"{s:.1f} ({(s - least) / (most - least):.2f})" for s in found + alone] + [""] * (
        not alone
    )


def main() -> None:
    names = reversed({kind: name for name, kind in reversed(BUILT_IN.items())}.values())
    header = ["scenario", "random", "hover", "climb", "best blind", "scripted", "alone"]
    rows = [[f"`{name}`", *scores(name)] for name in names]
    print_table(
        f"Return over {N_EPISODES:,} episodes (from random, 0, to scripted, 1)", header, rows
    )


if __name__ == "__main__":
    main()
