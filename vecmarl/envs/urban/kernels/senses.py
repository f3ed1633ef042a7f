"""Sight, lidar and observations of one row."""

from typing import NamedTuple

import numpy as np

from vecmarl.core.kernels.compiler import inline
from vecmarl.envs.urban.kernels.draws import Planning
from vecmarl.envs.urban.kernels.flight import (
    OFFSET_SCALE,
    POSITION_SCALE,
    VELOCITY_SCALE,
    Fleet,
    Setup,
    clamp,
)
from vecmarl.envs.urban.kernels.lanes import WIDTH, Lanes, ramp, store, total_of, where
from vecmarl.envs.urban.kernels.rays import (
    Buildings,
    are_clear,
    broadcast_point,
    first_hits,
    load,
    load_points,
    site_of,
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
    (_, n_uavs, n_users), n_beams = fleet.los.shape, setup.beams.shape[1]
    site = site_of(buildings, env)
    for uav in range(n_uavs):
        here, agent = broadcast_point(fleet.position, env, uav), env * n_uavs + uav
        for first in range(0, n_users, WIDTH):
            count = min(WIDTH, n_users - first)
            users = load_points(fleet.users, env, first, count)
            clear = are_clear(buildings, site, users, here, count)
            store(fleet.los, agent * n_users + first, count, (clear,))
        for first in range(0, n_beams, WIDTH):
            count = min(WIDTH, n_beams - first)
            beams = load_points(setup.beams, 0, first, count)
            hits = first_hits(buildings, site, here, beams, count)
            store(fleet.lidar, agent * n_beams + first, count, (hits,))


@inline
def sight_of(fleet: Fleet, env: int, uav: int, first: int, count: int) -> Lanes:
    """1 for each of `count` users that the UAV sees, and 0 in the other lanes."""
    _, n_uavs, n_users = fleet.los.shape
    seen = load(fleet.los, (env * n_uavs + uav) * n_users + first, 1, count)
    return where(ramp() < count, seen, 0)


@inline
def _observe_users(setup: Setup, fleet: Fleet, results: Results, env: int, uav: int) -> np.float32:
    """Returns how many the UAV sees."""
    _, n_uavs, n_users = fleet.los.shape
    here, scale = broadcast_point(fleet.position, env, uav), setup.vectors[OFFSET_SCALE]
    scale_x, scale_y, scale_z, tally = scale[0], scale[1], scale[2], ramp() * 0
    for first in range(0, n_users, WIDTH):
        count, pair = min(WIDTH, n_users - first), (env * n_uavs + uav) * n_users + first
        x, y, z = load_points(fleet.users, env, first, count)
        seen = sight_of(fleet, env, uav, first, count)
        x, y, z = (x - here[0]) * scale_x, (y - here[1]) * scale_y, (z - here[2]) * scale_z
        store(results.users, 4 * pair, count, (x, y, z, seen))
        tally = tally + seen
    return total_of(tally)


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
            own[7] = _observe_users(setup, fleet, results, env, uav) / f32(n_users)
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
