"""The twin of `Offloading` and of `AdvancedPhysics`."""

import torch
from torch import Tensor

from vecmarl.core.fields import Tensors
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban import computing, energy, radio
from vecmarl.envs.urban.tasks.offloading import BY_UAV
from vecmarl.envs.urban.tensor import sight
from vecmarl.envs.urban.tensor.scenario import Scenario, World
from vecmarl.envs.urban.vectors import as_float


class EdgeComputing(Scenario):
    metrics = (*BY_UAV, "dropped_tasks", "server", "sojourn_time")

    def reset(self, world: World, random: RandomStreams) -> Tensors:
        zeros = torch.zeros_like(world["battery"])
        nobody = zeros.new_full((len(zeros), world.config.n_users), -1, dtype=torch.int64)
        state = {**sight.start_sojourn(world), **dict.fromkeys(BY_UAV, zeros)}
        return {**state, "dropped_tasks": zeros[:, 0], "server": nobody}

    def step(self, world: World, random: RandomStreams) -> tuple[Tensors, Tensor]:
        config, cores = world.config, world.config.uav_num_cores
        sees = as_float(world["los"])
        choices, capacity = sees.sum(1, keepdim=True), config.service_rate * cores
        load = (sees / choices.clamp(min=1)).sum(-1) * (config.task_arrival_rate / capacity)
        server = computing.assign_users(
            world["position"], world["users"], world["los"], load, config.distance_weight
        )
        served = choices[:, 0] > 0
        uavs = torch.arange(config.n_uavs, device=server.device)[:, None]
        clients = as_float(world["los"] & (server[:, None] == uavs))

        def total(per_user: Tensor) -> Tensor:
            return (per_user[:, None] * clients).sum(-1)

        count = clients.sum(-1)
        queue = computing.mmc_queue(count * config.task_arrival_rate, config.service_rate, cores)
        sharers = count.clamp(min=1)
        rate = _link_rate(world, server, served, sharers.gather(1, server), random)
        bits = random.uniform(config.n_users, *config.task_bits)
        latency = bits / rate.clamp(min=1e-6) + queue.system_time.gather(1, server)
        completed = total(as_float(latency <= config.deadline)) * ~queue.saturated
        lateness = total((latency / config.deadline).clamp(max=2))

        chips = energy.computing_power(queue.utilization, config.core_frequency, cores)
        radio_power = 0.0 if config.is_uplink else config.max_transmit_power
        tasks_per_user = config.task_arrival_rate * config.dt
        state = {
            **sight.count_sojourn(world),
            **world.drain(chips + radio_power * count.clamp(max=1)),
            "utilization": queue.utilization,
            "system_time": queue.system_time,
            "completed_tasks": completed * tasks_per_user,
            "dropped_tasks": (config.n_users - completed.sum(-1)) * tasks_per_user,
            "link_rate": total(rate) / sharers,
            "served_share": count / config.n_users,
            "server": torch.where(served, server, -1),
        }
        reward = (config.w_tasks * completed - config.w_lateness * lateness) / config.n_users
        reward = reward + config.w_sojourn * sight.steadiness(state["sojourn_time"])
        reward = reward - config.w_energy / energy.KILOWATT * state["power"]
        return state, reward - config.w_collision * world["collided"].float()

    def features(self, world: World) -> Tensor | None:
        if not getattr(world.config, "extended_mec_obs", True):
            return None
        delay = world["system_time"] / (2 * world.config.deadline)
        steady = sight.steadiness(world["sojourn_time"])
        return torch.stack([world["utilization"], delay, world["served_share"], steady], -1)


def _link_rate(
    world: World, server: Tensor, los: Tensor, sharers: Tensor, random: RandomStreams
) -> Tensor:
    """`[E, M]` rates of the users' links to their UAVs."""
    config, users = world.config, world["users"]
    uav = world["position"].mT.gather(2, server[:, None].expand(-1, 3, -1)).mT
    band = {"frequency_ghz": config.frequency_ghz, "noise_figure_db": config.noise_figure_db}
    band["bandwidth"] = config.g2a_bandwidth / sharers
    if config.is_uplink:
        return radio.link_rate(uav, users, los, config.user_power, **band)
    power, fades = config.max_transmit_power / sharers, random if config.fades else None
    return radio.downlink_rate(uav, users, los, power, random=fades, **band)
