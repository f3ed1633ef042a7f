"""`uav_mobile_ue`: keeping walking users in sight. `urban.mobility` has the models on tensors."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy import float32 as f32

from vecmarl import Metric, Scratch, State, setting
from vecmarl.envs.urban.checks import check_order
from vecmarl.envs.urban.mobility import DEVIATION, MEMORY, PULL, TURN_PROBABILITY
from vecmarl.envs.urban.rules import sight
from vecmarl.envs.urban.rules.streets import draw_street_points, street_point
from vecmarl.envs.urban.rules.vectors import Real, clamp, length, unit
from vecmarl.envs.urban.task import FINITE, Task, weight
from vecmarl.toolkit import Config, Field, Random, Row, derive, to_normal, to_uniform

KEEPS_FLOAT32 = True
MODELS = ("manhattan", "gauss_markov", "hotspot", "rwp")
MANHATTAN, GAUSS_MARKOV, HOTSPOT, WAYPOINTS = range(4)
HOTSPOTS, DRIFT_SPEEDS = 2, (0.2, 1.0)
# Hotspots start, and turn back, at these shares of the way to the border.
FIRST_REACH, LAST_REACH = 0.6, 0.8
_NOISE = DEVIATION * math.sqrt(1 - MEMORY**2)


@dataclass(frozen=True)
class MobileUsers(Task):
    """Each UAV is paid for the users that it sees, and for how long it has seen them."""

    mobility_model: Literal["manhattan", "gauss_markov", "hotspot", "rwp"] = "manhattan"
    ue_speed_min: float = setting(0.5, 0, 1e3)
    ue_speed_max: float = setting(3.0, 0, 1e3)
    w_los: float = weight(1.0)
    w_collision: float = weight(2.0)
    w_sojourn: float = weight(0.5)

    checks_bounds = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_order(self, "ue_speed_min", "ue_speed_max")

    @property
    def model(self) -> int:
        return MODELS.index(self.mobility_model)

    def fields(self, config: Config) -> dict[str, Field]:
        users, model = config.n_users, self.model
        return {
            **sight.sojourn_fields(config),
            "user_velocity": Metric((users, 2), *FINITE),
            "mean_velocity": State((users, 2), *FINITE, when=model == GAUSS_MARKOV),
            "waypoint": State((users, 2), *FINITE, when=model == WAYPOINTS),
            "user_speed": State(users, *FINITE, when=model == WAYPOINTS),
            "hotspots": State((HOTSPOTS, 2), *FINITE, when=model == HOTSPOT),
            "hotspot_velocity": State((HOTSPOTS, 2), *FINITE, when=model == HOTSPOT),
            "ends": Scratch((users, 3)),
            "clear": Scratch((3, users), bool),
            "features": Scratch((config.n_uavs, 1)),
            "global_features": Scratch(2 * users),
        }

    @staticmethod
    def reset(config: Config, row: Row, random: Random) -> None:
        velocity = row.user_velocity
        speeds, turns, places = random.bits(), random.bits(), random.bits()
        for user in range(len(velocity)):
            speed, turn = _speed(config, speeds, user), to_uniform(derive(turns, user), 0, 1)
            if config.model == MANHATTAN:
                quarter = int(f32(4) * turn)
                x, y = f32((1, 0, -1, 0)[quarter]), f32((0, 1, 0, -1)[quarter])
            else:
                x, y = np.cos(f32(2 * math.pi) * turn), np.sin(f32(2 * math.pi) * turn)
            velocity[user] = x * speed, y * speed
            if config.model == GAUSS_MARKOV:
                row.mean_velocity[user] = x * speed, y * speed
            elif config.model == WAYPOINTS:
                row.user_speed[user] = speed
        draw_street_points(config, row, places, row.waypoint)
        headings, drifts = random.bits(), random.bits()
        for spot in range(len(row.hotspots)):
            for axis in range(2):
                share = to_uniform(derive(places, 2 * spot + axis), -FIRST_REACH, FIRST_REACH)
                row.hotspots[spot, axis] = share * config.volume_high[axis]
            angle = to_uniform(derive(headings, spot), 0, 2 * math.pi)
            speed = to_uniform(derive(drifts, spot), DRIFT_SPEEDS[0], DRIFT_SPEEDS[1])
            row.hotspot_velocity[spot] = np.cos(angle) * speed, np.sin(angle) * speed

    @staticmethod
    def move_users(config: Config, row: Row, random: Random) -> None:
        velocity, key = row.user_velocity, random.bits()
        if config.model == MANHATTAN:
            _turn(row, key)
        elif config.model == GAUSS_MARKOV:
            _wander(config, row, key)
        elif config.model == HOTSPOT:
            _gather(config, row)
        else:
            for user in range(len(velocity)):
                _head_for_waypoint(config, row, user)
        _try_walks(config, row)
        _walk(config, row, key, random.bits())

    @staticmethod
    def step(config: Config, row: Row, random: Random) -> None:
        for uav in range(len(row.position)):
            sight.count_sojourn(row, uav)
            reward = f32(config.w_los) * sight.share_seen(row, uav)
            reward += f32(config.w_sojourn) * sight.steadiness(row, uav)
            row.reward[uav] = reward - f32(config.w_collision * row.collided[uav])

    @staticmethod
    def observe(config: Config, row: Row, random: Random) -> None:
        for uav in range(config.n_uavs):
            row.features[uav, 0] = sight.steadiness(row, uav)
        velocity, fastest = row.user_velocity, f32(max(config.ue_speed_max, 1e-6))
        for place in range(velocity.size):
            row.global_features[place] = velocity.flat[place] / fastest


def _speed(config: Config, key: int, user: int) -> f32:
    return to_uniform(derive(key, user), config.ue_speed_min, config.ue_speed_max)


def _turn(row: Row, key: int) -> None:
    velocity = row.user_velocity
    for user in range(len(velocity)):
        draw, x, y = to_uniform(derive(key, user), 0, 1), velocity[user, 0], velocity[user, 1]
        if draw < f32(TURN_PROBABILITY):
            sine = np.sign(f32(TURN_PROBABILITY / 2) - draw)
            velocity[user] = -sine * y, sine * x


def _wander(config: Config, row: Row, key: int) -> None:
    velocity, mean = row.user_velocity, row.mean_velocity
    for user in range(len(velocity)):
        for axis in range(2):
            kept = f32(MEMORY) * velocity[user, axis] + f32(1 - MEMORY) * mean[user, axis]
            velocity[user, axis] = kept + to_normal(derive(key, 2 * user + axis)) * f32(_NOISE)
        x, y = velocity[user, 0], velocity[user, 1]
        speed, (x, y) = clamp(length(x, y), config.ue_speed_min, config.ue_speed_max), unit(x, y)
        velocity[user] = x * speed, y * speed


def drift_hotspots(config: Config, centres: np.ndarray, drift: np.ndarray) -> None:
    for spot in range(len(centres)):
        for axis in range(2):
            is_far = abs(centres[spot, axis]) > f32(LAST_REACH) * config.volume_high[axis]
            if is_far and centres[spot, axis] * drift[spot, axis] > 0:
                drift[spot, axis] = -drift[spot, axis]
            centres[spot, axis] += drift[spot, axis] * f32(config.dt)


def _gather(config: Config, row: Row) -> None:
    centres, velocity = row.hotspots, row.user_velocity
    drift_hotspots(config, centres, row.hotspot_velocity)
    for user in range(len(velocity)):
        east, north = f32(np.inf), f32(np.inf)
        for spot in range(len(centres)):
            x, y = centres[spot, 0] - row.users[user, 0], centres[spot, 1] - row.users[user, 1]
            if length(x, y) < length(east, north):
                east, north = x, y
        x, y = velocity[user, 0], velocity[user, 1]
        speed, (x, y), (east, north) = length(x, y), unit(x, y), unit(east, north)
        x, y = unit(f32(1 - PULL) * x + f32(PULL) * east, f32(1 - PULL) * y + f32(PULL) * north)
        velocity[user] = x * speed, y * speed


def _head_for_waypoint(config: Config, row: Row, user: int) -> None:
    """`clear[0]` notes whether this step reaches it."""
    waypoint, here, speed = row.waypoint[user], row.users[user], row.user_speed[user]
    x, y = waypoint[0] - here[0], waypoint[1] - here[1]
    needed, (x, y) = length(x, y) / f32(config.dt), unit(x, y)
    row.user_velocity[user] = x * min(speed, needed), y * min(speed, needed)
    row.clear[0, user] = needed <= speed


def _along(velocity: np.ndarray, axis: int) -> tuple[Real, Real]:
    speed = np.copysign(length(velocity[0], velocity[1]), velocity[axis])
    return (f32(0), speed) if axis else (speed, f32(0))


def _try_walks(config: Config, row: Row) -> None:
    """`clear` is for the course, and about hotspots for a detour along x and the course taken."""
    users, velocity, ends, clear = row.users, row.user_velocity, row.ends, row.clear
    for trial in range(0 if config.model == HOTSPOT else 2, 3):
        for user in range(len(users)):
            if config.model == HOTSPOT and trial == 2 and not clear[0, user]:
                velocity[user] = _along(velocity[user], 1 - clear[1, user])
            course = velocity[user, 0], velocity[user, 1]
            course = _along(velocity[user], 0) if trial == 1 else course
            for axis in range(2):
                wanted = users[user, axis] + course[axis] * f32(config.dt)
                ends[user, axis] = clamp(wanted, config.volume_low[axis], config.volume_high[axis])
            ends[user, 2] = users[user, 2]
        sight.mark_clear(config, row, users, ends, clear[trial])


def _walk(config: Config, row: Row, places: int, speeds: int) -> None:
    """A wall cancels a user's move and turns it back, and a border reflects it."""
    users, velocity = row.users, row.user_velocity
    for user in range(len(users)):
        is_clear = row.clear[2, user]
        for axis in range(2):
            reached = row.ends[user, axis]
            wanted = users[user, axis] + velocity[user, axis] * f32(config.dt)
            if not (is_clear and wanted == reached):
                velocity[user, axis] = -velocity[user, axis]
                if config.model == GAUSS_MARKOV:
                    row.mean_velocity[user, axis] = -row.mean_velocity[user, axis]
                row.clear[0, user] |= axis == 0  # which gives up a waypoint, as reaching it does
            if is_clear:
                users[user, axis] = reached
        if config.model == WAYPOINTS and row.clear[0, user]:
            row.waypoint[user] = street_point(config, row, derive(places, user))
            row.user_speed[user] = _speed(config, speeds, user)
