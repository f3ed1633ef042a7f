"""The environments that were recorded, as a user of the release would write them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

import vecmarl
from tests.walk import Walk
from vecmarl.envs import rideshare, urban
from vecmarl.wrappers import EpisodeStatistics, Flatten


@dataclass(frozen=True)
class Case:
    maker: str | type
    options: dict
    policy: Callable | None = None  # replaces two in three of the sampled actions
    steps: int = 24
    episode_options: dict | None = None  # for the resets after the first
    stretch: bool = False  # sampled actions leave the space
    wrappers: tuple = ()

    def make(self, engine, seed=7):
        if isinstance(self.maker, str):
            env = vecmarl.make(self.maker, 3, seed, engine=engine, **self.options)
        else:
            env = self.maker(3, seed, **self.options)
        for wrapper in self.wrappers:
            env = wrapper(env)
        return env


class Lottery(Walk):
    """Has the optional hooks, and every kind of draw."""

    def _reset(self, episode):
        return {**super()._reset(episode), **self._redraw(None, episode)}

    def _redraw(self, state, episode):
        return {"prize": episode.random.fork().normal(2)}

    def _step(self, state, action, episode):
        changed, reward, absorbing = super()._step(state, action, episode)
        return (
            changed,
            reward * state["prize"] + (episode.index + episode.clock)[:, None],
            absorbing,
        )

    def _configuration(self):
        return ["lottery", {"odds": np.arange(3, dtype=np.int64), "stake": 0.5}]


@dataclass(frozen=True)
class Survey(urban.Scenario):
    """The manual's example."""

    w_collision: float = 1.0
    metrics = ("found",)

    def reset(self, world, random):
        return {"found": torch.zeros_like(world["users"][..., 0], dtype=torch.bool)}

    def step(self, world, random):
        new = world["los"] & ~world["found"][:, None]
        reward = new.float().mean(-1) - self.w_collision * world["collided"]
        return {"found": world["found"] | new.any(1)}, reward

    def is_over(self, world):
        return world["found"].all(1)


class Relay(urban.Scenario):
    """Has the hooks that `Survey` lacks, and reads all that `world` gives."""

    start_heights = (0.5, 0.9)

    def __init__(self, watts=10.0):
        self.watts = watts

    def reset(self, world, random):
        return self.move_users(world, random)

    def move_users(self, world, random):
        places = world.street_points(random, world.config.n_users)
        return {"users": torch.nn.functional.pad(places, (0, 1), value=2.0)}

    def step(self, world, random):
        linked = world.line_of_sight(world["position"], world["users"][:, : world.config.n_uavs])
        cost = (world["power"] + world["velocity"][..., 2]) * world.config.dt / world["battery"]
        return world.drain(self.watts * linked), linked + random.uniform(linked.shape[1:]) - cost

    def features(self, world):
        return 3 * world["lidar"].mean(-1, keepdim=True) - 1.5

    def global_features(self, world):
        volume = world.volume
        return (2 * world["position"][:, 0] - volume.low - volume.high) / volume.size


def taxis(policy="pooling", episode_options=None, stretch=False, **options):
    small = {"grid_height": 4, "grid_width": 5, "max_steps": 10}
    policy = getattr(rideshare.policies, policy)
    return Case("rideshare", small | options, policy, 30, episode_options, stretch)


def flight(scenario, policy="overlook", episode_options=None, stretch=False, **options):
    small = {"n_uavs": 2, "n_users": 4, "num_lidar_beams": 3, "max_steps": 5, "volume_size": SIZE}
    options = {"scenario": scenario, **small, **options}
    return Case("urban_uav", options, getattr(urban.policies, policy), 9, episode_options, stretch)


MONDAY = [
    [3, -1, 2, 2, 0, 4, 9],
    [0, -1, 0, 1, 1, 1, 12],
    [0, 1, 3, 3, 3, 0, 7],
    [0, -1, 3, 4, 2, 4, 0],
    [1, 2, 1, 0, 0, 0, 15],
    [1, -1, 2, 1, 2, 1, -2],
    [2, -1, 0, 3, 1, 2, 6],
    [7, 0, 1, 4, 3, 1, 20],
]
TUESDAY = [[time // 2, -1, time % 4, 1, 2, time % 5, 5 + time] for time in range(7)]
COSTS = {
    "move_cost": -0.7,
    "noop_cost": -0.3,
    "accept_cost": -0.15,
    "pick_cost": -0.2,
    "drop_cost": -0.45,
    "pool_limit_cost": -1.3,
    "general_wait_cost": -0.13,
    "long_wait_cost": -0.27,
    "wait_limit": (1, 2, 3),
    "long_wait_time": 3,
    "pool_limit": 1,
}
ZOO, PAIR = {"rules": "free_range_zoo"}, {"action_format": "pair"}

SIZE = (160, 120, 90)
# Whole metres, as a fingerprint must not depend on the last bit of a drawn height.
BLOCKS = urban.City.from_boxes(urban.City.itu(0.3, 600, 20, SIZE, seed=1).boxes.round(), SIZE)
TOWERS = urban.City.from_boxes([[-30, -20, 10, 5, 70], [0, -10, 45, 30, 25]], SIZE)
RASTER = urban.City.from_heights(np.arange(48).reshape(8, 6) % 5 // 3 * 35.0, 20, ceiling=90)
STARTS = {
    "uav_positions": [[-60, -41, 30], [55, 47, 60]],
    "user_positions": [[-70, 50, 1.5], [62, -51, 1.5], [-5, 41, 1.5], [21, -33, 4]],
}
WALKING = {"ue_speed_min": 4, "ue_speed_max": 14}  # fast enough to meet walls
EDGE = {
    "frequency_ghz": 3.5,
    "g2a_bandwidth": 2e7,
    "noise_figure_db": 5,
    "task_arrival_rate": 2,
    "cpu_cycles_per_bit": 900,
    "uav_num_cores": 2,
    "distance_weight": 0.4,
    "w_tasks": 1.5,
    "w_energy": 0.2,
    "w_collision": 3,
    "w_sojourn": 0.7,
}

CASES = {
    "rideshare": Case("rideshare", {}, rideshare.policies.pooling),
    "rideshare-drawn": taxis(
        "greedy", {"n_passengers": [0, 5, 12]}, n_passengers=12, n_drivers=6, first_env=5
    ),
    "rideshare-queue": taxis(
        "fifo", n_passengers=15, max_tasks=4, n_drivers=2, use_diagonal_travel=True, **COSTS, **PAIR
    ),
    "rideshare-schedule": taxis(
        schedule=MONDAY, start_positions=[[1, 1], [2, 3]], use_variable_move_cost=False, **COSTS
    ),
    "rideshare-schedules": taxis(
        "greedy", {"schedule": [1, -1, 0]}, schedules=[MONDAY, TUESDAY], n_drivers=1, **PAIR
    ),
    "rideshare-zoo-drawn": taxis(n_passengers=14, **COSTS, **ZOO),
    "rideshare-zoo-schedule": taxis(
        "fifo", schedule=MONDAY, use_fast_travel=True, use_waiting_costs=False, **ZOO, **PAIR
    ),
    "rideshare-unchecked": taxis(stretch=True, n_passengers=6, validate=False, **COSTS),
    "rideshare-zoo-unchecked": taxis(
        stretch=True, n_passengers=6, validate=False, copy=False, **COSTS, **ZOO, **PAIR
    ),
    "navigation": Case("urban_uav", {}, urban.policies.overlook, steps=2),
    "navigation-drawn": flight(
        "uav_navigation", "hover", {"alpha": 0.5, "beta": 700, "gamma": [8, 20, 50]}, first_env=5
    ),
    "navigation-starts": flight("uav_ue_los", alpha=0.6, beta=500, gamma=30, **STARTS),
    "navigation-clipped": flight(
        "default",
        stretch=True,
        city=TOWERS,
        dt=0.5,
        max_horizontal_speed=20,
        max_vertical_speed=5,
        battery_capacity=400,
        lidar_max_range=90,
        validate=False,
        copy=False,
        **STARTS,
    ),
    "coverage": flight("coverage", "spread", n_uavs=3),
    "coverage-cities": flight(
        "coverage",
        "spread",
        {"city": [2, 0, 1]},
        cities=[BLOCKS, TOWERS, RASTER],
        min_distance_threshold=70,
        w_separation=0.5,
    ),
    "manhattan": flight("uav_mobile_ue"),
    "gauss_markov": flight("uav_mobile_ue", mobility_model="gauss_markov", city=RASTER, **WALKING),
    "rwp": flight(
        "uav_mobile_ue", mobility_model="rwp", w_los=2, w_collision=1, w_sojourn=0.2, **WALKING
    ),
    "hotspot": flight("uav_mobile_ue", mobility_model="hotspot", city=BLOCKS, **WALKING),
    "lidar": flight("uav_lidar_navigation", "hover", num_lidar_beams=8),
    "lidar-goals": replace(
        flight(
            "uav_lidar_navigation",
            "seek_goal",
            city=TOWERS,
            max_steps=20,
            max_horizontal_speed=150,
            max_vertical_speed=60,
            w_dist=2,
            w_reached=3,
            w_collision=4,
            w_proximity=0.5,
        ),
        steps=15,
    ),
    "offloading": flight("uavmec_offloading", "spread"),
    "offloading-given": flight(
        "mec_offloading",
        city=BLOCKS,
        uav_cpu_freq=8e9,
        ue_tx_power=0.2,
        task_data_size_min=1e5,
        task_data_size_max=3e6,
        max_latency_deadline=0.8,
        w_latency=0.9,
        extended_mec_obs=False,
        **EDGE,
    ),
    "physics": flight("uavmec_advanced_physics", "spread"),
    "physics-given": flight(
        "uavmec_advanced_physics",
        city=TOWERS,
        uav_cpu_freq=3e9,
        max_transmit_power=2,
        task_data_min=1e5,
        task_data_max=3e6,
        task_deadline=0.8,
        w_delay=0.9,
        fading=False,
        **EDGE,
    ),
    "survey": flight(Survey, w_collision=2.0),
    "relay": flight(Relay(watts=40.0), city=TOWERS),
    "walk": Case(Walk, {}, steps=36, episode_options={"wind": [0.0, 0.5, 0.9]}),
    "lottery": Case(Lottery, {"first_env": 2}, steps=12),
}
CASES |= {
    f"{name}-wrapped": replace(CASES[name], policy=None, wrappers=wrappers)
    for name, wrappers in {
        "rideshare-drawn": (Flatten, EpisodeStatistics),
        "rideshare-zoo-schedule": (EpisodeStatistics, Flatten),
        "offloading": (EpisodeStatistics, Flatten),
        "lidar": (Flatten, EpisodeStatistics),
        "walk": (Flatten, EpisodeStatistics),
    }.items()
}
# The cases whose last snapshot is stored as a file, and the one whose log is.
STORED = [
    "rideshare-drawn",
    "rideshare-schedules",
    "rideshare-drawn-wrapped",
    "rwp",
    "coverage-cities",
    "offloading-wrapped",
    "survey",
    "walk",
    "lottery",
]
LOGGED = "rideshare-queue"
