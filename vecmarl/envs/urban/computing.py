"""Edge computing: which UAV serves a user, and how long its tasks wait there."""

from typing import NamedTuple

import torch
from torch import Tensor

from vecmarl.core.errors import check_integer
from vecmarl.envs.urban.vectors import as_float

__all__ = ["Queue", "assign_users", "mmc_queue"]

SATURATION = 0.99
MAX_CORES = 1024


class Queue(NamedTuple):
    """Times are in seconds. `utilization` stops at 1."""

    utilization: Tensor
    queue_length: Tensor
    waiting_time: Tensor
    system_time: Tensor
    saturated: Tensor


def mmc_queue(arrival_rate: Tensor, service_rate: Tensor | float, cores: int) -> Queue:
    """The steady state of an M/M/c queue. `service_rate` is that of one core.

    From a utilization of 0.99 on the queue is `saturated`, and reports its figures at 0.99.
    """
    check_integer("cores", cores, 1, MAX_CORES)
    demand = arrival_rate / (service_rate * cores)
    load = demand.clamp(0, SATURATION)
    offered = load * cores
    blocking = offered / (1 + offered)
    for core in range(2, cores + 1):  # Erlang's B recursion, which no size overflows
        lost = offered * blocking
        blocking = lost / (core + lost)
    idle = 1 - load
    waits = blocking / (idle + load * blocking)
    waiting_time = waits / (idle * (service_rate * cores))
    system_time = waiting_time + 1 / service_rate
    return Queue(
        demand.clamp(0, 1), waits * load / idle, waiting_time, system_time, demand >= SATURATION
    )


def assign_users(
    uavs: Tensor, users: Tensor, los: Tensor, load: Tensor, distance_weight: float = 0.7
) -> Tensor:
    """Each user's UAV, `[..., M]`, from bool `los` `[..., N, M]` and the UAVs' `load` `[..., N]`.

    A clear link always beats a blocked one. Among equals the score is `distance_weight` (at most
    1) times the nearness on the ground within 1 km, less a tenth of the load, which counts up to 1.
    """
    east, north = (users[..., None, :, a].contiguous() - uavs[..., a, None] for a in (0, 1))
    distance = (east * east + north * north).sqrt().clamp(max=1000)
    score = 2 * as_float(los) - distance * (distance_weight / 1000)
    return torch.max(score - 0.1 * load.clamp(0, 1)[..., None], -2).indices
