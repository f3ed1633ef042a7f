"""free-range-zoo's side of `rideshare.py`. It runs under an interpreter that has that package."""

import json
import random
import sys
import time

import torch
from free_range_zoo.envs import rideshare_v0
from free_range_zoo.envs.rideshare.env.structures import configuration as c


def standard_workload() -> c.RideshareConfiguration:
    draw = random.Random(0).randrange
    rows = [[draw(80), -1, *(draw(10) for _ in range(4)), draw(5, 21)] for _ in range(40)]
    rows.sort(key=lambda row: row[0])
    corners = torch.tensor([[0, 0], [9, 9], [0, 9], [9, 0]], dtype=torch.int32)
    return c.RideshareConfiguration(
        grid_height=10,
        grid_width=10,
        agent_config=c.AgentConfiguration(
            start_positions=corners, pool_limit=4, use_diagonal_travel=False, use_fast_travel=False
        ),
        passenger_config=c.PassengerConfiguration(schedule=torch.tensor(rows, dtype=torch.int32)),
        reward_config=c.RewardConfiguration(
            pick_cost=-0.1,
            move_cost=-0.8,
            drop_cost=0.0,
            noop_cost=-1.0,
            accept_cost=0.0,
            pool_limit_cost=-2.0,
            use_pooling_rewards=False,
            use_variable_move_cost=True,
            use_waiting_costs=True,
            wait_limit=torch.tensor([5, 10, 15], dtype=torch.int32),
            long_wait_time=20,
            general_wait_cost=-0.1,
            long_wait_cost=-0.2,
        ),
    )


def random_legal(tasks: torch.Tensor) -> torch.Tensor:
    """`[E, 2]` pairs from one driver's jagged `tasks`."""
    counts, rows = tasks.offsets().diff(), tasks.values()
    index = (torch.rand(len(counts)) * (counts + 1)).long()
    verbs = torch.cat([(rows[:, 4] >= 0) + 2 * (rows[:, 5] >= 0), torch.tensor([-1])])
    place = torch.where(index < counts, tasks.offsets()[:-1] + index, -1)
    return torch.stack([index, verbs[place]], 1).int()


def episode_rate(n_envs: int) -> float:
    env = rideshare_v0.parallel_env(
        configuration=standard_workload(), max_steps=100, parallel_envs=n_envs
    )
    obs, _ = env.reset()
    elapsed = 0.0
    for _ in range(100):
        actions = {agent: random_legal(seen["tasks"]) for agent, seen in obs.items()}
        start = time.perf_counter()
        obs, *_ = env.step(actions)
        elapsed += time.perf_counter() - start
    return 100 * n_envs / elapsed


if __name__ == "__main__":
    torch.manual_seed(0)
    episode_rate(1)
    for line in sys.stdin:
        print("rate", episode_rate(*json.loads(line)), flush=True)
