"""`hotspot_coverage`: crowds that move, and who hears a UAV above the others."""

import math
from dataclasses import dataclass

import numpy as np
from numpy import float32 as f32
from numpy import int64

from vecmarl import Metric, Observation, Scratch, State, setting
from vecmarl.envs.urban.energy import KILOWATT
from vecmarl.envs.urban.rules import flight, radio, sight
from vecmarl.envs.urban.rules.vectors import Real, clamp, length, unit
from vecmarl.envs.urban.task import FINITE, Task, weight
from vecmarl.envs.urban.tasks.mobile_users import LAST_REACH, drift_hotspots
from vecmarl.toolkit import Config, Field, Random, Row, derive, to_normal, to_uniform

KEEPS_FLOAT32 = True
_TRIES = 24  # to find a user a place outdoors


@dataclass(frozen=True)
class HotspotCoverage(Task):
    """The team is paid the share of users whose SINR passes a threshold, as all UAVs interfere."""

    n_hotspots: int | None = setting(None, 1, 1024)
    hotspot_radius: float = setting(20.0, 0, 1e4)
    hotspot_speed: float = setting(1.5, 0, 1e3)
    ue_speed: float = setting(3.0, 0, 1e3)
    uav_tx_power: float = setting(0.1, 0, 1e6)
    sinr_threshold_db: float = setting(8.0, -100, 100)
    frequency_ghz: float = setting(29.0, 1e-3, 1e4)
    g2a_bandwidth: float = setting(4e8, 1, 1e12)
    noise_figure_db: float = setting(7.0, 0, 100)
    w_energy: float = weight(0.1)
    w_collision: float = weight(2.0)

    checks_bounds = False
    start_heights = (0.4, 0.55)

    @property
    def snr_at_a_metre(self) -> float:
        band = self.frequency_ghz, self.g2a_bandwidth, self.noise_figure_db
        return self.uav_tx_power * radio.snr_per_watt(*band)

    @property
    def least_sinr(self) -> float:
        return 10 ** (self.sinr_threshold_db / 10)

    def fields(self, config: Config) -> dict[str, Field]:
        team, users, spots = config.n_uavs, config.n_users, self.n_hotspots or config.n_uavs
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
            "features": Scratch((team, 2)),
        }

    @staticmethod
    def reset(config: Config, row: Row, random: Random) -> None:
        """A user who finds no place outdoors starts anywhere in the streets, and walks over."""
        places, headings = random.bits(), random.bits()
        for spot in range(len(row.hotspot_position)):
            for axis in range(2):
                share = to_uniform(derive(places, 2 * spot + axis), -LAST_REACH, LAST_REACH)
                row.hotspot_position[spot, axis] = share * config.volume_high[axis]
            angle = to_uniform(derive(headings, spot), 0, 2 * math.pi)
            speed = f32(config.hotspot_speed)
            row.hotspot_velocity[spot] = np.cos(angle) * speed, np.sin(angle) * speed
        row.clear[:] = False
        for _ in range(_TRIES):
            spreads = random.bits()
            for user in range(len(row.users)):
                if not row.clear[user]:
                    for axis in range(2):
                        spread = to_normal(derive(spreads, 2 * user + axis))
                        row.place[user, axis] = spread * f32(config.hotspot_radius)
                    x, y = _target(row, user)
                    _aim(config, row, user, x, y)
            sight.mark_clear(config, row, row.ends, row.ends, row.clear)
            if row.clear.all():
                break
        if len(config.fixed_users) == 0:
            _go_where_clear(row)

    @staticmethod
    def move_users(config: Config, row: Row, random: Random) -> None:
        """A blocked user turns left, or else right, which takes it round a building."""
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
                    x, y = users[user, 0] + x * stride, users[user, 1] + y * stride
                    _aim(config, row, user, x, y)
            sight.mark_clear(config, row, users, row.ends, row.clear)
            if row.clear.all():
                break
        _go_where_clear(row)

    @staticmethod
    def step(config: Config, row: Row, random: Random) -> None:
        listen(config, row)
        pay(config, row, row.coverage)

    @staticmethod
    def observe(config: Config, row: Row, random: Random) -> None:
        (n_uavs, n_spots), ranges, order = row.ranges.shape, row.ranges, row.order
        for uav in range(n_uavs):
            for spot in range(n_spots):
                x, y = _offset(config, row, uav, spot)
                ranges[uav, spot] = min(length(x, y), f32(1))
        for uav in range(n_uavs):
            row.features[uav, 0], row.features[uav, 1] = row.served_share[uav], row.coverage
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


def listen(config: Config, row: Row) -> None:
    """Each user takes its strongest UAV, by `radio.path_loss` through the downward antenna."""
    n_uavs, n_users = row.los.shape
    row.served_share[:], covered = 0, 0
    for user in range(n_users):
        best, strongest, others = -1, 0.0, 0.0
        for uav in range(n_uavs):
            here, there = row.position[uav], row.users[user]
            gain = radio.antenna_gain(radio.off_boresight(here, there))
            snr = config.snr_at_a_metre * gain / radio.loss(here, there, row.los[uav, user])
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
        flight.drain(config, row, uav, f32(config.uav_tx_power))
    row.coverage = covered / n_users


def pay(config: Config, row: Row, earned: float) -> None:
    """What the team has `earned` goes to each, less its own costs."""
    for uav in range(len(row.position)):
        costs = config.w_energy / KILOWATT * row.power[uav]
        row.reward[uav] = earned - costs - config.w_collision * row.collided[uav]


def _aim(config: Config, row: Row, user: int, x: Real, y: Real) -> None:
    low, high = config.volume_low, config.volume_high
    row.ends[user] = clamp(x, low[0], high[0]), clamp(y, low[1], high[1]), row.users[user, 2]


def _target(row: Row, user: int) -> tuple[f32, f32]:
    centre = row.hotspot_position[user % len(row.hotspot_position)]
    return centre[0] + row.place[user, 0], centre[1] + row.place[user, 1]


def _go_where_clear(row: Row) -> None:
    for user in range(len(row.users)):
        if row.clear[user]:
            row.users[user, 0], row.users[user, 1] = row.ends[user, 0], row.ends[user, 1]


def _offset(config: Config, row: Row, uav: int, spot: int) -> tuple[f32, f32]:
    centre, here, scale = row.hotspot_position[spot], row.position[uav], config.offset_scale
    x, y = (centre[0] - here[0]) * scale[0], (centre[1] - here[1]) * scale[1]
    return clamp(x, -1, 1), clamp(y, -1, 1)
