"""Who sees whom, and lidar."""

import numpy as np
from numpy import float32 as f32

from vecmarl import Metric, State, lanes
from vecmarl.envs.urban.rules import rays
from vecmarl.envs.urban.rules.rays import Site, are_clear, broadcast_point, first_hits, load_points
from vecmarl.envs.urban.task import FINITE
from vecmarl.lanes import WIDTH, Lanes, bits_of, load, ramp, store, total_of, where
from vecmarl.toolkit import Config, Field, Row, unchecked

KEEPS_FLOAT32 = True


@unchecked
def look(config: Config, row: Row) -> None:
    """Writes `row.los` and `row.lidar`."""
    site, n_beams = rays.site_of(config, row), len(config.beams)
    if config.are_drawn:
        _see_over_lattice(config, row, site)
    else:
        _see(config, row, site)
    for uav in range(len(row.position)):
        here = broadcast_point(row.position[uav])
        for first in range(0, n_beams, WIDTH):
            count = min(WIDTH, n_beams - first)
            ray = here, load_points(config.beams, first, count)
            store(row.lidar[uav], first, count, (first_hits(config, row, site, ray, count, False),))


@unchecked
def is_clear(config: Config, row: Row, start: np.ndarray, end: np.ndarray) -> bool:
    """Whether no building lies between two points `(x, y, z)` of the volume."""
    if len(start) != 3 or len(end) != 3:
        raise ValueError("is_clear takes two points (x, y, z)")
    ends = broadcast_point(start), broadcast_point(end)
    return bits_of(are_clear(config, row, rays.site_of(config, row), ends, 1)) & 1 != 0


@unchecked
def mark_clear(
    config: Config, row: Row, start: np.ndarray, end: np.ndarray, clear: np.ndarray
) -> None:
    """`is_clear` of `[R, 3]` points, into the flags `clear`. It is several times as fast."""
    if start.size != 3 * clear.size or end.size != start.size:
        raise ValueError("mark_clear takes [R, 3] starts and ends, and R flags")
    site = rays.site_of(config, row)
    for first in range(0, len(start), WIDTH):
        count = min(WIDTH, len(start) - first)
        ends = load_points(start, first, count), load_points(end, first, count)
        store(clear, first, count, (are_clear(config, row, site, ends, count),))


def sight_of(row: Row, uav: int, first: int, count: int) -> Lanes:
    """1 for each of `count` users that the UAV sees, and 0 in the other lanes."""
    return where(ramp() < count, load(row.los[uav], first, 1, count), 0)


def watchers_of(row: Row, first: int, count: int) -> Lanes:
    watchers = ramp() * 0
    for uav in range(len(row.position)):
        watchers = watchers + sight_of(row, uav, first, count)
    return watchers


def share_seen(row: Row, uav: int) -> f32:
    """The share of users that a UAV sees."""
    return f32(lanes.count_true(row.los[uav])) / f32(row.los.shape[1])


def share_covered(row: Row) -> f32:
    """The share of users that any UAV sees."""
    n_users, tally = row.los.shape[1], lanes.broadcast(0)
    for first in range(0, n_users, WIDTH):
        tally = tally + lanes.minimum(watchers_of(row, first, min(WIDTH, n_users - first)), 1)
    return total_of(tally) / f32(n_users)


def shares_seen_alone(row: Row, shares: np.ndarray) -> None:
    """Writes for each UAV the share of users that it sees and no other does."""
    n_uavs, n_users = row.los.shape
    shares[:] = 0
    for first in range(0, n_users, WIDTH):
        count = min(WIDTH, n_users - first)
        is_alone = watchers_of(row, first, count) < 2
        for uav in range(n_uavs):
            shares[uav] += total_of(where(is_alone, sight_of(row, uav, first, count), 0))
    for uav in range(n_uavs):
        shares[uav] /= f32(n_users)


def sojourn_fields(config: Config) -> dict[str, Field]:
    """`sojourn` counts a pair's steps in sight without a break. `sojourn_time` is a UAV's mean."""
    return {
        "sojourn": State((config.n_uavs, config.n_users), *FINITE),
        "sojourn_time": Metric(config.n_uavs, *FINITE, per_agent=True),
    }


def count_sojourn(row: Row, uav: int) -> None:
    n_users, tally = row.los.shape[1], ramp() * 0
    for first in range(0, n_users, WIDTH):
        count = min(WIDTH, n_users - first)
        seen = sight_of(row, uav, first, count)
        steps = (load(row.sojourn[uav], first, 1, count) + 1) * seen
        store(row.sojourn[uav], first, count, (steps,))
        tally = tally + steps
    row.sojourn_time[uav] = total_of(tally) / f32(n_users)


def steadiness(row: Row, uav: int) -> f32:
    return np.tanh(f32(0.1) * row.sojourn_time[uav])


def _see(config: Config, row: Row, site: Site) -> None:
    for first in range(0, len(row.users), WIDTH):
        count = min(WIDTH, len(row.users) - first)
        users = load_points(row.users, first, count)
        for uav in range(len(row.position)):
            ends = users, broadcast_point(row.position[uav])
            store(row.los[uav], first, count, (are_clear(config, row, site, ends, count),))


def _see_over_lattice(config: Config, row: Row, site: Site) -> None:
    """A glance settles four rays in five. The rest walk on together, and hold no others up."""
    uavs, users, n_open = row.open_rays[0], row.open_rays[1], 0
    for first in range(0, len(row.users), WIDTH):
        count = min(WIDTH, len(row.users) - first)
        points = load_points(row.users, first, count)
        for uav in range(len(row.position)):
            ray = rays.rising(points, broadcast_point(row.position[uav]))
            hits, goes_on = rays.lattice_hits(row.heights, site, ray, True)
            store(row.los[uav], first, count, (hits >= 1,))
            is_open = bits_of(goes_on & (hits >= 1) & (ramp() < count))
            for lane in range(WIDTH):  # with no branch, which would be mispredicted
                uavs[np.uint32(n_open)], users[np.uint32(n_open)] = uav, first + lane
                n_open += is_open >> lane & 1
    for first in range(0, n_open, WIDTH):
        count = min(WIDTH, n_open - first)
        points = rays.gather_points(row.users, load(users, first, 1, count))
        ray = rays.rising(points, rays.gather_points(row.position, load(uavs, first, 1, count)))
        is_clear = bits_of(rays.lattice_hits(row.heights, site, ray, False)[0] >= 1)
        for lane in range(count):
            row.los[uavs[first + lane], users[first + lane]] = is_clear >> lane & 1
