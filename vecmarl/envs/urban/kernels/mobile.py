"""The twin of `MobileUsers`, and of `mobility.py`."""

import math
from typing import Any

import numpy as np

from vecmarl.core.fields import Field, Scratch
from vecmarl.core.kernels.kernel import Row, Shared
from vecmarl.core.kernels.random import derive, to_normal, to_uniform
from vecmarl.envs.urban.config import Config
from vecmarl.envs.urban.kernels import senses
from vecmarl.envs.urban.kernels.draws import draw_street_points, drawn, street_point
from vecmarl.envs.urban.kernels.rays import mark_clear
from vecmarl.envs.urban.kernels.vectors import clamp, length, unit
from vecmarl.envs.urban.mobility import DEVIATION, MEMORY, PULL, TURN_PROBABILITY
from vecmarl.envs.urban.scenarios.mobile import DRIFT_SPEEDS, FIRST_REACH, LAST_REACH, MobileUsers

f32 = np.float32
_MODELS = ("manhattan", "gauss_markov", "hotspot", "rwp")
MANHATTAN, GAUSS_MARKOV, HOTSPOT, WAYPOINTS = range(4)
_NOISE = DEVIATION * math.sqrt(1 - MEMORY**2)


def derived(task: MobileUsers) -> dict[str, Any] | None:
    """`None` for a model that a subclass has brought."""
    return {"model": _MODELS.index(task.mobility_model)} if task.mobility_model in _MODELS else None


def spare(task: MobileUsers, config: Config) -> dict[str, Field]:
    pairs = ("mean_velocity", "waypoint", "hotspots", "hotspot_velocity")
    return {
        **{f"task_{name}": Scratch((0, 2), kept=True) for name in pairs},
        "task_user_speed": Scratch(0, kept=True),  # like a State, so all models share one kernel
        "ends": Scratch((config.n_users, 3)),
        "clear": Scratch((3, config.n_users), bool),
    }


def _speed(config: Shared, row: Row, draw: int, user: int) -> Any:
    return to_uniform(drawn(row, draw, user), config.ue_speed_min, config.ue_speed_max)


def reset(config: Shared, row: Row) -> None:
    senses.start_sojourn(row)
    velocity = row.task_user_velocity
    for user in range(len(velocity)):
        speed, turn = _speed(config, row, 0, user), to_uniform(drawn(row, 1, user), 0, 1)
        if config.model == MANHATTAN:
            quarter = int(f32(4) * turn)
            x, y = f32((1, 0, -1, 0)[quarter]), f32((0, 1, 0, -1)[quarter])
        else:
            x, y = np.cos(f32(2 * math.pi) * turn), np.sin(f32(2 * math.pi) * turn)
        velocity[user] = x * speed, y * speed
        if config.model == GAUSS_MARKOV:
            row.task_mean_velocity[user] = x * speed, y * speed
        elif config.model == WAYPOINTS:
            row.task_user_speed[user] = speed
    draw_street_points(config, row, derive(row.key, 2), row.task_waypoint)
    for spot in range(len(row.task_hotspots)):
        for axis in range(2):
            share = to_uniform(drawn(row, 2, 2 * spot + axis), -FIRST_REACH, FIRST_REACH)
            row.task_hotspots[spot, axis] = share * config.volume_high[axis]
        angle = to_uniform(drawn(row, 3, spot), 0, 2 * math.pi)
        speed = to_uniform(drawn(row, 4, spot), DRIFT_SPEEDS[0], DRIFT_SPEEDS[1])
        row.task_hotspot_velocity[spot] = np.cos(angle) * speed, np.sin(angle) * speed


def _turn(row: Row) -> None:
    key, velocity = derive(row.key, 0), row.task_user_velocity
    for user in range(len(velocity)):
        draw, x, y = to_uniform(derive(key, user), 0, 1), velocity[user, 0], velocity[user, 1]
        if draw < f32(TURN_PROBABILITY):
            sine = np.sign(f32(TURN_PROBABILITY / 2) - draw)
            velocity[user] = -sine * y, sine * x


def _wander(config: Shared, row: Row) -> None:
    key, velocity, mean = derive(row.key, 0), row.task_user_velocity, row.task_mean_velocity
    for user in range(len(velocity)):
        for axis in range(2):
            kept = f32(MEMORY) * velocity[user, axis] + f32(1 - MEMORY) * mean[user, axis]
            velocity[user, axis] = kept + to_normal(derive(key, 2 * user + axis)) * f32(_NOISE)
        x, y = velocity[user, 0], velocity[user, 1]
        speed, (x, y) = clamp(length(x, y), config.ue_speed_min, config.ue_speed_max), unit(x, y)
        velocity[user] = x * speed, y * speed


def drift_hotspots(config: Shared, centres: np.ndarray, drift: np.ndarray) -> None:
    for spot in range(len(centres)):
        for axis in range(2):
            is_far = abs(centres[spot, axis]) > f32(LAST_REACH) * config.volume_high[axis]
            if is_far and centres[spot, axis] * drift[spot, axis] > 0:
                drift[spot, axis] = -drift[spot, axis]
            centres[spot, axis] += drift[spot, axis] * f32(config.dt)


def _gather(config: Shared, row: Row) -> None:
    centres, velocity = row.task_hotspots, row.task_user_velocity
    drift_hotspots(config, centres, row.task_hotspot_velocity)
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


def _course(config: Shared, row: Row, user: int) -> Any:
    """To the waypoint: the velocity, and whether this step reaches it."""
    waypoint, here, speed = row.task_waypoint[user], row.users[user], row.task_user_speed[user]
    x, y = waypoint[0] - here[0], waypoint[1] - here[1]
    needed, (x, y) = length(x, y) / f32(config.dt), unit(x, y)
    return x * min(speed, needed), y * min(speed, needed), needed <= speed


def _along(velocity: np.ndarray, axis: int) -> Any:
    speed = math.copysign(length(velocity[0], velocity[1]), velocity[axis])
    return (f32(0), speed) if axis else (speed, f32(0))


def _try_walks(config: Shared, row: Row) -> None:
    """`clear` is for the course, and about hotspots for a detour along x and the course taken."""
    users, velocity, ends, clear = row.users, row.task_user_velocity, row.ends, row.clear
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
        mark_clear(config, row, users, ends, clear[trial])


def move_users(config: Shared, row: Row) -> None:
    users, velocity = row.users, row.task_user_velocity
    if config.model == MANHATTAN:
        _turn(row)
    elif config.model == GAUSS_MARKOV:
        _wander(config, row)
    elif config.model == HOTSPOT:
        _gather(config, row)
    else:
        for user in range(len(users)):
            velocity[user, 0], velocity[user, 1], row.clear[0, user] = _course(config, row, user)
    _try_walks(config, row)
    for user in range(len(users)):
        is_clear = row.clear[2, user]
        for axis in range(2):
            reached = row.ends[user, axis]
            wanted = users[user, axis] + velocity[user, axis] * f32(config.dt)
            if not (is_clear and wanted == reached):
                velocity[user, axis] = -velocity[user, axis]
                if config.model == GAUSS_MARKOV:
                    row.task_mean_velocity[user, axis] = -row.task_mean_velocity[user, axis]
                row.clear[0, user] |= axis == 0  # which gives up a waypoint, as reaching it does
            if is_clear:
                users[user, axis] = reached
        if config.model == WAYPOINTS and row.clear[0, user]:
            row.task_waypoint[user] = street_point(config, row, drawn(row, 0, user))
            row.task_user_speed[user] = _speed(config, row, 1, user)


def step(config: Shared, row: Row) -> None:
    for uav in range(len(row.position)):
        senses.count_sojourn(row, uav)
        reward = f32(config.w_los) * senses.share_seen(row, uav)
        reward += f32(config.w_sojourn) * senses.steadiness(row, uav)
        row.reward[uav] = reward - f32(config.w_collision * row.collided[uav])


def features(config: Shared, row: Row) -> None:
    for uav in range(len(row.position)):
        row.own[uav, senses.FEATURE] = senses.steadiness(row, uav)


def global_features(config: Shared, row: Row) -> None:
    velocity, fastest = row.task_user_velocity, f32(max(config.ue_speed_max, 1e-6))
    shown = row.whole[len(row.whole) - velocity.size :]
    for place in range(velocity.size):
        shown[place] = clamp(velocity.flat[place] / fastest, -1, 1)
