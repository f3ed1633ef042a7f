"""The tasks in which UAVs are edge servers for the users' computing."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vecmarl.core.engine import State
from vecmarl.core.settings import setting
from vecmarl.core.streams import RandomStreams
from vecmarl.envs.urban import computing, energy, radio
from vecmarl.envs.urban.scenarios import sight
from vecmarl.envs.urban.scenarios.base import Scenario, check_order, check_settings
from vecmarl.envs.urban.vectors import as_float
from vecmarl.envs.urban.world import World

_PER_UAV = ("utilization", "system_time", "completed_tasks", "link_rate", "served_share")
ENERGY_UNIT = 1000.0  # watts that cost `w_energy` a step


class _Terms(NamedTuple):
    """The options that the two scenarios know by different names."""

    task_bits: tuple[float, float]
    deadline: float
    core_frequency: float
    w_latency: float


class _Links(NamedTuple):
    """For each user: its UAV's place and its own, their sight, and how many share that UAV."""

    ends: tuple[Tensor, Tensor]
    los: Tensor
    sharers: Tensor


@dataclass(frozen=True)
class _EdgeComputing(Scenario):
    """A user who sees a UAV sends it `task_arrival_rate` tasks a second, on a share of its band."""

    frequency_ghz: float = setting(29.0, 1e-3, 1e4)
    g2a_bandwidth: float = setting(1e7, 1, 1e12)
    noise_figure_db: float = setting(7.0, 0, 100)
    task_arrival_rate: float = setting(0.5, 1e-6, 1e6)
    cpu_cycles_per_bit: float = setting(1000.0, 1e-6, 1e6)
    uav_cpu_freq: float = setting(2e10, 1, 1e12)
    uav_num_cores: int = setting(4, 1, computing.MAX_CORES)
    distance_weight: float = setting(0.7, 0, 1)
    w_tasks: float = 1.0
    w_energy: float = 0.1
    w_collision: float = 2.0
    w_sojourn: float = 0.3

    metrics = (*_PER_UAV, "dropped_tasks", "server", "sojourn_time")

    def __post_init__(self) -> None:
        check_settings(self, _EdgeComputing)

    @property
    def service_rate(self) -> float:
        """The tasks a second that one core completes."""
        terms = self._terms()
        return terms.core_frequency / (sum(terms.task_bits) / 2 * self.cpu_cycles_per_bit)

    @property
    def common_terms(self) -> _Terms:
        return self._terms()

    def reset(self, world: World, random: RandomStreams) -> State:
        zeros = torch.zeros_like(world["battery"])
        nobody = zeros.new_full((len(zeros), world.config.n_users), -1, dtype=torch.int64)
        state = {**sight.start_sojourn(world), **dict.fromkeys(_PER_UAV, zeros)}
        return {**state, "dropped_tasks": zeros[:, 0], "server": nobody}

    def step(self, world: World, random: RandomStreams) -> tuple[State, Tensor]:
        config, terms, cores = world.config, self._terms(), self.uav_num_cores
        server, served = self._assign(world, self.service_rate * cores)

        uavs = torch.arange(config.n_uavs, device=server.device)[:, None]
        clients = as_float(world["los"] & (server[:, None] == uavs))

        def total(per_user: Tensor) -> Tensor:
            return (per_user[:, None] * clients).sum(-1)

        count = clients.sum(-1)
        queue = computing.mmc_queue(count * self.task_arrival_rate, self.service_rate, cores)
        sharers = count.clamp(min=1)
        uav = world["position"].mT.gather(2, server[:, None].expand(-1, 3, -1)).mT
        links = _Links((uav, world["users"]), served, sharers.gather(1, server))
        rate = self._link_rate(world, links, random)
        bits = random.uniform(config.n_users, *terms.task_bits)
        latency = bits / rate.clamp(min=1e-6) + queue.system_time.gather(1, server)
        completed = total(as_float(latency <= terms.deadline)) * ~queue.saturated
        lateness = total((latency / terms.deadline).clamp(max=2))

        chips = energy.computing_power(queue.utilization, terms.core_frequency, cores)
        tasks_per_user = self.task_arrival_rate * config.dt
        state = {
            **sight.count_sojourn(world),
            **world.drain(chips + self._radio_power(world) * count.clamp(max=1)),
            "utilization": queue.utilization,
            "system_time": queue.system_time,
            "completed_tasks": completed * tasks_per_user,
            "dropped_tasks": (config.n_users - completed.sum(-1)) * tasks_per_user,
            "link_rate": total(rate) / sharers,
            "served_share": count / config.n_users,
            "server": torch.where(served, server, -1),
        }
        reward = (self.w_tasks * completed - terms.w_latency * lateness) / config.n_users
        reward = reward + self.w_sojourn * sight.steadiness(state["sojourn_time"])
        reward = reward - self.w_energy / ENERGY_UNIT * state["power"]
        return state, reward - self.w_collision * world["collided"].float()

    def features(self, world: World) -> Tensor | None:
        delay = world["system_time"] / (2 * self._terms().deadline)
        steady = sight.steadiness(world["sojourn_time"])
        return torch.stack([world["utilization"], delay, world["served_share"], steady], -1)

    def _assign(self, world: World, capacity: float) -> tuple[Tensor, Tensor]:
        """Each user's UAV, and whether it sees it.

        The load that users avoid is what each UAV would bear if they split evenly among those in
        sight. Last step's load would send the crowd back and forth.
        """
        sees = as_float(world["los"])
        choices = sees.sum(1, keepdim=True)
        load = (sees / choices.clamp(min=1)).sum(-1) * (self.task_arrival_rate / capacity)
        position, users = world["position"], world["users"]
        server = computing.assign_users(position, users, world["los"], load, self.distance_weight)
        return server, choices[:, 0] > 0

    def _band(self, links: _Links) -> dict[str, Any]:
        return {
            "frequency_ghz": self.frequency_ghz,
            "bandwidth": self.g2a_bandwidth / links.sharers,
            "noise_figure_db": self.noise_figure_db,
        }

    def _terms(self) -> _Terms:
        raise NotImplementedError

    def _link_rate(self, world: World, links: _Links, random: RandomStreams) -> Tensor:
        """`[E, M]` rates of the users' links to their UAVs."""
        raise NotImplementedError

    def _radio_power(self, world: World) -> float:
        """What a UAV that serves anyone draws for its radio."""
        return 0.0


@dataclass(frozen=True)
class Offloading(_EdgeComputing):
    """Users send with `ue_tx_power`. `uav_cpu_freq` is that of all cores together."""

    ue_tx_power: float = setting(0.5, 0, 1e6)
    task_data_size_min: float = setting(5e5, 1, 1e12)
    task_data_size_max: float = setting(2e6, 1, 1e12)
    max_latency_deadline: float = setting(1.0, 1e-6, 1e6)
    w_latency: float = 0.5
    extended_mec_obs: bool = True

    def __post_init__(self) -> None:
        check_settings(self, Offloading)
        check_order(self, "task_data_size_min", "task_data_size_max")

    def features(self, world: World) -> Tensor | None:
        return super().features(world) if self.extended_mec_obs else None

    def _terms(self) -> _Terms:
        bits = (self.task_data_size_min, self.task_data_size_max)
        core_frequency = self.uav_cpu_freq / self.uav_num_cores
        return _Terms(bits, self.max_latency_deadline, core_frequency, self.w_latency)

    def _link_rate(self, world: World, links: _Links, random: RandomStreams) -> Tensor:
        return radio.link_rate(*links.ends, links.los, self.ue_tx_power, **self._band(links))


@dataclass(frozen=True)
class AdvancedPhysics(_EdgeComputing):
    """Tasks cross the UAV's directional, fading link. `uav_cpu_freq` is that of one core."""

    cpu_cycles_per_bit: float = 800.0
    uav_cpu_freq: float = 4e9
    w_tasks: float = 2.0
    w_energy: float = 0.5
    w_collision: float = 5.0
    w_sojourn: float = 0.5
    task_data_min: float = setting(5e5, 1, 1e12)
    task_data_max: float = setting(2e6, 1, 1e12)
    task_deadline: float = setting(1.0, 1e-6, 1e6)
    w_delay: float = 1.5
    fading: bool = True

    start_heights = (0.1, 0.6)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self, AdvancedPhysics)
        check_order(self, "task_data_min", "task_data_max")

    def _terms(self) -> _Terms:
        bits = (self.task_data_min, self.task_data_max)
        return _Terms(bits, self.task_deadline, self.uav_cpu_freq, self.w_delay)

    def _link_rate(self, world: World, links: _Links, random: RandomStreams) -> Tensor:
        power, fades = self._radio_power(world) / links.sharers, random if self.fading else None
        return radio.downlink_rate(*links.ends, links.los, power, random=fades, **self._band(links))

    def _radio_power(self, world: World) -> float:
        return world.config.max_transmit_power
