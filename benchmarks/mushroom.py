"""Collection by `VectorCore` with 256 environments, beside MushroomRL's `Core` with one.

python benchmarks/mushroom.py
"""

import time
from typing import Any

import torch
from harness import median_rate, print_machine, print_table
from mushroom_rl.core import Agent, Core
from mushroom_rl.policy import BoltzmannTorchPolicy, GaussianTorchPolicy

import vecmarl
from vecmarl.adapters.mushroom import VectorCore, shared_info, to_mushroom


class Network(torch.nn.Sequential):
    def __init__(self, input_shape: tuple[int], output_shape: tuple[int], **_: Any) -> None:
        linear, tanh = torch.nn.Linear, torch.nn.Tanh
        super().__init__(linear(*input_shape, 64), tanh(), linear(64, *output_shape))

    def forward(self, state: torch.Tensor) -> torch.Tensor:
        return super().forward(state.float())


def agent_for(info: Any) -> Agent:
    seen, acts = info.observation_space.shape, info.action_space
    if hasattr(acts, "n"):
        return Agent(info, BoltzmannTorchPolicy(Network, seen, (acts.n,), beta=1.0))
    return Agent(info, GaussianTorchPolicy(Network, seen, acts.shape))


def samples_per_second(core: Any, n_steps: int) -> float:
    def collect() -> tuple[int, float]:
        start = time.perf_counter()
        return len(core.evaluate(n_steps=n_steps, quiet=True)), time.perf_counter() - start

    return median_rate(collect)


def main() -> None:
    print_machine()
    rows = []
    # With one agent, a sample is an env-step on both sides.
    for name, options in (("rideshare", {"n_drivers": 1}), ("urban_uav", {"n_uavs": 1})):
        mdp, env = (
            to_mushroom(vecmarl.make(name, 1, 0, **options)),
            vecmarl.make(name, 256, 0, **options),
        )
        single = samples_per_second(Core(agent_for(mdp.info), mdp), 1000)
        batched = samples_per_second(VectorCore(agent_for(shared_info(env)), env), 51_200)
        rows.append([name, single, batched, batched / single])
    print_table(
        "Samples/s with one agent", ["environment", "`Core`", "`VectorCore`", "times"], rows
    )


if __name__ == "__main__":
    main()
