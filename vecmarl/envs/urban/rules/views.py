"""What the UAVs observe, and the global state."""

import numpy as np
from numpy import float32 as f32

from vecmarl import lanes
from vecmarl.envs.urban.rules.rays import broadcast_point, load_points
from vecmarl.envs.urban.rules.sight import share_seen
from vecmarl.envs.urban.rules.vectors import clamp
from vecmarl.toolkit import Config, Row, copy_values, unchecked

KEEPS_FLOAT32 = True
CITY_WIDTH = 2  # the entries of the global state that come before the UAVs'


@unchecked
def observe(config: Config, row: Row) -> None:
    """It takes the task's features, and leaves zeros for the next call."""
    _show_fleet(config, row)
    _show_users(config, row)
    copy_values(row.seen_lidar, row.lidar, row.lidar.size)
    copy_values(row.whole[CITY_WIDTH:], row.own, row.own.size)
    features = row.global_features
    shown = row.whole[len(row.whole) - len(features) :]
    for place in range(len(features)):
        shown[place], features[place] = clamp(features[place], -1, 1), 0


@unchecked
def show_ground(config: Config, row: Row) -> None:
    """What changes only with the city, or when the users move."""
    row.whole[0] = row.built_share
    row.whole[1] = min(row.mean_height * config.offset_scale[2], f32(1))
    crowd = row.whole[CITY_WIDTH + row.own.size :]
    for place in range(row.users.size):
        crowd[place] = row.users.flat[place] * config.crowd_scale[place]
    copy_values(row.user_position, row.users, row.users.size)
    for axis in range(3):
        row.volume_size[axis] = config.volume_size[axis]


def _show_fleet(config: Config, row: Row) -> None:
    position = row.position
    for uav in range(len(position)):
        own = row.own[uav]
        for axis in range(3):
            own[axis] = position[uav, axis] * config.position_scale[axis]
            own[3 + axis] = clamp(row.velocity[uav, axis] * config.velocity_scale[axis], -1, 1)
            for slot in range(len(position) - 1):
                offset = position[slot + (slot >= uav), axis] - position[uav, axis]
                row.others[uav, slot, axis] = offset * config.offset_scale[axis]
        own[6] = clamp(row.battery[uav] / f32(config.battery_capacity), 0, 1)
        if len(row.users):
            own[7] = share_seen(row, uav)
        features, first = row.features[uav], len(own) - row.features.shape[1]
        for place, feature in enumerate(features):
            own[np.uint32(first + place)], features[place] = clamp(feature, -1, 1), 0


def _show_users(config: Config, row: Row) -> None:
    scale_x, scale_y, scale_z = broadcast_point(config.offset_scale)
    for first in range(0, len(row.users), lanes.WIDTH):
        count = min(lanes.WIDTH, len(row.users) - first)
        x, y, z = load_points(row.users, first, count)
        for uav in range(len(row.position)):
            here, seen = row.position[uav], lanes.load(row.los[uav], first, 1, count)
            east, north = (x - here[0]) * scale_x, (y - here[1]) * scale_y
            up = (z - here[2]) * scale_z
            lanes.store(row.seen_users[uav], 4 * first, count, (east, north, up, seen))
