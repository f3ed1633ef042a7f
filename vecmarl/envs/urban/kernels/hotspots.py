"""The rules of `HotspotCoverage`: crowds that move, and who hears a UAV above the others."""

import math
from typing import Any

import numpy as np
from numpy import int64

from vecmarl.core.fields import Field, Metric, Observation, Scratch, State
from vecmarl.core.kernels.kernel import Row, Shared
from vecmarl.core.kernels.lanes import count_true
from vecmarl.core.kernels.random import to_normal, to_uniform
from vecmarl.envs.urban.config import Config
from vecmarl.envs.urban.fields import FINITE
from vecmarl.envs.urban.kernels import models
from vecmarl.envs.urban.kernels.draws import drawn
from vecmarl.envs.urban.kernels.mobile import drift_hotspots
from vecmarl.envs.urban.kernels.rays import mark_clear
from vecmarl.envs.urban.kernels.senses import FEATURE
from vecmarl.envs.urban.kernels.vectors import clamp, distance, length, unit
from vecmarl.envs.urban.scenarios.hotspots import HotspotCoverage
from vecmarl.envs.urban.scenarios.mobile import LAST_REACH
from vecmarl.envs.urban.scenarios.offloading import ENERGY_UNIT

f32 = np.float32
_TRIES = 24  # to find a user a place outdoors


def derived(task: HotspotCoverage) -> dict[str, Any]:
    snr = task.uav_tx_power * models.snr_per_watt(task)
    return {"snr_at_a_metre": snr, "least_sinr": 10 ** (task.sinr_threshold_db / 10)}


def spare(task: HotspotCoverage, config: Config) -> dict[str, Field]:
    team, users, spots = config.n_uavs, config.n_users, task.n_hotspots or config.n_uavs
    return {
        "hotspot_position": Metric((spots, 2), *FINITE),
        "hotspot_velocity": State((spots, 2), *FINITE),
        "place": State((users, 2), *FINITE),  # where in its crowd each user wants to be
        "server": Metric(users, int64, -1, team - 1, fill=-1),
        "sinr": Metric(users, f32, 0, FINITE[2]),
        "served_share": Metric(team, f32, 0, 1, per_agent=True),
        "coverage": Metric((), f32, 0, 1),
        "hotspots": Observation((team, spots, 4), f32, [-1, -1, 0, 0], 1),
        "ends": Scratch((users, 3)),
        "clear": Scratch(users, bool),
        "order": Scratch(spots, int64),
        "ranges": Scratch((team, spots)),
    }


def _aim(config: Shared, row: Row, user: int, x: Any, y: Any) -> None:
    low, high = config.volume_low, config.volume_high
    row.ends[user] = clamp(x, low[0], high[0]), clamp(y, low[1], high[1]), row.users[user, 2]


def _target(row: Row, user: int) -> tuple[Any, Any]:
    centre = row.hotspot_position[user % len(row.hotspot_position)]
    return centre[0] + row.place[user, 0], centre[1] + row.place[user, 1]


def _go_where_clear(row: Row) -> None:
    for user in range(len(row.users)):
        if row.clear[user]:
            row.users[user, 0], row.users[user, 1] = row.ends[user, 0], row.ends[user, 1]


def reset(config: Shared, row: Row) -> None:
    """A user who finds no place outdoors starts anywhere in the streets, and walks over."""
    for spot in range(len(row.hotspot_position)):
        for axis in range(2):
            share = to_uniform(drawn(row, 0, 2 * spot + axis), -LAST_REACH, LAST_REACH)
            row.hotspot_position[spot, axis] = share * config.volume_high[axis]
        angle, speed = to_uniform(drawn(row, 1, spot), 0, 2 * math.pi), f32(config.hotspot_speed)
        row.hotspot_velocity[spot] = np.cos(angle) * speed, np.sin(angle) * speed
    row.clear[:] = False
    for attempt in range(_TRIES):
        for user in range(len(row.users)):
            if not row.clear[user]:
                for axis in range(2):
                    spread = to_normal(drawn(row, 2 + attempt, 2 * user + axis))
                    row.place[user, axis] = spread * f32(config.hotspot_radius)
                x, y = _target(row, user)
                _aim(config, row, user, x, y)
        mark_clear(config, row, row.ends, row.ends, row.clear)
        if count_true(row.clear) == len(row.users):
            break
    if len(config.fixed_users) == 0:
        _go_where_clear(row)


def move_users(config: Shared, row: Row) -> None:
    """A user whose way is blocked turns left, or else right, which takes it round a building."""
    users = row.users
    drift_hotspots(config, row.hotspot_position, row.hotspot_velocity)
    row.clear[:] = False
    for turn in range(3):
        for user in range(len(users)):
            if not row.clear[user]:
                x, y = _target(row, user)
                x, y = x - users[user, 0], y - users[user, 1]
                stride, (x, y) = min(length(x, y), f32(config.ue_speed * config.dt)), unit(x, y)
                if turn:
                    x, y = (-y, x) if turn == 1 else (y, -x)
                _aim(config, row, user, users[user, 0] + x * stride, users[user, 1] + y * stride)
        mark_clear(config, row, users, row.ends, row.clear)
        if count_true(row.clear) == len(users):
            break
    _go_where_clear(row)


def listen(config: Shared, row: Row) -> None:
    """Each user takes its strongest UAV, by `radio.path_loss` through the downward antenna."""
    n_uavs, n_users = row.los.shape
    row.served_share[:], covered = 0, 0
    for user in range(n_users):
        best, strongest, others = -1, 0.0, 0.0
        for uav in range(n_uavs):
            metres = np.float64(max(distance(row.position[uav], row.users[user]), f32(1)))
            loss = metres * metres * (1.0 if row.los[uav, user] else metres * np.sqrt(metres))
            snr = (
                config.snr_at_a_metre * models.antenna(row.position[uav], row.users[user])[1] / loss
            )
            others += min(snr, strongest)
            if snr > strongest:
                best, strongest = uav, snr
        row.sinr[user] = sinr = strongest / (1 + others)
        row.server[user] = best if sinr >= config.least_sinr else -1
        if row.server[user] >= 0:
            row.served_share[best] += 1
            covered += 1
    for uav in range(n_uavs):
        row.served_share[uav] /= f32(n_users)
        models.drain(config, row, uav, f32(config.uav_tx_power))
    row.coverage = covered / n_users


def pay(config: Shared, row: Row, earned: Any) -> None:
    """What the team has `earned` goes to each, less its own costs."""
    for uav in range(len(row.position)):
        costs = config.w_energy / ENERGY_UNIT * row.power[uav]
        row.reward[uav] = earned - costs - config.w_collision * row.collided[uav]


def step(config: Shared, row: Row) -> None:
    listen(config, row)
    pay(config, row, row.coverage)


def _offset(config: Shared, row: Row, uav: int, spot: int) -> tuple[Any, Any]:
    centre, here, scale = row.hotspot_position[spot], row.position[uav], config.offset_scale
    x, y = (centre[0] - here[0]) * scale[0], (centre[1] - here[1]) * scale[1]
    return clamp(x, -1, 1), clamp(y, -1, 1)


def features(config: Shared, row: Row) -> None:
    (n_uavs, n_spots), ranges, order = row.ranges.shape, row.ranges, row.order
    for uav in range(n_uavs):
        for spot in range(n_spots):
            x, y = _offset(config, row, uav, spot)
            ranges[uav, spot] = min(length(x, y), f32(1))
    for uav in range(n_uavs):
        row.own[uav, FEATURE], row.own[uav, FEATURE + 1] = row.served_share[uav], row.coverage
        for spot in range(n_spots):  # an insertion sort
            place = spot
            while place and ranges[uav, order[place - 1]] > ranges[uav, spot]:
                order[place], place = order[place - 1], place - 1
            order[place] = spot
        for place in range(n_spots):
            spot, rival = order[place], f32(1)
            for other in range(n_uavs):
                rival = rival if other == uav else min(rival, ranges[other, spot])
            x, y = _offset(config, row, uav, spot)
            row.hotspots[uav, place] = x, y, ranges[uav, spot], rival
