"""Sight, lidar and observations of one row."""

from typing import NamedTuple

import numpy as np

from vecmarl.core.kernels import inline
from vecmarl.envs.urban.kernels.draws import Planning
from vecmarl.envs.urban.kernels.flight import (
    OFFSET_SCALE,
    POSITION_SCALE,
    VELOCITY_SCALE,
    Fleet,
    Setup,
    clamp,
)
from vecmarl.envs.urban.kernels.lanes import WIDTH, lane_of
from vecmarl.envs.urban.kernels.rays import (
    Buildings,
    broadcast_point,
    clear_bits,
    first_hits,
    load_points,
)

f32 = np.float32
CITY_WIDTH = 2  # the entries of the global state that come before the UAVs'


class Results(NamedTuple):
    own: np.ndarray
    others: np.ndarray
    users: np.ndarray
    global_state: np.ndarray
    reward: np.ndarray
    terminal: np.ndarray


@inline
def sense(setup: Setup, fleet: Fleet, buildings: Buildings, env: int) -> None:
    _, n_uavs, n_users = fleet.los.shape
    for first in range(0, n_users, WIDTH):
        count, users = min(WIDTH, n_users - first), load_points(fleet.users, env, first)
        for uav in range(n_uavs):
            clear = clear_bits(
                buildings, env, users, broadcast_point(fleet.position, env, uav), count
            )
            for lane in range(count):
                fleet.los[env, uav, first + lane] = (clear >> lane) & 1
    n_beams = setup.beams.shape[1]
    for first in range(0, n_beams, WIDTH):
        count, beams = min(WIDTH, n_beams - first), load_points(setup.beams, 0, first)
        for uav in range(n_uavs):
            hits = first_hits(
                buildings, env, broadcast_point(fleet.position, env, uav), beams, count
            )
            for lane in range(count):
                fleet.lidar[env, uav, first + lane] = lane_of(hits, lane)


@inline
def _observe_users(fleet: Fleet, scale: np.ndarray, env: int, uav: int, seen: np.ndarray) -> int:
    users, los, here = fleet.users[env], fleet.los[env, uav], fleet.position[env, uav]
    x, y, z, scale_x, scale_y, scale_z = here[0], here[1], here[2], scale[0], scale[1], scale[2]
    count = 0
    for user in range(len(users)):
        seen[user, 0] = (users[user, 0] - x) * scale_x
        seen[user, 1] = (users[user, 1] - y) * scale_y
        seen[user, 2] = (users[user, 2] - z) * scale_z
        seen[user, 3] = los[user]
        count += los[user]
    return count


@inline
def observe(setup: Setup, fleet: Fleet, plan: Planning, results: Results, env: int) -> None:
    """All but the scenario's features, and the ending and reward of `uav_navigation`."""
    vectors, position, whole = setup.vectors, fleet.position[env], results.global_state[env]
    (_, n_uavs, n_users), width = fleet.los.shape, results.own.shape[2]
    whole[0] = plan.built_share[env]
    whole[1] = min(plan.mean_height[env] * vectors[OFFSET_SCALE, 2], f32(1))
    ended = False
    for uav in range(n_uavs):
        own, battery = results.own[env, uav], fleet.battery[env, uav]
        for axis in range(3):
            own[axis] = position[uav, axis] * vectors[POSITION_SCALE, axis]
            speed = fleet.velocity[env, uav, axis] * vectors[VELOCITY_SCALE, axis]
            own[3 + axis] = clamp(speed, f32(-1), f32(1))
            for slot in range(n_uavs - 1):
                offset = position[slot + (slot >= uav), axis] - position[uav, axis]
                results.others[env, uav, slot, axis] = offset * vectors[OFFSET_SCALE, axis]
        own[6] = clamp(battery / f32(setup.battery_capacity), f32(0), f32(1))
        if n_users:
            count = _observe_users(fleet, vectors[OFFSET_SCALE], env, uav, results.users[env, uav])
            own[7] = f32(count) / f32(n_users)
            results.reward[env, uav] = own[7] - f32(fleet.collided[env, uav])
        for column in range(width):
            whole[CITY_WIDTH + uav * width + column] = own[column]
        ended |= fleet.collided[env, uav] | (battery <= 0)
    results.terminal[env] = ended


@inline
def observe_crowd(setup: Setup, fleet: Fleet, results: Results, env: int) -> None:
    """The users' part of the global state, which changes only when they move."""
    users, scale = fleet.users[env], setup.vectors[POSITION_SCALE]
    crowd = results.global_state[env, CITY_WIDTH + results.own[env].size :]
    for user in range(len(users)):
        for axis in range(3):
            crowd[3 * user + axis] = users[user, axis] * scale[axis]
