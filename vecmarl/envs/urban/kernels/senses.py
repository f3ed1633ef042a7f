"""Sight, lidar and observations of one row, and `Navigation`'s reward."""

from typing import Any

import numpy as np

from vecmarl.core.kernels.kernel import Row, Shared
from vecmarl.core.kernels.lanes import (
    WIDTH,
    Lanes,
    bits_of,
    copy_values,
    count_true,
    load,
    ramp,
    store,
    total_of,
    where,
)
from vecmarl.envs.urban.kernels.rays import (
    Site,
    are_clear,
    broadcast_point,
    first_hits,
    gather_points,
    lattice_hits,
    load_points,
    rising,
    site_of,
)
from vecmarl.envs.urban.kernels.vectors import clamp

f32 = np.float32
CITY_WIDTH = 2  # the entries of the global state that come before the UAVs'
FEATURE = 8  # the first of a scenario's own in `self`, where there are users


def _see(config: Shared, row: Row, site: Site) -> None:
    for first in range(0, len(row.users), WIDTH):
        count = min(WIDTH, len(row.users) - first)
        users = load_points(row.users, first, count)
        for uav in range(len(row.position)):
            ends = users, broadcast_point(row.position[uav])
            store(row.los[uav], first, count, (are_clear(config, row, site, ends, count),))


def _see_over_lattice(row: Row, site: Site) -> None:
    """A glance settles four rays in five. The rest walk on together, and hold no others up."""
    uavs, users, n_open = row.open_rays[0], row.open_rays[1], 0
    for first in range(0, len(row.users), WIDTH):
        count = min(WIDTH, len(row.users) - first)
        points = load_points(row.users, first, count)
        for uav in range(len(row.position)):
            ray = rising(points, broadcast_point(row.position[uav]))
            hits, goes_on = lattice_hits(row.heights, site, ray, True)
            store(row.los[uav], first, count, (hits >= 1,))
            is_open = bits_of(goes_on & (hits >= 1) & (ramp() < count))
            for lane in range(WIDTH):  # with no branch, which would be mispredicted
                uavs[np.uint32(n_open)], users[np.uint32(n_open)] = uav, first + lane
                n_open += is_open >> lane & 1
    for first in range(0, n_open, WIDTH):
        count = min(WIDTH, n_open - first)
        points = gather_points(row.users, load(users, first, 1, count))
        ray = rising(points, gather_points(row.position, load(uavs, first, 1, count)))
        is_clear = bits_of(lattice_hits(row.heights, site, ray, False)[0] >= 1)
        for lane in range(count):
            row.los[uavs[first + lane], users[first + lane]] = is_clear >> lane & 1


def sense(config: Shared, row: Row) -> None:
    site, n_beams = site_of(config, row), len(config.beams)
    if config.are_drawn:
        _see_over_lattice(row, site)
    else:
        _see(config, row, site)
    for uav in range(len(row.position)):
        here = broadcast_point(row.position[uav])
        for first in range(0, n_beams, WIDTH):
            count = min(WIDTH, n_beams - first)
            ray = here, load_points(config.beams, first, count)
            store(row.lidar[uav], first, count, (first_hits(config, row, site, ray, count, False),))


def sight_of(row: Row, uav: int, first: int, count: int) -> Lanes:
    """1 for each of `count` users that the UAV sees, and 0 in the other lanes."""
    return where(ramp() < count, load(row.los[uav], first, 1, count), 0)


def watchers_of(row: Row, first: int, count: int) -> Lanes:
    watchers = ramp() * 0
    for uav in range(len(row.position)):
        watchers = watchers + sight_of(row, uav, first, count)
    return watchers


def share_seen(row: Row, uav: int) -> Any:
    return f32(count_true(row.los[uav])) / f32(len(row.users))


def step(config: Shared, row: Row) -> None:
    for uav in range(len(row.position)):
        row.reward[uav] = share_seen(row, uav) - f32(row.collided[uav])


def start_sojourn(row: Row) -> None:
    row.task_sojourn[:], row.task_sojourn_time[:] = 0, 0


def count_sojourn(row: Row, uav: int) -> None:
    n_users, tally = len(row.users), ramp() * 0
    for first in range(0, n_users, WIDTH):
        count = min(WIDTH, n_users - first)
        seen = sight_of(row, uav, first, count)
        steps = (load(row.task_sojourn[uav], first, 1, count) + 1) * seen
        store(row.task_sojourn[uav], first, count, (steps,))
        tally = tally + steps
    row.task_sojourn_time[uav] = total_of(tally) / f32(n_users)


def steadiness(row: Row, uav: int) -> Any:
    return np.tanh(f32(0.1) * row.task_sojourn_time[uav])


def _observe_users(config: Shared, row: Row) -> None:
    scale_x, scale_y, scale_z = broadcast_point(config.offset_scale)
    for first in range(0, len(row.users), WIDTH):
        count = min(WIDTH, len(row.users) - first)
        x, y, z = load_points(row.users, first, count)
        for uav in range(len(row.position)):
            here, seen = row.position[uav], load(row.los[uav], first, 1, count)
            offset = (x - here[0]) * scale_x, (y - here[1]) * scale_y, (z - here[2]) * scale_z
            store(row.seen_users[uav], 4 * first, count, (offset[0], offset[1], offset[2], seen))


def observe_fleet(config: Shared, row: Row) -> None:
    """All that changes at every step, but for the scenario's features."""
    position, width = row.position, row.own.shape[1]
    for uav in range(len(position)):
        own = row.own[uav]
        for axis in range(3):
            own[axis] = position[uav, axis] * config.position_scale[axis]
            speed = row.velocity[uav, axis] * config.velocity_scale[axis]
            own[3 + axis] = clamp(speed, f32(-1), f32(1))
            for slot in range(len(position) - 1):
                offset = position[slot + (slot >= uav), axis] - position[uav, axis]
                row.others[uav, slot, axis] = offset * config.offset_scale[axis]
        own[6] = clamp(row.battery[uav] / f32(config.battery_capacity), f32(0), f32(1))
        if len(row.users):
            own[7] = share_seen(row, uav)
    _observe_users(config, row)
    copy_values(row.whole[CITY_WIDTH:], row.own, len(position) * width)
    copy_values(row.seen_lidar, row.lidar, row.lidar.size)


def observe_ground(config: Shared, row: Row) -> None:
    """What changes only with the city, or when the users move."""
    row.whole[0] = row.built_share
    row.whole[1] = min(row.mean_height * config.offset_scale[2], f32(1))
    crowd = row.whole[CITY_WIDTH + row.own.size :]
    scale_x, scale_y, scale_z = config.position_scale
    for user in range(len(row.users)):
        point, shown = row.users[user], crowd[3 * user :]
        shown[0], shown[1], shown[2] = point[0] * scale_x, point[1] * scale_y, point[2] * scale_z
    copy_values(row.user_position, row.users, row.users.size)
    for axis in range(3):
        row.volume_size[axis] = config.volume_size[axis]
